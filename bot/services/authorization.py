"""Permission checks, Intercom teammate lookups and sign-in links."""

import time
from collections.abc import Callable, Collection, Coroutine
from datetime import timedelta
from typing import Any

from async_lru import alru_cache

from bot.services.context import Context
from storage import credentials
from storage.domain.documents import Actor
from storage.domain.errors import ForbiddenError, UnavailableError

# Reloads an actor's permissions, and raises if the actor no longer has access.
ActorRefresher = Callable[[Actor], Coroutine[Any, Any, Actor]]
EVALDESK_ACTOR = Actor(id="evaldesk", name="Evaldesk")
SIGN_IN_LINK_LIFETIME = timedelta(minutes=10)
SESSION_LIFETIME = timedelta(days=7)
MEMBERSHIP_TTL_SECONDS = 30
MAX_TEAMMATES_AGE_SECONDS = 3600


def can_approve(ctx: Context, actor: Actor, author_ids: Collection[str]) -> bool:
    """Return whether `actor` may publish edits by the authors `author_ids`."""
    return actor.may_publish and not (ctx.settings.requires_second_publisher and actor.id in author_ids)


def require_publisher(actor: Actor) -> None:
    """Raise ForbiddenError unless `actor` may publish."""
    if not actor.may_publish:
        raise ForbiddenError(
            "Only a publisher can do that; ask a workspace admin or another publisher.",
        )


class TeammateDirectory:
    """A cache of the email addresses of the Intercom workspace's teammates.

    While Intercom is unavailable, the last fetched list is used for up to MAX_TEAMMATES_AGE_SECONDS.
    """

    def __init__(self, ctx: Context) -> None:
        self._intercom = ctx.intercom
        self._emails: set[str] = set()
        self._fetched_at = float("-inf")
        self._get_emails = alru_cache(ttl=MEMBERSHIP_TTL_SECONDS)(self._fetch_emails)

    async def has_email(self, email: str) -> bool:
        """Return whether `email` belongs to a teammate, ignoring case. It is False if Intercom is not connected."""
        return bool(email) and self._intercom.is_connected and email.casefold() in await self._get_emails()

    async def _fetch_emails(self) -> set[str]:
        try:
            self._emails = {
                (admin.get("email") or "").casefold()
                async for admin in self._intercom.iterate_items("/admins", "admins")
            }
            self._fetched_at = time.monotonic()
        except UnavailableError:
            if time.monotonic() - self._fetched_at > MAX_TEAMMATES_AGE_SECONDS:
                raise
        return self._emails


async def create_sign_in_link(ctx: Context, actor: Actor) -> str:
    """Return a console URL that signs in as `actor`, and expires after SIGN_IN_LINK_LIFETIME."""
    async with ctx.db.connection() as connection:
        secret = await credentials.issue_credential(connection, "link", actor, SIGN_IN_LINK_LIFETIME)
    return f"{ctx.settings.base_url}/sign-in?token={secret}"
