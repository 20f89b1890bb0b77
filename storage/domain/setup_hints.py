"""Setup hints: the part of an error message that names an environment variable, a command or a library.

A message is stored once, for example as a trial's reason, and is shown in every interface, so its hint is a
separate parameter. The command line, the API and the log keep the hint. Slack, the Inbox and the console show
SETUP_PAGE_NOTICE instead: `Translator.localize` substitutes it when translating, and `hide_setup_hints` in English.
"""

import re

from storage.domain.messages import Translatable

SETUP_PAGE_NOTICE = Translatable("An administrator can test the settings on the console's Set-up page")
_HINT_ID = "[Set-up: {instructions}]"  # never translated
# A message that was truncated has no closing bracket.
_PLAIN_TEXT_HINT = re.compile(r"\[Set-up: [^\]\n]*(?:\]|(?<=…)$)", re.MULTILINE)


def create_setup_hint(instructions: str) -> Translatable:
    """Return `instructions`, a sentence without its full stop, as a hint to pass as a message's parameter."""
    if not isinstance(instructions, Translatable) or re.search(r"[][\n]", instructions):
        instructions = " ".join(instructions.replace("[", "(").replace("]", ")").split())
    return Translatable(_HINT_ID, instructions=instructions)


def is_setup_hint(text: str) -> bool:
    """Return whether `text` was created by `create_setup_hint`."""
    return isinstance(text, Translatable) and text.id == _HINT_ID


def has_setup_hint(text: object) -> bool:
    """Return whether `text` is a setup hint, or has one among its parameters at any depth."""
    return isinstance(text, Translatable) and (
        is_setup_hint(text) or any(map(has_setup_hint, text.parameters.values()))
    )


def expand_setup_hints(text: str) -> str:
    """Replace each hint in `text` with its instructions, which every interface then shows."""
    if not isinstance(text, Translatable):
        return text
    if is_setup_hint(text):
        instructions: str = text.parameters["instructions"]
        return instructions
    return text.replace_parameters(
        **{name: expand_setup_hints(value) for name, value in text.parameters.items()}
    )


def hide_setup_hints(text: str, notice: str = SETUP_PAGE_NOTICE) -> str:
    """Replace each hint with `notice` in plain `text`: an English message, or a reason stored without an id."""
    return _PLAIN_TEXT_HINT.sub(lambda _: notice, text)
