"""Issues, lists, authenticates and revokes API tokens."""

from collections.abc import Sequence
from typing import Literal

from bot.services.context import Context
from storage import credentials
from storage.credentials import Credential
from storage.domain.base import generate_key
from storage.domain.documents import Actor

Scope = Literal["read", "propose", "run", "publish", "metrics"]


async def issue_token(ctx: Context, name: str, scopes: Sequence[str]) -> str:
    """Create a token that does not expire and that acts as `name`, and return its secret."""
    actor = Actor(id=f"token:{generate_key()}", name=name, may_publish="publish" in scopes)
    async with ctx.db.connection() as connection:
        return await credentials.issue_credential(connection, "token", actor, None, scopes)


async def list_tokens(ctx: Context) -> list[Credential]:
    """Return every token, oldest first."""
    async with ctx.db.connection() as connection:
        return await credentials.list_tokens(connection)


async def find_token(ctx: Context, secret: str) -> Credential | None:
    """Return the token that has `secret`, or None."""
    async with ctx.db.connection() as connection:
        return await credentials.find_credential(connection, "token", secret)


async def revoke_token(ctx: Context, token_id: int) -> bool:
    """Delete the token `token_id`, and return whether it existed."""
    async with ctx.db.connection() as connection:
        return await credentials.revoke_token(connection, token_id)
