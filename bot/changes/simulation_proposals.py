"""Proposes new simulations, and loads and edits simulations that may still be pending."""

from dataclasses import dataclass, replace

from pydantic import ValidationError

from bot.changes import proposals
from bot.services import lookup, name_queries
from bot.services.context import Context
from storage import changes
from storage.domain.documents import Actor, Change, Edit
from storage.domain.simulations import Handoff, ReplyCheck, Simulation


@dataclass(frozen=True)
class EditTarget:
    """A simulation to edit, either on main or in a pending change.

    For a pending simulation, the new change supersedes `pending_change_id` and has to repeat its
    `other_edits`.
    """

    edit: Edit
    simulation: Simulation
    pending_change_id: int | None = None
    other_edits: tuple[Edit, ...] = ()


async def load_edit_target(ctx: Context, key: str, change_id: int | None) -> EditTarget:
    """Return the simulation `key` from the change `change_id` if that is pending and has it, or else from main."""
    async with ctx.db.connection() as connection:
        change = await changes.get_change(connection, change_id) if change_id else None
        if change and change.status == "pending":
            edits = [
                proposals.convert_to_edit(difference)
                for difference in await changes.list_differences(connection, change.id)
            ]
            for edit in edits:
                if edit.key == key and isinstance(edit.body, Simulation):
                    return EditTarget(
                        edit,
                        edit.body,
                        change.id,
                        tuple(other_edit for other_edit in edits if other_edit is not edit),
                    )
        document = await lookup.require_document(connection, Simulation, key)
    return EditTarget(Edit.update_document(document, document.body), document.body)


async def propose_from_description(
    ctx: Context,
    actor: Actor,
    *,
    eval_name: str,
    first_message: str,
    criterion: str,
    handoff: Handoff | None,
    origin: str,
    request_key: str,
) -> Change:
    """Propose a simulation, and its Eval if `eval_name` is new. A non-blank `criterion` becomes its reply check."""
    eval_names = await name_queries.load_eval_names(ctx)
    try:
        eval_key, eval_edits = lookup.find_or_plan_eval(eval_names, eval_name)
        checks = (ReplyCheck(reply=criterion[:1].upper() + criterion[1:]),) if criterion.strip() else ()
        simulation = Simulation(eval=eval_key, first_message=first_message, checks=checks, handoff=handoff)
    except ValidationError as error:
        raise proposals.convert_validation_error(error) from None
    edits = [*eval_edits, Edit.create_document(simulation)]
    return await proposals.propose_change(ctx, actor, edits, origin=origin, request_key=request_key)


async def drop_check(
    ctx: Context, actor: Actor, change_id: int, check_number: int, *, origin: str, request_key: str
) -> Change | None:
    """Replace the pending change `change_id` with one that omits the check `check_number`, counted from 1.

    Return None if the change's last edit has no simulation. Raise NothingToChangeError if the check was its only
    difference.
    """
    async with ctx.db.connection() as connection:
        *other_edits, edit = map(
            proposals.convert_to_edit, await changes.list_differences(connection, change_id)
        )
    if not isinstance(edit.body, Simulation):
        return None
    checks = [check for number, check in enumerate(edit.body.checks, 1) if number != check_number]
    edits = [*other_edits, replace(edit, body=proposals.update_fields(edit.body, checks=checks))]
    return await proposals.propose_change(
        ctx, actor, edits, origin=origin, request_key=request_key, supersedes=change_id
    )
