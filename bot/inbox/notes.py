"""Adds Evaldesk's private notes to conversations, in EVALDESK_LANGUAGE."""

from bot.i18n.catalogs import list_languages
from bot.i18n.translator import Translator
from bot.intercom.conversations import RawConversation
from bot.intercom.html import html_to_text
from bot.services.context import Context
from storage.domain.base import normalize_name
from storage.domain.errors import Language, UnavailableError, UserError
from storage.domain.setup_hints import hide_setup_hints
from storage.job_types import AddInboxNoteJob


def render_note(message: str, language: Language) -> str:
    """Return the text of the note for `message` in `language`, without set-up hints."""
    return hide_setup_hints(Translator(language).localize(message))


def _has_note(raw_conversation: RawConversation, after_part_id: str, message: str) -> bool:
    """Return whether a note after the part `after_part_id` contains `message`, in any language."""
    parts = list(raw_conversation.parts or ())
    start_index = next((index for index, part in enumerate(parts) if part.id == after_part_id), 0)
    note_texts = {
        normalize_name(html_to_text(part.body))
        for part in parts[start_index:]
        if part.is_note and part.id != after_part_id
    }
    return bool(note_texts) and any(
        normalize_name(render_note(message, language)) in note_texts for language in list_languages()
    )


async def add_note_once(
    ctx: Context, raw_conversation: RawConversation, after_part_id: str, message: str
) -> None:
    """Add `message` as a private note, unless the same note already follows the part `after_part_id`.

    Intercom does not deduplicate notes, so this check makes a retry safe, even if EVALDESK_LANGUAGE has changed.
    """
    if _has_note(raw_conversation, after_part_id, message):
        return
    try:
        await ctx.intercom.add_note(raw_conversation.id, render_note(message, ctx.settings.language))
    except UnavailableError:
        raise
    except UserError:  # with a read-only token, the replay is added without a note
        pass


async def add_queued_note(ctx: Context, job: AddInboxNoteJob) -> None:
    """Add the private note in `job`. Its text is empty if the conversation was erased while it was queued."""
    if job.text:
        raw_conversation = await ctx.intercom.fetch_conversation(job.conversation_id)
        await add_note_once(ctx, raw_conversation, job.after_part_id, job.text)
