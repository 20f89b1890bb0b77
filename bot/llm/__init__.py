"""Typed calls to language models."""
