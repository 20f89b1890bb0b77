"""Tests that submit the rendered forms of the console's simulation and content editors."""

import json
from datetime import UTC

from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.changes import publishing
from bot.simulation.audiences import evaluate_audience
from bot.workspace import exporter
from storage.domain.configuration import Article, Audience, Connector, Customer, Origin, Procedure, Rule
from storage.domain.documents import Edit
from storage.domain.simulations import Simulation
from tests.fakes.conversations import create_part
from tests.fakes.model import create_check_drafts
from tests.harness.app import ADMIN
from tests.harness.edits import list_documents
from tests.harness.html_forms import parse_errors, parse_form, submit_form
from tests.harness.messages import has_message, raises_message
from tests.samples import create_conversation_with_incorrect_reply

CHARACTERS = st.characters(exclude_categories=["Cs"], exclude_characters="\0")
EDGE_CASE_TEXTS = st.sampled_from(
    [
        "2.10",
        "19.90",
        "12e45",
        "[VIP] gold",
        "true",
        "null",
        '"a"',
        "007",
        " a ",
        "\nx\ny\n",
        "</textarea>&amp;",
    ]
)
TEXTS = EDGE_CASE_TEXTS | st.text(CHARACTERS | st.sampled_from('\r\n {["'), max_size=8)
NAMES = TEXTS.filter(str.strip)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(TEXTS, children, max_size=3),
    max_leaves=5,
)
JSON_OBJECTS = st.dictionaries(NAMES, JSON_VALUES, max_size=3)
TARGETING_FIELDS = {
    "audiences": st.lists(NAMES, max_size=2),
    "channels": st.lists(st.sampled_from(["chat", "email"]), max_size=3),
}
CHECKS = st.one_of(
    st.fixed_dictionaries({"reply": NAMES, "suggested": st.booleans()}),
    st.fixed_dictionaries({"skill": NAMES}),
    st.fixed_dictionaries({"procedure_switched": st.fixed_dictionaries({"to": st.none() | NAMES})}),
)
DOCUMENT_BODIES = st.tuples(
    st.builds(
        Simulation,
        eval=st.just("unplaced"),
        title=st.none() | NAMES,
        first_message=NAMES,
        time=st.none() | st.datetimes(timezones=st.sampled_from([None, UTC])),
        attributes=JSON_OBJECTS,
        connector_responses=JSON_OBJECTS,
        checks=st.lists(CHECKS, max_size=3),
    ),
    st.builds(Article, title=NAMES, body=TEXTS, url=st.none() | TEXTS, **TARGETING_FIELDS),
    st.builds(
        Procedure, name=NAMES, when=NAMES, steps=st.lists(NAMES, min_size=1, max_size=3), **TARGETING_FIELDS
    ),
    st.builds(Connector, name=NAMES, description=TEXTS, response=JSON_VALUES, **TARGETING_FIELDS),
    st.builds(
        Audience,
        name=NAMES,
        rules=st.lists(
            st.builds(
                Rule, attribute=NAMES, comparison=st.sampled_from(["in", "gt", "odd"]), value=JSON_VALUES
            ),
            max_size=3,
        ),
        intercom=st.just(Origin(id="audience:1", digest="0")),
    ),
    st.builds(
        Customer,
        name=NAMES,
        attributes=JSON_OBJECTS,
        company=st.none() | st.fixed_dictionaries({"name": NAMES, "attributes": JSON_OBJECTS}),
    ),
)
JSON_TEXTS = st.builds(
    lambda value, indent, is_ascii: json.dumps(value, indent=indent, ensure_ascii=is_ascii),
    JSON_VALUES,
    st.sampled_from([None, 1, 4]),
    st.booleans(),
) | st.just('{\n  "zebra": 19.90,\n  "a": [1e22, -0.0]\n}')
INPUT_TEXTS = TEXTS.filter(lambda text: text and "\r" not in text)
INPUTS_WITH_TYPE = st.one_of(
    st.tuples(INPUT_TEXTS, st.just("text")),
    st.tuples(
        st.from_regex(r"-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,3})?(e[0-9]{1,2})?", fullmatch=True),
        st.just("number"),
    ),
    st.tuples(st.sampled_from(["true", "false"]), st.just("boolean")),
    st.tuples(JSON_TEXTS, st.just("json")),
)


