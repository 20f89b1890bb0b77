"""Tests for text search over simulations and Eval names."""

from bot.replays import erasure
from storage import documents, search
from storage.domain.simulations import Eval
from tests.samples import create_questions

HISTORY = [
    {"role": "customer", "text": "Hello"},
    {"role": "teammate", "text": "Где мой ЗАКАЗ? 注文が届かない"},
]
SIMULATIONS = [
    {"title": "Crème brûlée", "first_message": "Wo ist die Straße?"},
    {"title": "Discount", "first_message": "Is 100% off real?", "follow_up": "Your code is SAVE_NOW\\1."},
    {"title": "Decoy", "first_message": "Is 1000 off real? SAVE NOW"},
    {
        "title": "Checks",
        "first_message": "word " * 100 + "needle " + "word " * 100,
        "checks": [{"reply": "Says l’œuvre"}, {"procedure_switched": {"to": "Exchange"}}],
    },
    {"title": "Replayed", "replay": {"conversation": "1", "history": HISTORY}},
]
EXPECTED_TITLES_BY_QUERY = {
    "CREME brulee": ["Crème brûlée"],
    "cre\u0300me": ["Crème brûlée"],
    "strasse brûlée": ["Crème brûlée"],
    "strasse discount": [],
    "100%": ["Discount"],
    "%": ["Discount"],
    "save_now": ["Discount"],
    "\\1": ["Discount"],
    "off réal": ["Discount", "Decoy"],
    "l'oeuvre": ["Checks"],
    "exchange": ["Checks"],
    "заказ": ["Replayed"],
    "届かない": ["Replayed"],
    "teammate": [],
    "procedure_switched": [],
    "unpublished": [],
    " ": [],
}


async def test_search_reads_every_text_field_ignoring_case_and_accents(service_harness):
    await service_harness.import_workspace(
        {"evals": [{"name": "Café 5%", "simulations": SIMULATIONS}, {"name": "Cafe 50"}]}
    )
    unpublished_workspace = {"evals": [{"name": "Draft", "simulations": [{"first_message": "unpublished"}]}]}
    await service_harness.import_workspace(unpublished_workspace, publish=False)
    async with service_harness.ctx.db.connection() as connection:
        titles_by_key = await documents.get_names_by_key(connection, "simulation")

        async def search_titles(query):
            return [
                titles_by_key[match.key]
                for match in await search.search_simulations(connection, query, 0, 50)
            ]

        assert {
            query: await search_titles(query) for query in EXPECTED_TITLES_BY_QUERY
        } == EXPECTED_TITLES_BY_QUERY
        assert [
            document.name for document in await documents.find_documents(connection, Eval, search="CAFE 5%")
        ] == ["Café 5%"]

        (match,) = await search.search_simulations(connection, "needle", 0, 50)
        assert match.excerpt == f"…{'word ' * 10}needle {'word ' * 20}wor…"

        await erasure.erase_conversation(service_harness.ctx, "1")
        assert await search_titles("заказ") == []


async def test_search_results_are_paginated_in_list_order(service_harness):
    await service_harness.import_workspace(
        {"evals": [{"name": "Refunds", "simulations": create_questions(12)}]}
    )
    async with service_harness.ctx.db.connection() as connection:
        titles_by_key = await documents.get_names_by_key(connection, "simulation")
        pages = [await search.search_simulations(connection, "question", offset, 5) for offset in (0, 5, 10)]
    assert [titles_by_key[match.key] for page in pages for match in page] == [
        f"Question {index}?" for index in range(12)
    ]
