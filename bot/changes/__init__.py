"""Proposing, validating, merging and publishing changes, and managing Releases."""
