"""The names that users and their scripts depend on match tests/fixtures/public_names.json.

Several derive from Python names, so a rename could change them silently. After adding a name on purpose,
write the snapshot again with `python -m tests.unit.test_public_names`.
"""

import json
from importlib import import_module
from pathlib import Path

import pytest
import typer
from prometheus_client import REGISTRY

from bot.api import openapi
from bot.cli.main import app
from bot.formats import workspace
from bot.settings import Settings
from storage.domain.documents import BODY_TYPES_BY_KIND

SNAPSHOT_PATH = Path(__file__).parents[1] / "fixtures" / "public_names.json"


def list_commands(command, path="evaldesk"):
    """Yield the usage line of `command` and of each of its subcommands."""
    parameters = [
        "|".join(parameter.opts + parameter.secondary_opts)
        if parameter.param_type_name == "option"
        else (parameter.metavar or parameter.name).upper()
        for parameter in command.params
    ]
    yield " ".join([path, *parameters])
    for name, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from list_commands(subcommand, f"{path} {name}")


def list_schema_names(node, path=""):
    """Yield the path of each property, parameter, operation and enumerated value in a JSON description."""
    if isinstance(node, list):
        for item in node:
            yield from list_schema_names(item, path)
    elif isinstance(node, dict):
        for key, value in node.items():
            if key in ("properties", "$defs", "schemas", "paths"):
                for name, child in value.items():
                    yield f"{path}{name}"
                    yield from list_schema_names(child, f"{path}{name} ")
            elif key in ("enum", "const", "operationId", "name"):
                yield f"{path}{key}={json.dumps(value)}"
            else:
                yield from list_schema_names(value, path)


def list_settings():
    for name, field in Settings.model_fields.items():
        yield field.validation_alias or f"EVALDESK_{name.upper()}"


def list_metrics():
    for module_name in ("bot.api.health", "bot.llm.usage", "bot.runs.trial_executor"):
        import_module(module_name)
    return (metric.name for metric in REGISTRY.collect() if metric.name.startswith("evaldesk_"))


NAME_SOURCES = {
    "commands": lambda: list_commands(typer.main.get_command(app)),
    "api": lambda: list_schema_names(openapi.build_openapi_document()),
    "workspace_file": lambda: list_schema_names(workspace.build_json_schema()),
    "settings": list_settings,
    "metrics": list_metrics,
    "document_kinds": lambda: BODY_TYPES_BY_KIND,
}


@pytest.mark.parametrize("kind", NAME_SOURCES)
def test_public_names_match_the_snapshot(kind):
    assert sorted(set(NAME_SOURCES[kind]())) == json.loads(SNAPSHOT_PATH.read_text())[kind]


if __name__ == "__main__":
    snapshot = {kind: sorted(set(list_names())) for kind, list_names in NAME_SOURCES.items()}
    SNAPSHOT_PATH.write_text(json.dumps(snapshot, indent=1) + "\n")
