"""Tests for console authentication, and for the forms that the browser tests do not cover."""

import re

from sqlalchemy import event

from bot.console.page_request import ROUTES
from bot.services import authorization
from bot.workspace import exporter
from tests.harness.app import ADMIN, MEMBER
from tests.harness.messages import has_message
from tests.samples import QUESTION, SAMPLE_WORKSPACE, create_questions


async def test_every_route_redirects_an_anonymous_request_to_sign_in(harness):
    assert len(ROUTES) > 30
    for method, path, _ in ROUTES:
        path = re.sub(r"\{(?:id|key):.*?\}\}", "1", re.sub(r"\{(?:kind|format):(\w+)[^}]*\}", r"\1", path))
        response = await harness.http.request(method, harness.url + path, allow_redirects=False)
        assert (response.status, response.headers["Location"]) == (303, "/sign-in"), path
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]


async def test_sign_in_link_is_single_use_expires_and_is_not_consumed_by_get(harness):
    async def redeem_link(link, nonce=""):
        return await harness.http.post(
            f"{harness.url}/sign-in",
            data={"token": link.partition("=")[2], "nonce": nonce},
            allow_redirects=False,
        )

    link = (await harness.run_cli("login")).stdout.strip()
    assert (await harness.http.get(link)).status == 200
    cookie = (await redeem_link(link)).cookies["evaldesk_session"]
    assert cookie["httponly"] and cookie["samesite"] == "Lax"
    assert (await redeem_link(link)).status == 401
    link = await authorization.create_sign_in_link(harness.ctx, ADMIN)
    assert [(await redeem_link(link, nonce)).status for nonce in ("a", "a", "b", "")] == [303, 303, 401, 401]
    await harness.execute_sql("UPDATE credentials SET created_at = created_at - interval '1 minute'")
    assert (await redeem_link(link, "a")).status == 401
    link = await authorization.create_sign_in_link(harness.ctx, ADMIN)
    await harness.execute_sql("UPDATE credentials SET expires_at = expires_at - interval '10 minutes'")
    assert (await redeem_link(link)).status == 401


async def test_publishing_requires_a_csrf_token_the_publisher_role_and_a_session(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE, publish=False)
    admin, member = await sign_in(), await sign_in(MEMBER)
    assert (await admin.http.post("/changes/1/publish")).status == 403
    assert has_message(
        await member.post("/changes/1/publish"),
        "Only a publisher can do that; ask a workspace admin or another publisher.",
    )
    harness.slack.users["UADMIN"]["is_admin"] = False
    assert (await admin.http.get("/")).status == 403
    cookies = {cookie.key: cookie.value for cookie in member.http.cookie_jar}
    await member.post("/sign-out")
    assert (await harness.http.get(harness.url, cookies=cookies)).url.path == "/sign-in"
    assert await harness.execute_sql("SELECT status FROM changes") == [("pending",)]


async def test_content_editors_save_and_publish_each_kind(harness, sign_in):
    admin = await sign_in()
    forms = {
        "guidance": {"title": "Tone", "text": "Kind."},
        "procedure": {"name": "Refund", "when": "Asked", "steps": "One\r\nTwo"},
        "skill": {"name": "Soothe", "when": "Upset", "instructions": "Say sorry."},
        "connector": {"name": "get_order", "response": '{"late": true}', "channels": "chat"},
        "audience": {
            "name": "Large",
            "match": "any",
            "rules-0-attribute": "seats",
            "rules-0-comparison": "gt",
            "rules-0-value": 10,
            "rules-0-value_type": "number",
        },
    }
    for kind, form in forms.items():
        assert has_message(await admin.post(f"/content/{kind}/+", **form), "Saved and published."), kind
    workspace = await exporter.export_workspace(harness.ctx)
    assert (
        workspace["procedures"][0]["steps"],
        workspace["connectors"][0]["response"],
        workspace["audiences"][0]["rules"][0]["value"],
    ) == (["One", "Two"], {"late": True}, 10)
    await admin.post("/changes/1/revert")
    assert "guidance" not in await exporter.export_workspace(harness.ctx)


