"""Resolves the customer handles in simulations to display names, for pages, cards and commands."""

import asyncio
from collections.abc import Iterable

from bot.changes.rebasing import DocumentOverlap
from bot.services import customers
from bot.services.context import Context
from storage.domain.documents import Difference
from storage.domain.simulations import Simulation

MAX_LOOKUP_COUNT = 50  # each lookup may send a request to Intercom


async def load_names(ctx: Context, handles: Iterable[str | None]) -> dict[str, str]:
    """Return the display name for each of the first MAX_LOOKUP_COUNT distinct `handles`.

    Customers who share a name get their handle appended, so that a change from one to the other is visible.
    """
    distinct_handles = list(dict.fromkeys(filter(None, handles)))[:MAX_LOOKUP_COUNT]
    names = await asyncio.gather(*(customers.get_display_name(ctx, handle) for handle in distinct_handles))
    return {
        handle: name if names.count(name) == 1 else f"{name} ({handle})"
        for handle, name in zip(distinct_handles, names, strict=True)
    }


async def load_customer_names(
    ctx: Context, differences: Iterable[Difference] = (), overlaps: Iterable[DocumentOverlap] = ()
) -> dict[str, str]:
    """Return the display name, by handle, of each customer in `differences` and `overlaps`."""
    versions: list[object] = [
        body for difference in differences for body in (difference.before, difference.after)
    ]
    handles: list[str | None] = []
    for overlap in (document_overlap.overlap for document_overlap in overlaps):
        values = [overlap.base, overlap.theirs, overlap.mine]
        versions += values
        if overlap.path == ("customer",):
            handles += [value for value in values if isinstance(value, str)]
    handles += [body.customer for body in versions if isinstance(body, Simulation)]
    return await load_names(ctx, handles)
