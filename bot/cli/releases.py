"""The `evaldesk release` commands. A Release is edited with `evaldesk import FILE --release NAME`."""

import sys
from collections.abc import Awaitable, Callable
from typing import Annotated

import typer

from bot.cli import runtime
from bot.cli.changes import ChooseOption, revert_and_report
from bot.cli.runs import AgentOption
lazy from bot.changes import publishing, release_queries, releases
lazy from bot.cli.comparison_report import print_findings, report_comparison
lazy from bot.cli.conflicts import parse_choices
lazy from bot.cli.reply_renderer import ReplyRenderer, strip_control_characters
lazy from bot.i18n.translator import Translator
lazy from bot.runs import comparisons, lifecycle
lazy from bot.services.context import Context
lazy from bot.settings import Settings
lazy from bot.views import formatters
lazy from bot.views.blocks import Paragraph, Reply
lazy from bot.workspace.difference_reports import load_release_report
lazy from storage.domain.documents import Release
lazy from storage.domain.errors import ConfirmationRequiredError
lazy from storage.domain.messages import create_plural_message

commands = typer.Typer(no_args_is_help=True)
ReleaseNameArgument = Annotated[str, typer.Argument(metavar="NAME")]


def _run_with_release(
    release_name: str,
    callback: Callable[[Context, Release], Awaitable[None]],
    settings: Settings | None = None,
    with_private_worker: bool = False,
) -> None:
    """Open an application context, and await `callback` with the Release named `release_name`."""

    async def run_callback(ctx: Context) -> None:
        await callback(ctx, await release_queries.resolve_release(ctx, release_name))

    runtime.run_with_context(run_callback, settings, with_private_worker=with_private_worker)


async def _print_release(ctx: Context, release: Release) -> None:
    """Print the differences between `release` and main, and the findings of its comparisons."""
    report = await load_release_report(ctx, release)
    translator, renderer = Translator(), ReplyRenderer()
    renderer.print_line(
        f"Release “{release.name}”: {create_plural_message('{count} difference', '{count} differences', len(report.overrides))} from main",
        style="bold",
    )
    for override in report.overrides:
        renderer.print_reply(
            Reply(
                summary="",
                blocks=(
                    Paragraph(text=formatters.format_difference_title(translator, override)),
                    *formatters.create_field_diffs(translator, override, {}, report.customer_names),
                ),
            )
        )
    print_findings(report.findings)
    if report.findings.confirmation_reason:
        renderer.print_line(report.findings.confirmation_reason)


@commands.command("create")
def create_release(release_name: ReleaseNameArgument) -> None:
    """Start a Release, the same as main."""
    release = runtime.run_with_context(
        lambda ctx: releases.get_or_create_release(ctx, runtime.get_actor(), release_name)
    )
    print(
        f"The Release “{release.name}” is open. Edit it with: evaldesk import FILE --release '{release.name}'"
    )


@commands.command("list")
def list_releases() -> None:
    """List Releases, newest first."""
    for release in runtime.run_with_context(release_queries.list_releases):
        print(strip_control_characters(f"{release.state:<10} {release.name}  ({release.author.name})"))


@commands.command("show")
def show_release(release_name: ReleaseNameArgument) -> None:
    """Its difference from main, and what it fixes and breaks."""
    _run_with_release(release_name, _print_release)


@commands.command("compare")
def compare_release(
    release_name: ReleaseNameArgument,
    eval_names: Annotated[
        list[str] | None, typer.Option("--eval", metavar="NAME", help="Only this Eval; by default all.")
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(
            "--budget", min=0, help="Most trials to spend on repeating differences; 400 by default."
        ),
    ] = None,
    agent: AgentOption = None,
) -> None:
    """Run Evals on main and on the Release. Exits with 1 if it breaks a simulation."""
    settings, agent = runtime.select_agent(runtime.load_settings(), agent)

    async def run_comparison(ctx: Context, release: Release) -> None:
        trial_budget = comparisons.DEFAULT_REPEAT_BUDGET if budget is None else budget
        await report_comparison(
            ctx,
            await comparisons.compare_release(
                ctx,
                runtime.get_actor(),
                lifecycle.RunRequest(eval="", agent=agent, release=release),
                eval_names or (),
                trial_budget,
            ),
        )

    _run_with_release(release_name, run_comparison, settings, with_private_worker=True)


@commands.command("publish")
def publish_release(
    release_name: ReleaseNameArgument,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Even if it breaks something, or has not been run.")
    ] = False,
) -> None:
    """Publish a Release to main. This does not edit Intercom."""

    async def confirm_and_publish(ctx: Context, release: Release) -> None:
        await _print_release(ctx, release)
        try:
            change = await publishing.publish_release(
                ctx, runtime.get_actor(), release.id, release.version, is_confirmed=confirm
            )
        except ConfirmationRequiredError as error:
            if not (sys.stdin.isatty() and typer.confirm(f"{error.message} Publish it anyway?")):
                raise ConfirmationRequiredError(
                    f"{error.message} To publish it anyway, add --confirm."
                ) from None
            change = await publishing.publish_release(
                ctx, runtime.get_actor(), release.id, release.version, is_confirmed=True
            )
        print(f"Published as change {change.id}. Intercom is unchanged: make the same edit there.")

    _run_with_release(release_name, confirm_and_publish)


@commands.command("update")
def update_release(release_name: ReleaseNameArgument, choice_arguments: ChooseOption = None) -> None:
    """Merge main's edits into it, after a conflict."""

    async def merge_main(ctx: Context, release: Release) -> None:
        await releases.update_from_main(
            ctx, runtime.get_actor(), release.id, parse_choices(choice_arguments or ())
        )
        await _print_release(ctx, release)

    _run_with_release(release_name, merge_main)


@commands.command("discard")
def discard_release(release_name: ReleaseNameArgument) -> None:
    """Drop a Release."""
    _run_with_release(
        release_name, lambda ctx, release: releases.discard_release(ctx, runtime.get_actor(), release.id)
    )
    print("Discarded.")


@commands.command("revert")
def revert_release(
    release_name: ReleaseNameArgument,
    publish: Annotated[bool, typer.Option("--publish", help="Publish it at once.")] = False,
) -> None:
    """Propose the opposite of a published Release."""

    async def propose_revert(ctx: Context) -> None:
        change_id = await release_queries.get_published_change_id(ctx, release_name)
        await revert_and_report(ctx, change_id, publish=publish)

    runtime.run_with_context(propose_revert)
