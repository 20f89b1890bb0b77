"""Checks of the Slack configuration, for `evaldesk doctor`. None posts a message or opens a WebSocket."""

import asyncio
import re
from collections.abc import Awaitable
from typing import Any

from slack_sdk.errors import SlackApiError

from bot.diagnostics.findings import Finding, FindingState, create_finding
from bot.slack import message_sync, socket_mode
from bot.slack.client import SlackClient, is_externally_shared
from bot.slack.manifest import GROUP_DM_SCOPES, REQUIRED_SCOPES
from bot.slack.web_client import SlackUnavailableError, get_error_code
from storage.database import OUTAGE_ERRORS
from storage.domain.messages import Translatable, create_plural_message

type ProbeResult = tuple[FindingState, str]
_REINSTALL_HINT = Translatable(
    "Paste the output of `evaldesk manifest` under App Manifest, and reinstall the app."
)
_BOT_TOKEN_HINT = Translatable(
    "Copy the Bot User OAuth Token (xoxb-…) from the app's OAuth & Permissions page."
)
_APP_TOKEN_HINT = Translatable(
    "Create an app-level token (xapp-…) with connections:write under Basic Information."
)
_USER_ID_PATTERN = re.compile(r"[UW][A-Z0-9]+")
_GROUP_ID_PATTERN = re.compile(r"S[A-Z0-9]+")
_CHANNEL_ID_PATTERN = re.compile(r"[CGD][A-Z0-9]+")
_USER_PAGE_SIZE = 200


async def probe_slack(slack_client: SlackClient | None) -> list[Finding]:
    """Check the Slack tokens, scopes, event delivery, publishers and channel, and report stale cards.

    `slack_client` is None if SLACK_BOT_TOKEN is not set. If that token is invalid, nothing else is checked.
    """
    if slack_client is None:
        return [
            Finding(
                "Slack", "note", Translatable("Not connected. Set SLACK_BOT_TOKEN to talk to Operator there.")
            )
        ]
    token_finding = await _run_probe("Slack", _probe_bot_token(slack_client))
    if token_finding.state == "broken":
        return [token_finding]
    settings = slack_client.ctx.settings
    probes = [
        (Translatable("Slack scopes"), _probe_scopes(slack_client)),
        (
            Translatable("Slack events"),
            _probe_socket_mode(slack_client) if settings.slack_app_token else _probe_http(slack_client),
        ),
        (Translatable("Slack users"), _probe_emails(slack_client)),
        *(
            (
                Translatable("Slack publisher {publisher_id}", publisher_id=publisher_id),
                _probe_publisher(slack_client, publisher_id),
            )
            for publisher_id in settings.publishers
        ),
    ]
    if settings.channel:
        probes.append((Translatable("Slack channel"), _probe_channel(slack_client, settings.channel)))
    findings = await asyncio.gather(*(_run_probe(probe_name, probe) for probe_name, probe in probes))
    return [token_finding, *findings, *await _report_stale_cards(slack_client)]


async def _run_probe(probe_name: str, probe: Awaitable[ProbeResult]) -> Finding:
    """Await `probe` and return its finding. A Slack API error becomes a `broken` finding."""
    try:
        return await create_finding(probe_name, _catch_outage(probe), "SLACK_API_URL")
    except SlackApiError as error:
        if (code := get_error_code(error)) == "missing_scope":
            if scopes := error.response.get("needed"):
                return Finding(
                    probe_name,
                    "broken",
                    Translatable("The app lacks {scopes}. {hint}", scopes=scopes, hint=_REINSTALL_HINT),
                )
            return Finding(
                probe_name, "broken", Translatable("The app lacks a scope. {hint}", hint=_REINSTALL_HINT)
            )
        return Finding(
            probe_name,
            "broken",
            Translatable("Slack refused the request ({code}). {hint}", code=code, hint=_REINSTALL_HINT),
        )


async def _catch_outage(probe: Awaitable[ProbeResult]) -> ProbeResult:
    try:
        return await probe
    except SlackUnavailableError as error:
        return "broken", Translatable(
            "{problem} If it persists, check the network and SLACK_API_URL.", problem=error.message
        )


async def _probe_bot_token(slack_client: SlackClient) -> ProbeResult:
    app_token = slack_client.ctx.settings.slack_app_token
    if (slack_client.api.token or "").startswith("xapp-"):
        if app_token and app_token.get_secret_value().startswith("xoxb-"):
            return "broken", Translatable(
                "SLACK_BOT_TOKEN and SLACK_APP_TOKEN are swapped. Exchange their values."
            )
        return "broken", Translatable(
            "SLACK_BOT_TOKEN holds an app-level token. {hint}", hint=_BOT_TOKEN_HINT
        )
    try:
        identity = await slack_client.api.auth_test()
    except SlackApiError as error:
        return "broken", Translatable(
            "Slack refused SLACK_BOT_TOKEN ({code}). {hint}", code=get_error_code(error), hint=_BOT_TOKEN_HINT
        )
    if not identity.get("bot_id"):
        return "broken", Translatable("SLACK_BOT_TOKEN holds a user token. {hint}", hint=_BOT_TOKEN_HINT)
    return "ok", Translatable("Connected, over {protocol}.", protocol="Socket Mode" if app_token else "HTTP")


