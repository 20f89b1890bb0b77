import pytest

from bot.intercom.ratings import compute_complaint_score


@pytest.mark.parametrize(
    ("ratings", "resolution_state", "expected_score"),
    [
        ([None, 3], "assumed_resolution", 0),
        ([5, 2], None, 1),
        ([1, 2], "negative_feedback", 3),
        ([], "negative_feedback", 1),
        (["1", {}, 0], [], 0),
    ],
)
def test_the_complaint_score_counts_poor_ratings_and_negative_feedback(
    ratings, resolution_state, expected_score
):
    assert compute_complaint_score(ratings, resolution_state) == expected_score
