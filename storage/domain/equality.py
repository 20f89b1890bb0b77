"""Equality that follows JSON's types. Python's == treats 1, 1.0 and True as equal."""

from typing import Any


def is_same_value(left: Any, right: Any) -> bool:
    """Return whether `left` and `right` are equal, with the same number type at every depth."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(is_same_value(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(is_same_value, left, right, strict=True))
    if isinstance(left, int | float) and type(left) is not type(right):
        return False
    return bool(left == right)
