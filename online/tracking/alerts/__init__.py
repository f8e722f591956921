"""Alerts as users see them."""
