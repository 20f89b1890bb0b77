"""Commands that list, publish, discard and revert changes."""

import json
from typing import Annotated

import typer

from bot.cli import runtime
lazy from bot.changes import change_queries, merging, proposals, publish_guard, publishing
lazy from bot.cli.conflicts import describe_outdated_change, parse_choices
lazy from bot.cli.reply_renderer import ReplyRenderer, strip_control_characters
lazy from bot.i18n.translator import Translator
lazy from bot.runs import replay_status_text
lazy from bot.services.context import Context
lazy from bot.views import formatters
lazy from bot.views.blocks import Paragraph, Reply
lazy from bot.workspace.difference_reports import load_change_report
lazy from storage.domain.documents import Change
lazy from storage.domain.errors import NotFoundError, OutdatedError

commands = typer.Typer()
ChangeIdArgument = Annotated[int, typer.Argument(metavar="ID", min=1, max=2**53)]
ChooseOption = Annotated[
    list[str] | None,
    typer.Option(
        "--choose", metavar="OVERLAP=SIDE", help="Keep theirs, mine or both in an overlap. Repeatable."
    ),
]
_MAX_PRINTED_DIFFERENCES = 40


async def print_differences(
    ctx: Context, change: Change, limit: int | None = _MAX_PRINTED_DIFFERENCES
) -> None:
    """Print up to `limit` of the documents that `change` edits, followed by its warnings.

    With a `limit` of None, print every document, including the fields of created and deleted ones.
    """
    report = await load_change_report(ctx, change, limit)
    translator, renderer = Translator(), ReplyRenderer()
    for difference in report.differences:
        details = (
            formatters.create_field_diffs(translator, difference, report.eval_names, report.customer_names)
            if difference.verb == "edit" or difference.kind == "schedule" or limit is None
            else []
        )
        title = formatters.format_difference_title(translator, difference)
        if state := report.replay_states.get(difference.key):
            title += f"\n{replay_status_text.describe_state(state)}"
        renderer.print_reply(Reply(summary="", blocks=(Paragraph(text=title), *details)))
    if omitted_count := change.size - len(report.differences):
        renderer.print_line(
            f"… and {omitted_count} more. See them all with: evaldesk changes {change.id}", indent=2
        )
    for warning in change.warnings:
        renderer.print_line(f"Warning: {warning}", style="yellow")


