"""Operator in Slack: dialogues, permissions, App Home, and duplicate or invalid requests."""

import asyncio
import hmac

import pytest

from bot.i18n.translator import Translator
from tests.fakes.conversations import build_inbox_link, get_raw_parts
from tests.fakes.slack import TEAM_ID
from tests.harness.messages import has_message, has_totals
from tests.harness.polling import wait_until
from tests.harness.retries import disable_retry_delays
from tests.harness.slack import get_message_text
from tests.integration.slack.support import ACCESS_DENIED, SHARED_CHANNEL
from tests.samples import (
    QUESTION,
    SAMPLE_WORKSPACE,
    create_conversation_with_incorrect_reply,
    create_questions,
    format_replay_request,
)

ENGLISH = Translator("en")


async def propose_replay_in_thread(harness, user="UADMIN", **conversation_fields):
    """Request a replay as `user`, and return the thread that shows its pending Change."""
    await harness.import_workspace(SAMPLE_WORKSPACE)
    thread = harness.slack_driver.open_thread(user)
    await thread.send_message(
        format_replay_request(create_conversation_with_incorrect_reply(harness, **conversation_fields))
        + " in Refunds, no handoff"
    )
    return thread


async def list_change_statuses(harness):
    """Return the status of each Change that was proposed in Slack, oldest first."""
    return [
        status
        for (status,) in await harness.execute_sql(
            "SELECT status FROM changes WHERE origin = 'Slack' ORDER BY id"
        )
    ]


async def test_french_dialogue_accepts_typed_answers_without_a_model(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_MODEL="")
    thread = harness.slack_driver.open_thread()
    assert has_message(
        await thread.send_message(
            f"créer une simulation pour cette conversation {create_conversation_with_incorrect_reply(harness)['id']}"
        ),
        "Which Eval should the simulation go in?",
        "fr",
    )
    assert has_message(
        await thread.send_message("Remboursements", mention=False), "Fin answers itself (no handoff)", "fr"
    )
    assert has_message(await thread.send_message("pas de transfert", mention=False), "Publish to main", "fr")
    assert has_message(
        await thread.send_message("mets-la à jour pour transférer à un coéquipier"),
        "Hands off to a team or teammate",
        "fr",
    )
    await thread.click_control("Publier dans le principal")
    assert await list_change_statuses(harness) == ["superseded", "published"]
    assert has_message(await thread.click_control("Lancer"), "No model is set", "fr")


async def test_conversation_link_is_read_from_another_apps_message_in_the_thread(harness):
    ts = harness.slack.generate_ts()
    harness.slack.history.append(
        {
            "ts": ts,
            "bot_id": "B9",
            "attachments": [
                {"title_link": build_inbox_link(create_conversation_with_incorrect_reply(harness))}
            ],
        }
    )
    assert has_message(
        await harness.slack_driver.open_thread(ts=ts).send_message(
            "create a simulation for this conversation"
        ),
        "Which Eval should the simulation go in?",
    )


async def test_operator_asks_for_a_missing_conversation_and_accepts_its_link_in_a_dm(harness):
    assert has_message(
        await harness.slack_driver.open_thread(channel="DADMIN").send_message(
            "create a simulation for this conversation"
        ),
        "Which conversation? Paste its Inbox link or its id.",
    )
    assert has_message(
        await harness.slack_driver.open_thread(channel="DADMIN").send_message(
            f"<{build_inbox_link(create_conversation_with_incorrect_reply(harness))}>"
        ),
        "Which Eval should the simulation go in?",
    )


