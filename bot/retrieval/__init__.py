"""Finds the passages of the articles that answer a conversation."""
