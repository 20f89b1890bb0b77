"""Executes the Inbox commands: the tag `eval:NAME` and the note `/eval NAME[: CORRECTION]`.

The outcome of each command is reported in a private note.
"""

import hashlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime

from bot.i18n.translator import Translator
from bot.inbox import event_store, notes
from bot.intercom.conversations import NAME_DELIMITERS, Author, EvalCommand, RawConversation
from bot.replays import auto_publish, conversations, replay_proposals
from bot.services import name_queries
from bot.services.context import Context
from storage import jobs
from storage.domain.base import normalize_name, sanitize_text, shorten_text
from storage.domain.documents import Actor
from storage.domain.errors import UnavailableError, UserError
from storage.domain.messages import Translatable, join_messages

ORIGIN = "Inbox"


def build_teammate_actor(ctx: Context, author: Author | None) -> Actor:
    """Return the actor for a teammate. `author` is None for a tag, because Intercom does not report who applied it."""
    name = (
        shorten_text(author.name, 80)
        if author and author.name
        else Translator(ctx.settings.language).translate("A teammate in the Inbox")
    )
    return Actor(
        id=f"intercom:{author.id if author else ''}",
        name=name,
        may_publish=not ctx.settings.requires_inbox_review,
    )


def split_note(note_text: str, eval_names: Iterable[str]) -> tuple[str, str]:
    """Split `note_text` into the Eval name and the correction.

    A name may contain a colon, so the longest prefix that is in `eval_names` is used. If there is none, the
    name ends at the first colon or line break.
    """
    first_line = note_text.partition("\n")[0]
    end_indexes = [*(colon.start() for colon in re.finditer("[:：]", first_line)), len(first_line)]
    existing_names = set(map(normalize_name, eval_names))
    end_index = next(
        (
            end_index
            for end_index in reversed(end_indexes)
            if normalize_name(first_line[:end_index].strip(NAME_DELIMITERS)) in existing_names
        ),
        end_indexes[0],
    )
    return first_line[:end_index].strip(NAME_DELIMITERS), note_text[end_index + 1 :].strip()


async def add_replay(
    ctx: Context,
    actor: Actor,
    raw_conversation: RawConversation,
    part_id: str | None,
    eval_name: str,
    request_key: str | None,
    correction: str = "",
    *,
    may_wait_for_model: bool = True,
) -> Translatable:
    """Add the Fin reply `part_id` to the Eval `eval_name`, and return a message that describes the outcome.

    A UserError is described in the message. Only an outage of Intercom or the database is raised.
    """
    try:
        if not eval_name:
            raise UserError("Name an Eval, as in the tag eval:Refunds or the note /eval Refunds.")
        if part_id is None:
            raise UserError("There is no Fin reply before this note; write it after the reply that you want.")
        replay_point = conversations.get_replay_point(
            await conversations.store_conversation(ctx, raw_conversation), part_id
        )
        replay_proposal = await auto_publish.add_reply(
            ctx,
            actor,
            replay_point,
            eval_name,
            origin=ORIGIN,
            request_key=request_key,
            correction=correction,
            may_wait_for_model=may_wait_for_model,
        )
    except UnavailableError:
        raise
    except UserError as error:
        return Translatable("Evaldesk added nothing. {reason}", reason=error.message)
    if replay_proposal.is_new:
        await event_store.enqueue_job(ctx, jobs.PostNoticeJob(card_reference=replay_proposal.card_reference))
    return _describe_outcome(ctx, replay_proposal)


def _describe_outcome(ctx: Context, replay_proposal: replay_proposals.ReplayProposal) -> Translatable:
    eval_name, change = replay_proposal.eval_name, replay_proposal.change
    if change is None:
        return Translatable("Evaldesk: that reply is already a replay in “{eval_name}”.", eval_name=eval_name)
    url, is_published = f"{ctx.settings.base_url}/changes/{change.id}", change.status == "published"
    next_step = (
        Translatable("To see or undo it: {url}", url=url)
        if is_published
        else Translatable("It is pending until someone publishes it: {url}", url=url)
    )
    parameters = {"change_id": change.id, "eval_name": eval_name}
    if replay_proposal.is_correction:
        outcome = Translatable(
            "Evaldesk: change {change_id} adds your correction to the replay in “{eval_name}”, as checks.",
            **parameters,
        )
    elif is_published:
        outcome = Translatable("Evaldesk added that Fin reply to “{eval_name}”.", eval_name=eval_name)
    elif replay_proposal.creates_eval:
        outcome = Translatable(
            "Evaldesk: There is no Eval “{eval_name}”, so change {change_id} would create it with this replay.",
            **parameters,
        )
    else:
        outcome = Translatable(
            "Evaldesk: Change {change_id} adds this replay to “{eval_name}”.", **parameters
        )
    return join_messages(" ", [outcome, next_step])


async def execute_command(
    ctx: Context, raw_conversation: RawConversation, command: EvalCommand, tagged_at: int = 0
) -> None:
    """Execute `command` once, whether a webhook or the reconciliation found it, and report the outcome.

    It is executed again only if `tagged_at`, the Unix time at which its tag was applied, is after the last
    execution.
    """
    eval_identifier = sanitize_text(normalize_name(command.eval_name)[:200])
    # Text after a colon may quote the conversation, and bookmarks are not erased, so store only a hash.
    if re.search("[:：]", eval_identifier):
        eval_identifier = hashlib.md5(eval_identifier.encode(), usedforsecurity=False).hexdigest()
    bookmark_name = sanitize_text(
        f"gesture:{raw_conversation.id}:{command.trigger_part_id}:{eval_identifier}"
    )
    handled_at = await event_store.get_bookmark(ctx, bookmark_name)
    if handled_at and tagged_at <= handled_at.timestamp():
        return
    request_key = f"{bookmark_name}:{handled_at.timestamp() if handled_at else ''}"
    eval_name, correction = command.eval_name, ""
    if command.note_text is not None:
        eval_names = (await name_queries.load_eval_names(ctx)).values()
        eval_name, correction = split_note(command.note_text, eval_names)
    actor = build_teammate_actor(ctx, command.teammate)
    outcome = await add_replay(
        ctx, actor, raw_conversation, command.reply_part_id, eval_name, request_key, correction
    )
    if await event_store.get_bookmark(ctx, bookmark_name) != handled_at:
        return  # this worker stalled, and another one has completed the command
    await notes.add_note_once(ctx, raw_conversation, command.trigger_part_id, outcome)
    await event_store.set_bookmark(
        ctx, bookmark_name, max(datetime.now(UTC), datetime.fromtimestamp(tagged_at, UTC))
    )
