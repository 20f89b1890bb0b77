"""Importing files: spreadsheet variants, error reporting, size limits and the workspace schema."""

import io
import json
import zipfile
from datetime import datetime
from importlib.resources import files

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bot.formats import file_dispatch, workspace, yaml_json
from bot.formats.import_records import PLACEHOLDER_EVAL_KEY
from bot.formats.input_file import InputFile, InvalidFileError
from storage.domain.configuration import Article, Connector
from storage.domain.documents import Document
from storage.domain.simulations import Eval, Simulation
from tests.harness.messages import has_message
from tests.unit.formats.support import write_csv, write_workbook

SUGGESTION = "Did you mean “{name}”?"
WORKSPACE_SCHEMA = workspace.build_json_schema()
# `jsonschema.validate` would validate the schema itself again for each generated example.
WORKSPACE_VALIDATOR = jsonschema.validators.validator_for(WORKSPACE_SCHEMA)(WORKSPACE_SCHEMA)
TOO_DEEP = "it is nested more than {maximum} levels deep. Flatten it."
HEADER = ["title", "first_message", "time", "handoff", "reply", "reply"]
ROWS = [
    ["Café", 'Hello, it is "broken";\nhelp', "2027-03-25 09:30", "team", "Says sorry", "Costs 5 €"],
    ["007", "Where is it?", "", "", "", ""],
]


def read_bodies(name, data):
    """Import `data` as the file `name`, and return the document bodies other than Evals."""
    contents = file_dispatch.read_files(
        [InputFile(name, data if isinstance(data, bytes) else data.encode())], "Sheet"
    )
    return [entry.body for entry in contents.workspace.entries if not isinstance(entry.body, Eval)]


def read_error_messages(name, data):
    """Assert that importing `data` as the file `name` raises InvalidFileError, and return its messages."""
    with pytest.raises(InvalidFileError) as caught:
        read_bodies(name, data)
    return caught.value.error_messages


def encode_csv(rows, encoding="utf-8", **dialect):
    return write_csv(rows, **{"lineterminator": "\n", **dialect}).encode(encoding)


def create_rows_with_time(time):
    """Return HEADER and ROWS, with `time` in the time column of the first data row."""
    return [HEADER, [*ROWS[0][:2], time, *ROWS[0][3:]], ROWS[1]]


BASELINE_ROWS = [HEADER, *ROWS]
SPREADSHEET_VARIANTS = {
    "semicolons.csv": encode_csv(BASELINE_ROWS, delimiter=";"),
    "tabs.tsv": encode_csv(BASELINE_ROWS, delimiter="\t"),
    "bom and crlf.csv": encode_csv(BASELINE_ROWS, "utf-8-sig", lineterminator="\r\n"),
    "windows.csv": encode_csv(BASELINE_ROWS, "cp1252", delimiter=";"),
    "unicode text.txt": encode_csv(BASELINE_ROWS, "utf-16", delimiter="\t"),
    "title and empty rows.CSV": encode_csv([["Questions", "", ""], [], HEADER, [""] * 6, *ROWS, []]),
    "headers.csv": encode_csv([["TITLE", " First message", "Time", "Hand-off", "Reply 1", "Reply 2"], *ROWS]),
    **{
        f"{time}.csv": encode_csv(create_rows_with_time(time))
        for time in ("25.03.2027 9:30", "March 25, 2027 9:30 AM", "25 mars 2027 à 09:30")
    },
    "slashes.csv": encode_csv(create_rows_with_time("3/25/2027 09:30")),
    "excel.xlsx": write_workbook(
        {
            "Empty": [],
            "Notes": [["Read me first"]],
            "Questions": [["Our questions"], [], *create_rows_with_time(datetime(2027, 3, 25, 9, 30))],
        }
    ),
}


@pytest.mark.parametrize("name", SPREADSHEET_VARIANTS)
def test_each_spreadsheet_variant_imports_like_the_baseline_csv(name):
    expected = read_bodies("clean.csv", encode_csv(BASELINE_ROWS))
    assert [
        (simulation.title, simulation.first_message, len(simulation.checks)) for simulation in expected
    ] == [
        ("Café", ROWS[0][1], 2),
        ("007", "Where is it?", 0),
    ]
    assert read_bodies(name, SPREADSHEET_VARIANTS[name]) == expected


