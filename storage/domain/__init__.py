"""The domain types that every layer shares. They perform no I/O."""
