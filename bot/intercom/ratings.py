"""The definition of a poorly rated conversation, as a score and as a filter for Intercom's search."""

from collections.abc import Iterable

MAX_POOR_RATING = 2
_NEGATIVE_STATE = "negative_feedback"
# Matches the conversations whose complaint score is positive.
POOR_RATING_FILTER = {
    "operator": "OR",
    "value": [
        {"field": "ai_agent.rating", "operator": "<", "value": MAX_POOR_RATING + 1},
        {"field": "conversation_rating.score", "operator": "<", "value": MAX_POOR_RATING + 1},
        {"field": "ai_agent.resolution_state", "operator": "=", "value": _NEGATIVE_STATE},
    ],
}


def compute_complaint_score(ratings: Iterable[object], resolution_state: object) -> int:
    """Return a score that grows with poor `ratings` and negative feedback. It is 0 if there is neither.

    The arguments may come from an unvalidated webhook, so a value that is not a rating is ignored.
    """
    poor_ratings = [rating for rating in ratings if isinstance(rating, int) and 0 < rating <= MAX_POOR_RATING]
    rating_score = MAX_POOR_RATING + 1 - min(poor_ratings) if poor_ratings else 0
    return rating_score + (resolution_state == _NEGATIVE_STATE)
