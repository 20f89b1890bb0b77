"""The wire values of buttons, which posted Slack messages contain."""

import pytest

from bot.views.action_payloads import PAYLOAD_TYPES, ActionId
from storage.domain.errors import UserError

POSTED_VALUES = {
    "answer": "3:eval:k1",
    "cancel": "4",
    "cancel_comparison": "4",
    "compare": "2",
    "correct": "0:k1",
    "decide_erasure": "1:erase",
    "discard": "7",
    "discard_release": "2",
    "drop_check": "7:2",
    "fix": "9",
    "judge_again": "4",
    "mark": "9:0:1",
    "page": "1:replies:3/215",
    "propose_again": "7",
    "publish": "7",
    "publish_original": "7",
    "publish_release": "2:5:0",
    "rebase": "2",
    "run": '{"eval":"k1","repeat":5}',
    "show": "evals:",
    "sign_in": "-",
    "sync": "4",
    "undo": "7",
}


def test_every_action_has_a_payload_type_that_round_trips_its_posted_value():
    values = {
        action.value: PAYLOAD_TYPES[action].parse_value(POSTED_VALUES[action]).value for action in ActionId
    }
    assert values == POSTED_VALUES


@pytest.mark.parametrize(
    ("action", "value"),
    [
        ("publish", ""),
        ("publish", "9" * 20),
        ("mark", "9:0"),
        ("decide_erasure", "1:maybe"),
        ("run", "{"),
        ("show", "change:x"),
        ("show", "unknown:1"),
        ("page", "1:evals"),
    ],
)
def test_a_malformed_value_raises_a_user_error_that_names_it(action, value):
    with pytest.raises(UserError) as error_info:
        PAYLOAD_TYPES[action].parse_value(value)
    assert error_info.value.message.parameters == {"action": action, "value": value}
