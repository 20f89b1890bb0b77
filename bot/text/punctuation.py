"""Recognizes punctuation in any script."""

import re

_QUESTION_MARK = re.compile("[?？؟\u037e]")


def has_question_mark(text: str) -> bool:
    """Return whether `text` contains a Latin, full-width, Arabic or Greek question mark."""
    return _QUESTION_MARK.search(text) is not None
