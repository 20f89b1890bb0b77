"""Measures the latency of every interface on two workspaces, one ten times the size of the other.

The larger has 200 Evals, 10,000 simulations and 200,000 trials.
"""

import json
import statistics
import time

import aiohttp
import yaml

from benchmarks.environment import create_harness, print_measurement, record_duration
from benchmarks.webhook_latency import measure_reply
from bot.changes import releases
from bot.runs import comparisons, lifecycle
from bot.services import authorization
from storage import current_results, documents
from tests.harness.app import ADMIN
from tests.samples import ARTICLE, QUESTION, create_conversation_with_incorrect_reply, format_replay_request

# Copies one real run twenty times for every Eval.
HISTORY_STATEMENTS = (
    """INSERT INTO runs (eval, eval_name, branch, configuration, agent, models, prompts, covers_all_simulations, status, size, requested_by, finished_at, totals)
       SELECT e.key, e.name, branch, configuration, agent, models, prompts, covers_all_simulations, status, size, requested_by, now(), totals
       FROM runs, revisions e, generate_series(1, 20) WHERE runs.id = 1 AND e.kind = 'eval'""",
    """INSERT INTO trials (run, key, revision, verdict, result, usage, finished_at)
       SELECT runs.id, s.key, s.id, t.verdict, t.result, t.usage, now()
       FROM runs JOIN revisions s ON s.eval = runs.eval, trials t WHERE runs.id > 1 AND t.id = 1 ORDER BY runs.id""",
)
# Inserts a finished comparison of main and the Release $1 on every Eval. One simulation in ten regresses.
FULL_COMPARISON_STATEMENT = """
    WITH sides AS (
        INSERT INTO runs (eval, eval_name, branch, release, configuration, agent, models, prompts, covers_all_simulations, status, size, requested_by, finished_at, totals)
        SELECT e.key, e.name, side.branch, side.release, side.configuration, agent, models, prompts, covers_all_simulations, status, size, requested_by, now(), totals
        FROM runs, revisions e, LATERAL (VALUES (runs.branch, NULL, runs.configuration), ($1, $2, $3)) side(branch, release, configuration)
        WHERE runs.id = 1 AND e.kind = 'eval' RETURNING id, eval, branch
    ), inserted_trials AS (
        INSERT INTO trials (run, key, revision, verdict, result, usage, finished_at)
        SELECT sides.id, s.key, s.id, CASE WHEN sides.branch = $1 AND s.id % 10 = 0 THEN 'failed' ELSE 'passed' END, t.result, t.usage, now()
        FROM sides JOIN revisions s ON s.eval = sides.eval, trials t WHERE t.id = 1 ORDER BY sides.id
    )
    INSERT INTO comparisons (pairs, budget, status)
    SELECT jsonb_agg(jsonb_build_array(before.id, after.id)), 0, 'finished'
    FROM sides before JOIN sides after ON after.eval = before.eval AND after.branch = $1 AND before.branch <> $1
    RETURNING pairs"""


async def add_history(harness):
    """Add twenty runs of each Eval, then the Release “Everything” with its comparison on every Eval."""
    for statement in HISTORY_STATEMENTS:
        await harness.execute_sql(statement)
    await harness.import_workspace(
        {"articles": [{**ARTICLE, "body": "No refunds."}]}, release="Everything", publish=False
    )
    release = await releases.get_or_create_release(harness.ctx, ADMIN, "Everything")
    async with harness.ctx.db.connection() as connection:
        configuration = await documents.pin_configuration(connection, release.id)
    ((pairs,),) = await harness.execute_sql(
        FULL_COMPARISON_STATEMENT, release.id, release.name, configuration
    )
    await harness.execute_sql("ANALYZE")
    async with harness.ctx.db.transaction() as connection:
        await current_results.refresh_results(
            connection, run_ids=[run_id for pair in json.loads(pairs) for run_id in pair]
        )
    await harness.execute_sql("VACUUM ANALYZE")


async def measure_median(operation, sample_count=5):
    """Await `operation()` `sample_count` times, and return its median duration as text."""
    durations = []
    for _ in range(sample_count):
        with record_duration(durations):
            await operation()
    return f"{1000 * statistics.median(durations):.0f} ms"


