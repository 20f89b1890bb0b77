"""Tests for publishing changes and Releases, and for the transactions that publishing relies on.

A Hypothesis state machine saves, publishes, merges and reverts in random order, and compares main with a
model of its expected content.
"""

import asyncio
import itertools
import re
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from bot import app
from bot.changes import merging, proposals, publishing, releases
from bot.changes.errors import OverlapError
from bot.settings import Settings
from bot.workspace import exporter
from storage import documents, jobs
from storage import releases as stored_releases
from storage.changes import lock_writes
from storage.database import OUTAGE_ERRORS
from storage.domain.card_references import CardKind, CardReference
from storage.domain.configuration import Article
from storage.domain.documents import MAIN_BRANCH_ID, Edit, replace_fields
from storage.domain.errors import (
    ConfirmationRequiredError,
    ForbiddenError,
    NothingToChangeError,
    OutdatedError,
    UserError,
)
from tests.harness.app import ADMIN, MEMBER, OWNER
from tests.harness.messages import has_message, raises_message
from tests.harness.scripted_runs import record_run
from tests.samples import ARTICLE, SAMPLE_WORKSPACE, create_questions

ARTICLE_KEYS, FIELD_NAMES, INDEXES = (
    st.sampled_from("ab"),
    st.sampled_from(["body", "url", "brands"]),
    st.integers(0, 9),
)
SIDES = st.sampled_from(["theirs", "mine"])
OUTDATED_RELEASE_MESSAGE = (
    "{last_edit} after this Release edited it, so the Release is outdated; update it from main."
)


def extract_tokens(body):
    """Return the set of tokens in the article `body`, or an empty set if `body` is None.

    Every edit writes a unique token as a line of the text, as the URL or as an item of `brands`.
    """
    return {*body.body.split(), body.url, *body.brands} - {None} if body else set()


@dataclass
class EditIntent:
    """The tokens that a user added, and the tokens that the user saw and deliberately removed."""

    added: set = field(default_factory=set)
    removed: set = field(default_factory=set)

    def record_edit(self, before, after):
        """Record an edit that changed an article's set of tokens from `before` to `after`."""
        added, removed = after - before, before - after
        self.added, self.removed = (self.added - removed) | added, (self.removed - added) | removed

    def record_choices(self, overlaps, side):
        """Record that `side` is chosen for each of `overlaps`, and return the choices by overlap id."""
        for document_overlap in overlaps:
            theirs, mine = (
                set(re.findall(r"t[0-9]+", repr(value)))
                for value in (document_overlap.overlap.theirs, document_overlap.overlap.mine)
            )
            chosen, rejected = (mine, theirs) if side == "mine" else (theirs, mine)
            self.added -= rejected - chosen
            self.removed = (self.removed | rejected) - chosen
        return {document_overlap.id: side for document_overlap in overlaps}


