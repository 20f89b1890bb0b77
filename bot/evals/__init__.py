"""Queries that combine an Eval or a simulation with its results, schedules and pending changes."""
