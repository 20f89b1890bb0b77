"""Imports workspace files, spreadsheets and conversations as a single change."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from bot.changes import proposals, releases
from bot.formats import file_dispatch
from bot.formats.column_mapping import ColumnOptions
from bot.formats.import_records import PLACEHOLDER_EVAL_KEY, ImportEntry, Workspace
from bot.formats.input_file import InputFile, MultilineError
from bot.formats.locations import prefix_location
from bot.intercom.conversations import RawConversation
from bot.replays import conversations, replay_proposals
from bot.replays.image_capture import capture_images
from bot.services import erasure_guard
from bot.services.context import Context
from bot.workspace.import_planner import ImportPlan, ImportPlanner
from bot.workspace.linked_replays import resolve_linked_replays
from storage import changes as stored_changes
from storage.database import Connection
from storage.domain.base import MAX_NAME_LENGTH, shorten_text
from storage.domain.conversations import Conversation
from storage.domain.documents import (
    MAIN_BRANCH_ID,
    Actor,
    Change,
)
from storage.domain.errors import NothingToChangeError, UserError
from storage.domain.messages import Translatable
from storage.domain.schedules import Schedule
from storage.domain.simulations import MAX_SIMULATIONS, Eval, Simulation


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The user's choices for an import. If `eval` is set, every imported simulation goes into that Eval."""

    eval: str | None = None
    release: str | None = None  # the Release is created if it does not exist
    prune: bool = False  # delete the documents missing from the sections that the files contain
    split: bool = False  # split an Eval that exceeds MAX_SIMULATIONS into several
    columns: ColumnOptions = field(default_factory=ColumnOptions)