@pytest.mark.parametrize("header", ["", "Question\n"])
def test_questions_in_a_single_column_may_contain_delimiters(header):
    assert [
        simulation.first_message
        for simulation in read_bodies("a.csv", f"{header}Hi, where is it?\n\nAnd; now?\n")
    ] == [
        "Hi, where is it?",
        "And; now?",
    ]


def test_a_question_that_resembles_a_header_is_imported():
    questions = ["Question 1", "Question?", "Hi", "Ho", "Message", "Bye"]
    assert [
        simulation.first_message for simulation in read_bodies("a.csv", "\n".join(questions))
    ] == questions


def test_all_spreadsheet_errors_are_reported_with_row_field_and_hint():
    error_messages = read_error_messages(
        "q.csv", "first_message,time,handof,channel\nHi,03/04/2027,team,\n,,,fax\nHo,,,fax\n"
    )
    assert [message.split(":")[0] for message in error_messages] == [
        "q.csv, row 1, handof",
        "q.csv, row 2, time",
        "q.csv, row 3, first_message",
        "q.csv, row 4, channel",
    ]
    assert has_message(error_messages[0], SUGGESTION, name="handoff")
    assert has_message(
        error_messages[1],
        "“{text}” is ambiguous: the day or the month could come first. Write it like 2027-03-01 09:30",
        text="03/04/2027",
    )


def test_yaml_keeps_string_fields_verbatim_and_infers_attribute_types():
    text = "evals:\n- name: 007\n  simulations:\n  - {title: no, first_message: 12:30, follow_up: 1.50, attributes: {zip: 007, seats: 3, vip: true, country: no}}\n"
    (simulation,) = read_bodies("a.yaml", text)
    assert (simulation.title, simulation.first_message, simulation.follow_up) == ("no", "12:30", "1.50")
    assert simulation.attributes == {"zip": "007", "seats": 3, "vip": True, "country": "no"}


def test_all_workspace_file_errors_are_reported_with_line_and_hint():
    text = "evals:\n- name: A\n  simulations:\n  - frist_message: Hi\n  - first_message: Hi\n    max_replies: 7\ncustomers:\n- {name: B, role: visitor}\n- {name: C, time_zone: Mars/Base}\nartciles: []\n"
    error_messages = read_error_messages("w.yaml", text)
    assert [message.split(", ")[1] for message in error_messages] == [
        "line 4",
        "line 6",
        "line 8",
        "line 9",
        "line 10",
    ]
    assert has_message(error_messages[0], SUGGESTION, name="first_message")
    assert has_message(error_messages[1], "Enter {limit} or less", limit=6)
    assert has_message(error_messages[2], "A visitor cannot be simulated. Choose a user or a lead")
    assert has_message(
        error_messages[3], "Unknown time zone “{name}”. Use a name such as Europe/Paris", name="Mars/Base"
    )
    assert has_message(error_messages[4], SUGGESTION, name="articles")