async def test_unusable_conversation_gets_an_error_that_names_the_next_step(harness):
    raw_conversation = create_conversation_with_incorrect_reply(harness)
    assert has_message(
        await harness.slack_driver.open_thread().send_message("create a simulation for conversation 99999"),
        "Intercom has no conversation {conversation_id}; copy its link from the Inbox and try again.",
        conversation_id=99999,
    )
    assert has_message(
        await harness.slack_driver.open_thread().send_message(
            f"create a simulation for this conversation {build_inbox_link(raw_conversation, 'other')}"
        ),
        "That link is from another Intercom workspace; send one from the workspace that Evaldesk is connected to.",
    )
    assert has_message(
        await harness.slack_driver.open_thread().send_message(
            f"{format_replay_request(raw_conversation)} {build_inbox_link(create_conversation_with_incorrect_reply(harness))}"
        ),
        "I see several conversations there; send me the link of one.",
    )
    get_raw_parts(raw_conversation)[0]["redacted"] = True
    assert has_message(
        await harness.slack_driver.open_thread().send_message(format_replay_request(raw_conversation)),
        "That reply cannot be replayed because it was redacted; choose another Fin reply.",
    )


async def test_intercom_outage_is_reported_in_the_thread(harness, monkeypatch):
    disable_retry_delays(monkeypatch)
    request = format_replay_request(create_conversation_with_incorrect_reply(harness))
    harness.intercom.inject_fault("/conversations", 503)
    reply = await harness.slack_driver.open_thread().send_message(request)
    assert has_message(reply, "Intercom is not answering; try again in a minute.")


async def test_full_eval_is_rejected_and_other_evals_are_offered(harness):
    await harness.import_workspace(
        {"evals": [{"name": "Full", "simulations": create_questions(50)}, {"name": "Roomy"}]}
    )
    thread = harness.slack_driver.open_thread()
    assert has_message(
        await thread.send_message(
            format_replay_request(create_conversation_with_incorrect_reply(harness)) + " in Full, no handoff"
        ),
        "“{eval_name}” would hold {simulation_count} simulations and the limit is {maximum}; delete some or start another Eval.",
        eval_name="Full",
        maximum=50,
    )
    assert has_message(await thread.click_control("Roomy"), "Pending change {change_id}")


async def test_repeated_clicks_publish_once_and_start_one_run(harness):
    thread = await propose_replay_in_thread(harness)
    button = thread.find_control("Publish to main")
    await asyncio.gather(
        *(thread.as_user(user).click_control(button) for user in ("UADMIN", "UOWNER", "UADMIN"))
    )
    assert await list_change_statuses(harness) == ["published"]
    button = thread.find_control("Run")
    await asyncio.gather(thread.click_control(button), thread.click_control(button))
    assert await harness.execute_sql("SELECT count(*) FROM runs") == [(1,)]


