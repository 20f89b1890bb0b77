"""Keeps erased text from being stored again by a proposal, a job in progress or an imported file."""

from collections.abc import Sequence

from bot.formats.import_records import Workspace
from storage import contact_aliases, conversations, documents, erasure_lookup, tombstones
from storage.database import Connection
from storage.domain.base import normalize_name
from storage.domain.configuration import Customer
from storage.domain.conversations import Conversation
from storage.domain.documents import DocumentBody, Edit
from storage.domain.erased_names import ERASED_CUSTOMER
from storage.domain.errors import UserError
from storage.domain.messages import Translatable, create_plural_message
from storage.domain.simulations import Replay, Simulation


class ErasedError(UserError):
    """The request would store erased text again."""

    def __init__(self) -> None:
        super().__init__(
            Translatable(
                "That conversation or customer was erased, and cannot be stored again; choose another one.",
            )
        )


async def _replace_erased(connection: Connection, bodies: Sequence[DocumentBody]) -> list[DocumentBody]:
    """Return `bodies`, with erased conversations and customers replaced by the placeholders that erasure stores."""
    simulations = [body for body in bodies if isinstance(body, Simulation)]
    conversation_ids = {simulation.replay.conversation for simulation in simulations if simulation.replay}
    handles = {simulation.customer for simulation in simulations if simulation.customer}
    handles |= {body.intercom_id for body in bodies if isinstance(body, Customer) and body.intercom_id}
    if not (conversation_ids or handles):
        return list(bodies)
    contact_ids = {handle: handle for handle in handles} | await contact_aliases.find_contact_ids(
        connection, handles
    )
    erased_contact_ids = await tombstones.find_erased_ids(connection, "contact", contact_ids.values())
    erased_handles = {handle for handle in handles if contact_ids[handle] in erased_contact_ids}
    if erased_handles:
        # A workspace customer takes precedence over an Intercom contact. A handle that is the name of one
        # therefore refers to that customer, not to the erased contact with the same name.
        stored_customers = [
            document.body for document in await documents.find_documents(connection, Customer)
        ]
        unerased_names = {
            normalize_name(body.name)
            for body in (*bodies, *stored_customers)
            if isinstance(body, Customer) and body.intercom_id not in erased_handles
        }
        erased_handles = {
            handle
            for handle in erased_handles
            if handle in erased_contact_ids or normalize_name(handle) not in unerased_names
        }
    erased_conversation_ids = await tombstones.find_erased_ids(connection, "conversation", conversation_ids)
    erased_replies = await erasure_lookup.list_erased_replies(connection, conversation_ids)

    def replace_body(body: DocumentBody) -> DocumentBody:
        match body:
            case Customer() if body.intercom_id in erased_handles:
                return Customer(name=ERASED_CUSTOMER)
            case Simulation(replay=Replay(conversation=conversation_id, part=part_id)) if (
                conversation_id in erased_conversation_ids
                or (conversation_id, part_id) in erased_replies
                or body.customer in erased_handles
            ):
                replay = Replay(conversation=conversation_id, part=part_id, history=(), erased=True)
                return Simulation(eval=body.eval, replay=replay)
            case Simulation() if body.customer in erased_handles:
                return body.model_copy(update={"customer": str(ERASED_CUSTOMER)})
        return body

    return list(map(replace_body, bodies))


async def require_unerased_edits(connection: Connection, edits: Sequence[Edit]) -> None:
    """Raise ErasedError if `edits` hold erased text. Call it under the write lock."""
    bodies = [edit.body for edit in edits if edit.body]
    replay_keys = [
        edit.key
        for edit in edits
        if isinstance(edit.body, Simulation) and edit.body.replay and not edit.body.erased
    ]
    if bodies != await _replace_erased(connection, bodies) or (
        replay_keys and await erasure_lookup.has_erased_replay(connection, replay_keys)
    ):
        raise ErasedError


async def filter_conversation(connection: Connection, conversation: Conversation) -> Conversation | None:
    """Return `conversation` with its erased parts redacted, or None if it or a participant was erased.

    In a transaction, erasure is blocked until the transaction ends, so the result stays valid.
    """
    await tombstones.get_erasure_version(connection)
    if await tombstones.find_erased_ids(
        connection, "conversation", [conversation.id]
    ) or await tombstones.find_erased_ids(connection, "contact", conversation.contact_ids):
        return None
    part_ids = {tombstones.format_part_id(conversation.id, part.id) for part in conversation.parts}
    erased_ids = await tombstones.find_erased_ids(connection, "part", part_ids)
    return conversation.redact_parts(
        {
            part.id
            for part in conversation.parts
            if tombstones.format_part_id(conversation.id, part.id) in erased_ids
        }
    )


async def store_conversation(
    connection: Connection, conversation: Conversation, *, is_imported: bool
) -> Conversation | None:
    """Store and return `conversation` without its erased parts, or return None if it was erased.

    Call it in a transaction, so that no erasure runs between the check and the write.
    """
    if filtered := await filter_conversation(connection, conversation):
        await conversations.upsert_conversation(connection, filtered, is_imported)
    return filtered


async def filter_import(
    connection: Connection, workspace: Workspace, imported_conversations: Sequence[Conversation]
) -> list[Conversation]:
    """Remove erased text from `workspace` in place, and add a note if there was any.

    Return `imported_conversations` without the erased conversations and parts.
    """
    bodies = await _replace_erased(connection, [entry.body for entry in workspace.entries])
    erased_count = 0
    for entry, body in zip(workspace.entries, bodies, strict=True):
        erased_count += body != entry.body
        entry.body = body
    filtered = [
        await filter_conversation(connection, conversation) for conversation in imported_conversations
    ]
    erased_count += sum(
        before != after for before, after in zip(imported_conversations, filtered, strict=True)
    )
    if erased_count:
        workspace.notes.append(
            create_plural_message(
                "Erased text in {count} item was not imported: a conversation or a customer was erased after the file was written.",
                "Erased text in {count} items was not imported: a conversation or a customer was erased after the file was written.",
                erased_count,
            )
        )
    return list(filter(None, filtered))
