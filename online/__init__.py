"""Streaming prediction with a live account of how much of the loss was avoidable."""
