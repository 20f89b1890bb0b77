"""Fetches real conversations, and determines which of Fin's replies in them can be replayed."""

from dataclasses import dataclass
from itertools import groupby

from bot.intercom.conversations import RawConversation
from bot.intercom.links import ConversationReference, build_inbox_url
from bot.services import erasure_guard
from bot.services.context import Context
from storage import conversations
from storage.database import Connection
from storage.domain.base import MAX_NAME_LENGTH
from storage.domain.conversations import Conversation, ConversationPart
from storage.domain.errors import NotFoundError, UnavailableError, UserError
from storage.domain.simulations import MAX_HISTORY_CHARACTERS, ObservedHandoff


async def fetch_conversation(ctx: Context, reference: ConversationReference) -> Conversation:
    """Fetch and store the current version of the conversation that `reference` identifies.

    Return the stored copy instead if it was imported from a file or Intercom is not connected. Raise
    UserError if `reference` belongs to another workspace, and NotFoundError if the conversation is not found.
    """
    if ctx.intercom.is_connected and reference.region:
        workspace = await ctx.intercom.get_workspace()
        if reference.region != ctx.settings.intercom_region or reference.workspace_id not in (
            None,
            workspace.id_code,
        ):
            raise UserError(
                "That link is from another Intercom workspace; send one from the workspace that Evaldesk is connected to.",
            )
    async with ctx.db.connection() as connection:
        stored_conversation = await conversations.get_conversation(
            connection, reference.conversation_id, only_imported=ctx.intercom.is_connected
        )
    if stored_conversation:
        return stored_conversation
    if not ctx.intercom.is_connected:
        raise NotFoundError(
            "I do not have conversation {conversation_id}; connect Intercom, or import it from a file.",
            conversation_id=reference.conversation_id,
        )
    return await store_conversation(ctx, await ctx.intercom.fetch_conversation(reference.conversation_id))


async def store_conversation(ctx: Context, raw_conversation: RawConversation) -> Conversation:
    """Parse and store `raw_conversation`, and return the stored copy.

    Raise UserError if it is one of Evaldesk's own test conversations or was erased.
    """
    if raw_conversation.is_synthetic:
        raise UserError(
            "That conversation is one of Evaldesk's own tests; choose a real customer's.",
        )
    conversation = raw_conversation.to_conversation(
        build_inbox_url(
            ctx.settings.intercom_region, (await ctx.intercom.get_workspace()).id_code, raw_conversation.id
        )
    )
    async with ctx.db.transaction() as connection:
        stored_conversation = await erasure_guard.store_conversation(
            connection, conversation, is_imported=False
        )
    if stored_conversation is None:
        raise erasure_guard.ErasedError
    return stored_conversation


async def require_unerased(conversation: Conversation, connection: Connection) -> None:
    """Raise UnavailableError if text was erased from `conversation` since it was fetched.

    Call this under the write lock. It relies on every erasure deleting or shortening the stored copy. A job
    that gets this error is retried, and fetches the conversation again.
    """
    if conversation.url is None:
        return  # the conversation was not fetched from Intercom
    stored_conversation = await conversations.get_conversation(connection, conversation.id)
    stored_ids = (
        {part.id for part in stored_conversation.parts if not part.redacted} if stored_conversation else set()
    )
    if any(not part.redacted and part.id not in stored_ids for part in conversation.parts):
        raise UnavailableError(
            "Part of that conversation was erased while the replay was being made; try again.",
        )