async def measure_interfaces(eval_count):
    """Build a workspace of `eval_count` Evals, and return each operation's latency by label."""
    measurements = {}
    async with create_harness() as harness:
        await harness.start_app(serve=False)

        async def run_command(*arguments):
            result = await harness.run_cli(*arguments)
            assert result.exit_code == 0, result.stderr
            return result.stdout

        simulations = [
            {
                **QUESTION,
                "title": f"Question {i}",
                "follow_up": "Your order is 1042. Give it only when asked.",
                "max_replies": 2,
            }
            for i in range(50)
        ]
        workspace = {
            "evals": [{"name": f"Eval {i}", "simulations": simulations} for i in range(eval_count)],
            "articles": [ARTICLE],
        }
        (harness.directory / "all.yaml").write_text(
            yaml.dump(
                workspace, Dumper=type("Plain", (yaml.CSafeDumper,), {"ignore_aliases": lambda *_: True})
            )
        )
        measurements["evaldesk --help"] = await measure_median(lambda: run_command("--help"))
        measurements["evaldesk import --publish"] = await measure_median(
            lambda: run_command("import", "all.yaml", "--publish"), 1
        )
        measurements["evaldesk export"] = await measure_median(lambda: run_command("export"), 1)
        measurements["evaldesk import, nothing new"] = await measure_median(
            lambda: run_command("import", "all.yaml"), 1
        )
        measurements["evaldesk changes"] = await measure_median(lambda: run_command("changes"), 3)

        await harness.start_process("serve")
        await harness.run_eval("Eval 1")
        await add_history(harness)
        await harness.import_workspace(
            {"articles": [{**ARTICLE, "body": "Refunds take a week."}]}, release="Next", publish=False
        )
        release = await releases.get_or_create_release(harness.ctx, ADMIN, "Next")
        await comparisons.compare_release(
            harness.ctx, ADMIN, lifecycle.RunRequest(eval="", release=release), ["Eval 1"]
        )
        await harness.wait_until_idle()
        run, trial = (await harness.run_eval("Eval 1")).run, harness.trials[0]

        session = await harness.enter_async_context(
            aiohttp.ClientSession(
                harness.url, cookie_jar=aiohttp.CookieJar(unsafe=True), raise_for_status=True
            )
        )
        await session.post(
            "/sign-in",
            data={"token": (await authorization.create_sign_in_link(harness.ctx, ADMIN)).partition("=")[2]},
        )
        session.headers["Authorization"] = f"Bearer {await harness.create_token('read')}"

        async def fetch_page(path):
            await (await session.get(path, allow_redirects=False)).read()

        path_templates = [
            "/",
            "/evals/{eval}",
            "/simulations/{key}",
            "/runs/{run}",
            "/trials/{trial}",
            "/changes?show=history",
            "/changes/1",
            "/releases/{release_of_one_eval}",
            "/releases/{release_of_every_eval}",
            "/comparisons/{comparison_of_one_eval}",
            "/comparisons/{comparison_of_every_eval}",
            "/content/article",
            "/conversations",
            "/operator",
            "/files",
        ]
        for path_template in (*path_templates, "/api/v1/evals", "/api/v1/runs/{run}/results"):
            path = path_template.format(
                eval=run.eval,
                key=trial.key,
                run=run.id,
                trial=trial.id,
                release_of_every_eval=2,
                release_of_one_eval=release.id,
                comparison_of_every_eval=1,
                comparison_of_one_eval=2,
            )
            measurements[f"GET {path_template}"] = await measure_median(lambda path=path: fetch_page(path))

        for request in (
            "list evals",
            "show Eval 1",
            "show run 1",
            "show release Next",
            "show release Everything",
            "pending changes",
            "create a simulation",
        ):
            reply_latencies = []
            for _ in range(5):
                await measure_reply(
                    harness,
                    harness.slack_driver.open_thread().send_message(
                        format_replay_request(create_conversation_with_incorrect_reply(harness))
                        if "create" in request
                        else request,
                        wait=False,
                    ),
                    [],
                    reply_latencies,
                    0.3,
                )
            measurements[f"Slack: {request}"] = f"{1000 * statistics.median(reply_latencies):.0f} ms"
        started_at = time.perf_counter()
        await harness.intercom_driver.tag_part(
            raw_conversation := create_conversation_with_incorrect_reply(harness), 0, "eval:Inbox"
        )
        await harness.wait_until_idle()
        measurements["Inbox: a tag, until its note and card"] = (
            f"{1000 * (time.perf_counter() - started_at):.0f} ms"
        )
        measurements["Inbox: the sidebar"] = await measure_median(
            lambda: harness.intercom_driver.request_canvas(raw_conversation)
        )
    return measurements


async def main():
    small_measurements, large_measurements = await measure_interfaces(20), await measure_interfaces(200)
    for label in small_measurements:
        print_measurement(label, f"{small_measurements[label]:>8} {large_measurements[label]:>9}")
