"""Passage ranking, model-generated queries and index reuse. The fake model's queries are scripted."""

import asyncio
import hashlib

import pytest

from bot.llm.usage import UsageTracker
from bot.retrieval.indexer import Indexer
from bot.retrieval.postings import FORMAT_VERSION, encode_postings
from bot.retrieval.query_writer import QueryWriter
from bot.retrieval.retriever import KeywordRetriever
from storage.domain.configuration import Article, Configuration
from storage.domain.simulations import Message
from tests.fakes.model import create_queries

EMAIL_FOOTER = (
    "This email is confidential and may be legally privileged. If you are not the intended recipient, delete it. "
    "We process personal data under our privacy policy and terms of service, and accept no liability."
)
LEGAL_ARTICLES = [Article(title=f"Legal notice {index}", body=EMAIL_FOOTER) for index in range(12)]
REFUNDS_ARTICLE = Article(title="Refunds", body="Refunds reach the card within 5 days.")
INVOICES_ARTICLE = Article(title="Rechnungen herunterladen", body="Öffnen Sie das Konto.")


class MemoryStore:
    """An in-memory postings store that records the digests requested from it."""

    def __init__(self):
        self.postings, self.requested_digests = {}, []

    async def load_postings(self, digests):
        self.requested_digests += digests
        return {digest: self.postings[digest] for digest in digests if digest in self.postings}

    async def save_postings(self, postings_by_digest):
        self.postings |= postings_by_digest


def create_retriever(fake_model, store=None):
    return KeywordRetriever(
        Indexer(store or MemoryStore()), QueryWriter(), fake_model.models.get_model("agent")
    )


async def search_passages(retriever, articles, text, is_visible=lambda _: True):
    messages = [Message(role="customer", text=text)]
    return await retriever.search_passages(
        Configuration(tuple(articles)), messages, is_visible, UsageTracker()
    )


async def test_the_models_query_finds_an_article_that_shares_no_word_with_the_request(fake_model):
    retriever = create_retriever(fake_model)
    for text, keywords, expected in [
        ("I want my money back", ["refund reimbursement"], [REFUNDS_ARTICLE]),
        ("Où est ma facture ?", ["invoice bill", "Rechnung Beleg"], [INVOICES_ARTICLE]),
        ("Remboursez ma facture", ["refund", "Rechnung"], [REFUNDS_ARTICLE, INVOICES_ARTICLE]),
        (f"I want my money back.\n\n{EMAIL_FOOTER * 5}", ["refund"], [REFUNDS_ARTICLE]),
    ]:
        fake_model.script_responses("search", create_queries(*keywords))
        passages = await search_passages(
            retriever, [*LEGAL_ARTICLES, REFUNDS_ARTICLE, INVOICES_ARTICLE], text
        )
        assert {passage.article for passage in passages[: len(expected)]} == set(expected)
        call = fake_model.get_calls("search")[-1]
        assert text[:20] in call["prompt"] and INVOICES_ARTICLE.title in call["prompt"]
        assert call["body"]["temperature"] == 0


async def test_the_customers_own_words_match_inflected_forms_in_any_script(fake_model):
    titles_by_query = {
        "Wo finde ich meine Rechnung?": "Rechnungen herunterladen",
        "probleme de securite": "Sécurité",
        "Хочу оформить возврат": "Правила возврата",
        "返金してほしい": "返金について",
        "我想退款": "如何申请退款",
        "환불을 원해요": "환불 안내",
        "ขอคืนเงิน": "นโยบายการคืนเงิน",
        "मुझे रिफंड चाहिए": "रिफंड नीति",
        "Any fee?": "Fees",
    }
    articles = [Article(title=title, body="") for title in titles_by_query.values()]
    retriever = create_retriever(fake_model)
    for text, expected in titles_by_query.items():
        assert (await search_passages(retriever, articles, text))[0].article.title == expected
    assert await search_passages(retriever, articles, "🙂") == []


async def test_five_passages_are_all_returned_without_a_model_call(fake_model):
    articles = [*LEGAL_ARTICLES[:3], INVOICES_ARTICLE, REFUNDS_ARTICLE]
    passages = await search_passages(create_retriever(fake_model), articles, "Refund?")
    assert [passage.article for passage in passages] == [REFUNDS_ARTICLE, *articles[:4]]
    assert not fake_model.calls


async def test_a_hidden_article_is_neither_returned_nor_shown_to_the_model(fake_model):
    vip_article = Article(title="VIP refunds", body="Refunds are instant.", audiences=("VIP",))
    email_only_article = REFUNDS_ARTICLE.model_copy(update={"channels": ("email",)})
    configuration = Configuration((*LEGAL_ARTICLES, vip_article, REFUNDS_ARTICLE, email_only_article))
    retriever, messages = create_retriever(fake_model), [Message(role="customer", text="Refund?")]
    for is_visible, expected in [
        (lambda article: not article.channels, {vip_article, REFUNDS_ARTICLE}),
        (lambda article: not article.channels and not article.audiences, {REFUNDS_ARTICLE}),
        (lambda _: False, set()),
    ]:
        passages = await retriever.search_passages(configuration, messages, is_visible, UsageTracker())
        assert {passage.article for passage in passages} == expected
    assert ["VIP" in call["prompt"] for call in fake_model.calls] == [True, False]


async def test_concurrent_searches_share_one_model_call(fake_model):
    retriever = create_retriever(fake_model)
    await asyncio.gather(*(search_passages(retriever, LEGAL_ARTICLES, "Privacy?") for _ in range(5)))
    assert len(fake_model.calls) == 1


@pytest.mark.parametrize("edit_count", [1, 6])
async def test_an_edit_indexes_only_the_changed_articles_and_ranks_like_a_full_rebuild(
    fake_model, edit_count
):
    store = MemoryStore()
    retriever = create_retriever(fake_model, store)
    await search_passages(retriever, [*LEGAL_ARTICLES, REFUNDS_ARTICLE], "refund")
    store.requested_digests.clear()
    edited_articles = [
        Article(title=f"Refunds {index}", body="privacy " * index + "days") for index in range(edit_count)
    ]
    passages = await search_passages(retriever, [*LEGAL_ARTICLES, *edited_articles], "refund privacy days")
    assert len(store.postings) == len(LEGAL_ARTICLES) + 1 + edit_count
    assert len(store.requested_digests) == (1 if edit_count == 1 else len(LEGAL_ARTICLES) + edit_count)
    assert passages[0].article in edited_articles and len({passage.id for passage in passages}) == len(
        passages
    )
    assert passages == await search_passages(
        create_retriever(fake_model), [*LEGAL_ARTICLES, *edited_articles], "refund privacy days"
    )


def test_the_postings_encoding_matches_the_snapshot_for_its_format_version():
    body = f"# Légal 退款\n\n{EMAIL_FOOTER * 12}\n\n" + "- item\n" * 400 + "\nEnd\n\n" + "| a | b |\n" * 400
    digest = hashlib.sha256(encode_postings(Article(title="Notices", body=body))).hexdigest()[:12]
    assert (FORMAT_VERSION, digest) == (2, "8f228e7a1f9b")
