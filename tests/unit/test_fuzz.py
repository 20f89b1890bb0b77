"""Fuzz tests: for any input, a parser raises only UserError, or returns a value that PostgreSQL can store."""

import json
from contextlib import suppress

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.formats import column_mapping, file_dispatch, workspace
from bot.formats.input_file import InputFile
from bot.inbox.webhooks import build_webhook_job
from bot.intercom.conversations import RawConversation
from bot.operator import (
    command_patterns,
    intents,
    message_handler,
    schedule_fields,
    schedule_parser,
    simulation_edits,
)
from bot.replays.conversations import require_replayable_replies
from bot.replays.replay_proposals import create_replay
from bot.slack.events import strip_markup
from storage.database import to_json
from storage.domain.base import sanitize_text
from storage.domain.errors import UserError
from storage.domain.simulations import Simulation
from tests.fakes.conversations import build_inbox_link, create_part, create_raw_conversation
from tests.samples import SAMPLE_WORKSPACE

FUZZ_SETTINGS = settings(max_examples=250)


def build_text_strategy(*fragments):
    """Return a strategy for strings concatenated from `fragments`, edge-case characters and random text."""
    fragment_strategy = st.sampled_from(
        ["\0", "\ud800", " ", "\n", "é", "😀", "9" * 30, "²", '"', "-1", *fragments]
    )
    return st.lists(fragment_strategy | st.text(max_size=3), max_size=10).map("".join)


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | build_text_strategy("<p>", "</", "&#0;", "eval:", "/eval x", "note")
)
VALUES = st.recursive(
    SCALARS,
    lambda children: (
        st.lists(children, max_size=2)
        | st.dictionaries(build_text_strategy("id", "name", "tags"), children, max_size=2)
    ),
    max_leaves=4,
)


@st.composite
def draw_mutated_tree(draw, tree):
    """Return a copy of `tree` with one value, at any depth, replaced by a random value."""
    if not isinstance(tree, dict | list) or not tree or draw(st.integers(0, 12)) == 12:
        return draw(VALUES)
    key = draw(st.sampled_from(list(tree) if isinstance(tree, dict) else range(len(tree))))
    mutated_tree = tree.copy()
    mutated_tree[key] = draw(draw_mutated_tree(tree[key]))
    return mutated_tree


def assert_storable(value):
    """Assert that `value` serializes to UTF-8 JSON without a NUL character, which PostgreSQL rejects."""
    text = json.dumps(json.loads(to_json(value).encode()), ensure_ascii=False)
    assert "\\u0000" not in text.replace("\\\\", "")


RAW_CONVERSATION = create_raw_conversation(
    "Hi",
    create_part("fin", "Hello.", tags=[{"name": "eval:A"}]),
    create_part("teammate", "/eval B", "note"),
    custom_attributes={"Brand": "Lumen"},
)


@FUZZ_SETTINGS
@given(draw_mutated_tree(RAW_CONVERSATION))
def test_a_mutated_conversation_is_rejected_or_storable(payload):
    with suppress(UserError):
        raw_conversation = RawConversation.parse_payload(payload)
        assert_storable([command.eval_name for command in raw_conversation.find_eval_commands()])
        assert_storable(create_replay(require_replayable_replies(raw_conversation.to_conversation())[0], "k"))


@FUZZ_SETTINGS
@given(
    st.sampled_from(
        [
            "conversation_part.tag.created",
            "conversation.admin.noted",
            "conversation.admin.closed",
            "conversation_part.redacted",
        ]
    ),
    draw_mutated_tree({"tag": {"name": "eval:A"}, "conversation": RAW_CONVERSATION}),
)
def test_a_mutated_webhook_is_ignored_or_gives_a_job_with_a_storable_lock(topic, item):
    job = build_webhook_job({"topic": topic, "data": {"item": item}})
    assert job is None or sanitize_text(job.lock) == job.lock


@FUZZ_SETTINGS
@given(
    build_text_strategy(
        "set the time to ",
        "set attribute ",
        "remove check ",
        "add a check that ",
        "set the requirement to ",
        "run A every day at ",
        "add a procedure switch check ",
        build_inbox_link(RAW_CONVERSATION),
        "<",
        "|",
        ">",
        " $",
        "=",
    )
)
def test_arbitrary_commands_and_links_are_parsed_or_raise_user_error(text):
    text = strip_markup(sanitize_text(text))
    with suppress(UserError):
        reference = message_handler.parse_conversation_reference(text)
        assert reference is None or reference.conversation_id.isdecimal()
    with suppress(UserError):
        intent, _ = command_patterns.parse_command(text) or (None, None)
        if isinstance(intent, intents.EditIntent):
            assert_storable(
                simulation_edits.apply_edit(
                    Simulation(eval="k", first_message="Hi", checks=[{"reply": "Says hi"}]), intent
                )
            )
        elif fields := schedule_parser.parse_schedule(text.removeprefix("run A ")):
            assert schedule_fields.create_schedules(fields, "k", None, "UTC")


def assert_rejected_or_storable(name, data):
    """Assert that importing `data` as the file `name` raises UserError or gives storable document bodies."""
    with suppress(UserError):
        assert_storable(
            [
                entry.body
                for entry in file_dispatch.read_files([InputFile(name, data)], None).workspace.entries
            ]
        )


@FUZZ_SETTINGS
@given(
    draw_mutated_tree(
        {
            **SAMPLE_WORKSPACE,
            "audiences": [{"name": "Pro", "rules": [{"attribute": "plan", "value": 1}]}],
            "customers": [{"name": "A", "time_zone": "UTC"}],
        }
    )
)
def test_a_mutated_workspace_file_is_rejected_or_storable(tree):
    assert_rejected_or_storable("a.json", json.dumps(tree).encode())
    assert_rejected_or_storable("a.yaml", yaml.safe_dump(tree).encode())


@FUZZ_SETTINGS
@given(
    st.sampled_from(["a.yaml", "a.json", "a.jsonl", "a.csv", "a.xlsx"]),
    build_text_strategy(
        *column_mapping.FIELD_LABELS,
        *workspace.SECTIONS,
        ",",
        ";",
        ": ",
        "- ",
        "&a ",
        "*a",
        "<<",
        "{",
        "[",
        "\r",
        "1/2/27",
    ),
    st.binary(max_size=3),
)
def test_a_file_of_arbitrary_bytes_is_rejected_or_storable(name, text, random_bytes):
    assert_rejected_or_storable(name, text.encode(errors="surrogatepass") + random_bytes)
