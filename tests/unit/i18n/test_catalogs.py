"""Every catalogue translates every message, and every message can be extracted."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path
from string import Formatter

import pytest
from babel.messages.pofile import read_po

from bot.i18n.catalogs import SOURCE_LANGUAGE, get_catalog_path, list_languages

ROOT = Path(__file__).parents[3]
LANGUAGES = [language for language in list_languages() if language != SOURCE_LANGUAGE]


def read_messages(path):
    with path.open("rb") as file:
        return {(message.context, message.id): message for message in read_po(file) if message.id}


def list_placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def list_forms(text):
    return [text] if isinstance(text, str) else list(text)


@pytest.fixture(scope="module")
def source_messages(tmp_path_factory):
    path = tmp_path_factory.mktemp("catalogs") / "messages.pot"
    command = [sys.executable, "-m", "babel.messages.frontend", "-q", "extract", "-F", "pyproject.toml"]
    subprocess.run([*command, "-o", path, "."], cwd=ROOT, check=True)
    return read_messages(path)


def test_each_catalogue_has_exactly_the_messages_of_the_source(source_messages):
    assert {"fr", "de"} <= set(LANGUAGES)
    for language in LANGUAGES:
        differences = source_messages.keys() ^ read_messages(get_catalog_path(language)).keys()
        assert not differences, f"run `make translations`, and translate the new messages into {language}"


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_message_is_translated_with_its_placeholders(language):
    for message in read_messages(get_catalog_path(language)).values():
        assert all(list_forms(message.string)) and not message.fuzzy, message.id
        expected = list_placeholders(list_forms(message.id)[-1])
        optional = {"count"} if message.pluralizable else set()
        for form in list_forms(message.string):
            assert list_placeholders(form) | optional == expected | optional, message.id


def test_each_message_id_is_a_literal_that_babel_extracts(source_messages):
    mappings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["babel"]["mappings"]
    keywords = {keyword.partition(":")[0] for mapping in mappings for keyword in mapping.get("keywords", ())}
    paths = [*ROOT.glob("bot/**/*.py"), *ROOT.glob("storage/**/*.py")]
    nodes = [
        (path, node)
        for path in paths
        if path.relative_to(ROOT).parts[1] not in ("cli", "api")
        for node in ast.walk(ast.parse(path.read_text()))
    ]
    error_names = {"UserError", "__init__"}  # A subclass passes its message to `super().__init__`.
    for _ in range(3):  # the depth of the hierarchy
        error_names |= {
            node.name
            for _, node in nodes
            if isinstance(node, ast.ClassDef) and error_names & set(map(ast.unparse, node.bases))
        }
    extracted_texts = {
        text for context, message_id in source_messages for text in (context, *list_forms(message_id))
    }
    unextracted = []
    for path, node in nodes:
        if isinstance(node, ast.Call) and node.args:
            name = ast.unparse(node.func).rpartition(".")[2]
            is_computed = isinstance(node.args[0], ast.JoinedStr | ast.BinOp)
            is_literal = isinstance(node.args[0], ast.Constant)
            is_sentence = is_literal and " " in str(node.args[0].value)
            is_missing = is_literal and node.args[0].value not in extracted_texts
            if (
                (name in keywords | error_names and is_computed)
                or (name in error_names - keywords and is_sentence)
                or (name in keywords and is_missing)
            ):
                unextracted.append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert not unextracted, ", ".join(unextracted)
