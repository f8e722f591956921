"""`online serve`: a fleet behind HTTP."""
