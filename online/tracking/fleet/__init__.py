"""Many streams, by key."""
