"""Exports the documents of main or a Release, and the results of runs."""

from collections.abc import Sequence
from typing import Any

from bot.formats import workspace
from bot.formats.results import Results, RunResult, Said, SimulationResult, TrialResult
from bot.runs import reports
from bot.runs.display_names import load_display_names
from bot.runs.replay_status import ReplayState, load_trial_states
from bot.runs.replay_status_text import describe_state
from bot.services import lookup
from bot.services.context import Context
from storage import changes, documents, images, trials
from storage.database import Connection
from storage.domain.documents import BODY_TYPES_BY_KIND, MAIN_BRANCH_ID
from storage.domain.results import VERDICTS
from storage.domain.runs import Run, Trial
from storage.domain.simulations import Simulation


async def export_workspace(ctx: Context, release_name: str | None = None) -> dict[str, Any]:
    """Return the documents of the Release `release_name`, or of main, as the data of a workspace file."""
    async with ctx.db.transaction() as connection:
        await changes.lock_main_for_share(connection)
        branch = (
            (await lookup.resolve_release(connection, release_name)).id if release_name else MAIN_BRANCH_ID
        )
        branch_documents = [
            document
            for body_type in BODY_TYPES_BY_KIND.values()
            for document in await documents.find_documents(connection, body_type, branch)
        ]
        digests = {
            digest
            for document in branch_documents
            if isinstance(document.body, Simulation)
            for digest in document.body.image_digests
        }
        return workspace.serialize_workspace(branch_documents, await images.load_files(connection, digests))


async def export_results(ctx: Context, run_ids: Sequence[int]) -> Results:
    """Return the combined results of the runs `run_ids`."""
    async with ctx.db.connection() as connection:
        run_reports = [await reports.load_report(connection, run_id) for run_id in run_ids]
        trials_by_run = [
            await load_trial_results(
                connection, await trials.list_run_trials(connection, report.run.id), report.run
            )
            for report in run_reports
        ]
        simulations = [
            simulation_result
            for report in run_reports
            for simulation_result in await _load_simulation_results(connection, report)
        ]
    return Results(
        totals={verdict: sum(report.totals[verdict] for report in run_reports) for verdict in VERDICTS},
        runs=tuple(map(_convert_run, run_reports)),
        simulations=tuple(simulations),
        trials=tuple(trial for run_trials in trials_by_run for trial in run_trials),
    )


def _convert_run(report: reports.RunReport) -> RunResult:
    run = report.run
    return RunResult(
        **run.model_dump(include={"id", "status", "release", "agent", "models"}),
        eval=run.eval_name,
        notice=reports.get_notice(run),
        caveat=report.caveat,
        started_at=run.created_at,
        seconds=report.duration_seconds,
        usage=report.usage,
    )


async def _load_simulation_results(
    connection: Connection, report: reports.RunReport
) -> list[SimulationResult]:
    simulations = {row.key: row.simulation for row in report.rows}
    test_names = await load_display_names(connection, simulations, qualify_replays=True)
    return [_convert_simulation(row, report.run.eval_name, test_names[row.key]) for row in report.rows]


def _convert_simulation(row: reports.ReportRow, eval_name: str, test_name: str) -> SimulationResult:
    trial_statistics = row.trial_statistics
    return SimulationResult(
        id=row.key,
        eval=eval_name,
        title=row.name,
        test_name=test_name,
        verdict=row.verdict,
        previous=row.previous_verdict,
        trials=len(trial_statistics.verdicts),
        passed=trial_statistics.passed_count,
        pass_rate=trial_statistics.pass_rate,
        interval=trial_statistics.confidence_interval,
        pass_k={
            k: probability
            for k in (1, 2, 3, 5, 10)
            if (probability := trial_statistics.compute_pass_k(k)) is not None
        },
        flaky=trial_statistics.is_flaky,
        **get_replay_fields(row.replay_state),
    )


def get_replay_fields(state: ReplayState | None) -> dict[str, Any]:
    """Return the `ReplayFields` values for `state`, or an empty dict if `state` is None."""
    return {"replay_status": state.status, "replay_summary": describe_state(state)} if state else {}


async def load_trial_results(
    connection: Connection, run_trials: Sequence[Trial], run: Run
) -> list[TrialResult]:
    """Return the exported form of each of `run_trials`, which belong to `run`."""
    replay_states = await load_trial_states(connection, run_trials, run)
    display_names = await load_display_names(
        connection, {trial.key: trial.simulation for trial in run_trials}
    )
    return [
        _convert_trial(trial, display_names[trial.key], run.eval_name, replay_states.get(trial.key))
        for trial in run_trials
    ]


def _convert_trial(trial: Trial, name: str, eval_name: str, state: ReplayState | None) -> TrialResult:
    simulation, result = trial.simulation, trial.result
    initial_messages = [
        Said(role=message.role, text=message.text, frozen=simulation.replay is not None)
        for message in simulation.initial_messages
    ]
    return TrialResult(
        id=trial.id,
        eval=eval_name,
        simulation=trial.key,
        title=name,
        verdict=trial.verdict,
        ending=result and result.ending,
        reason=result.reason if result else "",
        messages=(
            *initial_messages,
            *(Said(role=turn.role, text=turn.text, events=turn.events or ()) for turn in trial.turns),
        ),
        checks=result.checks if result else (),
        audiences=result.audiences if result else (),
        not_honoured=result.not_honoured if result else (),
        transcript_removed=trial.is_transcript_removed,
        **get_replay_fields(state),
    )
