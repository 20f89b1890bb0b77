"""Finds the one simulation that a typed name refers to."""

from bot.runs.display_names import get_display_names, get_qualified_name
from bot.services.context import Context
from storage import documents
from storage.domain.base import normalize_name, shorten_text
from storage.domain.documents import Document
from storage.domain.errors import NotFoundError, UserError
from storage.domain.simulations import Simulation

MAX_LISTED_NAMES = 10


async def resolve_simulation(ctx: Context, name: str, preferred_eval_key: str | None) -> Document[Simulation]:
    """Return the simulation on main that matches `name`, preferring an exact title, then `preferred_eval_key`.

    `name` may be the qualified name that lists show for simulations with equal titles. Raise NotFoundError if
    nothing matches, and UserError if several simulations do.
    """
    async with ctx.db.connection() as connection:
        matches = await documents.find_documents(connection, Simulation, search=name, limit=200)
        if not matches and (title := name.rpartition(" (")[0]):
            title_matches = await documents.find_documents(connection, Simulation, search=title)
            display_names = get_display_names({document.key: document.body for document in title_matches})
            matches = [
                document
                for document in title_matches
                if normalize_name(name)
                in (
                    normalize_name(display_names[document.key]),
                    normalize_name(get_qualified_name(document.body)),
                )
            ]
    exact_matches = [
        document for document in matches if normalize_name(document.name) == normalize_name(name)
    ]
    candidates = exact_matches or matches
    best_matches = [
        document for document in candidates if document.body.eval == preferred_eval_key
    ] or candidates
    name = shorten_text(name, 80)
    if not best_matches:
        raise NotFoundError(
            "I found nothing called “{name}”; say “list evals” to see what there is.", name=name
        )
    if len(best_matches) == 1:
        return best_matches[0]
    distinct_names = set(
        get_display_names({document.key: document.body for document in best_matches}).values()
    )
    if exact_matches and len(distinct_names) == len(best_matches) <= MAX_LISTED_NAMES:
        names = "\n".join(sorted(distinct_names))
        raise UserError(
            "Several simulations match “{name}”. Ask again with one of these names:\n{names}",
            name=name,
            names=names,
        )
    raise UserError("Several simulations match “{name}”. Which one? Show its Eval and open it.", name=name)