def create_zip_bomb():
    """Return a small ZIP archive whose uncompressed size is one byte over 100 MB."""
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/big.xml", b" " * 100_000_001)
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "create_content", "message_id", "parameters"),
    [
        (
            "large.csv",
            lambda: b"a" * 50_000_001,
            "{file_name}: it is over the limit of {megabytes} MB. Split it.",
            {"megabytes": 50},
        ),
        ("deep.yaml", lambda: "[" * 120, TOO_DEEP, {"maximum": 110}),
        ("deep.json", lambda: "[" * 5000, TOO_DEEP, {"maximum": 110}),
        ("deeper.json", lambda: "[" * 200_000, TOO_DEEP, {"maximum": 110}),
        ("deep-valid.json", lambda: '{"a": "]]}", "b": ' * 111 + "1" + "}" * 111, TOO_DEEP, {"maximum": 110}),
        (
            "aliases.yaml",
            lambda: (
                "a0: &a0 [x]\n"
                + "".join(f"a{index}: &a{index} [{f'*a{index - 1},' * 9}]\n" for index in range(1, 12))
            ),
            "its aliases expand to more than {maximum:,} values or {megabytes} MB. Use fewer aliases.",
            {},
        ),
        (
            "packed.xlsx",
            create_zip_bomb,
            "{file_name}: it unpacks to more than {megabytes} MB. Save only the sheet of questions.",
            {"megabytes": 100},
        ),
        (
            "rows.csv",
            lambda: "Hi?\n" * 20_001,
            "{file_name}: it has more than {maximum:,} rows. Split it.",
            {"maximum": 20_000},
        ),
        ("message.csv", lambda: "x" * 20_001, "Use at most {count:,} character", {"count": 20_000}),
        (
            "checks.csv",
            lambda: "first_message" + ",reply" * 21 + "\nHi" + ",x" * 21,
            "There are {count}, and the limit is {maximum}. Remove some.",
            {"maximum": 20},
        ),
        (
            "twice.yaml",
            lambda: "evals: []\nevals: []",
            "“{key}” is there twice. Keep one, or start a new item with “- ”.",
            {"key": "evals"},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_file_over_a_limit_is_rejected_with_an_error_naming_the_limit(
    name, create_content, message_id, parameters
):
    assert has_message(read_error_messages(name, create_content())[0], message_id, **parameters)


TEXT = st.sampled_from(
    ["no", "007", "12:30", "null", "~", "1e+10", "a\n\n b ", "<<", "=1", "2027-01-01", "True", "\x85"]
) | st.text(max_size=12)
NON_BLANK_TEXT = TEXT.filter(lambda text: text.replace("\0", "").strip(" \t\n\r\x0b\x0c\x85\xa0").strip())
JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**17), 10**17)
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT.map(lambda text: text.replace("\0", "")),
    lambda children: (
        st.lists(children, max_size=2)
        | st.dictionaries(st.sampled_from(["no", "1", "<<", "channel", "checks"]), children, max_size=2)
    ),
    max_leaves=4,
)
CHECKS = st.one_of(
    *(
        st.fixed_dictionaries({kind: NON_BLANK_TEXT})
        for kind in ("reply", "skill", "connector", "procedure_triggered")
    ),
    st.fixed_dictionaries(
        {
            "procedure_switched": st.fixed_dictionaries(
                {}, optional={"from": NON_BLANK_TEXT, "to": NON_BLANK_TEXT}
            )
        }
    ),
)
SIMULATIONS = st.builds(
    Simulation,
    eval=st.just(PLACEHOLDER_EVAL_KEY),
    title=st.none() | NON_BLANK_TEXT,
    first_message=NON_BLANK_TEXT,
    time=st.none() | st.datetimes(datetime(1990, 1, 1)),
    checks=st.lists(CHECKS, max_size=3),
    attributes=st.dictionaries(NON_BLANK_TEXT, JSON_VALUES, max_size=2),
)


@given(
    st.lists(
        SIMULATIONS
        | st.builds(Article, title=NON_BLANK_TEXT, body=TEXT)
        | st.builds(Connector, name=NON_BLANK_TEXT, response=JSON_VALUES),
        max_size=4,
    )
)
def test_an_exported_workspace_matches_the_schema_and_imports_unchanged(bodies):
    serialized_workspace = workspace.serialize_workspace(
        [
            Document(PLACEHOLDER_EVAL_KEY, 1, Eval(name="A")),
            *(Document(f"k{index}", 2, item) for index, item in enumerate(bodies)),
        ]
    )
    WORKSPACE_VALIDATOR.validate(serialized_workspace)
    for name, text in (
        ("a.yaml", yaml_json.dump_yaml(serialized_workspace)),
        ("a.json", yaml_json.dump_json(serialized_workspace)),
    ):
        imported_json = [body.model_dump_json(exclude={"json_sources"}) for body in read_bodies(name, text)]
        assert sorted(imported_json) == sorted(item.model_dump_json() for item in bodies)


def test_the_schema_accepts_the_sample_workspace_and_rejects_a_misspelled_key():
    jsonschema.validate(
        yaml.safe_load(files("bot").joinpath("sample/workspace.yaml").read_text()), WORKSPACE_SCHEMA
    )
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            {"evals": [{"name": "A", "simulations": [{"frist_message": "Hi"}]}]}, WORKSPACE_SCHEMA
        )


def test_a_blank_optional_field_is_unset():
    blank_fields = dict.fromkeys(("title", "follow_up", "customer", "channel", "time", "handoff"), "")
    with_omitted_fields, with_blank_fields = read_bodies(
        "a.json",
        json.dumps(
            {
                "evals": [
                    {
                        "name": "A",
                        "simulations": [{"first_message": "Hi"}, {"first_message": "Hi", **blank_fields}],
                    }
                ]
            }
        ),
    )
    assert with_omitted_fields == with_blank_fields
