"""An event from outside: what it may hold, and what becomes of a bad one in a batch."""
