"""Slack Web API access: authorizes users, detects shared channels and selects the recipients of notices."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import structlog
from async_lru import alru_cache
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import (
    AsyncConnectionErrorRetryHandler,
    AsyncRateLimitErrorRetryHandler,
)

from bot.i18n.catalogs import list_languages
from bot.services.authorization import MEMBERSHIP_TTL_SECONDS, TeammateDirectory
from bot.services.context import Context
from bot.slack.web_client import TOKEN_ERROR_CODES, SlackUnavailableError, SlackWebClient, get_error_code
from storage.domain.base import sanitize_text, shorten_text
from storage.domain.documents import Actor
from storage.domain.errors import ForbiddenError, Language
from storage.domain.messages import Translatable
from storage.domain.setup_hints import create_setup_hint

log = structlog.get_logger()
ACTOR_ID_PREFIX = "slack:"
SHARED_CHANNEL = "shared"
MAX_NOTICE_RECIPIENTS = 5
_LOCALE_TIMEOUT_SECONDS = 1  # a shortcut's trigger_id expires after 3 seconds


def is_externally_shared(channel: dict[str, Any]) -> bool:
    """Return whether `channel` is shared with another organisation, or has a pending invitation."""
    return bool(
        (channel.get("is_shared") and not channel.get("is_org_shared"))
        or channel.get("is_ext_shared")
        or channel.get("is_pending_ext_shared")
        or channel.get("pending_shared")
    )


def _raise_if_token_error(error: SlackApiError) -> None:
    """Raise ForbiddenError if `error` means that Slack rejected SLACK_BOT_TOKEN."""
    if (code := get_error_code(error)) in TOKEN_ERROR_CODES:
        raise ForbiddenError(
            "Slack refused the app's token ({code}). {hint}.",
            code=code,
            hint=create_setup_hint(Translatable("Copy SLACK_BOT_TOKEN again from the app's OAuth page")),
        ) from None


@dataclass(frozen=True)
class BotIdentity:
    """The ids of the Slack workspace and of the app's bot user."""

    team_id: str
    user_id: str


@dataclass(frozen=True)
class SlackUser:
    """An authorized Slack user, with the time zone and language of their profile."""

    actor: Actor
    time_zone: str | None
    language: Language


