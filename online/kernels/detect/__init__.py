"""Alerts on a stream, one file for each stage."""