async def _probe_scopes(slack_client: SlackClient) -> ProbeResult:
    header = (await slack_client.api.auth_test()).headers.get("x-oauth-scopes")
    if header is None:
        return "note", Translatable(
            "The response has no x-oauth-scopes header, so the scopes were not checked."
        )
    granted_scopes = set(header.replace(" ", "").split(","))
    if missing_scopes := sorted(set(REQUIRED_SCOPES) - granted_scopes):
        return "broken", Translatable(
            "The app lacks {scopes}. {hint}", scopes=missing_scopes, hint=_REINSTALL_HINT
        )
    if missing_scopes := sorted(set(GROUP_DM_SCOPES) - granted_scopes):
        return "note", Translatable(
            "Operator needs {scopes} to work in group DMs. {hint}",
            scopes=missing_scopes,
            hint=_REINSTALL_HINT,
        )
    return "ok", Translatable("The app has every scope in the manifest.")


async def _probe_socket_mode(slack_client: SlackClient) -> ProbeResult:
    """Check SLACK_APP_TOKEN and report the connection state of the web processes.

    The WebSocket URL is requested but not opened, because Slack would route some events to that connection.
    """
    ctx = slack_client.ctx
    assert ctx.settings.slack_app_token
    try:
        await slack_client.api.apps_connections_open(
            app_token=ctx.settings.slack_app_token.get_secret_value()
        )
    except SlackApiError as error:
        return "broken", Translatable(
            "Slack refused SLACK_APP_TOKEN ({code}). {hint}", code=get_error_code(error), hint=_APP_TOKEN_HINT
        )
    try:
        await ctx.db.ensure_schema()
        process_counts = await socket_mode.count_processes(ctx)
    except OUTAGE_ERRORS:
        return "note", Translatable(
            "SLACK_APP_TOKEN is accepted. The connection state cannot be read from the database."
        )
    if process_counts["disconnected"]:
        return "broken", create_plural_message(
            "Socket Mode is disconnected in {count} web process. Check that Socket Mode is enabled for the app and that the network allows WebSockets, and search the log for slack_socket.",
            "Socket Mode is disconnected in {count} web processes. Check that Socket Mode is enabled for the app and that the network allows WebSockets, and search the log for slack_socket.",
            process_counts["disconnected"],
        )
    if process_counts["connected"]:
        return "ok", create_plural_message(
            "Socket Mode is connected in {count} web process.",
            "Socket Mode is connected in {count} web processes.",
            process_counts["connected"],
        )
    return "note", Translatable(
        "SLACK_APP_TOKEN is accepted. Socket Mode is not connected until `evaldesk serve` runs."
    )


async def _probe_http(slack_client: SlackClient) -> ProbeResult:
    settings = slack_client.ctx.settings
    if settings.slack_signing_secret is None:
        return "broken", Translatable(
            "Nothing can reach Operator. Set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET for HTTP."
        )
    if settings.slack_signing_secret.get_secret_value().startswith(("xox", "xapp-")):
        return "broken", Translatable(
            "SLACK_SIGNING_SECRET holds a token. Copy the Signing Secret from Basic Information."
        )
    if not settings.base_url.startswith("https://"):
        return "note", Translatable(
            "Slack needs a public address. Set EVALDESK_PUBLIC_URL to an https:// URL before `evaldesk manifest`, or set SLACK_APP_TOKEN for Socket Mode."
        )
    return "ok", Translatable(
        "Verify {base_url}/slack/events under Event Subscriptions, which also tests SLACK_SIGNING_SECRET.",
        base_url=settings.base_url,
    )


async def _probe_emails(slack_client: SlackClient) -> ProbeResult:
    """Check that Slack returns email addresses, which identify Intercom teammates."""
    members: list[dict[str, Any]] = (await slack_client.api.users_list(limit=_USER_PAGE_SIZE))["members"]
    human_users = [user for user in members if not (user.get("is_bot") or user["id"] == "USLACKBOT")]
    if not human_users:
        return "note", Translatable(
            "The first {page_size} users are bots, so email access was not checked.",
            page_size=_USER_PAGE_SIZE,
        )
    sample_user = min(human_users, key=lambda user: not user.get("profile", {}).get("email"))
    user = (await slack_client.api.users_info(user=sample_user["id"], include_locale=True))["user"]
    if not user.get("profile", {}).get("email"):
        return "broken", Translatable(
            "Slack returns no email addresses, so Intercom teammates are refused. The app needs users:read.email. {hint}",
            hint=_REINSTALL_HINT,
        )
    return "ok", Translatable("Reads users and their email addresses.")


