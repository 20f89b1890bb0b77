"""Values written to YAML, JSON, CSV or XLSX are read back unchanged."""

import csv
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bot.formats import file_dispatch, workspace, yaml_json
from bot.formats.input_file import InputFile
from storage.domain.configuration import Connector
from storage.domain.documents import Document
from tests.unit.formats.support import read_fields, write_csv, write_workbook

LONG_NUMBER = 1234567890123456789012
AMBIGUOUS_STRINGS = [
    "2.10",
    "19.90",
    "12e45",
    "1e+22",
    "[VIP] gold",
    "no",
    "true",
    "007",
    "-0",
    str(LONG_NUMBER),
]
TEXT = st.sampled_from([*AMBIGUOUS_STRINGS, "Hello,\n\n  two; lines", '"Premium" plan']) | st.text(
    "ab1 ,;|\t\n\"'é€😀:#-", max_size=10
)
VALUES = st.recursive(
    st.booleans() | st.integers(-(10**25), 10**25) | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda children: st.lists(children, max_size=2) | st.dictionaries(TEXT, children, max_size=3),
    max_leaves=5,
)
CELLS = TEXT.map(str.strip).filter(bool)
ROWS = st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=3)


def read_first_body(name, text):
    return file_dispatch.read_files([InputFile(name, text.encode())], None).workspace.entries[0].body


@pytest.mark.parametrize(
    ("name", "serialize"), [("a.yaml", yaml_json.dump_yaml), ("a.json", yaml_json.dump_json)]
)
@given(VALUES)
@example({"zebra": LONG_NUMBER, "a": AMBIGUOUS_STRINGS, "m": [1, 1.0, True, 1e22, 1.5e-7]})
def test_exported_values_keep_their_type_and_key_order(name, serialize, value):
    text = serialize(
        workspace.serialize_workspace([Document("k", 1, Connector(name="a", response={"value": value}))])
    )
    assert json.dumps(read_first_body(name, text).response["value"]) == json.dumps(value)


def test_an_unquoted_yaml_value_is_a_number_only_if_its_text_round_trips():
    text = f"connectors: [{{name: 2.10, response: [2.10, 19.90, 12e45, no, 007, 2.5, 3, {LONG_NUMBER}]}}]"
    connector = read_first_body("a.yaml", text)
    assert connector.name == "2.10"
    assert connector.response == ["2.10", "19.90", "12e45", "no", "007", 2.5, 3, LONG_NUMBER]


def test_a_json_number_stays_source_text_in_a_string_field_or_if_parsing_is_lossy():
    text = f'{{"connectors": [{{"name": 2.10, "response": [19.90, 0.{LONG_NUMBER}, 1e999]}}]}}'
    connector = read_first_body("a.json", text)
    assert (connector.name, connector.response) == ("2.10", [19.9, f"0.{LONG_NUMBER}", "1e999"])


def assert_rows_round_trip(rows, name, serialize):
    data = serialize([("question", "reply_contains", "attributes.plan"), *rows])
    assert read_fields(data, name=name) == [
        {"first_message": question, "checks": [{"reply_contains": check}], "attributes": {"plan": plan}}
        for question, check, plan in rows
    ]


@given(ROWS, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_csv_cells_round_trip_unchanged(rows, delimiter, quoting):
    assert_rows_round_trip(
        rows, "a.csv", lambda table: write_csv(table, delimiter=delimiter, quoting=quoting)
    )


@given(ROWS)
def test_xlsx_cells_round_trip_unchanged(rows):
    assert_rows_round_trip(rows, "a.xlsx", lambda table: write_workbook({"A": table}))


@given(st.lists(CELLS, min_size=1, max_size=3))
def test_a_single_csv_column_round_trips_unchanged(questions):
    data = write_csv([["question"], *([question] for question in questions)])
    assert read_fields(data) == [{"first_message": question} for question in questions]