@dataclass
class ImportOutcome:
    """The result of an import. `change` is None if the files match the existing documents."""

    change: Change | None = None
    conversations: list[Conversation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class TooManySimulationsError(UserError):
    """An Eval would exceed MAX_SIMULATIONS. The `split` option avoids this error."""


async def import_files(
    ctx: Context,
    actor: Actor,
    files: Sequence[InputFile],
    options: ImportOptions,
    origin: str = "import",
    request_key: str | None = None,
) -> ImportOutcome:
    """Propose the contents of `files` as one change, and store the conversations in them.

    A repeated `request_key` returns the same change. Raise InvalidFileError listing the errors in the files.
    """
    contents = await asyncio.to_thread(file_dispatch.read_files, files, options.eval, options.columns)
    workspace = contents.workspace
    file_conversations, linked_conversations = await prepare_entries(ctx, contents, options)
    outcome = ImportOutcome(conversations=file_conversations, notes=workspace.notes)
    if request_key:  # look it up first, since planning finds no edits once the change is applied
        async with ctx.db.connection() as connection:
            outcome.change = await stored_changes.get_change_by_request_key(connection, request_key)
    branch = (
        MAIN_BRANCH_ID
        if options.release is None
        else (await releases.get_or_create_release(ctx, actor, options.release)).id
    )

    async def require_unerased(connection: Connection) -> None:
        for conversation in linked_conversations:
            await conversations.require_unerased(conversation, connection)

    if outcome.change is None and (plan := await plan_edits(ctx, workspace, options, branch)).edits:
        with suppress(NothingToChangeError):
            outcome.change = await proposals.propose_change(
                ctx,
                actor,
                plan.edits,
                origin=origin,
                branch=branch,
                request_key=request_key,
                notes=plan.notes,
                image_files=workspace.image_files,
                simulation_order=plan.simulation_order,
                precondition=require_unerased,
                store_outdated=True,
            )
    async with ctx.db.transaction() as connection:
        for conversation in file_conversations:
            await erasure_guard.store_conversation(connection, conversation, is_imported=True)
    return outcome


async def prepare_entries(
    ctx: Context, contents: file_dispatch.ImportContents, options: ImportOptions, *, is_preview: bool = False
) -> tuple[list[Conversation], list[Conversation]]:
    """Assign each entry of `contents` to its Eval, and build its replay if it has one.

    Return the conversations contained in the files, and those fetched for spreadsheet rows that link to one.
    """
    file_conversations = [
        RawConversation.parse_payload(payload).to_conversation() for payload in contents.conversations
    ]
    async with ctx.db.connection() as connection:
        file_conversations = await erasure_guard.filter_import(
            connection, contents.workspace, file_conversations
        )
    if options.eval is not None:
        await _assign_to_eval(ctx, contents.workspace, options.eval, file_conversations)
    _split_oversized_evals(contents.workspace, options.split)
    return file_conversations, await resolve_linked_replays(ctx, contents.workspace, is_preview=is_preview)


async def plan_edits(ctx: Context, workspace: Workspace, options: ImportOptions, branch: int) -> ImportPlan:
    """Return the edits that apply the entries of `workspace` to `branch`."""
    planner = ImportPlanner(workspace, branch, prune=options.prune, imports_all_evals=options.eval is None)
    async with ctx.db.connection() as connection:
        return await planner.create_plan(connection)


async def _assign_to_eval(
    ctx: Context, workspace: Workspace, eval_name: str, file_conversations: Sequence[Conversation]
) -> None:
    """Assign every simulation and schedule to the Eval `eval_name`.

    Also add a replay of the first replayable reply in each of `file_conversations`.
    """
    if not 0 < len(eval_name.strip()) <= MAX_NAME_LENGTH:
        raise UserError(
            "An Eval's name has 1 to {maximum} characters; choose another.", maximum=MAX_NAME_LENGTH
        )
    workspace.entries = [entry for entry in workspace.entries if not isinstance(entry.body, Eval)]
    for conversation in file_conversations:
        get_location = partial(_format_conversation_location, conversation.id)
        try:
            replay_point = conversations.require_replayable_replies(conversation)[0]
            captured_images = await capture_images(ctx, replay_point)
            workspace.image_files |= captured_images.files
            replay = replay_proposals.create_replay(
                replay_point, PLACEHOLDER_EVAL_KEY, images=captured_images.references
            )
            workspace.entries.append(ImportEntry(replay, get_location, columns=()))
        except UserError as error:
            workspace.notes.append(prefix_location(get_location(), error.message))
    member_entries = [entry for entry in workspace.entries if isinstance(entry.body, Simulation | Schedule)]
    if not member_entries:
        raise MultilineError(
            [
                *workspace.notes,
                Translatable("There is no simulation here to put in “{eval_name}”.", eval_name=eval_name),
            ]
        )
    eval_entry = workspace.add_eval(eval_name, eval_name.__str__)
    for entry in member_entries:
        entry.parent = eval_entry


def _format_conversation_location(conversation_id: str) -> str:
    return Translatable("Conversation {conversation_id}", conversation_id=conversation_id)


def _split_oversized_evals(workspace: Workspace, is_split_allowed: bool) -> None:
    """Move the simulations beyond MAX_SIMULATIONS into additional Evals, or raise unless `is_split_allowed`."""
    entries_by_eval = defaultdict(list)
    for entry in workspace.entries:
        if entry.parent and isinstance(entry.body, Simulation):
            entries_by_eval[entry.parent].append(entry)
    for eval_entry, simulations in entries_by_eval.items():
        eval_name, eval_count = (
            shorten_text(eval_entry.body.name, MAX_NAME_LENGTH - 10),
            -(-len(simulations) // MAX_SIMULATIONS),
        )
        if eval_count > 1 and not is_split_allowed:
            raise TooManySimulationsError(
                Translatable(
                    "“{eval_name}” would hold {simulation_count} simulations and the limit is {maximum}; delete some or start another Eval. I can split them over {eval_count} Evals, from “{eval_name}” to “{eval_name} {eval_count}”.",
                    eval_name=eval_name,
                    simulation_count=len(simulations),
                    maximum=MAX_SIMULATIONS,
                    eval_count=eval_count,
                )
            )
        for index in range(1, eval_count):
            overflow_eval = workspace.add_eval(f"{eval_name} {index + 1}", eval_entry.get_location)
            for entry in simulations[index * MAX_SIMULATIONS : (index + 1) * MAX_SIMULATIONS]:
                entry.parent = overflow_eval
