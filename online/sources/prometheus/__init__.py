"""Events from Prometheus."""