class PublishingStateMachine(RuleBasedStateMachine):
    """A state machine that edits two articles and checks that no published edit is lost.

    `expected` holds the token of every published edit that no user has deliberately removed.
    """

    def __init__(self, postgres):
        super().__init__()
        self.runner, self.stack = asyncio.Runner(), AsyncExitStack()
        database_url = self.run(postgres.create())
        self.stack.push_async_callback(postgres.drop, database_url)
        self.ctx = self.run(
            self.stack.enter_async_context(app.open_context(Settings(DATABASE_URL=database_url)))
        )
        self.tokens = (f"t{index}" for index in itertools.count())
        self.expected, self.pending, self.published, self.draft = set(), {}, {}, EditIntent()
        self.snapshots, self.release_id = [{}], self.open_release().id
        for key in "ab":
            self.save(key, "body", 0, False, 0, True)
            self.save(key, "body", 1, False, 0, True)

    def teardown(self):
        self.run(self.stack.aclose())
        self.runner.close()

    def run(self, coroutine):
        return self.runner.run(coroutine)

    def open_release(self):
        return self.run(releases.get_or_create_release(self.ctx, MEMBER, "Next"))

    async def load_articles(self, branch=MAIN_BRANCH_ID):
        async with self.ctx.db.connection() as connection:
            return {
                document.key: document
                for document in await documents.find_documents(connection, Article, branch)
            }

    def create_edit(self, articles, key, field_name, index, is_replacement, intent):
        """Return an edit that writes a new token to `field_name` of the article `key`, and record it in
        `intent`.

        An `index` of 9 deletes an existing article instead.
        """
        document = articles.get(key)
        before = document and document.body
        if before and index == 9:
            after = None
        else:
            article, token = before or Article(title=key, body=next(self.tokens)), next(self.tokens)
            items = article.body.split("\n") if field_name == "body" else list(article.brands)
            index %= len(items) + 1
            items[index : index + is_replacement] = [token]
            value = {"body": "\n".join(items), "brands": items, "url": token}[field_name]
            after = replace_fields(article, **{field_name: value})
        intent.record_edit(extract_tokens(before), extract_tokens(after))
        return Edit("article", key, document and document.revision, after)

    def record_publication(self, change_id, intent):
        """Assert that main has gained `intent.added` and lost only `intent.removed`, then update the model."""
        previous_tokens = self.expected
        self.snapshots.append(self.run(self.load_articles()))
        self.expected = {
            token for document in self.snapshots[-1].values() for token in extract_tokens(document.body)
        }
        assert (previous_tokens - intent.removed) | intent.added <= self.expected
        assert not intent.removed & self.expected
        self.published[change_id] = EditIntent(
            self.expected - previous_tokens, previous_tokens - self.expected
        )

    def publish_pending(self, change_id):
        self.run(publishing.publish_change(self.ctx, ADMIN, change_id))
        self.record_publication(change_id, self.pending.pop(change_id))

    @rule(
        key=ARTICLE_KEYS,
        field_name=FIELD_NAMES,
        index=INDEXES,
        is_replacement=st.booleans(),
        age=st.integers(0, 3),
        publish=st.booleans(),
    )
    def save(self, key, field_name, index, is_replacement, age, publish):
        """Save an edit from a form that was opened `age` publications ago."""
        intent, snapshot = EditIntent(), self.snapshots[-1 - age % len(self.snapshots)]
        edit = self.create_edit(snapshot, key, field_name, index, is_replacement, intent)
        with suppress(NothingToChangeError):
            change = self.run(merging.save_edits(self.ctx, MEMBER, [edit], origin="test")).change
            self.pending[change.id] = intent
            if publish and not change.outdated:
                self.publish_pending(change.id)

    async def load_change(self, change_id):
        async with self.ctx.db.connection() as connection:
            return await proposals.get_change(connection, change_id)

    def select_pending(self, index):
        return list(self.pending)[index % len(self.pending)]

    @precondition(lambda self: self.pending)
    @rule(indexes=st.lists(INDEXES, min_size=1, max_size=4))
    def publish_concurrently(self, indexes):
        change_ids = list(map(self.select_pending, indexes))

        async def publish_all():
            calls = (publishing.publish_change(self.ctx, ADMIN, change_id) for change_id in change_ids)
            return await asyncio.gather(*calls, return_exceptions=True)

        published_intents = {}
        for change_id, outcome in zip(change_ids, self.run(publish_all()), strict=True):
            if isinstance(outcome, OutdatedError):
                assert self.run(self.load_change(change_id)).outdated
            else:
                published_intents[outcome.id] = self.pending[outcome.id]
        combined_intent = EditIntent(
            *(
                set().union(*(getattr(intent, name) for intent in published_intents.values()))
                for name in ("added", "removed")
            )
        )
        self.record_publication(None, combined_intent)
        del self.published[None]
        for change_id in published_intents:
            del self.pending[change_id]

    @precondition(lambda self: self.pending)
    @rule(index=INDEXES, side=SIDES, is_discarded=st.booleans())
    def propose_again(self, index, side, is_discarded):
        intent = self.pending.pop(change_id := self.select_pending(index))
        if is_discarded:
            self.run(proposals.discard_change(self.ctx, MEMBER, change_id))
            with raises_message(
                "Change {change_id} was discarded by {decider}; propose it again if you want it."
            ):
                self.run(publishing.publish_change(self.ctx, ADMIN, change_id))
        try:
            change = self.run(merging.propose_again(self.ctx, ADMIN, change_id))
        except OverlapError as error:
            choices = intent.record_choices(error.overlaps, side)
            change = self.run(merging.propose_again(self.ctx, ADMIN, change_id, choices))
        assert change.author == MEMBER
        if change.status == "pending":
            self.pending[change.id] = intent
            self.publish_pending(change.id)
        else:
            assert intent.added <= self.expected

    @precondition(lambda self: self.published)
    @rule(index=INDEXES)
    def revert(self, index):
        intent = self.published.pop(change_id := list(self.published)[-1 - index % len(self.published)])
        with suppress(NothingToChangeError):
            change = self.run(merging.revert_change(self.ctx, MEMBER, change_id, origin="test"))
            self.pending[change.id] = EditIntent(intent.removed, intent.added)

    @rule(key=ARTICLE_KEYS, field_name=FIELD_NAMES, index=INDEXES, is_replacement=st.booleans())
    def edit_release(self, key, field_name, index, is_replacement):
        articles = self.run(self.load_articles(self.release_id))
        edit = self.create_edit(articles, key, field_name, index, is_replacement, self.draft)
        self.run(proposals.propose_change(self.ctx, MEMBER, [edit], origin="test", branch=self.release_id))

    @precondition(lambda self: self.draft.added or self.draft.removed)
    @rule(side=SIDES)
    def publish_release(self, side):
        try:
            self.run(releases.update_from_main(self.ctx, MEMBER, self.release_id))
        except OverlapError as error:
            with raises_message(OUTDATED_RELEASE_MESSAGE, OutdatedError):
                self.run(self.create_release_publication())
            choices = self.draft.record_choices(error.overlaps, side)
            self.run(releases.update_from_main(self.ctx, MEMBER, self.release_id, choices))
        try:
            self.record_publication(self.run(self.create_release_publication()).id, self.draft)
        except NothingToChangeError:
            assert self.draft.added <= self.expected
        self.draft, self.release_id = EditIntent(), self.open_release().id

    def create_release_publication(self):
        release = self.open_release()
        return publishing.publish_release(self.ctx, ADMIN, release.id, release.version, is_confirmed=True)

    @invariant()
    def check_that_only_publishing_moves_main(self):
        assert self.run(self.load_articles()) == self.snapshots[-1]