@settings(max_examples=8)
@given(bodies=DOCUMENT_BODIES)
async def test_saving_an_unedited_form_changes_nothing(harness, admin, bodies):
    simulation, *content_bodies = bodies
    edits = [Edit.create_document(simulation.model_copy(update={"eval": admin.simulation.body.eval}))]
    edits += map(Edit.create_document, content_bodies)
    await publishing.propose_and_publish(harness.ctx, ADMIN, edits, origin="test")
    for edit in edits:
        path = "/simulations/" if edit.kind == "simulation" else f"/content/{edit.kind}/"
        page = await submit_form(admin, path + edit.key)
        assert has_message(page, "Nothing had changed."), (edit.body, parse_errors(page))
    await harness.execute_sql("DELETE FROM heads WHERE key = ANY($1)", [edit.key for edit in edits])


@settings(max_examples=10)
@given(
    attributes=st.lists(INPUTS_WITH_TYPE, min_size=4, max_size=4),
    response_text=INPUT_TEXTS,
    response_json=JSON_TEXTS,
)
async def test_entered_values_round_trip_with_their_text_and_type(
    harness, admin, attributes, response_text, response_json
):
    rows = {
        "attributes": attributes,
        "connector_responses": [(response_text, "text"), (response_json, "json")],
    }
    edits = {
        f"{name}-{index}-{column}": text
        for name, values in rows.items()
        for index, (value, value_type) in enumerate(values)
        for column, text in (("key", f"k{index}"), ("value", value), ("value_type", value_type))
    }
    assert parse_errors(await submit_form(admin, admin.simulation_path, edits)) == {}
    fields = parse_form(await admin.get(admin.simulation_path))
    (document,) = await list_documents(harness, Simulation)
    for name, values in rows.items():
        for index, (text, value_type) in enumerate(values):
            assert fields[f"{name}-{index}-value"] == text
            stored_value = getattr(document.body, name)[f"k{index}"]
            assert json.dumps(stored_value) == json.dumps(text if value_type == "text" else json.loads(text))


async def test_connector_response_keeps_its_formatting_and_is_stored_as_parsed_json(harness, admin):
    indented_json = '{\n    "zebra": 19.90,\n    "a": 1\n}'
    await submit_form(admin, "/content/connector/+", {"name": "get_order", "response": "x"})
    path = f"/content/connector/{(await list_documents(harness, Connector))[0].key}"
    for text, expected in (
        ("Line one\nLine two", "Line one\nLine two"),
        ("[VIP] gold", "[VIP] gold"),
        ("2.10", "2.10"),
        (indented_json, {"zebra": 19.9, "a": 1}),
    ):
        assert has_message(await submit_form(admin, path, {"response": text}), "Saved and published.")
        assert parse_form(await admin.get(path))["response"] == text
        assert json.dumps((await list_documents(harness, Connector))[0].body.response) == json.dumps(expected)
    for text, message_id, parameters in (
        (
            '{"a": 1',
            "This is not valid JSON, at line {line}, column {column}. Check its quotes and commas, or choose Text.",
            {"line": 1},
        ),
        ('{"a": 1, "a": 2}', "The key “{key}” is there twice. Remove one of them.", {"key": "a"}),
        ("[1e999]", "A number is infinite or undefined. Write it in quotes, or choose Text.", {}),
    ):
        errors = parse_errors(await submit_form(admin, path, {"response": text}))
        assert has_message(errors["response"], message_id, **parameters)

    stale_fields = parse_form(await admin.get(path))
    await submit_form(admin, path, {"response": indented_json.replace("19.90", "5")})
    assert has_message(
        await submit_form(admin, path, {"response": indented_json.replace("1\n", "2\n")}, stale_fields),
        "It was merged with the edits that others made in the meantime.",
    )
    assert (await list_documents(harness, Connector))[0].body.response == {"zebra": 5, "a": 2}
    await submit_form(admin, path, {"response": indented_json})

    workspace = await exporter.export_workspace(harness.ctx)
    assert (await harness.import_workspace(json.dumps(workspace), "workspace.json")).change is None
    workspace["connectors"][0]["response"] = {"a": True}
    await harness.import_workspace(json.dumps(workspace), "workspace.json")
    assert (await list_documents(harness, Connector))[0].body.json_sources == {}


