"""Events from files and pipes."""