async def test_files_are_validated_imported_and_exported(admin):
    page = await admin.post("/files", file=("q.csv", b"question,channel\nHi,fax"))
    assert has_message(page, "{location}, row {row_number}", row_number=2) and "2, channel" in page
    assert has_message(
        await admin.post("/files", file=("q.csv", b"question,channel\nHi,email")),
        "Add {document}",
        document="simulation “Hi”",
    )
    assert "Refund time" in await admin.get("/files/workspace.yaml")


async def test_a_run_is_marked_judged_again_exported_started_once_and_cancelled(harness, admin):
    eval_key = (await harness.run_eval()).run.eval
    assert has_message(await admin.post("/trials/1/marks", position=0, wrong=1), "Marked as wrong: undo")
    assert has_message(
        await admin.post("/runs/1/judge-again"), "It judges the transcripts of {run_link} again."
    )
    assert '"failed"' in await admin.get("/runs/1/results.csv")
    agent_gate = harness.model.pause_role("agent")
    for _ in range(2):
        assert has_message(
            await admin.post("/runs", eval=eval_key, repeat=3, nonce="same"),
            "{done_count} of {count} trial done",
            count=3,
        )
    assert has_message(await admin.post("/runs/3/cancel"), "Run {run_id} (cancelled)", run_id=3)
    assert has_message(
        await admin.get("/runs/4"),
        "There is no such {resource}; it may have been deleted.",
        resource="run (4)",
    )
    agent_gate.set()


async def test_page_query_count_does_not_grow_with_row_count(harness, sign_in):
    admin, statements = await sign_in(), []

    async def count_queries_per_page(eval_count, simulation_count):
        """Run `eval_count` Evals. The last, whose pages are opened, has `simulation_count` extra simulations."""
        await harness.import_workspace(
            {
                "evals": [
                    {
                        "name": f"E{index}",
                        "simulations": [
                            QUESTION,
                            *create_questions(simulation_count if index == eval_count - 1 else 0),
                        ],
                    }
                    for index in range(eval_count)
                ]
            }
        )
        for index in range(eval_count):
            run = (await harness.run_eval(f"E{index}")).run
            await harness.import_workspace(
                {"evals": [{"name": f"E{index}", "description": "New"}]}, publish=False
            )
        await harness.wait_until_idle()
        query_counts = []
        for path in (
            "/",
            f"/evals/{run.eval}",
            f"/runs/{run.id}",
            f"/trials/{harness.trials[0].id}",
            "/changes",
            "/changes?show=history",
        ):
            statements.clear()
            assert (await admin.http.get(path)).status == 200
            query_counts.append(
                sum(
                    "procrastinate" not in statement and "bookmarks" not in statement
                    for statement in statements
                )
            )
        return query_counts

    event.listen(
        harness.ctx.db.engine.sync_engine,
        "before_cursor_execute",
        lambda *event_arguments: statements.append(event_arguments[2]),
    )
    baseline_counts = await count_queries_per_page(1, 1)
    assert min(baseline_counts) > 1 and all(
        scaled_count <= baseline_count + 2
        for baseline_count, scaled_count in zip(
            baseline_counts, await count_queries_per_page(6, 10), strict=True
        )
    )


async def test_run_without_content_shows_the_sync_button_above_its_verdicts(harness, sign_in):
    await harness.import_workspace({"evals": SAMPLE_WORKSPACE["evals"]})
    await harness.run_eval()
    user = await sign_in()
    for path in ("/runs/1", "/trials/1"):
        page = await user.get(path)
        before_button, _, after_button = page.partition('value="sync|1"')
        assert has_message(
            before_button,
            "The built-in agent has no content, so a failure here says nothing about Fin. Sync from Intercom or import your content, publish it, and run again.",
        )
        assert has_message(after_button, "On main, against {agent}.")
    assert has_message(await user.post("/operator", press="sync|1"), "Intercom has nothing new to sync.")


async def test_only_the_current_version_of_a_static_file_is_cached(harness):
    page = await harness.http.get(f"{harness.url}/sign-in")
    (url,) = re.findall(r"/static/console\.css\?v=\w+", await page.text())
    current, other = [await harness.http.get(harness.url + path) for path in (url, url + "0")]
    assert [response.headers["Cache-Control"] for response in (page, current, other)] == [
        "no-store",
        "public, max-age=31536000, immutable",
        "no-cache",
    ]