async def test_audience_rules_are_validated_and_evaluated(harness, admin):
    rule_fields = {"name": "Paying", "rules-0-attribute": "plan", "rules-0-value": "pro, enterprise"}
    for comparison, field, message_id in (
        ("equals", "comparison", "“{comparison}” is not a comparison. Use one of: {valid_names}."),
        ("gt", "value", "“{label}” ({comparison}) needs a number, such as 10 or 19.90."),
    ):
        page = await submit_form(
            admin, "/content/audience/+", rule_fields | {"rules-0-comparison": comparison}
        )
        assert has_message(parse_errors(page)[f"rules-0-{field}"], message_id, comparison=comparison)
    await submit_form(admin, "/content/audience/+", rule_fields | {"rules-0-comparison": "in"})
    (audience,) = await list_documents(harness, Audience)
    plans = ("pro", "Enterprise", "free", "")
    assert [evaluate_audience(audience.body, Customer(name="A"), {"plan": value}) for value in plans] == [
        True,
        True,
        False,
        False,
    ]
    price_audience = Audience(name="Price", rules=[Rule(attribute="price", value="19.90")])
    assert [
        evaluate_audience(price_audience, Customer(name="A"), {"price": value})
        for value in (19.9, "19.9", 19)
    ] == [
        True,
        False,
        False,
    ]
    with raises_message("“{comparison}” is not a comparison. Use one of: {valid_names}."):
        await harness.import_workspace(
            {"audiences": [{"name": "B", "rules": [{"attribute": "a", "comparison": "equals"}]}]}
        )


async def test_the_customer_search_filters_by_audience_and_the_selection_is_saved(harness, admin):
    rule = {"attribute": "plan", "comparison": "in", "value": ["pro", "enterprise"]}
    await harness.import_workspace({"audiences": [{"name": "Paying", "rules": [rule]}]})
    matching_contact = {
        "id": "c2",
        "role": "lead",
        "name": "Customer Two",
        "custom_attributes": {"plan": "pro"},
    }
    harness.intercom.contacts["c2"] = matching_contact
    page = await submit_form(admin, admin.simulation_path, {"submit_action": "search", "audience": "Paying"})
    assert "Customer Two" in page and "Customer One" not in page
    fields = parse_form(await submit_form(admin, admin.simulation_path, {"selected_customer": "c2"}))
    assert fields["customer"] == "Customer Two"
    ((change_id,),) = await harness.execute_sql("SELECT max(id) FROM changes")
    assert "Customer Two" in await admin.get(f"/changes/{change_id}")
    await submit_form(admin, admin.simulation_path, {"title": "Renamed"})
    assert (await list_documents(harness, Simulation))[0].body.customer == "c2"


async def test_each_validation_error_is_shown_beside_its_field(admin):
    edits = {
        "title": "x" * 201,
        "first_message": "",
        "time": "soon",
        "attributes-0-value": "nameless",
        "attributes-1-key": "seats",
        "attributes-1-value": "many",
        "attributes-1-value_type": "number",
        "checks-1-kind": "skill",
        "passes": "9",
        "of": "3",
    }
    page = await submit_form(admin, admin.simulation_path, edits)
    assert parse_errors(page) == {
        "title": "Use at most 200 characters.",
        "first_message": "Write the customer's first message.",
        "time": "Enter a date and a time.",
        "attributes-0-key": "Give this value a name.",
        "attributes-1-value": "Enter a number such as 12 or 19.90, or choose Text.",
        "checks-1-text": "Name the skill, or remove this check.",
        "passes": "A simulation cannot pass 9 times out of 3.",
    }
    assert edits.items() <= parse_form(page).items()
    assert parse_errors(await submit_form(admin, "/content/procedure/+", {"name": "Refund"})) == {
        "when": "This is required.",
        "steps": "Add at least one entry.",
    }
    page = await submit_form(
        admin, admin.simulation_path, {"checks-1-kind": "skill", "checks-1-text": "Soothe"}
    )
    warning = BeautifulSoup(page, "html.parser").select_one(".notice.warning[role=status]")
    assert has_message(warning.text, "There is no {kind} called “{name}”.", kind="skill", name="Soothe")


