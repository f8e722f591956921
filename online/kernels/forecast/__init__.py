"""Forecasts from an evenly spaced series, and the latest targets that a stream keeps for them."""
