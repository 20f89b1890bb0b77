"""Prints Operator's replies and other styled text in a terminal."""

import re
from typing import assert_never

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

lazy from bot.views.blocks import (
    Aside,
    BeforeAfter,
    Control,
    Controls,
    Heading,
    Link,
    Paragraph,
    Quote,
    Reply,
)

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_VERDICT_COLOURS = {"passed": "green", "failed": "red", "error": "yellow", "unverifiable": "cyan"}


def strip_control_characters(text: str) -> str:
    """Remove control characters other than tab and newline, so that customer text cannot send escape codes."""
    return _CONTROL_CHARACTERS.sub("", text)


def format_verdict(verdict: str) -> Text:
    """Return `verdict` as a bold, coloured, upper-case label."""
    return Text(f"{verdict.upper()} ", f"bold {_VERDICT_COLOURS.get(verdict, '')}")


class ReplyRenderer:
    """Prints to standard output, or to standard error with `stderr`. Styles apply only on a terminal."""

    def __init__(self, *, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
        if not self.console.is_terminal:
            self.console.width = 110

    def print_line(self, *parts: Text | str, style: str = "", indent: int = 0) -> None:
        """Print `parts` as one line, indented by `indent` spaces. Strings are stripped of control characters."""
        text = Text.assemble(
            *(strip_control_characters(part) if isinstance(part, str) else part for part in parts),
            style=style,
        )
        if self.console.is_terminal:
            self.console.print(Padding.indent(text, indent))
        else:  # do not wrap, so that the output can be searched with grep
            print(
                "\n".join(" " * indent + line for line in text.plain.split("\n")),
                file=self.console.file,
                flush=True,
            )

    def print_reply(self, reply: Reply, *, interactive: bool = False, first_number: int = 1) -> list[Control]:
        """Print `reply`, and return the controls that were printed.

        Controls are printed only if `interactive` is true, numbered from `first_number`. A link without
        `show_in_terminal` is printed only if `reply` is private.
        """
        numbered_controls: list[Control] = []

        def number_controls(*controls: Control) -> Text:
            labels = [
                f"[{control_number}] {strip_control_characters(control.label)}"
                for control_number, control in enumerate(controls, first_number + len(numbered_controls))
            ]
            numbered_controls.extend(controls)
            return Text("  ".join(labels), "cyan")

        for block in reply.blocks:
            match block:
                case Heading():
                    self.print_line(block.text, style="bold underline", indent=2)
                case Paragraph():
                    button: list[Text | str] = (
                        ["  ", number_controls(block.control)] if block.control and interactive else []
                    )
                    self.print_line(
                        format_verdict(block.verdict) if block.verdict else "",
                        block.text,
                        *button,
                        style="bold" if block.strong else "",
                        indent=2,
                    )
                case Aside():
                    self.print_line(block.text, style="dim", indent=2)
                case Quote():
                    self.print_line(
                        Text(f"│ {strip_control_characters(block.speaker)}: ", "bold"), block.text, indent=2
                    )
                case BeforeAfter():
                    self.print_line(block.label, indent=4)
                    for sign, text, colour in (("-", block.before, "red"), ("+", block.after, "green")):
                        if text:
                            self.print_line(
                                "\n".join(f"{sign} {line}" for line in text.split("\n")),
                                style=colour,
                                indent=4,
                            )
                case Link():
                    if block.show_in_terminal or reply.private:
                        self.print_line(f"{block.label}: {block.url}", style="dim", indent=2)
                case Controls():
                    if interactive and block.controls:
                        self.print_line(number_controls(*block.controls), indent=2)
                case _:
                    assert_never(block)
        return numbered_controls
