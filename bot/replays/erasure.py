"""Erases the stored copies of contacts, conversations and messages that were deleted or redacted in Intercom."""

from collections.abc import Collection
from itertools import takewhile
from typing import Any

from bot.i18n.catalogs import list_languages
from bot.i18n.translator import Translator
from bot.replays import conversations
from bot.runs import lifecycle
from bot.services.context import Context
from storage import (
    contact_states,
    current_results,
    erasure,
    erasure_lookup,
    erasure_requests,
    jobs,
    tombstones,
)
from storage import conversations as stored_conversations
from storage.database import Connection
from storage.domain.conversations import Conversation
from storage.erasure_matching import ERASED_NOTICE
from storage.erasure_scope import ErasureScope


async def erase_conversation(ctx: Context, conversation_id: str) -> int:
    """Erase `conversation_id` and the data derived from it. Return the number of erased replays."""
    async with ctx.db.transaction() as connection:
        await tombstones.begin_erasure(connection)
        return await _erase_conversations(connection, [conversation_id])


async def erase_contact(ctx: Context, contact_id: str) -> int:
    """Erase `contact_id` and every contact known to be merged into it. Return the number of erased replays."""
    async with ctx.db.transaction() as connection:
        await tombstones.begin_erasure(connection)
        contact_ids = await contact_states.list_merged_ids(connection, contact_id)
        for erased_id in contact_ids:
            await erasure_requests.set_status(connection, "contact", erased_id, "erased")
        conversation_ids = await erasure_lookup.list_contact_conversations(connection, contact_ids)
        return await _erase_conversations(connection, conversation_ids, contact_ids)


async def _erase_conversations(
    connection: Connection, conversation_ids: Collection[str], contact_ids: Collection[str] = ()
) -> int:
    replay_keys: set[str] = set()
    for conversation_id in conversation_ids:
        replay_keys |= {
            key for key, _ in await erasure_lookup.list_replay_revisions(connection, conversation_id)
        }
        await erasure_requests.set_status(connection, "conversation", conversation_id, "erased")
    await _erase_scope(connection, ErasureScope(list(conversation_ids), list(replay_keys), list(contact_ids)))
    return len(replay_keys)


async def _erase_scope(connection: Connection, scope: ErasureScope) -> None:
    """Erase the data in `scope`, then refresh the affected cards, run totals and current results."""
    notices = {language: Translator(language).localize(ERASED_NOTICE) for language in list_languages()}
    await jobs.announce_updates(connection, *await erasure.apply_policies(connection, scope, notices))
    for run_id in scope.run_ids:
        await lifecycle.update_totals(connection, run_id)
    if scope.run_ids:
        await current_results.refresh_results(
            connection, trial_ids=[*scope.trial_ids, *scope.draft_trial_ids]
        )


async def apply_redactions(ctx: Context, conversation: Conversation, redacted_part_id: str = "") -> int:
    """Erase the replays that contain a redacted part of `conversation`, and return their count.

    A replay that ends before the first redacted part is kept. `redacted_part_id` comes from a webhook, and is
    treated as redacted even if `conversation` does not mark it yet.
    """
    redacted_indexes = [
        index
        for index, part in enumerate(conversation.parts)
        if part.redacted or (redacted_part_id and part.id == redacted_part_id)
    ]
    if not redacted_indexes:
        return 0
    first_redacted_index = redacted_indexes[0]
    redacted_ids = {conversation.parts[index].id for index in redacted_indexes}
    redacted_texts = {conversation.parts[index].text for index in redacted_indexes}
    end_indexes = {
        replay_point.part_id: replay_point.end_index
        for replay_point in conversations.list_fin_replies(conversation)
    }

    def has_redacted_part(body: dict[str, Any]) -> bool:
        if any(check.get("suggested") for check in body.get("checks", ())):
            return True  # a suggested check may derive from any message after the reply
        part_id = body["replay"].get("part")
        if part_id in end_indexes:
            return end_indexes[part_id] > first_redacted_index
        if conversation.truncated:  # the indexes of the replay's messages may differ from those of the parts
            return first_redacted_index == 0 or any(
                message["text"] in redacted_texts for message in body["replay"]["history"]
            )
        return len(body["replay"]["history"]) + bool(part_id) > first_redacted_index

    async with ctx.db.transaction() as connection:
        await tombstones.begin_erasure(connection)
        revisions = await erasure_lookup.list_replay_revisions(connection, conversation.id)
        replay_keys = {key for key, body in revisions if has_redacted_part(body)}
        has_remaining_replays = any(
            key not in replay_keys and not body["replay"].get("erased") for key, body in revisions
        )
        stored_conversation = await stored_conversations.get_conversation(connection, conversation.id)
        if stored_conversation and has_remaining_replays:
            # Keep the parts before the redaction, so that a later one can be located without calling Intercom.
            removed_ids = {part.id for part in conversation.parts[first_redacted_index:]}
            retained_parts = tuple(
                takewhile(lambda part: part.id not in removed_ids, stored_conversation.parts)
            )
            await stored_conversations.replace_body(
                connection, stored_conversation.model_copy(update={"parts": retained_parts})
            )
        else:
            await stored_conversations.delete_conversation(connection, conversation.id)
        await _add_part_tombstones(connection, conversation.id, redacted_ids)
        texts = [
            part.text
            for part in (stored_conversation.parts if stored_conversation else ())
            if part.id in redacted_ids
        ]
        await _erase_scope(connection, ErasureScope(replay_keys=list(replay_keys), texts=texts))
        return len(replay_keys)


async def apply_stored_redaction(ctx: Context, conversation_id: str, part_id: str) -> bool:
    """Apply the redaction of `part_id` without calling Intercom. Return whether the stored data was sufficient."""
    async with ctx.db.transaction() as connection:
        await tombstones.begin_erasure(connection)
        await _add_part_tombstones(connection, conversation_id, [part_id])
        stored_conversation = await stored_conversations.get_conversation(connection, conversation_id)
    if stored_conversation and part_id:
        await apply_redactions(ctx, stored_conversation, part_id)
        # A part missing from an untruncated copy is a private note or a later message, so no replay has it.
        if not stored_conversation.truncated or any(part.id == part_id for part in stored_conversation.parts):
            return True
    async with ctx.db.transaction() as connection:
        await tombstones.begin_erasure(connection)
        revisions = await erasure_lookup.list_replay_revisions(connection, conversation_id)
        replay_keys = {key for key, body in revisions if body["replay"].get("part") == part_id}
        await _erase_scope(connection, ErasureScope(replay_keys=list(replay_keys)))
    return False


async def _add_part_tombstones(
    connection: Connection, conversation_id: str, part_ids: Collection[str]
) -> None:
    tombstone_ids = [tombstones.format_part_id(conversation_id, part_id) for part_id in part_ids if part_id]
    await tombstones.add_tombstones(connection, "part", tombstone_ids)
