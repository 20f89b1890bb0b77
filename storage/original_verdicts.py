"""The judge's verdicts on the original reply of each replay, one for each criterion."""

import hashlib
from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import func, select, text
from sqlalchemy.dialects.postgresql import insert

from storage import changes
from storage.database import Connection
from storage.documents import match_any
from storage.domain.results import CheckResult
from storage.tables import original_verdicts as verdicts
from storage.tables import revisions

FINAL_VERDICTS = ("passed", "failed")


def compute_digest(original_reply: str, criterion: str) -> str:
    """Return the digest that identifies a verdict. `_FIND_UNGRADED` computes the same one in SQL."""
    return hashlib.md5(f"{original_reply}\n{criterion}".encode(), usedforsecurity=False).hexdigest()


async def load_verdicts(
    connection: Connection, keys: Collection[str]
) -> Mapping[tuple[str, str], CheckResult]:
    """Return the results of the simulations in `keys`, by simulation key and digest."""
    rows = await connection.execute(select(verdicts).where(match_any(verdicts.c.key, keys)))
    return {(row.key, row.digest): CheckResult.model_validate(row.result) for row in rows}


async def save_verdicts(
    connection: Connection, key: str, original_reply: str, results: Sequence[CheckResult]
) -> None:
    """Store `results`, within a transaction. A final verdict is never replaced, and an erased replay gets none."""
    await changes.lock_main_for_share(connection)  # excludes erasure, which locks the same row
    is_erased = revisions.c.body["replay"].has_key("erased")
    if not await connection.scalar(select(func.bool_or(~is_erased)).where(revisions.c.key == key)):
        return
    for result in results:
        query = insert(verdicts).values(
            key=key, digest=compute_digest(original_reply, result.subject), result=result
        )
        await connection.execute(
            query.on_conflict_do_update(
                index_elements=["key", "digest"],
                set_={
                    "result": result,
                    "attempt_count": verdicts.c.attempt_count + 1,
                    "graded_at": func.now(),
                },
                where=verdicts.c.result["verdict"].astext.not_in(FINAL_VERDICTS),
            )
        )


_FIND_UNGRADED = text("""
    SELECT DISTINCT r.id FROM revisions r JOIN changes c ON c.id = r.change
    CROSS JOIN jsonb_array_elements(r.body -> 'checks') item
    LEFT JOIN original_verdicts v ON v.key = r.key
         AND v.digest = md5((r.body -> 'replay' ->> 'original') || chr(10) || (item ->> 'reply'))
    WHERE r.conversation IS NOT NULL AND r.body -> 'replay' ->> 'original' <> '' AND item ->> 'reply' IS NOT NULL
      AND (c.status = 'pending' OR EXISTS (SELECT FROM heads WHERE heads.revision = r.id))
      AND r.change = coalesce(:change, r.change)
      AND (v.key IS NULL OR v.result ->> 'verdict' = 'error'
           AND v.graded_at < now() - interval '1 minute' * least(power(2, least(v.attempt_count, 11)), 1440))
    ORDER BY r.id DESC LIMIT :limit""")


async def find_ungraded_revisions(
    connection: Connection, change_id: int | None, limit: int | None
) -> list[int]:
    """Return the ids of current and pending replay revisions whose original reply lacks a verdict.

    A verdict that ended in an error is retried with an exponential backoff of up to a day.
    """
    return list(await connection.scalars(_FIND_UNGRADED, {"change": change_id, "limit": limit}))
