"""Reads which of the setup steps, from adding content to a first verdict, have been completed."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ScalarSelect, func, select

from storage.database import Connection
from storage.domain.documents import CONFIGURATION_KINDS, MAIN_BRANCH_ID
from storage.tables import changes, heads, revisions, runs

_CONTENT_KINDS = [kind for kind in CONFIGURATION_KINDS if kind != "audience"]


@dataclass(frozen=True)
class StoredProgress:
    """The stored records that show which setup steps are complete or pending."""

    has_content: bool
    pending_content_change_id: int | None
    any_eval_key: str | None
    runnable_eval_key: str | None  # an Eval that has a simulation
    pending_simulation_change_id: int | None
    verdict_run_id: int | None  # the first run with a pass or a failure, on an agent that had content


def _select_pending_change(kinds: Collection[str]) -> ScalarSelect[int]:
    return (
        select(func.max(changes.c.id))
        .join_from(changes, revisions)
        .where(changes.c.status == "pending", revisions.c.kind.in_(kinds), revisions.c.body.is_not(None))
        .scalar_subquery()
    )


async def load_progress(connection: Connection) -> StoredProgress:
    """Return the setup progress, in one query."""
    main_heads = (
        select(heads.c.key).join_from(heads, revisions).where(heads.c.branch == MAIN_BRANCH_ID).limit(1)
    )
    graded_count = runs.c.totals["passed"].as_integer() + runs.c.totals["failed"].as_integer()
    query = select(
        main_heads.where(heads.c.kind.in_(_CONTENT_KINDS)).exists(),
        _select_pending_change(_CONTENT_KINDS),
        main_heads.where(heads.c.kind == "eval").scalar_subquery(),
        main_heads.with_only_columns(revisions.c.eval).where(heads.c.kind == "simulation").scalar_subquery(),
        _select_pending_change(["eval", "simulation"]),
        select(func.min(runs.c.id)).where(graded_count > 0, ~runs.c.lacks_content).scalar_subquery(),
    )
    return StoredProgress(*(await connection.execute(query)).one())
