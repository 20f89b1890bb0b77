"""Readers and writers for workspace files, spreadsheets and run results."""
