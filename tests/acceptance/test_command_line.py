"""Tests of the CLI commands' output and exit codes."""

import asyncio
import json
import os
import signal
from xml.etree import ElementTree

import yaml

from tests.fakes.conversations import create_part, create_raw_conversation
from tests.harness.commands import kill_process, start_command
from tests.harness.polling import wait_until
from tests.samples import ARTICLE, QUESTION, SAMPLE_WORKSPACE, create_questions

CORRECTED_CONTENT = {"articles": [{**ARTICLE, "body": "Refunds take 5 days."}]}


def write_input_file(harness, file_name, content):
    """Write `content` as JSON or YAML in the harness's directory, and return `file_name`."""
    (harness.directory / file_name).write_text(
        json.dumps(content) if file_name.endswith("json") else yaml.safe_dump(content)
    )
    return file_name


async def test_import_publish_run_and_export_without_a_server(service_harness):
    harness = service_harness
    assert (
        "Add article “Refund times”"
        in (await harness.run_cli("import", write_input_file(harness, "shop.yaml", SAMPLE_WORKSPACE))).stdout
    )
    (change,) = (await harness.run_cli("changes", "--json")).json
    assert (change["id"], change["status"]) == (1, "pending") and "Refunds" in change["summary"]
    rejected_result = await harness.run_cli("run", "Refunds")
    assert rejected_result.exit_code == 2 and "still pending" in rejected_result.stderr
    assert (await harness.run_cli("publish", 1)).exit_code == 0

    failed_result = await harness.run_cli("run", "Refunds", "--json", "--junit", "out/results.xml")
    assert (failed_result.exit_code, failed_result.json["totals"]) == (
        1,
        {"passed": 0, "failed": 1, "error": 0, "unverifiable": 0},
    )
    (trial,) = failed_result.json["trials"]
    assert (trial["title"], trial["ending"], trial["messages"][1]["role"], trial["checks"][0]["kind"]) == (
        "Refund time",
        "replied",
        "agent",
        "reply",
    )
    assert ElementTree.parse(harness.directory / "out/results.xml").find("testsuite").get("failures") == "1"

    await harness.run_cli("export", "--folder", "tree")
    assert sorted(path.name for path in (harness.directory / "tree").rglob("*.yaml")) == [
        "articles.yaml",
        "delivery.yaml",
        "refunds.yaml",
    ]
    assert (await harness.run_cli("import", "tree", "--prune")).stdout == "Nothing to change.\n"


async def test_a_release_is_compared_published_and_reverted(service_harness):
    harness = service_harness
    await harness.import_workspace(SAMPLE_WORKSPACE)
    assert (
        "+ Refunds take 5 days."
        in (
            await harness.run_cli(
                "import", write_input_file(harness, "fix.yaml", CORRECTED_CONTENT), "--release", "Next"
            )
        ).stdout
    )
    untested_result = await harness.run_cli("release", "publish", "Next")
    assert untested_result.exit_code == 2 and "has not been run" in untested_result.stderr
    assert "fixed (0/5 → 5/5)  Refund time" in (await harness.run_cli("release", "compare", "Next")).stdout
    assert "Intercom is unchanged" in (await harness.run_cli("release", "publish", "Next")).stdout
    assert "+ Refunds take 10 days." in (await harness.run_cli("release", "revert", "Next")).stdout
    assert (await harness.run_cli("discard", 5)).exit_code == 0


async def test_an_imported_conversation_is_replayed_through_terminal_chat(service_harness):
    harness, raw_conversation = (
        service_harness,
        create_raw_conversation("Where is it?", create_part("fin", "No idea.")),
    )
    assert (
        "Add replay “Where is it?”"
        in (
            await harness.run_cli(
                "import",
                write_input_file(harness, "saved.json", [raw_conversation]),
                "--eval",
                "Delivery",
                "--publish",
            )
        ).stdout
    )
    user_input = (
        f"create a simulation for this conversation {raw_conversation['id']}\nLate\n2\nPublish to main\nRun\n"
    )
    output = (await harness.run_cli("chat", stdin=user_input, INTERCOM_ACCESS_TOKEN="")).stdout
    assert "How should Fin end the conversation?" in output and "0 passed · 1 failed" in output


