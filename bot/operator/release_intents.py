"""Executes the intents that create, edit or compare a Release."""

from bot.changes import releases
from bot.content import release_edits
from bot.operator import intents, reference_resolution, run_commands
from bot.operator.session import Session
from bot.views.blocks import Reply
from storage.domain.card_references import CardKind, CardReference
from storage.domain.configuration import Article, Guidance


async def create_release(session: Session, name: str) -> list[Reply]:
    """Return the card of the open Release `name`, which is created if it does not exist."""
    release = await releases.get_or_create_release(session.ctx, session.actor, name)
    return [await session.show_card(CardReference(CardKind.RELEASE, release.id))]


async def compare_release(session: Session, name: str, text: str) -> list[Reply]:
    """Start comparing the Release `name` with main, on the agent that `text` selects, if any."""
    name, agent = await reference_resolution.resolve_agent_clause(session, name, text)
    return await run_commands.start_comparison(
        session, (await reference_resolution.resolve_release(session, name)).id, agent
    )


async def edit_content(session: Session, intent: intents.EditContent) -> list[Reply]:
    """Create or update the article or guidance titled `intent.title` in a Release, and return the Release's card."""
    release = await reference_resolution.resolve_release(session, intent.release)
    body = (
        Article(title=intent.title, body=intent.text)
        if intent.do == "edit_article"
        else Guidance(title=intent.title, text=intent.text)
    )
    request = session.request
    await release_edits.write_content(
        session.ctx, request.actor, release.id, body, origin=request.origin, request_key=request.key
    )
    return [await session.show_card(CardReference(CardKind.RELEASE, release.id))]
