"""Syncs content from Intercom as a single change. Nothing is written to Intercom."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from bot.changes import proposals
from bot.intercom.content import CONTENT_SOURCES, ContentReader, SyncedItem, compute_item_digest, get_item_id
from bot.services.context import Context
from storage import changes as stored_changes
from storage import documents
from storage.domain.base import normalize_name
from storage.domain.configuration import Article, Audience, Brand, Connector
from storage.domain.documents import MAIN_BRANCH_ID, Actor, Change, Document, Edit
from storage.domain.errors import ForbiddenError, NotFoundError
from storage.domain.kind_names import get_kind_name
from storage.domain.messages import Translatable

ORIGIN = "sync"
# `_create_edit` fills in the parameters of these notes.
_REPLACED_NOTE = Translatable(
    "The {kind} “{name}” was edited here, and this change replaces it with Intercom's version."
)
_DUPLICATE_NOTE = Translatable(
    "The {kind} “{name}” was edited here, and this change deletes it as a duplicate."
)
_REMOVED_NOTE = Translatable(
    "The {kind} “{name}” was edited here, and this change deletes it, as Fin no longer has it."
)


@dataclass
class SyncResult:
    """The result of a sync. `change` is None if the content is up to date.

    `overwritten` describes each local edit that the change would lose, and `skipped` each source that could
    not be read.
    """

    change: Change | None = None
    overwritten: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


async def sync_content(
    ctx: Context,
    actor: Actor,
    branch: int = MAIN_BRANCH_ID,
    report_progress: Callable[[str, int], None] = lambda *_: None,
) -> SyncResult:
    """Propose a change that makes the audiences, brands, connectors and articles of `branch` match Intercom.

    A sync of main withdraws earlier pending syncs. `report_progress` receives a source name and an item
    count.
    """
    async with ctx.db.connection() as connection:
        body_types: tuple[type[SyncedItem], ...] = (Audience, Brand, Connector, Article)
        local_documents = [
            document
            for body_type in body_types
            for document in await documents.find_documents(connection, body_type, branch)
        ]
        pending_sync_ids = [
            change.id
            for change in await stored_changes.list_recent_changes(connection, "pending")
            if change.origin == ORIGIN
        ]
    copies_by_origin_id: dict[str, list[Document[SyncedItem]]] = defaultdict(list)
    for document in local_documents:
        if document.body.intercom:
            copies_by_origin_id[document.body.intercom.id].append(document)
    # Names are unique except for articles, so an Intercom item replaces a local document of the same name.
    unsynced_by_name = {
        (type(document.body), normalize_name(document.name)): document
        for document in local_documents
        if not document.body.intercom and document.kind != "article"
    }
    used_keys = {document.key for document in local_documents}
    sync_result, edits = SyncResult(), list[Edit]()
    for copies in copies_by_origin_id.values():
        copies.sort(key=_is_edited, reverse=True)  # among duplicates, the copy with local edits is kept
    # The shortest name is the original, because the name of a duplicate has a suffix.
    audience_names = {
        get_item_id(origin_id): min((copy.name for copy in copies), key=len)
        for origin_id, copies in copies_by_origin_id.items()
        if origin_id.startswith("audience:")
    }
    await ctx.intercom.get_json(
        "/me"
    )  # an invalid token fails here, and is not mistaken for a missing permission
    reader = ContentReader(ctx.intercom, audience_names)
    for source, prefix in CONTENT_SOURCES.items():
        if source == "brands" and branch != MAIN_BRANCH_ID:
            continue
        unmatched_copies = {
            origin_id: copies
            for origin_id, copies in copies_by_origin_id.items()
            if origin_id.startswith(f"{prefix}:")
        }
        report_progress(source, 0)
        try:
            remote_items = await reader.read_source(
                source, unmatched_copies, partial(report_progress, source)
            )
        except (ForbiddenError, NotFoundError) as error:
            sync_result.skipped.append(
                Translatable(
                    "Skipped {source}, and kept its stored content. {reason}",
                    source=source,
                    reason=error.message,
                )
            )
            continue
        for origin_id, item in remote_items.items():
            copies = unmatched_copies.pop(origin_id, [])
            existing_document = (
                copies[0] if copies else unsynced_by_name.pop((type(item), normalize_name(item.name)), None)
            )
            if existing_document is None:
                edits.append(Edit.create_document(item, _derive_key(origin_id, used_keys)))
            elif existing_document.body.intercom != item.intercom:
                edits.append(_create_edit(existing_document, item, _REPLACED_NOTE, sync_result))
            edits += [_create_edit(copy, None, _DUPLICATE_NOTE, sync_result) for copy in copies[1:]]
        for document in chain.from_iterable(unmatched_copies.values()):
            edits.append(_create_edit(document, None, _REMOVED_NOTE, sync_result))
    if branch == MAIN_BRANCH_ID:
        # An earlier sync is outdated even if this one has no edits: it may delete a since restored article.
        await proposals.supersede_pending_changes(ctx, actor, pending_sync_ids)
    if edits:
        notes = [*sync_result.overwritten, *sync_result.skipped]
        sync_result.change = await proposals.propose_change(
            ctx, actor, edits, origin=ORIGIN, branch=branch, notes=notes
        )
    return sync_result


def _derive_key(origin_id: str, used_keys: set[str]) -> str | None:
    """Return a document key derived from `origin_id`, or None if it is in `used_keys`.

    The key is deterministic, so that two concurrent syncs conflict instead of adding the item twice.
    """
    key = "k" + hashlib.sha256(origin_id.encode()).hexdigest()[:12]
    return None if key in used_keys else key


def _is_edited(document: Document[SyncedItem]) -> bool:
    """Return whether `document` was created locally, or edited since it was last synced."""
    return (
        document.body.intercom is None or compute_item_digest(document.body) != document.body.intercom.digest
    )


def _create_edit(
    existing_document: Document[SyncedItem],
    item: SyncedItem | None,
    note: Translatable,
    sync_result: SyncResult,
) -> Edit:
    """Return an edit that replaces `existing_document` with `item`, or deletes it if `item` is None.

    If that loses local edits, add `note` to `sync_result.overwritten`.
    """
    existing_body = existing_document.body
    if _is_edited(existing_document):
        sync_result.overwritten.append(
            note.replace_parameters(kind=get_kind_name(existing_document.kind), name=existing_document.name)
        )
    if (
        isinstance(existing_body, Connector)
        and isinstance(item, Connector)
        and existing_body.response is not None
    ):
        item = item.model_copy(
            update={"response": existing_body.response, "json_sources": existing_body.json_sources}
        )
    return Edit(existing_document.kind, existing_document.key, existing_document.revision, item)