async def test_run_file_uses_a_temporary_database_and_removes_it(service_harness):
    harness = service_harness
    (temporary_directory := harness.directory / "tmp").mkdir()
    workspace = {
        "evals": [
            {"name": "A", "simulations": create_questions(1)},
            {"name": "B", "simulations": create_questions(1, checks=[{"skill": "Smile"}])},
        ]
    }
    result = await harness.run_cli(
        "run",
        "--file",
        write_input_file(harness, "two.yaml", workspace),
        TMPDIR=str(temporary_directory),
        EVALDESK_AGENT=f"{harness.agent.url}/agent",
    )
    assert (
        result.exit_code == 3
        and "1 passed · 0 failed · 0 error · 1 unverifiable" in result.stdout
        and "\x1b" not in result.stdout + result.stderr
    )
    assert (
        list(temporary_directory.iterdir()) == []
        and await harness.execute_sql("SELECT FROM changes") == []
        and not (harness.directory / "home").exists()
    )


async def test_run_on_a_remote_server_requires_a_valid_token(harness):
    await harness.import_workspace({**SAMPLE_WORKSPACE, **CORRECTED_CONTENT})
    token = (
        await harness.run_cli("token", "create", "CI", "--scope", "read", "--scope", "run")
    ).stdout.strip()
    client_settings = {"DATABASE_URL": "", "EVALDESK_MODEL": ""}
    result, rejected_result = await asyncio.gather(
        *(
            harness.run_cli(
                "run",
                "--all",
                "--repeat",
                2,
                "--server",
                harness.url,
                EVALDESK_TOKEN=api_token,
                **client_settings,
            )
            for api_token in (token, "wrong")
        )
    )
    assert result.exit_code == 0 and "2 of 2 trials passed" in result.stdout
    assert rejected_result.exit_code == 2 and "valid token" in rejected_result.stderr


async def test_sigint_cancels_the_run(service_harness):
    await service_harness.import_workspace({"evals": [{"name": "Refunds", "simulations": [QUESTION]}]})
    service_harness.model.pause_role("judge")
    process = await start_command(
        service_harness.environment, ["run", "Refunds"], service_harness.directory, [os.devnull] * 3
    )
    service_harness.push_async_callback(kill_process, process)
    await wait_until(lambda: service_harness.model.get_calls("judge"))
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 3
    assert await service_harness.execute_sql("SELECT status FROM runs") == [("cancelled",)]


async def test_doctor_passes_with_valid_settings(service_harness):
    service_harness.model.expect_calls()  # `doctor` sends a sample request in every role
    result = await service_harness.run_cli("doctor")
    assert result.exit_code == 0 and "Reads “Lumen”" in result.stdout


async def test_doctor_names_each_invalid_setting_without_printing_a_password(unstarted_harness):
    result = await unstarted_harness.run_cli(
        "doctor",
        SLACK_BOT_TOKEN="xoxb-wrong",
        INTERCOM_ACCESS_TOKEN="wrong",
        EVALDESK_MODEL="gpt",
        DATABASE_URL="postgres://me:hunter2@/x?host=/nowhere",
    )
    assert result.exit_code == 1 and "hunter2" not in result.stdout + result.stderr
    for cause in ("SLACK_BOT_TOKEN", "INTERCOM_ACCESS_TOKEN", "provider:name", "DATABASE_URL"):
        assert cause in result.stdout


async def test_a_command_lists_each_setting_with_an_invalid_value(unstarted_harness):
    result = await unstarted_harness.run_cli("changes", INTERCOM_REGION="mars", EVALDESK_AGENT="finn")
    assert result.exit_code == 2
    assert [line.split(":")[0] for line in result.stderr.splitlines()] == [
        "INTERCOM_REGION",
        "EVALDESK_AGENT",
    ]


async def test_an_ascii_terminal_gets_output_with_replacement_characters(service_harness):
    (service_harness.directory / "Accents.csv").write_text("Où est ma commande ?")
    result = await service_harness.run_cli("import", "Accents.csv", PYTHONIOENCODING="ascii")
    assert result.exit_code == 0 and "O? est ma commande" in result.stdout
