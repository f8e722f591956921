"""A stream's figures, and what they mean."""
