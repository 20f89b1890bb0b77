"""The hourly job that applies the retention settings."""

import structlog

from bot.services.context import Context
from storage import retention

log = structlog.get_logger()
BATCH_SIZE = 500  # trials per transaction


async def apply_retention(ctx: Context) -> None:
    """Delete expired rows, and remove transcripts older than `transcript_days` if that is set."""
    async with ctx.db.connection() as connection:
        await retention.delete_expired_rows(connection, ctx.settings.conversation_days)
        while (days := ctx.settings.transcript_days) and (
            trial_count := await retention.remove_transcripts(connection, days, BATCH_SIZE)
        ):
            log.info("transcripts_removed", trial_count=trial_count, days=days)