def test_published_edits_stay_on_main_unless_a_user_replaces_them(postgres):
    run_state_machine_as_test(
        lambda: PublishingStateMachine(postgres), settings=settings(max_examples=10, stateful_step_count=30)
    )


async def test_concurrent_publishing_cannot_exceed_the_eval_size_limit(service_harness):
    await service_harness.import_workspace({"evals": [{"name": "A", "simulations": create_questions(49)}]})
    pending_imports = [
        await service_harness.import_workspace(
            {"evals": [{"name": "A", "simulations": [{"first_message": f"More {index}"}]}]}, publish=False
        )
        for index in range(8)
    ]
    outcomes = await asyncio.gather(
        *(
            publishing.publish_change(service_harness.ctx, ADMIN, import_result.change.id)
            for import_result in pending_imports
        ),
        return_exceptions=True,
    )
    assert sum(isinstance(outcome, UserError) for outcome in outcomes) == 7
    assert len((await exporter.export_workspace(service_harness.ctx))["evals"][0]["simulations"]) == 50


async def import_release(harness):
    """Import the sample workspace, and return the Release "Next", which edits its article."""
    await harness.import_workspace(SAMPLE_WORKSPACE)
    await harness.import_workspace(
        {"articles": [{**ARTICLE, "body": "Refunds take 5 days."}]}, release="Next", publish=False
    )
    return await releases.get_or_create_release(harness.ctx, ADMIN, "Next")


