"""The direct-message fallback, for when Slack refuses a post in a channel or thread."""

from bot.i18n.translator import Translator
from bot.slack.client import SHARED_CHANNEL
from bot.views.blocks import Reply
from bot.views.replies import create_text_reply
from storage.domain.errors import Language
from storage.domain.messages import Translatable

_RESTRICTED_REASON = Translatable("a workspace setting restricts posting")
_LOCKED_REASON = Translatable("the thread is locked")
_NOT_EDITABLE_REASON = Translatable("my message can no longer be edited")
_REASONS_BY_ERROR_CODE = {
    "access_denied": _RESTRICTED_REASON,
    "cannot_reply_to_message": Translatable("that message cannot have replies"),
    "cant_update_message": _NOT_EDITABLE_REASON,
    "channel_not_found": Translatable("I cannot see the channel"),
    "edit_window_closed": _NOT_EDITABLE_REASON,
    "ekm_access_denied": _RESTRICTED_REASON,
    "is_archived": Translatable("the channel is archived"),
    "is_inactive": Translatable("the conversation is inactive"),
    "message_not_found": Translatable("my message was deleted"),
    "no_permission": _RESTRICTED_REASON,
    "not_in_channel": Translatable("I am not a member of the channel"),
    "posting_to_general_channel_denied": _RESTRICTED_REASON,
    "restricted_action_non_threadable_channel": Translatable("the channel has no threads"),
    "restricted_action_read_only_channel": Translatable("the channel is read-only"),
    "restricted_action_thread_locked": _LOCKED_REASON,
    "restricted_action_thread_only_channel": Translatable("the channel accepts only thread replies"),
    "team_access_not_granted": _RESTRICTED_REASON,
    "thread_locked": _LOCKED_REASON,
    "thread_not_found": Translatable("the thread was deleted"),
    "user_not_in_channel": Translatable("you are not a member of the channel"),
    SHARED_CHANNEL: Translatable("the channel is shared with another organisation"),
}


def is_posting_refused(error_code: str) -> bool:
    """Return whether `error_code` rejects the destination, as opposed to the token or the message."""
    return error_code in _REASONS_BY_ERROR_CODE or error_code.startswith(
        ("restricted_action", "slack_connect_")
    )


def explain_reply_fallback(error_code: str, language: Language) -> Reply:
    """Return the message that tells a user why a reply arrives by direct message."""
    text = Translatable(
        "I could not answer where you asked: {reason} ({code}). We can continue here.",
        reason=_REASONS_BY_ERROR_CODE.get(error_code, _RESTRICTED_REASON),
        code=error_code,
    )
    return create_text_reply(Translator(language), text)


def explain_notice_fallback(error_code: str, language: Language) -> Reply:
    """Return the message that tells a publisher why a notice arrives by direct message."""
    text = Translatable(
        "I could not post this notice in the channel for notices: {reason} ({code}).",
        reason=_REASONS_BY_ERROR_CODE.get(error_code, _RESTRICTED_REASON),
        code=error_code,
    )
    return create_text_reply(Translator(language), text)
