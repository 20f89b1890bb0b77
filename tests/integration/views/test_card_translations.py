"""Renders every kind of card in German, from records that contain no English."""

import re

from babel.messages.pofile import read_po

from bot.changes import releases
from bot.i18n.catalogs import get_catalog_path
from bot.i18n.translator import Translator
from bot.runs import comparisons, lifecycle
from bot.views.cards.home import render_home_card
from bot.views.cards.registry import CARD_RENDERERS, render_card
from storage import conversations, documents, erasure_requests, fixes, trials
from storage.domain.card_references import CardKind, CardReference
from storage.domain.conversations import Conversation, ConversationPart
from storage.domain.messages import Translatable
from storage.domain.results import CheckResult, Event, Result, Turn
from storage.domain.schedules import Schedule
from tests.harness.app import ADMIN
from tests.harness.scripted_runs import finish_run

REPLAY = {
    "conversation": "7",
    "history": [{"role": "customer", "text": "Wie lange dauert es?"}],
    "original": "Zehn Tage.",
}
SIMULATION = {"replay": REPLAY, "channel": "email", "checks": [{"reply": "Nennt fünf Tage"}]}
WORKSPACE = {
    "evals": [{"name": "Erstattung", "simulations": [SIMULATION], "schedules": [{"cron": "0 9 * * 1-5"}]}],
    "articles": [{"title": "Fristen", "body": "Zehn Tage."}],
}
REASON = Translatable("The customer left")
FAILED_RESULT = Result(
    verdict="failed",
    ending="replied",
    reason=REASON,
    turns=(Turn(role="agent", text="Zehn Tage.", events=(Event(type="source", name="Fristen"),)),),
    checks=(CheckResult(kind="handoff", subject="none", verdict="failed", reason=REASON),),
    not_honoured=(Translatable("Starting attributes"),),
)
TEXT_FIELDS = ("summary", "text", "label", "speaker", "before", "after", "placeholder")


def list_forms(text):
    return [text] if isinstance(text, str) else list(text)


def list_english_phrases():
    """Return the literal parts of the English messages, except those that some German message also contains."""
    with get_catalog_path("de").open("rb") as file:
        messages = [message for message in read_po(file) if message.id]
    placeholder = re.compile(r"\{[^}]*\}")
    german = placeholder.sub(
        "", " ".join(form for message in messages for form in list_forms(message.string))
    )
    phrases = {
        phrase.strip(" .,:;“”()")
        for message in messages
        for form in list_forms(message.id)
        for phrase in placeholder.split(form)
    }
    return {phrase for phrase in phrases if len(phrase) > 2 and phrase not in german}


def iterate_texts(value):
    """Yield every text that a user sees in the dumped reply `value`."""
    if isinstance(value, dict):
        yield from (value[field] for field in TEXT_FIELDS if value.get(field))
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from iterate_texts(item)


def find_english_phrases(card, phrases):
    text = "\n".join(iterate_texts(card.model_dump()))
    return {
        phrase for phrase in phrases if phrase in text and re.search(rf"\b{re.escape(phrase)}(?!\w)", text)
    }


async def create_card_records(harness):
    """Create a record for each kind of card that shows one, and return its id by kind."""
    ctx = harness.ctx
    change = (await harness.import_workspace(WORKSPACE)).change
    edit = {"articles": [{"title": "Fristen", "body": "Fünf Tage."}]}
    await harness.import_workspace(edit, release="Herbst", publish=False)
    await harness.import_workspace({"evals": [{"name": "Versand"}]}, publish=False)
    release = await releases.get_or_create_release(ctx, ADMIN, "Herbst")
    run_request = lifecycle.RunRequest(eval="", release=release)
    comparison_id = await comparisons.compare_release(ctx, ADMIN, run_request, ["Erstattung"], budget=0)
    parts = (
        ConversationPart(id="1", role="customer", text="Wie lange dauert es?"),
        ConversationPart(id="2", role="agent", text="Zehn Tage.", generated=True),
    )
    async with ctx.db.transaction() as connection:
        report = await comparisons.get_comparison_report(connection, comparison_id)
        [trial] = await trials.list_run_trials(connection, report.before.id)
        await trials.save_progress(
            connection, {trial.id: trials.TrialProgress(FAILED_RESULT.turns, {}, FAILED_RESULT)}
        )
        await lifecycle.finish_run_if_complete(connection, report.before.id)
        fix_id = await fixes.insert_fix(connection, trial.id, ADMIN, "fix")
        await fixes.update_fix(connection, fix_id, status="untested", release=release.id)
        await conversations.upsert_conversation(connection, Conversation(id="7", parts=parts), False)
        await erasure_requests.open_request(connection, "conversation", "7")
        [erasure_request] = await erasure_requests.find_requests(connection)
        [schedule] = await documents.find_documents(connection, Schedule)
    await finish_run(harness, report.after, ["passed"])
    await comparisons.advance_comparisons(ctx)
    return {
        CardKind.CHANGE: change.id,
        CardKind.COMPARISON: comparison_id,
        CardKind.ERASURE: erasure_request.id,
        CardKind.EVAL: schedule.body.eval,
        CardKind.FETCH_FAILURE: "7",
        CardKind.FIX: fix_id,
        CardKind.MISSED_SCHEDULE: f"{schedule.key}/1",
        CardKind.RELEASE: release.id,
        CardKind.REPLY_PICKER: "1/7",
        CardKind.RUN: report.before.id,
        CardKind.SIMULATION: trial.key,
        CardKind.TRIAL: trial.id,
    }


async def test_no_card_shows_an_english_message_in_german(service_harness):
    ctx, ids = service_harness.ctx, await create_card_records(service_harness)
    phrases = list_english_phrases()
    references = [CardReference(kind, ids.get(kind, "")) for kind in CARD_RENDERERS]
    cards = [await render_card(ctx, reference, "de") for reference in references]
    cards.append(await render_home_card(ctx, ADMIN, Translator("de"), 0))
    cards.append(await render_card(ctx, CardReference(CardKind.RUN, 999), "de"))

    phrases_by_card = {str(card.card_reference): find_english_phrases(card, phrases) for card in cards}

    assert {reference: found for reference, found in phrases_by_card.items() if found} == {}
    # The same search finds the messages of an English card.
    assert "Open in the console" in find_english_phrases(await render_card(ctx, references[0]), phrases)
