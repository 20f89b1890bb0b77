"""Blocks, formatters and cards: Operator's output, in a form that every interface can render."""
