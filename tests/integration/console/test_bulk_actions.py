"""Tests for the console's bulk actions over HTTP: move, run, delete and duplicate."""

import asyncio
import re

from bot.workspace import exporter
from storage.domain.simulations import Eval, Simulation
from tests.harness.app import MEMBER
from tests.harness.edits import list_documents
from tests.harness.messages import compile_message_pattern, has_message
from tests.integration.console.support import COST_CONFIRMATION_MESSAGE_ID
from tests.samples import create_questions


async def import_evals(harness, **titles_by_eval):
    """Import one Eval per keyword argument, with one simulation per title.

    Return the Eval keys by name and the simulation revisions by title.
    """
    evals = [
        {"name": name, "simulations": [{"first_message": title} for title in titles]}
        for name, titles in titles_by_eval.items()
    ]
    await harness.import_workspace({"evals": evals})
    return (
        {document.name: document.key for document in await list_documents(harness, Eval)},
        {document.name: document.revision for document in await list_documents(harness, Simulation)},
    )


async def list_titles(harness):
    """Return the first messages of the simulations on main, by Eval name."""
    return {
        eval_fields["name"]: [
            simulation["first_message"] for simulation in eval_fields.get("simulations", [])
        ]
        for eval_fields in (await exporter.export_workspace(harness.ctx))["evals"]
    }


async def edit_simulation(harness, eval_name, title):
    await harness.import_workspace(
        {"evals": [{"name": eval_name, "simulations": [{"first_message": title, "handoff": "team"}]}]}
    )


def post_twice(user, path, **fields):
    """Submit the same form twice concurrently, with the same idempotency key."""
    return asyncio.gather(*(user.post(path, nonce="same", **fields) for _ in range(2)))


def parse_revisions(page):
    """Return the comma-separated revision ids in the `revisions` fields of `page`."""
    return ",".join(re.findall(r'name="revisions" value="([\d,]+)"', page))


async def test_move_enforces_the_eval_size_limit_and_can_create_the_destination(harness, sign_in):
    full_titles = [simulation["first_message"] for simulation in create_questions(49)]
    eval_keys, revisions = await import_evals(harness, Source=["a", "b", "c"], Full=full_titles)
    publisher, member = await sign_in(), await sign_in(MEMBER)
    selected_revisions = f"{revisions['a']},{revisions['b']}"

    page = await publisher.post(
        "/selection/move", revisions=selected_revisions, destination=eval_keys["Full"]
    )
    assert has_message(page, "Nothing was moved.") and has_message(
        page,
        "“{eval_name}” would hold {simulation_count} simulations and the limit is {maximum}; delete some or start another Eval.",
        simulation_count=51,
    )
    assert parse_revisions(page) == selected_revisions
    assert has_message(
        await publisher.post("/selection/move", revisions=selected_revisions, destination="+"),
        "Give the Eval a name.",
    )
    for page in await post_twice(
        publisher, "/selection/move", revisions=selected_revisions, destination="+", name="New"
    ):
        assert "<h1>New</h1>" in page
    assert has_message(
        await member.post("/selection/move", revisions=revisions["c"], destination=eval_keys["Full"]),
        "Saved as a pending change.",
    )
    assert await list_titles(harness) == {"Source": ["c"], "New": ["a", "b"], "Full": full_titles}
    assert await harness.execute_sql("SELECT status, size FROM changes WHERE id > 1 ORDER BY id") == [
        ("published", 3),
        ("pending", 1),
    ]


