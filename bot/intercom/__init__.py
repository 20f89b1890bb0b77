"""The client for Intercom's REST API, and the conversion of its payloads to domain types."""
