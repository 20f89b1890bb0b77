"""Runs the commands of docs/tutorial.md, and compares their output with the output on that page."""

import re
import shlex
import shutil
from importlib.resources import files
from pathlib import Path

TUTORIAL_PATH = Path(__file__).parents[2] / "docs" / "tutorial.md"
CORRECT_POLICY = "within 60 days"


def list_tutorial_commands():
    """Return (arguments, input lines, expected output lines) for each command after the installation.

    A `text` block is input for the preceding command, and an `output` block is part of its output.
    """
    _installation, *blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", TUTORIAL_PATH.read_text())
    commands = []
    for language, content in blocks:
        if language == "sh":
            commands += [(shlex.split(line), [], []) for line in content.splitlines()]
        else:
            _arguments, input_lines, expected_lines = commands[-1]
            {"text": input_lines, "output": expected_lines}[language].extend(content.splitlines())
    return commands


def grade_return_policy(prompt):
    """Return a judge response that passes the tutorial's check only if the reply has the corrected article."""
    return {"criteria": [{"quote": CORRECT_POLICY, "reason": "So.", "met": f"{CORRECT_POLICY} of" in prompt}]}


async def test_each_tutorial_command_succeeds_and_prints_the_documented_output(service_harness):
    harness = service_harness
    shutil.copytree(files("bot") / "sample", harness.directory, dirs_exist_ok=True)
    harness.model.responders["judge"] = grade_return_policy
    harness.model.expect_calls("drafts")
    harness.model.script_responses(
        "fix", {"target": "article 1", "old_text": "within 30 days", "new_text": CORRECT_POLICY}
    )
    commands = list_tutorial_commands()
    assert any(expected_lines for _arguments, _input_lines, expected_lines in commands)
    for (program, *arguments), input_lines, expected_lines in commands:
        assert program == "evaldesk"
        result = await harness.run_cli(
            *arguments, stdin="\n".join(input_lines), EVALDESK_HOME=str(harness.directory / "data")
        )
        assert result.exit_code == 0, (arguments, result.stdout, result.stderr)
        remaining_output = result.stdout
        for line in expected_lines:
            assert line in remaining_output, (arguments, result.stdout)
            remaining_output = remaining_output.partition(line)[2]
