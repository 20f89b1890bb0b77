"""The HTTP API, the health check and the metrics endpoint."""
