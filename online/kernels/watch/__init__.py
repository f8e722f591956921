"""What only a watched model has."""
