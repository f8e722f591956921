"""Compiled steps over state records. They know nothing of names, dicts or I/O."""
