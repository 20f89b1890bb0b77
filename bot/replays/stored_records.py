"""Reads stored conversations, the images of replays, and which replays are erased."""

from collections.abc import Collection

from bot.services import lookup
from bot.services.context import Context
from storage import conversations, documents, images
from storage.domain.conversations import Conversation
from storage.domain.images import ImageFile

MAX_RECENT_CONVERSATIONS = 20


async def list_recent_conversations(ctx: Context) -> list[Conversation]:
    """Return the most recently stored conversations, newest first."""
    async with ctx.db.connection() as connection:
        return await conversations.list_recent_conversations(connection, MAX_RECENT_CONVERSATIONS)


async def load_conversation(ctx: Context, conversation_id: str) -> Conversation:
    """Return the stored conversation `conversation_id`. Raise NotFoundError if it is not stored."""
    async with ctx.db.connection() as connection:
        return lookup.require_record(
            await conversations.get_conversation(connection, conversation_id), "conversation"
        )


async def load_conversation_with_eval_names(
    ctx: Context, conversation_id: str
) -> tuple[Conversation | None, list[str]]:
    """Return the stored conversation or None, and the sorted names of the Evals that can take its replies."""
    async with ctx.db.connection() as connection:
        conversation = await conversations.get_conversation(connection, conversation_id)
        eval_names = await documents.get_names_by_key(connection, "eval")
    return conversation, sorted(eval_names.values(), key=str.casefold)


async def load_image(ctx: Context, digest: str) -> ImageFile:
    """Return the image whose SHA-256 digest is `digest`. Raise NotFoundError if it is not stored."""
    async with ctx.db.connection() as connection:
        return lookup.require_record((await images.load_files(connection, [digest])).get(digest), "image")


async def list_erased_keys(ctx: Context, simulation_keys: Collection[str]) -> list[str]:
    """Return those of `simulation_keys` that identify erased replays, including deleted ones."""
    async with ctx.db.connection() as connection:
        return await documents.list_erased_keys(connection, simulation_keys)
