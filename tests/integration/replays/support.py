"""Helpers and message ids that the erasure tests share."""

import time

from bot.operator import message_handler, session
from tests.harness.app import ADMIN

ERASED_TEXT_NOT_IMPORTED = "Erased text in {count} item was not imported: a conversation or a customer was erased after the file was written."


async def send_console_message(harness, text):
    """Send `text` to Operator as ADMIN in a console thread, and return the replies."""
    request = session.OperatorRequest(
        actor=ADMIN, thread_key="console:1", key=str(time.time_ns()), origin="console", history_text=text
    )
    return await message_handler.handle_message(harness.ctx, request, message_handler.IncomingMessage(text))
