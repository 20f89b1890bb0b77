"""Runs one trial of a simulation and grades its transcript. This package does not access the database."""