async def test_buttons_of_an_answered_question_or_a_superseded_change_return_an_error(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    thread = harness.slack_driver.open_thread()
    await thread.send_message(format_replay_request(create_conversation_with_incorrect_reply(harness)))
    unselected_button = thread.find_control("Delivery")
    await thread.click_control("Refunds")
    assert has_message(
        await thread.click_control(unselected_button),
        "That question was already answered or replaced; use the latest message, or ask me again.",
    )
    await thread.send_message("2", mention=False)
    superseded_button = thread.find_control("Publish to main")
    await thread.send_message("add a check that Fin apologises")
    assert has_message(get_message_text(superseded_button[0]), "Replaced change {change_id}")
    assert not has_message(get_message_text(superseded_button[0]), "Publish to main")
    assert has_message(
        await thread.click_control(superseded_button),
        "Change {change_id} was replaced by change {replacement_id}; use that one.",
        replacement_id=3,
    )


async def test_outdated_change_names_the_conflicting_author_and_can_be_proposed_again(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    admin_thread, owner_thread = (
        harness.slack_driver.open_thread(),
        harness.slack_driver.open_thread("UOWNER"),
    )
    await admin_thread.send_message("update Refund time to hand off to a workflow")
    await owner_thread.send_message("set the channel of Refund time to email")
    stale_button = admin_thread.find_control("Publish to main")
    await owner_thread.click_control("Publish to main")
    assert has_message(get_message_text(stale_button[0]), "Outdated change {change_id}")
    assert not has_message(get_message_text(stale_button[0]), "Publish to main")
    assert has_message(
        await admin_thread.click_control(stale_button),
        "{author} changed “{name}” in change {change_id}",
        author="Owner",
        name="Refund time",
    )
    await admin_thread.click_control("Propose it again")
    await admin_thread.click_control("Publish to main")
    card = await admin_thread.send_message("show Refund time")
    assert has_message(card, "{label}: {text}", label=ENGLISH.translate("Channel"), text="email")
    assert has_message(card, "Hands off to a workflow")


async def test_members_propose_and_only_publishers_publish(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_PUBLISHERS="SUNREADABLE, SLEADS")
    harness.slack.groups["SLEADS"] = ["ULEAD"]
    harness.slack.users["ULEAD"] = harness.slack.users["UOTHER"]
    thread = await propose_replay_in_thread(harness, "UMEMBER")
    assert has_message(
        await thread.click_control("Publish to main"),
        "Only a publisher can do that; ask a workspace admin or another publisher.",
    )
    assert harness.slack.messages[-1]["ephemeral_user_id"] == "UMEMBER"
    for unauthorized_user in ("UOTHER", "UGUEST", "USTRANGER", "UUNKNOWN"):
        assert has_message(
            await thread.as_user(unauthorized_user).click_control("Publish to main"), ACCESS_DENIED
        )
        assert has_message(await thread.as_user(unauthorized_user).send_message("list evals"), ACCESS_DENIED)
    harness.slack.users["UOWNER"]["is_owner"] = False
    assert has_message(await thread.as_user("UOWNER").click_control("Publish to main"), ACCESS_DENIED)
    assert await list_change_statuses(harness) == ["pending"]
    await thread.as_user("ULEAD").click_control("Publish to main")
    assert await list_change_statuses(harness) == ["published"]


async def test_second_publisher_setting_prevents_authors_from_publishing_their_changes(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_SECOND_PUBLISHER="true")
    thread = harness.slack_driver.open_thread()
    await thread.send_message("create an eval called Billing")
    assert has_message(
        await thread.click_control("Publish to main"),
        "Here nobody publishes their own change; ask another publisher.",
    )
    await thread.as_user("UOWNER").click_control("Publish to main")
    assert await list_change_statuses(harness) == ["published"]


async def test_no_customer_text_reaches_a_channel_that_is_or_becomes_shared(harness):
    for channel in ("CSHARED", "CUNKNOWN"):
        reply = await harness.slack_driver.open_thread(channel=channel).send_message(
            format_replay_request(create_conversation_with_incorrect_reply(harness))
            + " in Refunds, no handoff"
        )
        assert has_message(reply, SHARED_CHANNEL)
        assert "refunds take" not in reply
    thread = await propose_replay_in_thread(harness)
    harness.slack.channels["C1"]["is_pending_ext_shared"] = True
    assert has_message(await thread.click_control("Publish to main"), SHARED_CHANNEL)
    await harness.slack_driver.open_thread(channel="DADMIN").send_message("show change 2")
    await harness.slack_driver.open_thread(
        channel="DADMIN", ts=harness.slack.messages[-1]["thread_ts"]
    ).click_control("Discard")
    (card_line,) = get_message_text(thread.messages[0]).splitlines()
    assert has_message(card_line, "This channel is now shared, so this card is hidden.")


async def test_irrelevant_events_are_not_stored_and_unaddressed_messages_get_no_reply(harness):
    thread = await propose_replay_in_thread(harness)
    delivery_count_before = await harness.execute_sql("SELECT count(*) FROM deliveries")
    await harness.slack_driver.open_thread().send_message("lunch?", mention=False)
    await harness.slack_driver.open_thread(ts="1.0").send_message("run Refunds", mention=False)
    base_event = {
        "type": "message",
        "channel": "C1",
        "thread_ts": thread.ts,
        "ts": harness.slack.generate_ts(),
    }
    await harness.slack_driver.send_event(
        {**base_event, "subtype": "message_changed", "message": {"text": "run Refunds", "user": "UADMIN"}}
    )
    await harness.slack_driver.send_event(
        {**base_event, "bot_id": "B1", "user": "UBOT", "text": "run Refunds"}
    )
    await harness.slack_driver.send_event({"type": "reaction_added", "user": "UADMIN"})
    assert await harness.execute_sql("SELECT count(*) FROM deliveries") == delivery_count_before
    await harness.slack_driver.send_event({**base_event, "subtype": "file_share", "user": "UADMIN"})
    harness.model.expect_calls("operator")
    assert (
        await thread.send_message("nice one", mention=False)
        == await thread.send_message("<@UOWNER> run it?", mention=False)
        == ""
    )
    assert await harness.execute_sql("SELECT count(*) FROM deliveries WHERE payload IS NOT NULL") == [(0,)]


async def test_invalid_signature_returns_401(harness):
    challenge = {"type": "url_verification", "challenge": "abc"}
    for headers in (
        {"X-Slack-Signature": ""},
        {"X-Slack-Signature": "v0=é"},
        {"X-Slack-Request-Timestamp": "soon"},
        {"X-Slack-Request-Timestamp": "1"},
    ):
        status, _ = await harness.slack_driver.send_payload(challenge, **headers)
        assert status == 401, headers
    assert await harness.slack_driver.send_payload(challenge) == (200, {"challenge": "abc"})


async def test_routes_return_401_when_their_secret_is_not_configured(unstarted_harness):
    harness = await unstarted_harness.start_app(
        SLACK_SIGNING_SECRET="", INTERCOM_CLIENT_SECRET="", FIN_WEBHOOK_SECRET=""
    )
    assert (await harness.slack_driver.send_payload({"type": "url_verification", "challenge": "abc"}))[
        0
    ] == 401
    empty_key_signature = "sha1=" + hmac.new(b"", b"{}", "sha1").hexdigest()
    for path in ("webhooks", "fin", "canvas/initialize", "canvas/submit"):
        assert (
            await harness.http.post(
                f"{harness.url}/intercom/{path}", data=b"{}", headers={"X-Hub-Signature": empty_key_signature}
            )
        ).status == 401


async def test_long_text_with_markup_is_shown_literally_within_slack_limits(harness):
    text_with_markup = (
        "&lt;!channel&gt; @here &lt;https://evil.example|click&gt; {{ 7*7 }} " + "😀 word " * 3000
    )
    thread = await propose_replay_in_thread(harness, initial_message=text_with_markup)
    assert "<!channel> @here <https://evil.example|click> {{ 7*7 }}" in get_message_text(thread.messages[0])
    await thread.click_control("Publish to main")
    assert has_message(await thread.click_control("Run"), "{count} passed", count=1)
    assert "{{ 7*7 }}" in harness.model.get_calls("agent")[0]["prompt"]


async def test_fifty_long_simulations_are_paginated_and_their_run_updates_one_message(harness):
    long_simulations = [
        {
            "title": f"{index:02} " + "t" * 190,
            "first_message": "word " * 3000,
            "checks": [{"reply": "Says " + "x" * 5000}] * 3,
        }
        for index in range(50)
    ]
    change = (
        await harness.import_workspace({"evals": [{"name": "Big", "simulations": long_simulations}]})
    ).change
    thread = harness.slack_driver.open_thread()
    assert has_message(
        await thread.send_message(f"show change {change.id}"),
        "{first} to {last} of {total}",
        first=1,
        last=4,
        total=51,
    )
    await thread.click_control("Next")
    assert has_message(
        get_message_text(thread.messages[0]), "{first} to {last} of {total}", first=5, last=8, total=51
    )
    resume_event = harness.model.pause_role("judge")
    await thread.send_message("run Big", wait=False)
    await wait_until(
        lambda: (
            len(thread.messages) == 2
            and has_message(
                get_message_text(thread.messages[1]), "{count} of {total} trials done", count=0, total=50
            )
        )
    )
    resume_event.set()
    await harness.wait_until_idle()
    assert len(thread.messages) == 2
    assert thread.messages[1]["updates"] < 10
    assert has_totals(get_message_text(thread.messages[1]), passed=0, failed=50)
    assert has_message(
        get_message_text(thread.messages[1]), "{first} to {last} of {total}", first=1, last=8, total=50
    )


async def test_eval_menu_lists_up_to_100_evals_and_uses_search_above_that(harness):
    await harness.import_workspace(
        {"evals": [{"name": f"{index:03} " + "long name " * 15} for index in range(100)]}
    )
    thread = harness.slack_driver.open_thread()
    await thread.send_message(format_replay_request(create_conversation_with_incorrect_reply(harness)))
    assert len(thread.messages[0]["blocks"][1]["elements"][0]["options"]) == 100
    await harness.import_workspace({"evals": [{"name": f"Eval {index}"} for index in range(200)]})
    await thread.send_message(format_replay_request(create_conversation_with_incorrect_reply(harness)))
    select_menu = thread.messages[-1]["blocks"][1]["elements"][0]
    options_request = {
        "type": "block_suggestion",
        "team": {"id": TEAM_ID},
        "user": {"id": "UADMIN"},
        "action_id": select_menu["action_id"],
        "block_id": "b",
        "value": "eval 199",
    }
    _, response = await harness.slack_driver.send_payload(options_request)
    (option,) = response["options"]
    assert has_message(
        await thread.click_control((thread.messages[-1], {**select_menu, "selected_option": option})),
        "How should Fin end the conversation?",
    )
    assert has_message(
        await thread.send_message("list evals"), "{first} to {last} of {total}", first=1, last=10, total=300
    )
    await harness.slack_driver.send_event({"type": "app_home_opened", "user": "UADMIN", "tab": "home"})
    assert has_message(
        get_message_text(await wait_until(lambda: harness.slack.home_views.get("UADMIN"))),
        "{first} to {last} of {total}",
        first=1,
        last=20,
        total=300,
    )


async def test_app_home_lists_pending_approvals_eval_statuses_and_runs(harness):
    await propose_replay_in_thread(harness, "UMEMBER")
    await harness.run_eval()
    for user in ("UADMIN", "UOTHER"):
        await harness.slack_driver.send_event({"type": "app_home_opened", "user": user, "tab": "home"})
    await harness.wait_until_idle()
    home_text = get_message_text(harness.slack.home_views["UADMIN"])
    assert has_message(home_text, "Awaiting your approval")
    assert has_message(home_text.partition("\n2. ")[2].splitlines()[0], "Add {document}")
    assert f"{ENGLISH.get_term('failed').capitalize()} · Refunds" in home_text
    assert has_message(home_text, "Recent runs")
    assert "Refunds" not in get_message_text(harness.slack.home_views["UOTHER"])


async def test_app_home_sends_a_sign_in_link_by_dm_and_does_not_store_it(harness):
    action = {"action_id": "sign_in|0", "value": "-", "action_ts": "1"}
    await harness.slack_driver.send_payload(
        {
            "type": "block_actions",
            "team": {"id": TEAM_ID},
            "user": {"id": "UADMIN"},
            "container": {"type": "view"},
            "actions": [action],
        }
    )
    await harness.wait_until_idle()
    assert harness.slack.messages[-1]["channel"] == "DADMIN"
    assert "/sign-in?token=" in get_message_text(harness.slack.messages[-1])
    assert await harness.execute_sql("SELECT count(*) FROM threads WHERE state::text LIKE '%token=%'") == [
        (0,)
    ]


@pytest.mark.parametrize("fault", [429, 500, "invalid body", "disconnect"])
async def test_reply_is_posted_once_after_a_transient_slack_failure(harness, monkeypatch, fault):
    disable_retry_delays(monkeypatch)
    await harness.import_workspace({"evals": [{"name": "Refunds", "simulations": [QUESTION]}]})
    thread = harness.slack_driver.open_thread()
    await thread.send_message(format_replay_request(create_conversation_with_incorrect_reply(harness)))
    harness.slack.inject_fault("chat.postMessage", fault, times=1)
    assert has_message(
        await thread.send_message("Refunds", mention=False), "How should Fin end the conversation?"
    )
    assert len(thread.messages) == 2
