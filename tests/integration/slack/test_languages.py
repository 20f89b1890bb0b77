"""The language of App Home, the shortcut's modal, refusals and notices."""

import pytest

from bot.i18n.catalogs import list_languages
from bot.i18n.translator import Translator
from bot.slack import shortcut
from tests.fakes.conversations import build_inbox_link
from tests.harness.messages import has_message
from tests.harness.slack import get_message_text
from tests.integration.slack.support import ACCESS_DENIED, invoke_shortcut, select_option, submit_modal
from tests.samples import create_conversation_with_incorrect_reply


@pytest.mark.parametrize("language", list_languages())
def test_modal_labels_fit_without_truncation(language):
    translator = Translator(language)
    modal = shortcut.build_loading_modal(translator)
    assert not modal["title"]["text"].endswith("…")
    assert max(len(translator.translate(label)) for label in ("Close", "Next", "Add")) <= 24


async def test_shortcut_uses_the_locale_of_the_user(harness):
    harness.slack.locales["UADMIN"] = "de-DE"
    link = build_inbox_link(create_conversation_with_incorrect_reply(harness))
    view = await invoke_shortcut(harness, {"text": link})
    assert has_message(view["title"]["text"], "Add Fin reply to Eval", "de")
    response = await submit_modal(harness, view, reply=select_option(view, 0, 0))
    assert has_message(response["errors"]["new"], "Choose an Eval or name a new one, and not both.", "de")
    await submit_modal(harness, view, reply=select_option(view, 0, 0), new={"value": "Neu"})
    assert await harness.execute_sql("SELECT language FROM cards") == [("de",)]


async def test_app_home_uses_the_locale_of_the_user_or_else_the_setting(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_LANGUAGE="de")
    harness.slack.locales |= {"UADMIN": "fr-FR", "UMEMBER": "ja-JP", "UGUEST": "fr-FR"}
    for user in harness.slack.locales:
        await harness.slack_driver.send_event({"type": "app_home_opened", "user": user, "tab": "home"})
    await harness.wait_until_idle()
    assert await harness.execute_sql("SELECT channel, language FROM cards ORDER BY channel") == [
        ("UADMIN", "fr"),
        ("UMEMBER", "de"),
    ]
    assert has_message(get_message_text(harness.slack.home_views["UGUEST"]), ACCESS_DENIED, "fr")
