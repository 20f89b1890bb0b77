"""The `evaldesk` command-line interface."""
