"""Events from Kafka, and records back to it."""
