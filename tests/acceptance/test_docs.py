"""Extracts the examples from the documentation and runs them."""

import asyncio
import os
import re
import sys
from pathlib import Path

import pytest

from bot.operator import command_patterns
from bot.settings import Settings
from storage.embedded_postgres import EmbeddedPostgres, get_bin_directory
from tests.harness.app import create_clean_environment
from tests.harness.commands import run_command

ROOT = Path(__file__).parents[2]


def read_page(page_name):
    return (ROOT / "docs" / f"{page_name}.md").read_text()


def read_code_block(page_name, language, index=0):
    """Return the code block at `index` among those in `language` on the page."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", read_page(page_name))[index]


def list_documented_phrases():
    """Return the (English, French) pairs in the table of Operator's phrases."""
    table = read_page("operator").partition("## Phrases")[2].partition("\n## ")[0]
    return re.findall(r"(?m)^\| .+? \| (.+?) \| (.+?) \|$", table)[1:]


@pytest.mark.parametrize(("english", "french"), list_documented_phrases())
def test_each_phrase_needs_no_model_and_means_the_same_in_french(english, french):
    (english_intent, english_language), (french_intent, french_language) = (
        command_patterns.parse_command(english),
        command_patterns.parse_command(french),
    )
    assert (english_intent.do, english_language, french_language) == (french_intent.do, "en", "fr")


def test_every_setting_is_documented():
    names = {
        field.validation_alias or f"EVALDESK_{name.upper()}" for name, field in Settings.model_fields.items()
    }
    assert [name for name in names if f"`{name}`" not in read_page("settings")] == []


def test_every_relative_link_and_anchor_resolves():
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            target_path = path.parent / target if target else path
            assert target_path.is_file(), (path.name, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.+)", target_path.read_text())
                assert anchor in [
                    re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
                ]


async def test_the_example_files_import_and_run_against_the_example_agent(service_harness):
    harness = service_harness
    (harness.directory / "workspace.yaml").write_text(read_code_block("files", "yaml"))
    (harness.directory / "questions.csv").write_text(read_code_block("spreadsheets", "csv"))
    for name in ("workspace.yaml", "questions.csv"):
        result = await harness.run_cli("import", name, "--publish")
        assert result.exit_code == 0, result.stderr
    source = read_code_block("agents", "python").replace("9000", str(harness.port))
    agent = await asyncio.create_subprocess_exec(
        sys.executable, "-uc", source, stdout=asyncio.subprocess.PIPE
    )
    try:
        await agent.stdout.readline()
        result = await harness.run_cli("run", "Refunds", "--json", EVALDESK_AGENT=harness.url)
    finally:
        agent.terminate()
        await agent.communicate()
    trials = {trial["title"]: trial for trial in result.json["trials"]}
    assert trials["Can I speak to someone?"]["verdict"] == "passed"
    assert trials["Cracked shade"]["messages"][1]["text"] == "Your order is delivered."


async def run_shell_script(script, environment, directory):
    search_path = os.pathsep.join([str(Path(sys.executable).parent), str(get_bin_directory()), os.defpath])
    shell = await asyncio.create_subprocess_exec(
        "sh", "-ec", script, env=environment | {"PATH": search_path}, cwd=directory
    )
    assert await shell.wait() == 0


async def test_a_database_is_restored_from_its_dump(service_harness, postgres):
    await service_harness.import_workspace({"evals": [{"name": "Kept"}]})
    new_database_url = await postgres.create(template="template0")
    await run_shell_script(
        read_code_block("deploying", "sh", -2),
        service_harness.environment | {"NEW_DATABASE_URL": new_database_url},
        service_harness.directory,
    )
    assert "Kept" in (await service_harness.run_cli("export", DATABASE_URL=new_database_url)).stdout


async def test_an_embedded_backup_is_restored_only_where_no_database_exists(tmp_path):
    old_home, new_home = tmp_path / "old", tmp_path / "new"

    def run_cli(home, *arguments):
        return run_command(
            create_clean_environment() | {"EVALDESK_HOME": str(home)}, *arguments, cwd=tmp_path
        )

    (tmp_path / "Kept.csv").write_text("Where is my order?")
    try:
        await run_cli(old_home, "import", "Kept.csv", "--publish")
        assert (await run_cli(new_home, "restore", "Kept.csv")).exit_code == 2
        homes = {"EVALDESK_HOME": str(old_home), "NEW_HOME": str(new_home)}
        await run_shell_script(
            read_code_block("deploying", "sh", -1), create_clean_environment() | homes, tmp_path
        )
        assert "already holds a database" in (await run_cli(new_home, "restore", "evaldesk.dump")).stderr
        assert "Where is my order?" in (await run_cli(new_home, "export")).stdout
    finally:
        for home in (old_home, new_home):
            EmbeddedPostgres(home).delete_cluster()
