"""Runs Evaldesk against the fakes, and drives it through each protocol."""
