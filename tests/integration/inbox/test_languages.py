"""The language of the sidebar, of private notes and of the notices about them."""

import json

from bot.inbox import notes
from storage.domain.messages import Translatable
from tests.fakes.conversations import create_part, get_raw_parts
from tests.harness.messages import has_message
from tests.samples import create_conversation_with_incorrect_reply


async def test_sidebar_note_and_notice_use_the_language_setting(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_LANGUAGE="fr")
    raw_conversation = create_conversation_with_incorrect_reply(harness)
    canvas = await harness.intercom_driver.request_canvas(raw_conversation)
    _, reply_list, *_ = canvas["content"]["components"]
    assert has_message(reply_list["items"][0]["subtitle"], "Add to an Eval", "fr")
    canvas = await harness.intercom_driver.request_canvas(raw_conversation, reply_list["items"][0]["id"])
    canvas = await harness.intercom_driver.request_canvas(
        raw_conversation, "add", canvas["stored_data"], name="Retours"
    )
    await harness.wait_until_idle()
    message_id = (
        "Evaldesk: There is no Eval “{eval_name}”, so change {change_id} would create it with this replay."
    )
    assert has_message(json.dumps(canvas, ensure_ascii=False), message_id, "fr", eval_name="Retours")
    assert has_message(harness.intercom.notes[0]["body"], message_id, "fr", eval_name="Retours")
    assert await harness.execute_sql("SELECT channel, language FROM cards") == [("CNOTICES", "fr")]


async def test_note_is_not_repeated_after_the_language_setting_changes(service_harness):
    ctx, intercom = service_harness.ctx, service_harness.intercom
    raw_conversation = create_conversation_with_incorrect_reply(service_harness)
    parts = get_raw_parts(raw_conversation)
    reply_part_id = parts[-1]["id"]
    parts.append(create_part("teammate", "Evaldesk hat diese Fin-Antwort zu „A“ hinzugefügt.", "note"))
    conversation = await ctx.intercom.fetch_conversation(raw_conversation["id"])
    for eval_name in ("A", "B"):
        message = Translatable("Evaldesk added that Fin reply to “{eval_name}”.", eval_name=eval_name)
        await notes.add_note_once(ctx, conversation, reply_part_id, message)
    (note,) = intercom.notes
    assert has_message(note["body"], message.id, eval_name="B")
