"""Evaldesk: tests for Fin, made from real conversations."""