async def _probe_publisher(slack_client: SlackClient, publisher_id: str) -> ProbeResult:
    if _GROUP_ID_PATTERN.fullmatch(publisher_id):
        return await _probe_group(slack_client, publisher_id)
    if _USER_ID_PATTERN.fullmatch(publisher_id):
        return await _probe_user(slack_client, publisher_id, "EVALDESK_PUBLISHERS")
    return "broken", Translatable(
        "EVALDESK_PUBLISHERS takes user ids (U…) and group ids (S…), not names. Use Copy member ID in a profile."
    )


async def _probe_user(slack_client: SlackClient, user_id: str, setting_name: str) -> ProbeResult:
    try:
        user = (await slack_client.api.users_info(user=user_id))["user"]
    except SlackApiError as error:
        if get_error_code(error) not in ("user_not_found", "user_not_visible"):
            raise
        return (
            "broken",
            Translatable(
                "Slack has no user {user_id}. Correct {setting_name} with Copy member ID in a profile.",
                user_id=user_id,
                setting_name=setting_name,
            ),
        )
    if not await slack_client.is_full_member(user):
        return (
            "broken",
            Translatable(
                "This user is deactivated, a guest, a bot or external. Remove it from {setting_name}.",
                setting_name=setting_name,
            ),
        )
    return "ok", Translatable("A full member of the workspace.")


async def _probe_group(slack_client: SlackClient, group_id: str) -> ProbeResult:
    try:
        members = (await slack_client.api.usergroups_users_list(usergroup=group_id))["users"]
    except SlackApiError as error:
        if (code := get_error_code(error)) == "missing_scope":
            raise
        if code in ("plan_upgrade_required", "paid_teams_only"):
            return "broken", Translatable(
                "User groups need a paid Slack plan. List user ids in EVALDESK_PUBLISHERS."
            )
        return "broken", Translatable(
            "The group cannot be read ({code}). Correct its id in EVALDESK_PUBLISHERS.", code=code
        )
    if not members:
        return "note", Translatable(
            "The group is empty. Add members in Slack, or remove it from EVALDESK_PUBLISHERS."
        )
    return "ok", create_plural_message(
        "A group of {count} member.", "A group of {count} members.", len(members)
    )


async def _probe_channel(slack_client: SlackClient, channel_id: str) -> ProbeResult:
    if _USER_ID_PATTERN.fullmatch(channel_id):
        return await _probe_user(slack_client, channel_id, "EVALDESK_CHANNEL")
    if not _CHANNEL_ID_PATTERN.fullmatch(channel_id):
        return "broken", Translatable(
            "EVALDESK_CHANNEL takes an id (C…), not a name. Copy it from the channel's details."
        )
    try:
        channel = (await slack_client.api.conversations_info(channel=channel_id))["channel"]
    except SlackApiError as error:
        if get_error_code(error) != "channel_not_found":
            raise
        return "broken", Translatable(
            "Slack shows the app no channel {channel_id}. Correct EVALDESK_CHANNEL or, if it is private, write `/invite @operator` there.",
            channel_id=channel_id,
        )
    if channel.get("is_archived"):
        return "broken", Translatable("EVALDESK_CHANNEL is archived. Unarchive it, or set another channel.")
    if is_externally_shared(channel):
        return "broken", Translatable(
            "EVALDESK_CHANNEL is shared with another organisation. Set an internal channel."
        )
    if not (channel.get("is_member") or channel.get("is_im")):
        return "broken", Translatable("Operator is not in EVALDESK_CHANNEL. Write `/invite @operator` there.")
    if channel.get("is_read_only") or channel.get("is_thread_only"):
        return "broken", Translatable(
            "EVALDESK_CHANNEL accepts no new messages. Allow posting, or set another channel."
        )
    return "ok", Translatable("Operator is a member of EVALDESK_CHANNEL.")


async def _report_stale_cards(slack_client: SlackClient) -> list[Finding]:
    try:
        await slack_client.ctx.db.ensure_schema()
        stale_cards = await message_sync.list_stale_cards(slack_client.ctx)
    except OUTAGE_ERRORS:  # reported by the database probe
        return []
    if not stale_cards:
        return []
    channels = sorted({card.channel for card in stale_cards})
    text = create_plural_message(
        "{count} card in {channels} could not be redrawn, and may show erased text. Invite Operator, unarchive the channel or unlock the thread; the log has the cause under card_update_refused.",
        "{count} cards in {channels} could not be redrawn, and may show erased text. Invite Operator, unarchive the channel or unlock the thread; the log has the cause under card_update_refused.",
        len(stale_cards),
        channels=channels,
    )
    return [Finding(Translatable("Slack cards"), "note", text)]