async def test_delete_is_rejected_when_the_submitted_revisions_are_outdated(harness, sign_in):
    _, revisions = await import_evals(harness, First=["a", "b"], Second=["c"], Third=["d"])
    publisher = await sign_in()

    for action in ("run", "move", "delete"):
        page = await publisher.get(f"/selection/{action}?revisions=x&q=100%25%26")
        assert has_message(page, "Select at least one simulation first.") and 'value="100%&amp;"' in page
    assert has_message(await publisher.post("/selection/delete"), "Select at least one simulation first.")

    await edit_simulation(harness, "First", "a")
    page = await publisher.post("/selection/delete", revisions=f"{revisions['a']},{revisions['c']}")
    assert (
        has_message(page, "Nothing was deleted.")
        and len(compile_message_pattern("Changed since you selected it").findall(page)) == 1
    )
    assert await list_titles(harness) == {"First": ["a", "b"], "Second": ["c"], "Third": ["d"]}
    for result_page in await post_twice(publisher, "/selection/delete", revisions=parse_revisions(page)):
        assert not has_message(result_page, "Nothing was deleted.")
    assert await list_titles(harness) == {"First": ["b"], "Second": [], "Third": ["d"]}


async def test_deleting_an_eval_is_rejected_when_its_simulations_have_changed(harness, sign_in):
    eval_keys, _ = await import_evals(harness, First=["b"], Second=["c"])
    publisher, path = await sign_in(), f"/evals/{eval_keys['First']}/delete"
    page = await publisher.get(path)
    for title in ("b", "added"):
        await edit_simulation(harness, "First", title)
        page = await publisher.post(path, revisions=parse_revisions(page))
        assert (
            has_message(page, "Nothing was deleted.")
            and len(compile_message_pattern("Added or edited since").findall(page)) == 1
        )
    assert has_message(await publisher.post(path), "Nothing was deleted.")
    assert has_message(
        await publisher.post(path, revisions=parse_revisions(page)),
        "Deleted the Eval. You can revert this in Changes.",
    )
    assert await list_titles(harness) == {"Second": ["c"]}


async def test_running_a_selection_across_evals_confirms_the_total_cost_once(harness, sign_in):
    _, revisions = await import_evals(harness, First=["hit a", "other"], Second=["hit b"])
    publisher, member = await sign_in(), await sign_in(MEMBER)
    selected_revisions = parse_revisions(await publisher.get("/?q=HIT"))
    assert set(selected_revisions.split(",")) == {str(revisions["hit a"]), str(revisions["hit b"])}

    fields = {"revisions": selected_revisions, "agent": "fin", "repeat": 1}
    page = await member.post("/selection/run", **fields)
    assert has_message(page, COST_CONFIRMATION_MESSAGE_ID, count=2) and 'name="cost"' not in page
    cost = re.search(r'name="cost" value="([\d.]+)"', await publisher.post("/selection/run", **fields))[1]
    assert has_message(
        await member.post("/selection/run", **fields, cost=cost),
        "Only a publisher can do that; ask a workspace admin or another publisher.",
    )
    assert has_message(
        await publisher.post("/selection/run", **fields | {"repeat": 3}, cost=cost),
        COST_CONFIRMATION_MESSAGE_ID,
        count=6,
    )
    assert await harness.execute_sql("SELECT id FROM runs") == []

    for page in await post_twice(publisher, "/selection/run", **fields, cost=cost):
        assert ": First</a>" in page and ": Second</a>" in page
    assert await harness.execute_sql(
        """SELECT eval_name, agent, name FROM runs JOIN trials ON trials.run = runs.id
           JOIN revisions ON revisions.id = trials.revision ORDER BY eval_name"""
    ) == [("First", "fin", "hit a"), ("Second", "fin", "hit b")]
    await harness.wait_until_idle()


async def test_duplicating_an_eval_keeps_simulation_order_and_needs_a_unique_name(harness, sign_in):
    eval_keys, _ = await import_evals(harness, Source=["b", "a"])
    publisher, path = await sign_in(), f"/evals/{eval_keys['Source']}/duplicate"
    assert 'value="Copy of Source"' in await publisher.get(path)
    for page in await post_twice(publisher, path, name="Copy of Source"):
        assert "<h1>Copy of Source</h1>" in page
    assert 'value="Copy of Source (2)"' in await publisher.get(path)
    assert 'id="name-error"' in await publisher.post(path, name="COPY of source")
    assert await list_titles(harness) == {"Source": ["b", "a"], "Copy of Source": ["b", "a"]}
