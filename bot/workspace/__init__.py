"""Imports files into main or a Release, and exports documents and run results."""
