"""Edits to several simulations at once. Each is one change, based on the revisions that its author reviewed."""

from collections.abc import Collection, Sequence
from itertools import count

from bot.changes import publishing
from bot.i18n.translator import Translator
from bot.runs import selection
from bot.services import lookup
from bot.services.context import Context
from storage import documents
from storage.database import Connection
from storage.domain.base import MAX_NAME_LENGTH, derive_key, normalize_name, shorten_text
from storage.domain.documents import Actor, Change, Edit, replace_fields
from storage.domain.errors import OutdatedError, UserError
from storage.domain.schedules import Schedule
from storage.domain.simulations import Eval, Simulation


async def move_simulations(
    ctx: Context,
    actor: Actor,
    revision_ids: Collection[int],
    destination: str | Eval,
    *,
    origin: str,
    request_key: str | None = None,
) -> tuple[Change, str]:
    """Move the simulations at `revision_ids` to `destination`. Return the change and the destination's key.

    `destination` is the key of an existing Eval, or a new Eval to create.
    """
    async with ctx.db.connection() as connection:
        simulations = await selection.load_selected_revisions(connection, revision_ids)
    edits = []
    if isinstance(destination, Eval):
        edits.append(Edit.create_document(destination, derive_key(request_key, destination.name)))
        destination = edits[0].key
    edits += [
        Edit.update_document(simulation, replace_fields(simulation.body, eval=destination))
        for simulation in simulations
    ]
    change = await publishing.propose_and_publish(
        ctx, actor, edits, origin=origin, request_key=request_key, merge=True
    )
    return change, destination


async def _save_deletions(
    ctx: Context, actor: Actor, edits: Sequence[Edit], origin: str, request_key: str | None
) -> Change:
    try:
        return await publishing.propose_and_publish(ctx, actor, edits, origin=origin, request_key=request_key)
    except OutdatedError as error:
        raise selection.OutdatedSelectionError from error


async def delete_simulations(
    ctx: Context, actor: Actor, revision_ids: Collection[int], *, origin: str, request_key: str | None = None
) -> Change:
    """Delete the simulations at `revision_ids`. Raise OutdatedSelectionError if one has been edited since."""
    async with ctx.db.connection() as connection:
        simulations = await selection.load_selected_revisions(connection, revision_ids)
    edits = [Edit.delete_document(simulation) for simulation in simulations]
    return await _save_deletions(ctx, actor, edits, origin, request_key)


async def delete_eval(
    ctx: Context,
    actor: Actor,
    eval_key: str,
    revision_ids: Collection[int],
    *,
    origin: str,
    request_key: str | None = None,
) -> Change:
    """Delete the Eval `eval_key` with its simulations and schedules.

    `revision_ids` are the reviewed revisions of all of these. Raise OutdatedSelectionError if one has been
    edited since, or if the Eval has other members.
    """
    async with ctx.db.connection() as connection:
        reviewed_documents = (await documents.load_revisions(connection, revision_ids)).values()
    evals = [
        document
        for document in reviewed_documents
        if isinstance(document.body, Eval) and document.key == eval_key
    ]
    if not evals:
        raise UserError("Check the list first.")
    members = [
        document
        for document in reviewed_documents
        if isinstance(document.body, Simulation | Schedule) and document.body.eval == eval_key
    ]
    edits = [Edit.delete_document(document) for document in (*evals, *members)]
    return await _save_deletions(ctx, actor, edits, origin, request_key)


async def suggest_copy_name(connection: Connection, name: str, translator: Translator) -> str:
    """Return the translated “Copy of `name`”, numbered if an Eval on main has that name."""
    existing_names = set(map(normalize_name, (await documents.get_names_by_key(connection, "eval")).values()))
    copy_name = translator.translate("Copy of {name}", name=name)
    suffixes = ("" if index == 1 else f" ({index})" for index in count(1))
    candidates = (shorten_text(copy_name, MAX_NAME_LENGTH - len(suffix)) + suffix for suffix in suffixes)
    return next(candidate for candidate in candidates if normalize_name(candidate) not in existing_names)


async def duplicate_eval(
    ctx: Context, actor: Actor, eval_key: str, name: str, *, origin: str, request_key: str | None = None
) -> tuple[Change, str]:
    """Copy the Eval `eval_key` and its simulations under `name`. Return the change and the copy's key.

    Erased replays are not copied, and neither are schedules, because their runs cost money.
    """
    async with ctx.db.connection() as connection:
        source = await lookup.require_document(connection, Eval, eval_key)
        simulations = await documents.find_documents(connection, Simulation, eval_keys=[eval_key])
    creation = Edit.create_document(replace_fields(source.body, name=name), derive_key(request_key, name))
    copies = [
        Edit.create_document(
            replace_fields(simulation.body, eval=creation.key), derive_key(creation.key, simulation.key)
        )
        for simulation in simulations
        if not simulation.body.erased
    ]
    change = await publishing.propose_and_publish(
        ctx, actor, [creation, *copies], origin=origin, request_key=request_key
    )
    return change, creation.key
