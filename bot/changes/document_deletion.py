"""Proposes the deletion of an Eval or a simulation on main, and builds the edits that delete schedules."""

from bot.changes import proposals
from bot.services import lookup
from bot.services.context import Context
from storage import documents
from storage.domain.documents import Actor, Change, Edit
from storage.domain.schedules import Schedule
from storage.domain.simulations import Eval, Simulation


async def propose_deletion(
    ctx: Context,
    actor: Actor,
    body_type: type[Eval | Simulation],
    key: str,
    *,
    origin: str,
    request_key: str | None = None,
) -> Change:
    """Propose to delete the document `key`. An Eval is deleted with its simulations and schedules."""
    async with ctx.db.connection() as connection:
        if body_type is Eval:
            eval_document = await lookup.require_document(connection, Eval, key)
            edits = await proposals.build_eval_deletion_edits(connection, eval_document)
        else:
            edits = [Edit.delete_document(await lookup.require_document(connection, Simulation, key))]
    return await proposals.propose_change(ctx, actor, edits, origin=origin, request_key=request_key)


async def build_schedule_deletion_edits(ctx: Context, eval_key: str) -> list[Edit]:
    """Return the edits that delete every schedule of the Eval `eval_key` on main."""
    async with ctx.db.connection() as connection:
        schedules = await documents.find_documents(connection, Schedule, eval_keys=[eval_key])
    return [Edit.delete_document(schedule) for schedule in schedules]
