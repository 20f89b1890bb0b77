"""Socket Mode, the cache of user group members, and the Slack probes of `evaldesk doctor`."""

import asyncio
from dataclasses import replace

import pytest
from pydantic import SecretStr

from bot.slack import socket_mode
from bot.slack.client import SlackClient
from bot.slack.diagnostics import probe_slack
from bot.slack.manifest import REQUIRED_SCOPES, SCOPES
from bot.slack.web_client import SlackUnavailableError
from tests.fakes.slack import APP_TOKEN, TOKEN, USER_TOKEN
from tests.harness.messages import has_message
from tests.harness.polling import wait_until


def create_slack_client(harness, **settings):
    """Return a SlackClient for the harness's context, with `settings` overridden."""
    settings = {
        name: SecretStr(value) if value and name.startswith("slack_") else value
        for name, value in settings.items()
    }
    return SlackClient(replace(harness.ctx, settings=harness.ctx.settings.model_copy(update=settings)))


async def get_findings(harness, state="broken", **settings):
    """Probe Slack with `settings` overridden, and return the text of each finding in `state`."""
    findings = await probe_slack(create_slack_client(harness, **settings))
    return [finding.text for finding in findings if finding.state == state]


async def test_socket_mode_reconnects_with_a_new_url_and_reports_its_state(unstarted_harness, monkeypatch):
    monkeypatch.setattr(socket_mode, "MIN_RECONNECT_DELAY_SECONDS", 0.01)
    monkeypatch.setattr(socket_mode, "MAX_RECONNECT_DELAY_SECONDS", 0.05)
    slack = unstarted_harness.slack
    slack.inject_fault("/api/", 503)
    harness = await unstarted_harness.start_app(SLACK_APP_TOKEN=APP_TOKEN)
    headers = {"Authorization": f"Bearer {await harness.create_token('metrics')}"}

    async def has_state(state):
        response = await harness.http.get(f"{harness.url}/metrics", headers=headers)
        return f'evaldesk_slack_sockets{{state="{state}"}} 1.0' in await response.text()

    await wait_until(lambda: has_state("disconnected"))
    slack.clear_faults()
    slack.inject_fault("/socket", 503)
    await wait_until(lambda: slack.request_counts["/socket"] >= 2)
    (problem,) = await get_findings(harness)
    assert has_message(
        problem,
        "Socket Mode is disconnected in {count} web process. Check that Socket Mode is enabled for the app and that the network allows WebSockets, and search the log for slack_socket.",
        count=1,
    )
    assert (await harness.http.get(f"{harness.url}/healthz")).status == 200
    slack.clear_faults()
    await wait_until(lambda: has_state("connected"))
    assert has_message(
        " ".join(await get_findings(harness, "ok")),
        "Socket Mode is connected in {count} web process.",
        count=1,
    )
    assert len(slack.sockets) == 1

    await slack.sockets[0].close()
    await wait_until(lambda: len(slack.sockets) == 2)
    await slack.sockets[1].send_json({"type": "disconnect", "reason": "refresh_requested"})
    await wait_until(lambda: len(slack.sockets) == 3)
    harness.slack_driver.uses_socket = True
    assert has_message(
        await harness.slack_driver.open_thread().send_message("create an eval called Billing"),
        "Pending change {change_id}",
    )


async def test_group_membership_is_cached_but_an_outage_is_not(service_harness, monkeypatch):
    slack, path = service_harness.slack, "/api/usergroups.users.list"
    slack.groups["SLEADS"] = ["UMEMBER"]
    slack_client = create_slack_client(service_harness, publishers=("SUNKNOWN", "SLEADS"))
    slack.inject_fault(path, 503, times=1)
    with pytest.raises(SlackUnavailableError):
        await slack_client.authorize_user("UMEMBER")
    for _ in range(2):
        users = await asyncio.gather(*(slack_client.authorize_user("UMEMBER") for _ in range(25)))
        assert all(user.actor.may_publish for user in users)
    assert slack.request_counts[path] == 3

    monkeypatch.setattr("bot.slack.client.MEMBERSHIP_TTL_SECONDS", 0.01)
    slack_client = create_slack_client(service_harness, publishers=("SLEADS",))
    assert (await slack_client.authorize_user("UMEMBER")).actor.may_publish
    slack.is_free_plan = True

    async def is_denied():
        return not (await slack_client.authorize_user("UMEMBER")).actor.may_publish

    await wait_until(is_denied)
    assert service_harness.intercom.request_counts["/admins"] == 1


