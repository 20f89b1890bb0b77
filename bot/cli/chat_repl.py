"""`evaldesk chat`: a conversation with Operator in the terminal, with numbered choices in place of buttons."""

import asyncio
import secrets
import sys
import threading

from bot import actions
from bot.cli.reply_renderer import ReplyRenderer
from bot.operator import message_handler
from bot.operator.session import OperatorRequest
from bot.runs import comparisons, run_queries
from bot.services.context import Context
from bot.views import cards
from bot.views.blocks import Control, Reply
from storage.domain.base import normalize_name
from storage.domain.card_references import CardReference
from storage.domain.documents import Actor


async def wait_for_final_card(
    ctx: Context, card_reference: CardReference, reply: Reply | None = None
) -> Reply:
    """Poll the card `card_reference` until its work has finished, and return its final rendering.

    A comparison that the card depends on is advanced here, because no server may be running to do so.
    """
    reply = reply or await cards.render_card(ctx, card_reference)
    while reply.live:
        await asyncio.sleep(0.2)
        if comparison_id := await run_queries.find_card_comparison_id(ctx, card_reference):
            await comparisons.advance_comparisons(ctx, comparison_id)
        reply = await cards.render_card(ctx, card_reference, reply.language)
    return reply


class ChatRepl:
    """One Operator thread in the terminal."""

    def __init__(self, ctx: Context, actor: Actor, renderer: ReplyRenderer) -> None:
        self._ctx, self._actor, self._renderer = ctx, actor, renderer
        self._thread_key = f"terminal:{secrets.token_hex(8)}"
        self._active_controls: list[Control] = []

    async def handle_line(self, line: str) -> None:
        """Activate the control whose number or label is `line`, or send `line` to Operator. Print the replies."""
        request = OperatorRequest(
            actor=self._actor, thread_key=self._thread_key, key=secrets.token_hex(8), origin="terminal"
        )
        controls_by_input = {
            name: control
            for control_number, control in enumerate(self._active_controls, 1)
            for name in (str(control_number), normalize_name(control.label))
        }
        if control := controls_by_input.get(normalize_name(line)):
            replies = await actions.handle_action(self._ctx, request, control.action, control.value)
        else:
            replies = await message_handler.handle_message(
                self._ctx, request, message_handler.IncomingMessage(line)
            )
        printed_controls: list[Control] = []
        for reply in replies:
            if reply.live and reply.card_reference:
                with self._renderer.console.status(reply.summary):
                    reply = await wait_for_final_card(self._ctx, reply.card_reference, reply)
            printed_controls += self._renderer.print_reply(
                reply, interactive=True, first_number=len(printed_controls) + 1
            )
        # If the replies have no controls, as with an error message, the previous controls stay active.
        self._active_controls = printed_controls or self._active_controls
        self._renderer.print_line("")

    async def run_loop(self) -> None:
        """Read and handle lines until the end of input, `exit` or `quit`."""
        self._renderer.print_line(
            "Operator is listening. Say “help”, type a number to press a button, or Ctrl-D to leave.",
            style="dim",
        )
        while (line := await _read_line()) is not None and normalize_name(line) not in ("exit", "quit"):
            if line.strip():
                await self.handle_line(line)


async def _read_line() -> str | None:
    """Return the next input line, or None at EOF. It is read in a daemon thread, so Ctrl-C exits at once."""
    loop = asyncio.get_running_loop()
    line_future: asyncio.Future[str | None] = loop.create_future()

    def read_input() -> None:
        try:
            line: str | None = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            line = None
        loop.call_soon_threadsafe(line_future.set_result, line)

    threading.Thread(target=read_input, daemon=True).start()
    return await line_future
