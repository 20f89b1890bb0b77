"""Services that all features share: the application context, authorization and lookups."""
