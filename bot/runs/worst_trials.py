"""Finds the trial that best explains why a set of simulations is not passing."""

from collections.abc import Sequence

from bot.runs import reports
from bot.services.context import Context
from storage import current_results, documents, runs, trials
from storage.domain.documents import MAIN_BRANCH_ID
from storage.domain.results import Verdict, combine_verdicts
from storage.domain.runs import Run


async def list_simulation_keys(
    ctx: Context, *, eval_key: str | None = None, run_id: int | None = None
) -> list[str]:
    """Return the keys of the simulations in the run `run_id`, or else in the Eval `eval_key`, or else on main."""
    async with ctx.db.connection() as connection:
        if run_id is not None:
            return list(await trials.load_samples(connection, [run_id]))
        if eval_key is not None:
            return [
                row.key for row in await documents.list_eval_members(connection, "simulation", [eval_key])
            ]
        return list(await documents.get_names_by_key(connection, "simulation"))


async def find_worst_trial(
    ctx: Context, simulation_keys: Sequence[str], branch: int, run: Run | None
) -> tuple[int, Verdict] | None:
    """Return the trial id and verdict of the worst current result of `simulation_keys`, or None if there is none.

    The agent and branch of `run` take priority if it included any of the simulations, then `branch`, then main.
    """
    async with ctx.db.connection() as connection:
        agents = dict.fromkeys([ctx.settings.agent_name, *await runs.list_agents(connection)])
        scopes = [
            (agent, candidate_branch)
            for candidate_branch in dict.fromkeys([branch, MAIN_BRANCH_ID])
            for agent in agents
        ]
        if run:
            rows = [row for row in await reports.load_rows(connection, [run]) if row.key in simulation_keys]
            scopes = [(run.agent, run.branch)] * bool(rows) + scopes
            # An unfinished run has no current results yet, so read its failures from the report rows.
            if run.status == "running" and (
                row := next((candidate for candidate in rows if candidate.verdict == "failed"), None)
            ):
                return row.trial_id, "failed"
        for scope in scopes:
            if results := (await current_results.load_results(connection, simulation_keys, *scope)).values():
                verdict = combine_verdicts(result.verdict for result in results)
                return min(result.trial for result in results if result.verdict == verdict), verdict
    return None
