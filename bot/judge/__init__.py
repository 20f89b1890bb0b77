"""Grades a transcript. The model interprets language, and code verifies what is exact."""
