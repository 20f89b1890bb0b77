"""Sends messages to Operator without a Slack adapter."""

import uuid

from bot.operator import message_handler
from bot.operator.session import OperatorRequest
from tests.harness.app import ADMIN


def create_request(actor):
    """Return a request from `actor` in the thread "test"."""
    return OperatorRequest(actor=actor, thread_key="test", key=uuid.uuid4().hex, origin="terminal")


async def send_message(harness, text, actor=ADMIN):
    """Send `text` as `actor`, and return Operator's replies."""
    return await message_handler.handle_message(
        harness.ctx, create_request(actor), message_handler.IncomingMessage(text)
    )
