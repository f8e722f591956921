"""Where events come from. Each kind of source is a module; `base` holds what they have in common."""
