"""Reads and writes the state of Operator's threads. No other module of Operator opens a database context."""

from bot.i18n.translator import Translator
from bot.operator.thread_state import MAX_STORED_EXCHANGES, ActiveReferences, Exchange, ThreadState
from bot.services.context import Context
from bot.views.action_payloads import LongRunningPayload
from bot.views.blocks import Reply
from storage import changes, documents, runs, threads, tombstones, trials
from storage.database import Connection
from storage.domain.card_references import CardKind, CardReference
from storage.domain.simulations import Simulation
from storage.erasure_matching import ERASED_NOTICE, may_quote_customer, redact_reply


async def load_thread_state(ctx: Context, thread_key: str) -> ThreadState:
    """Return the stored state of the thread `thread_key`. A new thread's state is empty, in EVALDESK_LANGUAGE."""
    async with ctx.db.connection() as connection:
        stored_state = await threads.get_state(connection, thread_key)
    return ThreadState.model_validate({"language": ctx.settings.language, **(stored_state or {})})


async def load_erasure_version(ctx: Context) -> tombstones.ErasureVersion:
    """Return the value with which `store_exchange` detects an erasure that happens during a request."""
    async with ctx.db.connection() as connection:
        return await tombstones.get_erasure_version(connection)


async def store_exchange(
    ctx: Context,
    thread_key: str,
    thread_state: ThreadState,
    exchange: Exchange,
    erasure_version: tombstones.ErasureVersion,
) -> list[Reply]:
    """Append `exchange` to `thread_state`, store that state, and return the replies to send.

    If an erasure has happened since `erasure_version`, first remove any text that could quote the erased
    data.
    """
    replies, typed_text = exchange.replies, exchange.typed_text
    placeholder = Translator(thread_state.language).translate("(No longer shown.)")
    async with ctx.db.transaction() as connection:
        if await tombstones.get_erasure_version(connection) != erasure_version:
            thread_state.exchanges = ThreadState.model_validate(
                await threads.get_state(connection, thread_key) or {}
            ).exchanges
            replies, typed_text = list(map(_redact_if_quoting, replies)), ""
        stored_replies = [reply.to_storable(placeholder) for reply in replies]
        thread_state.exchanges = [
            *thread_state.exchanges,
            Exchange(request_key=exchange.request_key, typed_text=typed_text, replies=stored_replies),
        ][-MAX_STORED_EXCHANGES:]
        await threads.set_state(connection, thread_key, thread_state)
    return replies


def _redact_if_quoting(reply: Reply) -> Reply:
    serialized = reply.model_dump()
    if reply.card_reference or not may_quote_customer(serialized):
        return reply
    return Reply.model_validate(redact_reply(serialized, Translator(reply.language).localize(ERASED_NOTICE)))


async def create_click_key(ctx: Context, payload: LongRunningPayload) -> str:
    """Return the key that identifies repeated clicks on the button of `payload`.

    The key includes the count of applied changes, so a click after an edit is not a duplicate.
    """
    async with ctx.db.connection() as connection:
        return f"{payload.action}:{payload.value}:{await changes.count_applied_changes(connection)}"


async def set_active_reference(
    ctx: Context, active_references: ActiveReferences, card_reference: CardReference
) -> None:
    """Record the item of `card_reference`, and the Eval, run or simulation that it implies, in `active_references`."""
    async with ctx.db.connection() as connection:
        await _update_active_references(connection, active_references, card_reference)


async def _update_active_references(
    connection: Connection, active_references: ActiveReferences, card_reference: CardReference
) -> None:
    kind, key = card_reference.kind, card_reference.id
    if kind is CardKind.CHANGE:
        active_references.change = card_reference.row_id
        for difference in await changes.list_differences(connection, card_reference.row_id, limit=2):
            if isinstance(difference.after, Simulation):
                active_references.simulation, active_references.eval, kind = (
                    difference.key,
                    difference.after.eval,
                    CardKind.SIMULATION,
                )
            elif difference.kind == "eval":
                active_references.eval, kind = difference.key, CardKind.EVAL
    elif kind is CardKind.SIMULATION and (
        document := await documents.get_document(connection, Simulation, key)
    ):
        active_references.simulation, active_references.eval = key, document.body.eval
    elif kind is CardKind.EVAL:
        active_references.eval = key
    elif kind is CardKind.RELEASE:
        active_references.release = card_reference.row_id
    elif kind is CardKind.RUN and (run := await runs.get_run(connection, card_reference.row_id)):
        active_references.run, active_references.eval = run.id, run.eval
        if len(samples := await trials.load_samples(connection, [run.id])) == 1:
            active_references.simulation = next(iter(samples))
    elif kind is CardKind.TRIAL and (trial := await trials.get_trial(connection, card_reference.row_id)):
        active_references.run, active_references.simulation, active_references.eval, kind = (
            trial.run,
            trial.key,
            trial.simulation.eval,
            CardKind.SIMULATION,
        )
    else:
        return
    active_references.latest_kind = kind