async def test_doctor_names_the_fix_for_each_wrong_setting(service_harness):
    slack = service_harness.slack
    slack.groups["SLEADS"] = ["UMEMBER"]
    slack.channels |= {
        "CARCHIVED": {"is_archived": True},
        "COUTSIDE": {"is_member": False},
        "CREADONLY": {"is_read_only": True},
    }
    assert (
        await get_findings(service_harness, publishers=("SLEADS", "UMEMBER"), slack_app_token=APP_TOKEN) == []
    )
    cases = [
        (
            {"slack_bot_token": "xoxb-wrong", "publishers": ("U1", "S1")},
            "Slack refused SLACK_BOT_TOKEN ({code}). {hint}",
            {"code": "invalid_auth"},
        ),
        (
            {"slack_bot_token": APP_TOKEN, "slack_app_token": TOKEN},
            "SLACK_BOT_TOKEN and SLACK_APP_TOKEN are swapped. Exchange their values.",
            {},
        ),
        ({"slack_bot_token": APP_TOKEN}, "SLACK_BOT_TOKEN holds an app-level token. {hint}", {}),
        ({"slack_bot_token": USER_TOKEN}, "SLACK_BOT_TOKEN holds a user token. {hint}", {}),
        (
            {"slack_app_token": "xapp-wrong"},
            "Slack refused SLACK_APP_TOKEN ({code}). {hint}",
            {"code": "invalid_auth"},
        ),
        (
            {"slack_app_token": TOKEN},
            "Slack refused SLACK_APP_TOKEN ({code}). {hint}",
            {"code": "not_allowed_token_type"},
        ),
        (
            {"slack_signing_secret": None},
            "Nothing can reach Operator. Set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET for HTTP.",
            {},
        ),
        (
            {"slack_signing_secret": TOKEN},
            "SLACK_SIGNING_SECRET holds a token. Copy the Signing Secret from Basic Information.",
            {},
        ),
        (
            {"publishers": ("UNOBODY",)},
            "Slack has no user {user_id}. Correct {setting_name} with Copy member ID in a profile.",
            {"user_id": "UNOBODY", "setting_name": "EVALDESK_PUBLISHERS"},
        ),
        (
            {"publishers": ("UGUEST",)},
            "This user is deactivated, a guest, a bot or external. Remove it from {setting_name}.",
            {},
        ),
        (
            {"publishers": ("SUNKNOWN",)},
            "The group cannot be read ({code}). Correct its id in EVALDESK_PUBLISHERS.",
            {"code": "no_such_subteam"},
        ),
        (
            {"publishers": ("Sam",)},
            "EVALDESK_PUBLISHERS takes user ids (U…) and group ids (S…), not names. Use Copy member ID in a profile.",
            {},
        ),
        (
            {"channel": "#support"},
            "EVALDESK_CHANNEL takes an id (C…), not a name. Copy it from the channel's details.",
            {},
        ),
        (
            {"channel": "Design"},
            "EVALDESK_CHANNEL takes an id (C…), not a name. Copy it from the channel's details.",
            {},
        ),
        (
            {"channel": "CUNKNOWN"},
            "Slack shows the app no channel {channel_id}. Correct EVALDESK_CHANNEL or, if it is private, write `/invite @operator` there.",
            {"channel_id": "CUNKNOWN"},
        ),
        ({"channel": "CARCHIVED"}, "EVALDESK_CHANNEL is archived. Unarchive it, or set another channel.", {}),
        (
            {"channel": "CSHARED"},
            "EVALDESK_CHANNEL is shared with another organisation. Set an internal channel.",
            {},
        ),
        (
            {"channel": "COUTSIDE"},
            "Operator is not in EVALDESK_CHANNEL. Write `/invite @operator` there.",
            {},
        ),
        (
            {"channel": "CREADONLY"},
            "EVALDESK_CHANNEL accepts no new messages. Allow posting, or set another channel.",
            {},
        ),
    ]
    for settings, message_id, parameters in cases:
        (problem,) = await get_findings(service_harness, **settings)
        assert has_message(problem, message_id, **parameters), settings
    assert not slack.messages
    assert not slack.request_counts["/socket"]


async def test_doctor_reports_missing_scopes_a_free_plan_and_an_outage(service_harness):
    slack = service_harness.slack
    slack.scopes = set(REQUIRED_SCOPES)
    assert await get_findings(service_harness) == []
    assert has_message(
        " ".join(await get_findings(service_harness, "note")),
        "Operator needs {scopes} to work in group DMs. {hint}",
        scopes="mpim:history, mpim:read",
    )
    for scope in REQUIRED_SCOPES:
        slack.scopes = set(SCOPES) - {scope}
        problems = await get_findings(service_harness)
        assert problems
        assert all(
            scope in problem
            and has_message(
                problem, "Paste the output of `evaldesk manifest` under App Manifest, and reinstall the app."
            )
            for problem in problems
        )
    slack.scopes, slack.app_scopes, slack.is_free_plan = set(SCOPES), set(), True
    token_problem, plan_problem = await get_findings(
        service_harness, slack_app_token=APP_TOKEN, publishers=("S1",)
    )
    assert "connections:write" in token_problem
    assert has_message(
        plan_problem, "User groups need a paid Slack plan. List user ids in EVALDESK_PUBLISHERS."
    )
    slack.inject_fault("/api/", 503)
    (problem,) = await get_findings(service_harness)
    assert "SLACK_API_URL" in problem
