"""Cards: replies that show stored data, and are rendered again whenever that data changes."""

from bot.views.cards.registry import render_card

__all__ = ["render_card"]
