"""Builds a replay from a Fin reply in a real conversation, and proposes it as a change."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from pydantic import JsonValue, ValidationError

from bot.changes import proposals
from bot.intercom import connector_executions
from bot.replays import check_suggestions, conversations
from bot.replays.conversations import ReplayPoint
from bot.replays.image_capture import capture_images
from bot.runs import original_grading
from bot.services import lookup
from bot.services.authorization import EVALDESK_ACTOR
from bot.services.context import Context
from storage import changes as stored_changes
from storage import documents
from storage.domain.base import MAX_NAME_LENGTH, normalize_name, shorten_text
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import Actor, Change, Edit
from storage.domain.errors import UserError
from storage.domain.images import ReplayImage
from storage.domain.simulations import MAX_SIMULATIONS, Check, Handoff, Message, Replay, Simulation


@dataclass(frozen=True)
class ReplayProposal:
    """The result of proposing the replay `key`.

    `change` is None if the replay was already on main. `is_new` is False if an existing replay was returned.
    """

    key: str
    eval_name: str
    change: Change | None
    is_new: bool
    creates_eval: bool = False
    is_correction: bool = False  # whether `change` adds checks to an existing replay

    @property
    def card_reference(self) -> CardReference:
        """The reference of the card to show: that of the change if there is one, else that of the replay."""
        return (
            CardReference(CardKind.CHANGE, self.change.id)
            if self.change
            else CardReference(CardKind.SIMULATION, self.key)
        )


def create_replay(
    replay_point: ReplayPoint,
    eval_key: str,
    handoff: Handoff | None = None,
    checks: Sequence[Check] = (),
    recorded_responses: dict[str, JsonValue] | None = None,
    images: tuple[ReplayImage, ...] | None = None,
) -> Simulation:
    """Return a simulation in the Eval `eval_key` that replays the conversation up to `replay_point`."""
    conversation = replay_point.conversation
    return Simulation(
        eval=eval_key,
        replay=Replay(
            conversation=conversation.id,
            history=tuple(Message(role=part.role, text=part.text) for part in replay_point.history),
            part=replay_point.part_id,
            original=replay_point.text or None,
            original_handoff=replay_point.handoff,
            original_sources=conversation.sources,
            url=conversation.url,
            recorded_responses=recorded_responses or {},
            images=images,
        ),
        customer=conversation.contact,
        brand=conversation.brand and shorten_text(conversation.brand, MAX_NAME_LENGTH),
        channel=conversation.channel,
        time=replay_point.history[-1].created_at,
        checks=tuple(checks),
        handoff=handoff,
    )


async def propose_replay(
    ctx: Context,
    actor: Actor,
    replay_point: ReplayPoint,
    eval_name: str,
    *,
    origin: str,
    request_key: str | None = None,
    handoff: Handoff | None = None,
    checks: Sequence[Check] = (),
    suggest_checks: bool = False,
    correction: str = "",
) -> ReplayProposal:
    """Propose a replay of `replay_point` in the Eval `eval_name`, and the Eval too if it does not exist.

    If the Eval already has that replay, on main or pending, return it. A repeated `request_key` returns its
    first change. Checks converted from `correction`, or else drafted if `suggest_checks`, are added to
    `checks`.
    """
    try:
        async with ctx.db.connection() as connection:
            eval_names = await documents.get_names_by_key(connection, "eval")
            eval_key, eval_edits = lookup.find_or_plan_eval(eval_names, eval_name)
            eval_name = eval_names.get(eval_key, eval_name.strip())
            if (
                existing_change := await stored_changes.get_change_by_request_key(connection, request_key)
                if request_key
                else None
            ):
                *eval_differences, replay_difference = await stored_changes.list_differences(
                    connection, existing_change.id
                )
                return ReplayProposal(
                    replay_difference.key,
                    eval_name,
                    existing_change,
                    is_new=True,
                    creates_eval=bool(eval_differences),
                )
            published_replays = await documents.find_documents(
                connection, Simulation, conversation_id=replay_point.conversation.id
            )
            pending_replays = await documents.list_pending_replays(connection, replay_point.conversation.id)
            for change_id, existing_replay in (
                *((None, document) for document in published_replays),
                *pending_replays,
            ):
                if (
                    existing_replay.body.eval == eval_key
                    and existing_replay.body.replay
                    and existing_replay.body.replay.part == replay_point.part_id
                ):
                    change = await proposals.get_change(connection, change_id) if change_id else None
                    return ReplayProposal(
                        existing_replay.key, eval_name, change, is_new=False, creates_eval=bool(eval_edits)
                    )
        captured_images = await capture_images(ctx, replay_point)
        simulation = create_replay(
            replay_point,
            eval_key,
            handoff,
            checks,
            await fetch_connector_responses(ctx, replay_point),
            captured_images.references,
        )
        drafted_checks = check_suggestions.DraftedChecks()
        if correction:
            drafted_checks = await check_suggestions.convert_correction(ctx, simulation, correction)
        elif suggest_checks:
            drafted_checks = await check_suggestions.draft_checks(
                ctx, replay_point, simulation, is_interactive=actor != EVALDESK_ACTOR
            )
        edit = Edit.create_document(
            proposals.update_fields(simulation, checks=[*checks, *drafted_checks.checks])
        )
    except ValidationError as error:
        raise proposals.convert_validation_error(error) from None
    change = await proposals.propose_change(
        ctx,
        actor,
        [*eval_edits, edit],
        origin=origin,
        request_key=request_key,
        image_files=captured_images.files,
        precondition=partial(conversations.require_unerased, replay_point.conversation),
    )
    # The drafts were graded before any image was stored, so the results are valid only without images.
    if not captured_images.files:
        await original_grading.save_results(ctx, edit.key, replay_point.text, drafted_checks.original_results)
    return ReplayProposal(edit.key, eval_name, change, is_new=True, creates_eval=bool(eval_edits))


async def fetch_connector_responses(ctx: Context, replay_point: ReplayPoint) -> dict[str, JsonValue]:
    """Return the responses of the connectors called up to the end of the reply, by connector name.

    They may be missing: Intercom retains connector calls for a limited time, and not every app may read them.
    """
    parts = (*replay_point.history, *replay_point.reply)
    if (
        connector_names := {name for part in parts for name in part.connectors}
    ) and ctx.intercom.is_connected:
        end_time = parts[-1].created_at or datetime.now(UTC)
        start_time = (parts[0].created_at or end_time) - timedelta(minutes=1)
        with suppress(UserError):
            return await connector_executions.fetch_connector_responses(
                ctx.intercom, replay_point.conversation.id, connector_names, start_time, end_time
            )
    return {}


async def choose_available_eval_name(ctx: Context, base_name: str) -> str:
    """Return the first of `base_name`, "`base_name` 2", "`base_name` 3", ... that is not the name of a full Eval."""
    async with ctx.db.connection() as connection:
        eval_names, simulation_counts = (
            await documents.get_names_by_key(connection, "eval"),
            await documents.count_simulations_by_eval(connection),
        )
    full_eval_names = {
        normalize_name(eval_names[key])
        for key, count in simulation_counts.items()
        if count >= MAX_SIMULATIONS
    }
    return next(
        name
        for suffix in range(1, len(full_eval_names) + 2)
        if normalize_name(name := f"{base_name} {suffix}" if suffix > 1 else base_name) not in full_eval_names
    )
