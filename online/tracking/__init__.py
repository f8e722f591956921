"""Monitors, their reports and alerts, and fleets of them."""
