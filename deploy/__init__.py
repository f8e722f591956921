"""Configuration for a deployment, and a demonstration that runs it."""
