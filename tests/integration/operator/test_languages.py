"""The language of Operator's replies, and typed answers in that language."""

from bot.i18n.translator import Translator
from bot.operator import thread_store
from tests.integration.operator.support import send_message
from tests.samples import create_questions

GERMAN = Translator("de")


async def test_a_thread_keeps_its_language_until_a_message_is_certainly_in_another(unstarted_harness):
    harness = await unstarted_harness.start_app(serve=False, EVALDESK_LANGUAGE="de")
    harness.model.expect_calls("operator")
    eval_name = "Questions sur les remboursements et les retours"
    await harness.import_workspace({"evals": [{"name": eval_name, "simulations": create_questions(1)}]})
    steps = [
        ("quiero ver los cambios pendientes", "de"),
        ("", "de"),
        (eval_name, "de"),
        ("list evals", "de"),
        ("aide", "fr"),
        ("ok", "fr"),
        (f"show {eval_name}", "en"),
        ("was ist beim letzten Lauf passiert", "de"),
    ]
    assert [(text, (await send_message(harness, text))[-1].language) for text, _ in steps] == steps


async def test_button_labels_can_be_typed_in_the_language_of_the_thread(unstarted_harness):
    harness = await unstarted_harness.start_app(serve=False)
    await send_message(harness, "create a simulation where the customer says Wo ist mein Paket")
    await harness.execute_sql("""UPDATE threads SET state = jsonb_set(state, '{language}', '"de"')""")
    *_, question = await send_message(harness, "Neues Eval Erstattungen")
    assert question.summary == GERMAN.translate("How should Fin end the conversation?")
    assert (await thread_store.load_thread_state(harness.ctx, "test")).draft.eval == "Erstattungen"
    *_, card = await send_message(harness, GERMAN.get_term("none"))
    assert (str(card.card_reference), card.language) == ("change:1", "de")