@commands.command("changes")
def list_changes(
    change_id: Annotated[
        int | None, typer.Argument(metavar="[ID]", min=1, max=2**53, help="Show this change in full.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
    show_history: Annotated[
        bool, typer.Option("--history", help="Published changes, in place of pending ones.")
    ] = False,
) -> None:
    """List pending changes."""

    async def print_changes(ctx: Context) -> None:
        if change_id:
            try:
                matching_changes = [await change_queries.load_change(ctx, change_id)]
            except NotFoundError:
                runtime.exit_with_error(f"There is no change {change_id}; `evaldesk changes` lists them.")
        elif show_history:
            matching_changes = await change_queries.list_changes(ctx, "published")
        else:
            matching_changes = await change_queries.list_changes(ctx, "pending", branch=None)
        if as_json:
            print(json.dumps([change.model_dump(mode="json") for change in matching_changes], indent=2))
            return
        for change in matching_changes:
            print(
                strip_control_characters(
                    f"{change.id:>4}  {change.state}  {change.summary}  ({change.author.name}, {change.origin})"
                    + (f"  reverts change {change.reverts}" if change.reverts else "")
                )
            )
        if change_id:
            await print_differences(ctx, matching_changes[0], None)
            if matching_changes[0].outdated:
                print(strip_control_characters(await describe_outdated_change(ctx, matching_changes[0])))
        elif not matching_changes:
            print("Nothing has been published yet." if show_history else "Nothing is pending.")

    runtime.run_with_context(print_changes)


@commands.command("publish")
def publish_change(
    change_id: ChangeIdArgument,
    original_was_right: Annotated[
        bool,
        typer.Option("--original-was-right", help="Publish a suggested replay whose original reply passes."),
    ] = False,
) -> None:
    """Publish a pending change to main."""

    async def grade_and_publish(ctx: Context) -> Change:
        try:
            return await publishing.publish_change(
                ctx,
                runtime.get_actor(),
                change_id,
                original_was_right=original_was_right,
                grades_original=True,
            )
        except publish_guard.OriginalNotFailingError as error:
            runtime.exit_with_error(
                f"{error.message}\nTo confirm: evaldesk publish {change_id} --original-was-right"
            )

    runtime.print_stderr(runtime.run_with_context(grade_and_publish).summary)
    print(f"Published change {change_id}.")


@commands.command("discard")
def discard_change(change_id: ChangeIdArgument) -> None:
    """Discard a pending change."""
    runtime.run_with_context(lambda ctx: proposals.discard_change(ctx, runtime.get_actor(), change_id))
    print(f"Discarded change {change_id}.")


@commands.command("propose-again")
def propose_change_again(change_id: ChangeIdArgument, choice_arguments: ChooseOption = None) -> None:
    """Merge an outdated or discarded change into today's main."""

    async def merge_change(ctx: Context) -> None:
        change = await merging.propose_again(
            ctx, runtime.get_actor(), change_id, parse_choices(choice_arguments or ())
        )
        if change.state in ("pending", "outdated"):
            await report_merged_change(ctx, change, publish=False)
        elif change.status == "discarded":
            print(f"Nothing was left to change, so change {change.id} is discarded.")
        else:
            print(f"Change {change.id} is {change.state}.")

    runtime.run_with_context(merge_change)


async def report_change(ctx: Context, change: Change | None, publish: bool, release_name: str | None) -> None:
    """Print the differences of `change`, and then publish it if `publish` is true.

    `release_name` is the Release that `change` was applied to, if any. Exit with an error if `change` is
    outdated.
    """
    if change is None:
        print("Nothing to change.")
        return
    await print_differences(ctx, change)
    if change.outdated:
        runtime.exit_with_error(
            f"Change {change.id} is outdated and has no effect.\n{await describe_outdated_change(ctx, change)}"
        )
    if release_name:
        print(
            f"Applied to the Release “{release_name}”. Try it with: evaldesk release compare '{release_name}'"
        )
    elif publish:
        await publishing.publish_change(ctx, runtime.get_actor(), change.id)
        print(f"Published change {change.id}.")
    else:
        print(f"Change {change.id} is pending. Publish it with: evaldesk publish {change.id}")


async def report_merged_change(ctx: Context, change: Change, *, publish: bool) -> None:
    """Print `change`, and publish it if `publish` is true. Raise OutdatedError if it is outdated."""
    if change.outdated:
        raise OutdatedError(
            f"Change {change.id} is stored, but outdated.\n{await describe_outdated_change(ctx, change)}"
        )
    await report_change(ctx, change, publish, None)


async def revert_and_report(ctx: Context, change_id: int, *, publish: bool) -> None:
    """Propose the revert of `change_id` and print it. With `publish`, also publish it."""
    revert_use_case = publishing.undo_change if publish else merging.revert_change
    revert = await revert_use_case(ctx, runtime.get_actor(), change_id, origin="terminal")
    if revert.status == "discarded":  # main already has its edits
        await report_change(ctx, None, publish, None)
    else:
        # `undo_change` leaves the revert pending if a second publisher is required. Publishing it then raises
        # ForbiddenError, and has no effect if it is already published.
        await report_merged_change(ctx, revert, publish=publish)


@commands.command("revert")
def revert_change(
    change_id: ChangeIdArgument,
    publish: Annotated[bool, typer.Option("--publish", help="Publish it at once.")] = False,
) -> None:
    """Propose the opposite of a published change."""
    runtime.run_with_context(lambda ctx: revert_and_report(ctx, change_id, publish=publish))