@dataclass(frozen=True)
class ReplayPoint:
    """A position in a conversation at which Fin is expected to reply.

    Fin's original reply is `conversation.parts[start_index:end_index]`, which is empty if Fin did not reply.
    """

    conversation: Conversation
    start_index: int
    end_index: int

    @property
    def history(self) -> tuple[ConversationPart, ...]:
        """The parts that precede the reply."""
        return self.conversation.parts[: self.start_index]

    @property
    def reply(self) -> tuple[ConversationPart, ...]:
        """The parts that make up Fin's reply."""
        return self.conversation.parts[self.start_index : self.end_index]

    @property
    def later_parts(self) -> tuple[ConversationPart, ...]:
        """The parts that follow the reply."""
        return self.conversation.parts[self.end_index :]

    @property
    def part_id(self) -> str | None:
        """The id of the reply's first part, or None if Fin did not reply."""
        return self.reply[0].id if self.reply else None

    @property
    def text(self) -> str:
        """The text of Fin's reply."""
        return "\n\n".join(part.text for part in self.reply)

    @property
    def handoff(self) -> ObservedHandoff | None:
        """The handoff that ended the reply, or None if the conversation does not show whether there was one."""
        if handoff := next((part.handoff for part in reversed(self.reply) if part.handoff), None):
            return handoff
        next_responder = next(
            (part.role for part in self.later_parts if part.role in ("agent", "teammate")), None
        )
        return "none" if self.reply and next_responder == "agent" else None

    @property
    def replay_error(self) -> UserError | None:
        """The reason that this reply cannot be replayed, or None if it can."""
        roles = [part.role for part in self.history if part.role != "bot"]
        if self.conversation.truncated:
            return UserError(
                "That reply cannot be replayed because Intercom no longer returns the start of this conversation; choose another Fin reply."
            )
        if not 0 < len(self.reply[0].id.strip()) <= MAX_NAME_LENGTH:
            return UserError(
                "That reply cannot be replayed because it has no valid part id; choose another Fin reply."
            )
        if any(part.redacted for part in self.reply):
            return UserError(
                "That reply cannot be replayed because it was redacted; choose another Fin reply."
            )
        if any(part.redacted for part in self.history):
            return UserError(
                "That reply cannot be replayed because an earlier message was redacted; choose another Fin reply."
            )
        if sum(len(part.text) for part in self.history) > MAX_HISTORY_CHARACTERS:
            return UserError(
                "That reply cannot be replayed because its history is over the limit of {maximum:,} characters; choose another Fin reply.",
                maximum=MAX_HISTORY_CHARACTERS,
            )
        if not roles or roles[-1] != "customer":
            return UserError(
                "That reply cannot be replayed because it does not follow a customer's message; choose another Fin reply."
            )
        return None


def list_fin_replies(conversation: Conversation) -> list[ReplayPoint]:
    """Return Fin's replies in `conversation`, in order. Consecutive parts from Fin form one reply."""
    replay_points, start_index = [], 0
    for is_fin, parts in groupby(conversation.parts, key=lambda part: part.role == "agent"):
        end_index = start_index + len(list(parts))
        if is_fin:
            replay_points.append(ReplayPoint(conversation, start_index, end_index))
        start_index = end_index
    return replay_points


def require_replayable_replies(conversation: Conversation) -> list[ReplayPoint]:
    """Return the Fin replies that can be replayed. If there are none, raise UserError with the reason."""
    replies = list_fin_replies(conversation)
    if replayable_replies := [replay_point for replay_point in replies if not replay_point.replay_error]:
        return replayable_replies
    raise (replies and replies[-1].replay_error) or UserError(
        "Fin wrote no reply in this conversation; choose one where it did.",
    )


def get_replay_point(conversation: Conversation, part_id: str | None) -> ReplayPoint:
    """Return the Fin reply that contains `part_id`, or if that is None, the point after the opening message.

    Raise UserError if it cannot be replayed.
    """
    replies = list_fin_replies(conversation)
    if part_id is None:
        replay_point = _get_first_replay_point(conversation, replies)
    elif matching_replies := [reply for reply in replies if part_id in (part.id for part in reply.reply)]:
        replay_point = matching_replies[0]
    else:
        raise UserError(
            "That reply cannot be replayed because Fin did not write it; choose another Fin reply."
        )
    if replay_point.replay_error:
        raise replay_point.replay_error
    return replay_point


def _get_first_replay_point(conversation: Conversation, replies: list[ReplayPoint]) -> ReplayPoint:
    """Return the point after the customer's opening messages. Its reply is empty unless Fin answered first."""
    roles = [part.role for part in conversation.parts]
    if "customer" not in roles:
        raise UserError(
            "No customer wrote in this conversation; choose another one.",
        )
    first_customer_index = roles.index("customer")
    answer_index = next(
        (i for i in range(first_customer_index, len(roles)) if roles[i] in ("agent", "teammate")), len(roles)
    )
    history_length = max(i for i in range(answer_index) if roles[i] == "customer") + 1
    return next(
        (reply for reply in replies if reply.start_index == answer_index),
        ReplayPoint(conversation, history_length, history_length),
    )
