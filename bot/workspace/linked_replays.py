"""Converts the spreadsheet rows that reference a conversation into replays."""

import asyncio
from dataclasses import dataclass
from itertools import batched

from bot.changes import proposals
from bot.formats.import_records import PLACEHOLDER_EVAL_KEY, ImportEntry, Workspace
from bot.formats.input_file import InvalidFileError
from bot.formats.locations import prefix_location
from bot.intercom.links import ConversationReference
from bot.replays import conversations, replay_proposals
from bot.replays.image_capture import capture_images
from bot.services.context import Context
from storage.domain.conversations import Conversation
from storage.domain.errors import UnavailableError, UserError
from storage.domain.messages import Translatable
from storage.domain.simulations import FROZEN_FIELDS

MAX_LINKED_CONVERSATIONS = 500
_MAX_CONCURRENT_FETCHES = 5


@dataclass(frozen=True)
class _ReplayResolver:
    ctx: Context
    workspace: Workspace
    is_preview: bool

    async def resolve_entry(self, entry: ImportEntry, reference: ConversationReference) -> Conversation:
        """Make `entry.body` a replay of the reply in `reference`, by default the first replayable one."""
        conversation = await conversations.fetch_conversation(self.ctx, reference)
        replay_point = (
            conversations.get_replay_point(conversation, reference.part_id)
            if reference.part_id
            else conversations.require_replayable_replies(conversation)[0]
        )
        responses, images = None, None
        if not self.is_preview:
            captured_images = await capture_images(self.ctx, replay_point)
            self.workspace.image_files |= captured_images.files
            responses, images = (
                await replay_proposals.fetch_connector_responses(self.ctx, replay_point),
                captured_images.references,
            )
        replay = replay_proposals.create_replay(
            replay_point, PLACEHOLDER_EVAL_KEY, recorded_responses=responses, images=images
        )
        frozen_fields = {name: getattr(replay, name) for name in FROZEN_FIELDS}
        entry.body = proposals.update_fields(entry.body, first_message=None, **frozen_fields)
        return conversation


async def resolve_linked_replays(
    ctx: Context, workspace: Workspace, *, is_preview: bool
) -> list[Conversation]:
    """Add the replay to each entry that has a `conversation`, and return the fetched conversations.

    Raise InvalidFileError listing every row that cannot be replayed. If `is_preview`, fetch no images or
    connector responses.
    """
    linked_entries = [(entry, entry.conversation) for entry in workspace.entries if entry.conversation]
    if len(linked_entries) > MAX_LINKED_CONVERSATIONS:
        raise UserError(
            "The file names {conversation_count:,} conversations, and the limit is {maximum}. Split it.",
            conversation_count=len(linked_entries),
            maximum=MAX_LINKED_CONVERSATIONS,
        )
    resolver, fetched_conversations, error_messages = _ReplayResolver(ctx, workspace, is_preview), [], []
    first_entries: dict[tuple[object, ...], ImportEntry] = {}
    for batch in batched(linked_entries, _MAX_CONCURRENT_FETCHES, strict=False):
        results = await asyncio.gather(
            *(resolver.resolve_entry(*pair) for pair in batch), return_exceptions=True
        )
        for (entry, _), result in zip(batch, results, strict=True):
            if isinstance(result, UserError) and not isinstance(result, UnavailableError):
                error_messages.append(prefix_location(entry.get_location(), result.message))
            elif isinstance(result, BaseException):
                raise result
            else:
                fetched_conversations.append(result)
                identity = entry.parent, result.id, dict(entry.body)["replay"].part
                if (first_entry := first_entries.setdefault(identity, entry)) is not entry:
                    error_messages.append(
                        Translatable(
                            "{location}: This reply is also in {first_location}. Keep one row.",
                            location=entry.get_location(),
                            first_location=first_entry.get_location(),
                        )
                    )
    if error_messages:
        raise InvalidFileError(error_messages)
    return fetched_conversations
