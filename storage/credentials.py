"""Issues and verifies credentials: sign-in links, console sessions and API tokens."""

import hashlib
import hmac
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Row, delete, func, insert, or_, select

from storage.database import Connection
from storage.domain.documents import Actor
from storage.tables import credentials

CredentialKind = Literal["link", "session", "token"]
_EXCHANGE_RETRY_WINDOW = timedelta(minutes=1)


@dataclass(frozen=True)
class Credential:
    """A stored credential, without its secret."""

    id: int
    actor: Actor
    scopes: Sequence[str]
    created_at: datetime


def _hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _parse_credential_row(row: Row[*tuple[Any, ...]]) -> Credential:
    return Credential(row.id, Actor.model_validate(row.actor), row.scopes, row.created_at)


def _match_valid_credential(kind: CredentialKind, secret: str) -> tuple[ColumnElement[bool], ...]:
    is_unexpired = or_(credentials.c.expires_at.is_(None), credentials.c.expires_at > func.now())
    return credentials.c.hash == _hash_secret(secret), credentials.c.kind == kind, is_unexpired


async def issue_credential(
    connection: Connection,
    kind: CredentialKind,
    actor: Actor,
    lifetime: timedelta | None,
    scopes: Sequence[str] = (),
) -> str:
    """Create a credential for `actor` and return its secret. With a `lifetime` of None, it never expires."""
    secret = f"evaldesk_{secrets.token_urlsafe(32)}"
    await _insert_credential(connection, secret, kind, actor, lifetime, scopes)
    return secret


async def exchange_link(connection: Connection, token: str, nonce: str, lifetime: timedelta) -> str | None:
    """Consume the sign-in link `token`, and return the secret of its session, or None if the link is not valid.

    `nonce` is random for each rendering of the sign-in form, so only that form can repeat the exchange.
    """
    message = (nonce or secrets.token_hex(32)).encode(errors="replace")
    secret = f"evaldesk_{hmac.new(token.encode(errors='replace'), message, hashlib.sha256).hexdigest()}"
    if link := await consume_credential(connection, "link", token):
        await _insert_credential(connection, secret, "session", link.actor, lifetime, ())
        return secret
    session = await find_credential(connection, "session", secret)
    return secret if session and datetime.now(UTC) - session.created_at < _EXCHANGE_RETRY_WINDOW else None


async def _insert_credential(
    connection: Connection,
    secret: str,
    kind: CredentialKind,
    actor: Actor,
    lifetime: timedelta | None,
    scopes: Sequence[str],
) -> None:
    expires_at = None if lifetime is None else func.now() + lifetime
    await connection.execute(
        insert(credentials).values(
            hash=_hash_secret(secret), kind=kind, actor=actor, scopes=list(scopes), expires_at=expires_at
        )
    )


async def find_credential(connection: Connection, kind: CredentialKind, secret: str) -> Credential | None:
    """Return the unexpired credential of `kind` that has `secret`, or None."""
    row = (
        await connection.execute(select(credentials).where(*_match_valid_credential(kind, secret)))
    ).first()
    return _parse_credential_row(row) if row else None


async def consume_credential(connection: Connection, kind: CredentialKind, secret: str) -> Credential | None:
    """Delete and return the unexpired credential of `kind` that has `secret`. Return None if there is none."""
    row = (
        await connection.execute(
            delete(credentials).where(*_match_valid_credential(kind, secret)).returning(credentials)
        )
    ).first()
    return _parse_credential_row(row) if row else None


async def list_tokens(connection: Connection) -> list[Credential]:
    """Return every API token, oldest first."""
    query = select(credentials).where(credentials.c.kind == "token").order_by(credentials.c.id)
    return [_parse_credential_row(row) for row in await connection.execute(query)]


async def revoke_token(connection: Connection, token_id: int) -> bool:
    """Delete the API token `token_id`, and return whether it existed."""
    return (await connection.execute(delete(credentials).filter_by(id=token_id, kind="token"))).rowcount == 1
