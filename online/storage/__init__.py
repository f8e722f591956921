"""The service's durable state: a log of commands, and checkpoints that let the log be cut."""
