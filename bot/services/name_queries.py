"""Queries that find the Evals, simulations and Releases that a conversation refers to."""

from bot.services import lookup
from bot.services.context import Context
from storage import changes, documents, releases
from storage.database import Connection
from storage.domain.base import normalize_name
from storage.domain.documents import Document, Release
from storage.domain.simulations import Eval, Simulation


async def load_eval_names(ctx: Context) -> dict[str, str]:
    """Return the name of each Eval on main, by key."""
    async with ctx.db.connection() as connection:
        return await documents.get_names_by_key(connection, "eval")


async def load_eval_name(ctx: Context, key: str) -> str:
    """Return the name of the Eval `key`. Raise NotFoundError if it is not on main."""
    async with ctx.db.connection() as connection:
        return (await lookup.require_document(connection, Eval, key)).name


async def search_evals(ctx: Context, query: str, limit: int) -> list[Document[Eval]]:
    """Return up to `limit` Evals on main whose name contains `query`."""
    async with ctx.db.connection() as connection:
        return await documents.find_documents(connection, Eval, search=query, limit=limit)


async def resolve_eval(ctx: Context, name: str, fallback_name: str) -> Document[Eval]:
    """Return the Eval on main called `name`, or else `fallback_name`. Raise UserError if there is neither."""
    async with ctx.db.connection() as connection:
        is_exact_name = await _has_name(connection, "eval", name)
        return await lookup.resolve_eval(connection, name if is_exact_name else fallback_name)


async def load_published_eval(ctx: Context, key: str) -> Document[Eval]:
    """Return the Eval `key` on main. Raise UserError if it is still pending or does not exist."""
    async with ctx.db.connection() as connection:
        if not await documents.get_document(connection, Eval, key) and (
            pending_change_id := await changes.find_pending_change_for_eval(connection, "", key)
        ):
            raise lookup.create_pending_change_error(pending_change_id)
        return await lookup.require_document(connection, Eval, key)


async def load_release(ctx: Context, release_id: int) -> Release:
    """Return the Release `release_id`. Raise NotFoundError if it does not exist."""
    async with ctx.db.connection() as connection:
        return lookup.require_record(
            await releases.get_release(connection, release_id), "release", release_id
        )


async def is_document_name(ctx: Context, name: str) -> bool:
    """Return whether an Eval or a simulation on main is called `name`."""
    async with ctx.db.connection() as connection:
        return await _has_name(connection, "eval", name) or await _has_name(connection, "simulation", name)


async def is_unpunctuated_name(ctx: Context, name: str) -> bool:
    """Return whether `name` is the name of an Eval or a simulation on main, without its final punctuation."""
    async with ctx.db.connection() as connection:
        for body_type in (Eval, Simulation):
            matches = await documents.find_documents(connection, body_type, search=name, limit=20)
            if any(
                normalize_name(document.name.rstrip(" .!?")) == normalize_name(name) for document in matches
            ):
                return True
    return False


async def _has_name(connection: Connection, kind: str, name: str) -> bool:
    names = await documents.get_names_by_key(connection, kind)
    return normalize_name(name) in map(normalize_name, names.values())