class SlackClient:
    """Looks up Slack users and channels.

    `api` is a Web API client that retries failed calls. `no_retry_api` is for calls made before a request is
    acknowledged, for which Slack allows 3 seconds.
    """

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.api = self._create_web_client(
            AsyncConnectionErrorRetryHandler(), AsyncRateLimitErrorRetryHandler(max_retry_count=2)
        )
        self.no_retry_api = self._create_web_client()
        self._teammates = TeammateDirectory(ctx)
        self._get_group_members = alru_cache(ttl=MEMBERSHIP_TTL_SECONDS)(self._fetch_group_members)
        self.get_bot_identity = alru_cache(maxsize=1)(self._fetch_bot_identity)

    def _create_web_client(self, *retry_handlers: Any) -> SlackWebClient:
        """Return a Web API client for SLACK_BOT_TOKEN. Without `retry_handlers`, it retries nothing."""
        settings = self.ctx.settings
        assert settings.slack_bot_token
        return SlackWebClient(
            settings.slack_bot_token.get_secret_value(),
            base_url=settings.slack_api_url.rstrip("/") + "/",
            session=self.ctx.http,
            retry_handlers=list(retry_handlers),
        )

    async def _fetch_bot_identity(self) -> BotIdentity:
        """Return the bot's identity. Raise ForbiddenError for an invalid token."""
        try:
            response = await self.api.auth_test()
        except SlackApiError as error:
            _raise_if_token_error(error)
            raise
        return BotIdentity(response["team_id"], response["user_id"])

    async def fetch_user_language(self, user_id: str) -> Language:
        """Return the language for `user_id`, who need not be authorized.

        If Slack does not return the user within _LOCALE_TIMEOUT_SECONDS, return EVALDESK_LANGUAGE.
        """
        user = {}
        with suppress(SlackApiError, SlackUnavailableError, TimeoutError):
            async with asyncio.timeout(_LOCALE_TIMEOUT_SECONDS):
                user = (await self.no_retry_api.users_info(user=user_id, include_locale=True))["user"]
        return self._select_language(user)

    def _select_language(self, user: dict[str, Any]) -> Language:
        """Return the language of the locale of `user`, such as fr-FR, or EVALDESK_LANGUAGE if it has no catalogue."""
        language = (user.get("locale") or "").partition("-")[0]
        return language if language in list_languages() else self.ctx.settings.language

    async def authorize_user(self, user_id: str) -> SlackUser:
        """Fetch the user `user_id` and determine their permissions.

        Raise ForbiddenError unless they are a full member of the workspace, and a publisher or an Intercom
        teammate. The user is fetched on every call; only group membership and the list of teammates are
        cached.
        """
        try:
            user = (await self.api.users_info(user=user_id, include_locale=True))["user"]
        except SlackApiError as error:
            _raise_if_token_error(error)
            user = {}
        profile = user.get("profile") or {}
        if await self.is_full_member(user):
            is_publisher = bool(
                user.get("is_admin") or user.get("is_owner")
            ) or await self._is_configured_publisher(user_id)
            if is_publisher or await self._teammates.has_email(profile.get("email") or ""):
                name = profile.get("real_name") or user.get("real_name") or user.get("name") or user_id
                actor = Actor(
                    id=ACTOR_ID_PREFIX + user_id,
                    name=shorten_text(sanitize_text(name), 80),
                    may_publish=is_publisher,
                )
                return SlackUser(actor, user.get("tz"), self._select_language(user))
        raise ForbiddenError(
            "Sorry, I work only with this workspace's Intercom teammates; ask an admin for access.",
        )

    async def is_full_member(self, user: dict[str, Any]) -> bool:
        """Return whether `user` is active, belongs to this workspace, and is neither a bot nor a guest."""
        team_id = (await self.get_bot_identity()).team_id
        is_internal = user.get("team_id") == team_id or team_id in (user.get("enterprise_user") or {}).get(
            "teams", ()
        )
        return is_internal and not any(
            user.get(flag)
            for flag in ("deleted", "is_bot", "is_stranger", "is_restricted", "is_ultra_restricted")
        )

    async def _is_configured_publisher(self, user_id: str) -> bool:
        """Return whether EVALDESK_PUBLISHERS lists `user_id`, directly or through a user group."""
        publisher_ids = self.ctx.settings.publishers
        if user_id in publisher_ids:
            return True
        for group_id in publisher_ids:
            if group_id.startswith("S") and user_id in await self._get_group_members(group_id):
                return True
        return False

    async def _fetch_group_members(self, group_id: str) -> frozenset[str]:
        """Return the user ids in the group `group_id`.

        If Slack rejects the request, return an empty set, which is cached. An outage raises, and is not
        cached.
        """
        try:
            return frozenset((await self.api.usergroups_users_list(usergroup=group_id))["users"])
        except SlackApiError as error:
            log.warning("slack_group_unreadable", group=group_id, code=get_error_code(error))
            return frozenset()

    async def refresh_actor(self, actor: Actor) -> Actor:
        """Return `actor` with its current name and permissions. Raise ForbiddenError if it lost access."""
        return (await self.authorize_user(actor.id.removeprefix(ACTOR_ID_PREFIX))).actor

    async def find_channel_restriction(self, channel: str) -> str | None:
        """Return the reason why `channel` must not show customer text, or None if it may.

        The reason is SHARED_CHANNEL, or Slack's error code if the channel's details cannot be read.
        """
        if channel[:1] in "DUW":  # a direct message with Operator
            return None
        try:
            channel_info = (await self.api.conversations_info(channel=channel))["channel"]
        except SlackApiError as error:
            if get_error_code(error) in TOKEN_ERROR_CODES:
                raise
            return get_error_code(error)
        return SHARED_CHANNEL if is_externally_shared(channel_info) else None

    async def list_notice_recipients(self) -> list[str]:
        """Return the ids of up to MAX_NOTICE_RECIPIENTS publishers.

        They come from EVALDESK_PUBLISHERS or, if it yields none, from the workspace's owners and admins.
        """
        user_ids: list[str] = []
        for publisher_id in self.ctx.settings.publishers:
            user_ids += (
                sorted(await self._get_group_members(publisher_id))
                if publisher_id.startswith("S")
                else [publisher_id]
            )
        recipients = await self._select_publishers(user_ids)
        return recipients or await self._select_publishers(await self._list_admin_ids())

    async def _list_admin_ids(self) -> list[str]:
        """Return the user ids of the workspace's owners, followed by those of its admins."""
        admins: list[dict[str, Any]] = []
        cursor = None
        while True:
            page = await self.api.users_list(limit=1000, cursor=cursor)
            admins += [user for user in page["members"] if user.get("is_admin") or user.get("is_owner")]
            if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
                return [user["id"] for user in sorted(admins, key=lambda user: not user.get("is_owner"))]

    async def _select_publishers(self, user_ids: list[str]) -> list[str]:
        publishers: list[str] = []
        for user_id in dict.fromkeys(user_ids):
            with suppress(ForbiddenError):
                if (await self.authorize_user(user_id)).actor.may_publish:
                    publishers.append(user_id)
            if len(publishers) == MAX_NOTICE_RECIPIENTS:
                break
        return publishers
