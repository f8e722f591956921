"""The format of saved state."""
