"""Pages that show a real conversation and add one of Fin's replies to an Eval as a replay."""

from aiohttp import web
from wtforms import Field, HiddenField, SelectField, StringField
from wtforms.validators import Length, ValidationError

from bot.console.forms import PostForm, QueryForm
from bot.console.intercom_timeout import limit_intercom_wait
from bot.console.page_request import ORIGIN, PageRequest, register_route
from bot.intercom.links import ConversationReference
from bot.operator.message_handler import parse_conversation_reference
from bot.replays import auto_publish, conversations, stored_records
from storage.domain.base import MAX_NAME_LENGTH
from storage.domain.conversations import Conversation
from storage.domain.messages import Translatable


class LinkQuery(QueryForm):
    """The Inbox link or the id of the conversation to open."""

    link = StringField(Translatable("Inbox link or conversation id"))

    def validate_link(self, field: Field) -> None:
        """Reject a text that is neither an Inbox link nor a conversation id."""
        if field.data and parse_conversation_reference(field.data) is None:
            raise ValidationError(
                Translatable(
                    "That is neither an Inbox link nor a conversation's id. Copy the address from the Inbox."
                )
            )


class AddReplyForm(PostForm):
    """Adds the reply with the id `part` to the existing Eval `eval`, or to an Eval named `new_eval_name`."""

    part = HiddenField()
    eval = SelectField(Translatable("Eval"), validate_choice=False)
    new_eval_name = StringField(Translatable("New Eval"), [Length(max=MAX_NAME_LENGTH)])

    def validate_new_eval_name(self, field: Field) -> None:
        """Require a name if no existing Eval is selected."""
        if not (field.data or self.eval.data):
            raise ValidationError(Translatable("Name the Eval."))


async def _fetch_conversation(page_request: PageRequest, reference: ConversationReference) -> Conversation:
    async with limit_intercom_wait():
        return await conversations.fetch_conversation(page_request.ctx, reference)


@register_route("GET", "/conversations")
async def list_conversations(page_request: PageRequest) -> web.Response:
    """List the recently stored conversations, or redirect to the one that `?link=` refers to."""
    query = LinkQuery.from_request(page_request)
    if query.validate() and (reference := parse_conversation_reference(query.link.data or "")):
        with query.capture_errors(error_field=query.link):
            return page_request.redirect_to(
                f"/conversations/{(await _fetch_conversation(page_request, reference)).id}"
            )
    recent_conversations = await stored_records.list_recent_conversations(page_request.ctx)
    return page_request.render_page(
        "conversations",
        422 if query.has_errors else 200,
        query=query,
        recent_conversations=recent_conversations,
    )


@register_route("GET", "/conversations/{key}")
async def show_conversation(page_request: PageRequest) -> web.Response:
    """Show a conversation, with a form under each Fin reply that can become a replay."""
    return await _render_conversation(page_request, AddReplyForm.from_request(page_request))


async def _render_conversation(page_request: PageRequest, submitted_form: AddReplyForm) -> web.Response:
    conversation, eval_names = await stored_records.load_conversation_with_eval_names(
        page_request.ctx, page_request.key
    )
    conversation = conversation or await _fetch_conversation(
        page_request, ConversationReference(page_request.key)
    )
    replay_points = {
        replay_point.reply[-1].id: replay_point
        for replay_point in conversations.list_fin_replies(conversation)
    }
    reply_forms = {}
    for part_id, replay_point in replay_points.items():
        if not replay_point.replay_error:
            is_submitted = replay_point.part_id == submitted_form.part.data
            form = reply_forms[part_id] = (
                submitted_form if is_submitted else AddReplyForm(part=replay_point.part_id)
            )
            form.reset_tokens(page_request)
            form.eval.choices = {name: name for name in eval_names}
    return page_request.render_page(
        "conversation",
        422 if submitted_form.has_errors else 200,
        conversation=conversation,
        replay_points=replay_points,
        reply_forms=reply_forms,
        # The submitted form has no reply to appear under if that reply was redacted after the page loaded.
        orphaned_form=None if submitted_form in reply_forms.values() else submitted_form,
    )


@register_route("POST", "/conversations/{key}")
async def add_reply(page_request: PageRequest) -> web.Response:
    """Add the chosen Fin reply to an Eval, and redirect to the replay or to its pending change."""
    form = AddReplyForm.from_request(page_request)
    if form.validate():
        with form.capture_errors():
            conversation = await _fetch_conversation(page_request, ConversationReference(page_request.key))
            replay_proposal = await auto_publish.add_reply(
                page_request.ctx,
                page_request.actor,
                conversations.get_replay_point(conversation, form.part.data or ""),
                form.new_eval_name.data or form.eval.data,
                origin=ORIGIN,
                request_key=page_request.request_key,
                is_eval_name_confirmed=True,
            )
            if replay_proposal.change is None:
                return page_request.redirect_to(
                    f"/simulations/{replay_proposal.key}",
                    warning=Translatable("That reply is already a replay in this Eval."),
                )
            if replay_proposal.change.status == "pending":
                return page_request.redirect_to(
                    f"/changes/{replay_proposal.change.id}", Translatable("Added as a pending change.")
                )
            return page_request.redirect_to(
                f"/simulations/{replay_proposal.key}?added={replay_proposal.change.id}"
            )
    return await _render_conversation(page_request, form)