async def publish_next_release(harness, actor=OWNER, version_lag=0):
    """Publish the Release "Next" without confirmation, as seen `version_lag` versions ago."""
    release = await releases.get_or_create_release(harness.ctx, ADMIN, "Next")
    return await publishing.publish_release(
        harness.ctx, actor, release.id, release.version - version_lag, is_confirmed=False
    )


async def test_release_rejects_an_edit_of_an_eval(service_harness):
    with raises_message(
        "A Release holds only what the agent works from, and this would edit a {kind}; make that change on main."
    ):
        await service_harness.import_workspace({"evals": [{"name": "New"}]}, release="Next")


async def test_publishing_a_release_requires_a_publisher_and_a_run_of_its_current_version(service_harness):
    await record_run(service_harness, "passed", release=await import_release(service_harness))
    await service_harness.import_workspace(
        {"guidance": [{"title": "Tone", "text": "Brief."}]}, release="Next", publish=False
    )
    with pytest.raises(ForbiddenError):
        await publish_next_release(service_harness, actor=MEMBER)
    with raises_message(
        "The Release “{release_name}” was edited after you saw it; look at it again, then publish.",
        OutdatedError,
    ):
        await publish_next_release(service_harness, version_lag=1)
    with raises_message(
        "This Release has not been run since its last edit, or main has changed since.",
        ConfirmationRequiredError,
    ):
        await publish_next_release(service_harness)


async def test_release_publishes_once_it_is_up_to_date_and_every_passing_eval_is_run(service_harness):
    release = await import_release(service_harness)
    await service_harness.import_workspace({"articles": [{**ARTICLE, "url": "https://shop.example"}]})
    with raises_message(OUTDATED_RELEASE_MESSAGE, OutdatedError) as error:
        await publish_next_release(service_harness)
    assert has_message(
        error.value.message,
        "{author} changed “{name}” in change {change_id}",
        author="Admin",
        name="Refund times",
    )

    await releases.update_from_main(service_harness.ctx, ADMIN, release.id)
    await record_run(service_harness, "passed", release=release)
    await service_harness.import_workspace(
        {"evals": [{"name": "Other", "simulations": [{"first_message": "Hello"}]}]}
    )
    await record_run(service_harness, "passed", eval_name="Other")
    with raises_message(
        "Some simulations that pass on main got no verdict on this Release since its last edit or main's.",
        ConfirmationRequiredError,
    ):
        await publish_next_release(service_harness)

    await record_run(service_harness, "passed", eval_name="Other", release=release)
    await publish_next_release(service_harness)
    (article,) = (await exporter.export_workspace(service_harness.ctx))["articles"]
    assert (article["body"], article["url"]) == ("Refunds take 5 days.", "https://shop.example")
    async with service_harness.ctx.db.connection() as connection:
        assert await stored_releases.list_recent_releases(connection) == []


async def test_a_job_is_enqueued_only_if_its_transaction_commits(service_harness):
    with pytest.raises(ZeroDivisionError):
        async with service_harness.ctx.db.transaction() as connection:
            await jobs.announce_updates(connection, CardReference(CardKind.CHANGE, 1))
            raise ZeroDivisionError
    assert await service_harness.execute_sql("SELECT count(*) FROM procrastinate_jobs") == [(0,)]


async def test_idle_transaction_times_out_and_releases_its_locks(unstarted_harness, monkeypatch):
    monkeypatch.setattr("storage.database._IDLE_TRANSACTION_TIMEOUT", "1s")
    harness = await unstarted_harness.start_app(serve=False)
    with pytest.raises(OUTAGE_ERRORS):
        async with harness.ctx.db.transaction() as idle_connection:
            await lock_writes(idle_connection)
            assert (await harness.import_workspace({"evals": [{"name": "Meanwhile"}]})).change
            await lock_writes(idle_connection)
