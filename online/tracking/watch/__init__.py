"""A watched model's alerts, corrections, versions and shadows, as users see them."""
