"""Creating and viewing schedules through Operator, the console and the API."""

import html
import re
from datetime import UTC, datetime, timedelta

from structlog.testing import capture_logs

from bot import schedules
from bot.workspace import exporter
from tests.fakes.model import create_schedule_fields
from tests.harness.html_forms import parse_errors
from tests.harness.messages import has_message, raises_message
from tests.integration.operator.support import send_message
from tests.samples import QUESTION, SAMPLE_WORKSPACE

RUN_TIME_PATTERN = r"\w{3} \d+ \w{3} \d{4}, 09:00 CES?T"


async def list_stored_schedules(harness):
    return (await exporter.export_workspace(harness.ctx))["evals"][0].get("schedules", [])


async def test_operator_sends_only_an_unparsed_request_to_the_model(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    thread = harness.slack_driver.open_thread()
    card = await thread.send_message("run Refunds on the first Monday of the month at 9 in Berlin")
    assert "first Monday of the month (Europe/Berlin)" in card
    assert len(re.findall(RUN_TIME_PATTERN, card)) == 3
    card = await thread.send_message("lance Refunds tous les soirs à 6h")
    assert "À 18:00, tous les jours (Europe/Paris)" in card
    assert has_message(card, "Next run times", "fr")
    assert not harness.model.calls

    harness.model.script_responses(
        "schedule",
        create_schedule_fields(
            eval="Refunds", days_of_month=[15], times=[{"hour": 9, "minute": 0}], time_zone="Europe/Rome"
        ),
        create_schedule_fields(eval="Refunds", unsupported="every other Monday"),
    )
    assert "day 15 of the month (Europe/Rome)" in await thread.send_message(
        "run Refunds every 15th at 9 in Italy"
    )
    assert has_message(
        await thread.send_message("run Refunds every other Monday at 9"),
        "A schedule cannot express “{unsupported}”. It runs every hour, on chosen weekdays, monthly, or when an article changes.",
        unsupported="every other Monday",
    )


async def test_api_and_import_command_describe_a_schedule_and_its_next_run_times(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    await send_message(harness, "run Refunds on the first Monday of the month at 9 in Berlin")
    headers = {"Authorization": f"Bearer {await harness.create_token('read')}"}
    response = await harness.http.get(f"{harness.url}/api/v1/changes/2/edits", headers=headers)
    timing = (await response.json())["data"][0]["timing"]
    assert "first Monday" in timing["description"]
    assert [run_time[11:16] for run_time in timing["next_run_times"]] == ["09:00"] * 3

    (harness.directory / "nightly.yaml").write_text(
        "evals: [{name: Nightly, schedules: [{cron: 0 9 * * 1-6, time_zone: Europe/Paris}]}]"
    )
    output = " ".join((await harness.run_cli("import", "nightly.yaml")).stdout.split())
    assert "Monday through Saturday" in output
    assert len(re.findall(RUN_TIME_PATTERN, output)) == 3


async def test_simulation_title_that_ends_in_a_time_is_run_and_not_scheduled(service_harness):
    await service_harness.import_workspace(
        {"evals": [{"name": "Refunds", "simulations": [{**QUESTION, "title": "Open at 9"}]}]}
    )
    await send_message(service_harness, "run Open at 9")
    assert await service_harness.execute_sql("SELECT size FROM runs") == [(1,)]


async def test_import_rejects_a_schedule_that_matches_no_date(service_harness):
    with raises_message("“{triggers}” matches no date, so it would never run; choose another day."):
        await service_harness.import_workspace(
            {"evals": [{"name": "Refunds", "schedules": [{"cron": "0 9 31 2 *"}]}]}
        )


async def test_without_a_model_operator_links_to_the_editor_and_schedules_report_an_error(
    unstarted_harness,
):
    harness = await unstarted_harness.start_app(EVALDESK_MODEL="")
    await harness.import_workspace(SAMPLE_WORKSPACE)
    thread = harness.slack_driver.open_thread()
    assert has_message(
        await thread.send_message("run Refunds every other Monday at 9"),
        "I scheduled nothing: “{text}” is not a phrase that I know in full, and no model is set to read it. Say it like “run Refunds every weekday at 9”, or choose the days and times in the console.",
    )
    assert "/schedules/new" in str(thread.messages[-1]["blocks"])
    assert has_message(
        await thread.send_message("run Refund every day at 9"), "Did you mean “{name}”?", name="Refunds"
    )

    await thread.send_message("run Refunds every day at 9")
    await thread.click_control("Publish to main")
    due_at = (datetime.now(UTC) + timedelta(days=2)).replace(hour=0, minute=0)
    with capture_logs() as log_entries:
        for minutes in (7 * 60, 7 * 60 + 1, 8 * 60, 8 * 60 + 1):  # 09:00 in Paris, in summer or in winter
            await schedules.start_due_runs(harness.ctx, due_at + timedelta(minutes=minutes))
    assert [entry["event"] for entry in log_entries] == ["schedule_not_started"]
    for command in ("show Refunds", "list schedules"):
        card = await thread.send_message(command)
        assert has_message(card, "This schedule cannot start. {reason}")
        assert has_message(card, "No model is set; the console's Set-up page shows how to set one.")
        assert has_message(card, "Its last run, due on {time}, did not start.")
        assert "EVALDESK" not in card

    headers = {"Authorization": f"Bearer {await harness.create_token('read')}"}
    response = await harness.http.get(f"{harness.url}/api/v1/evals/Refunds/schedules", headers=headers)
    (schedule,) = (await response.json())["data"]
    assert "No model" in schedule["start_error"]
    assert schedule["failed_at"][11:16] == "09:00"


async def test_the_editor_saves_only_what_it_previewed(harness, sign_in):
    await harness.import_workspace({"evals": [{"name": "Empty"}]})
    eval_key = (await exporter.export_workspace(harness.ctx))["evals"][0]["id"]
    client = (await sign_in()).http

    async def submit_form(path, page, **values):
        hidden_values = re.findall(
            r'name="(csrf|once|revision|preview_digest)" type="hidden" value="(\w*)"', page
        )
        form_data = dict(hidden_values) | {
            name.replace("times_", "times-"): value for name, value in values.items()
        }
        return html.unescape(await (await client.post(path, data=form_data)).text())

    path = f"/evals/{eval_key}/schedules/new"
    page = await (await client.get(path)).text()
    values = {"frequency": "monthly_weekday", "week_of_month": -1, "weekdays": 5, "times_0": "09:00"}
    values |= {"zone": "Europe/Paris", "agent": ""}
    for invalid_values, message_id in (
        ({"times_0": ""}, "Enter at least one time."),
        ({"times_0": "25:00"}, "Enter a time, such as 14:30."),
        ({"zone": "Mars/Base"}, "Unknown time zone “{name}”. Use a name such as Europe/Paris"),
        ({"agent": "fin"}, "The real Fin is billed, so enter the most that one run may cost."),
        ({"frequency": "monthly_date"}, "Choose at least one date."),
        ({"frequency": "cron", "cron": "0 9 30 2 *"}, "No date matches this expression."),
    ):
        assert has_message(await submit_form(path, page, **values | invalid_values), message_id), (
            invalid_values
        )
    assert "spending_cap" in parse_errors(await submit_form(path, page, **values, spending_cap="nan"))
    page = await submit_form(path, page, **values, save="yes")
    assert "last Friday of the month" in page
    assert len(re.findall(RUN_TIME_PATTERN, page)) == 3
    assert await list_stored_schedules(harness) == []
    page = await submit_form(path, page, **values, save="yes")
    assert len(re.findall(RUN_TIME_PATTERN, page)) == 3
    assert has_message(page, "This schedule cannot start. {reason}")

    (schedule,) = await list_stored_schedules(harness)
    path = f"/schedules/{schedule['id']}"
    page = await (await client.get(path)).text()
    assert 'selected value="monthly_weekday"' in page
    assert 'value="5" checked' in page
    page = await submit_form(path, page, **values)
    values |= {"frequency": "daily", "times_1": "17:30"}
    page = await submit_form(path, page, **values, save="yes")
    assert has_message(
        page, "Not saved yet: you changed the form after the last preview. Check these times, then save."
    )
    assert await list_stored_schedules(harness) == [schedule]
    await submit_form(path, page, **values, save="yes")
    schedule_ids_by_cron = {item["cron"]: item["id"] for item in await list_stored_schedules(harness)}
    assert schedule_ids_by_cron.keys() == {"0 9 * * *", "30 17 * * *"}
    assert schedule_ids_by_cron["0 9 * * *"] == schedule["id"]

    page = await (await client.get(path)).text()
    for _ in range(2):  # simulates a double click
        assert has_message(await submit_form(f"{path}/delete", page), "New schedule")
    assert [item["cron"] for item in await list_stored_schedules(harness)] == ["30 17 * * *"]