async def test_duplicate_creates_one_new_document_even_if_submitted_twice(harness, admin):
    path = f"{admin.simulation_path}/duplicate"
    fields = parse_form(await admin.get(path))
    for _ in range(2):
        assert "<h1>Copy of Refund time</h1>" in await submit_form(admin, path, fields=fields)
    copy, original = sorted(
        (document.body for document in await list_documents(harness, Simulation)), key=lambda body: body.name
    )
    assert (original, copy.checks) == (admin.simulation.body, original.checks)

    synced_edit = Edit.create_document(
        Article(title="Synced", body="Text", intercom=Origin(id="article:1", digest="0"))
    )
    await publishing.propose_and_publish(harness.ctx, ADMIN, [synced_edit], origin="test")
    await submit_form(admin, f"/content/article/{synced_edit.key}/duplicate")
    assert Article(title="Copy of Synced", body="Text") in [
        document.body for document in await list_documents(harness, Article)
    ]


async def test_a_replay_can_be_duplicated_only_into_another_eval(harness, admin):
    path = f"/conversations/{create_conversation_with_incorrect_reply(harness)['id']}"
    await admin.post(path, part=parse_reply_part_id(await admin.get(path)), eval="Refunds")
    (replay,) = [document for document in await list_documents(harness, Simulation) if document.body.replay]
    assert parse_form(await admin.get(f"/simulations/{replay.key}"))["customer_name"] == "Customer One"
    assert has_message(await submit_form(admin, f"/simulations/{replay.key}"), "Nothing had changed.")
    path = f"/simulations/{replay.key}/duplicate"
    assert has_message(
        await submit_form(admin, path),
        "That reply is already a replay in “{eval_name}”; discard this one.",
        eval_name="Refunds",
    )
    delivery_key = (await exporter.export_workspace(harness.ctx))["evals"][0]["id"]
    assert has_message(await submit_form(admin, path, {"eval": delivery_key}), "Saved and published.")


def parse_reply_part_id(page):
    """Return the id of the conversation part in the first form on `page` that adds a replay."""
    return parse_form(page, ".add form")["part"]


async def test_drafted_checks_stay_suggested_until_they_are_edited(harness, admin):
    harness.model.script_responses(
        "drafts", create_check_drafts(("5 days", "Says '5 days'"), ("card", "Mentions 'card'"))
    )
    raw_conversation = harness.intercom.add_conversation(
        "Refund?", create_part("fin", "10 days."), create_part("teammate", "5 days, on your card.")
    )
    path = f"/conversations/{raw_conversation['id']}"
    await admin.post(path, part=parse_reply_part_id(await admin.get(path)), eval="Refunds")
    await harness.wait_until_idle()
    ((change_id,),) = await harness.execute_sql("SELECT id FROM changes WHERE status = 'pending'")
    assert has_message(await admin.get(f"/changes/{change_id}"), "{check} (suggested)")
    await admin.post(f"/changes/{change_id}/publish")
    (replay,) = [document for document in await list_documents(harness, Simulation) if document.body.replay]
    path = f"/simulations/{replay.key}"
    await submit_form(admin, path, {"checks-1-text": "Mentions 'bank'"})
    (replay,) = [document for document in await list_documents(harness, Simulation) if document.body.replay]
    assert [check.suggested for check in replay.body.checks] == [True, False]
    assert has_message(
        parse_errors(await admin.post(f"{path}/correction"))["correction"],
        "Write what Fin should have said, in 1 to {maximum:,} characters.",
    )
