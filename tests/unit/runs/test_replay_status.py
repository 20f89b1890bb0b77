"""Computing a Replay's status from its runs, inferring the original handoff, and parsing an Inbox note."""

import pytest

from bot.inbox.eval_commands import split_note
from bot.intercom.conversations import RawConversation
from bot.replays.conversations import list_fin_replies
from bot.runs.replay_transitions import HistoryScope, ReplayHistory, compute_replay_status
from storage.domain.documents import MAIN_BRANCH_ID
from storage.replay_history import RunRecord
from tests.fakes.conversations import create_part, create_raw_conversation

VERDICTS_BY_LETTER = {"P": "passed", "F": "failed", "E": "error", "U": "unverifiable", "-": None}
RELEASE_BRANCH_ID = 2


def create_history(runs):
    """Return a ReplayHistory with one RunRecord for each item of `runs`, with ids starting at 1.

    An item is a string with one VERDICTS_BY_LETTER key per trial, or a tuple of that string and a dict of
    RunRecord field overrides.
    """
    records = []
    for run_id, run in enumerate(runs, 1):
        letters, overrides = (run, {}) if isinstance(run, str) else run
        fields = {
            "key": "k",
            "run_id": run_id,
            "revision": 1,
            "agent": "builtin",
            "branch": MAIN_BRANCH_ID,
            "judged_from": None,
            "configuration": str(run_id),
            "inputs_digest": str(run_id),
            "verdicts": [VERDICTS_BY_LETTER[letter] for letter in letters],
            "reply_digests": [f"{run_id}{letter}" for letter in letters],
        }
        records.append(RunRecord(**fields | overrides))
    return ReplayHistory(records, frozenset([1]))


FIN, IN_RELEASE, SAME_CONFIGURATION = {"agent": "fin"}, {"branch": RELEASE_BRANCH_ID}, {"configuration": "1"}
BUILTIN_SCOPE, FIN_SCOPE = HistoryScope("builtin"), HistoryScope("fin")


@pytest.mark.parametrize(
    ("runs", "scope", "expected"),
    [
        ([], BUILTIN_SCOPE, "not_reproduced"),
        (["P", "E", "U", "P"], BUILTIN_SCOPE, "not_reproduced"),
        (["P", "F"], BUILTIN_SCOPE, "reproduced"),
        (["F", "P", "E"], BUILTIN_SCOPE, "fixed"),
        (["F", "P", "F", "F"], BUILTIN_SCOPE, "regressed"),
        (["F", "P", "F", "P"], BUILTIN_SCOPE, "fixed"),
        (["F", "P"], HistoryScope("builtin", last_run_id=1), "reproduced"),
        (["F", "PFP", "PE", "P-"], BUILTIN_SCOPE, "reproduced"),
        (["PFP", ("PP", SAME_CONFIGURATION)], BUILTIN_SCOPE, "reproduced"),
        (["PFP", ("PP", SAME_CONFIGURATION), ("P", SAME_CONFIGURATION)], BUILTIN_SCOPE, "fixed"),
        (["F", ("P", {"inputs_digest": "1"})], BUILTIN_SCOPE, "reproduced"),
        (["F", ("P", {"reply_digests": ["1F"]})], BUILTIN_SCOPE, "reproduced"),
        (["F", ("P", {"inputs_digest": "1"}), ("P", {"reply_digests": ["2P"]})], BUILTIN_SCOPE, "reproduced"),
        (
            ["F", ("P", {"inputs_digest": "1"}), ("PPPPP", {"reply_digests": ["2P"] * 5})],
            BUILTIN_SCOPE,
            "fixed",
        ),
        ([("P", FIN), "F", "P", ("P", FIN | {"reply_digests": ["1P"]})], FIN_SCOPE, "not_reproduced"),
        ([("F", {"revision": 9}), "P"], BUILTIN_SCOPE, "not_reproduced"),
        (["F", ("P", {"judged_from": 1})], BUILTIN_SCOPE, "not_reproduced"),
        (["F", "F", ("P", {"judged_from": 2}), ("P", {"judged_from": 3})], BUILTIN_SCOPE, "reproduced"),
        (["P", "P", ("F", {"judged_from": 1})], BUILTIN_SCOPE, "reproduced"),
        (["P", "P", ("F", {"judged_from": 1}), ("P", {"judged_from": 2})], BUILTIN_SCOPE, "fixed"),
        (["F", "P", ("F", {"judged_from": 1})], BUILTIN_SCOPE, "fixed"),
        (["F", "P", ("F", {"judged_from": 1})], HistoryScope("builtin", last_run_id=3), "reproduced"),
        (["F", ("P", IN_RELEASE)], BUILTIN_SCOPE, "reproduced"),
        (["F", ("P", IN_RELEASE), "F"], HistoryScope("builtin", RELEASE_BRANCH_ID), "fixed"),
        ([("F", FIN), "P"], BUILTIN_SCOPE, "not_reproduced"),
        (["F", ("P", FIN), "P"], FIN_SCOPE, "not_reproduced"),
        ([("F", FIN), ("P", FIN)], FIN_SCOPE, "confirmed"),
        (["F", ("P", IN_RELEASE), ("P", FIN)], FIN_SCOPE, "confirmed"),
        (["F", "P", ("F", FIN)], FIN_SCOPE, "reproduced"),
        (["F", "P", ("P", FIN), ("F", FIN)], FIN_SCOPE, "regressed"),
    ],
)
def test_the_replay_status_is_computed_from_the_run_history(runs, scope, expected):
    assert compute_replay_status({"failed"}, create_history(runs), scope) == expected


def test_a_replay_is_never_fixed_unless_the_original_reply_failed():
    history = create_history(["F", "P"])
    assert compute_replay_status({"passed", "unverifiable"}, history, BUILTIN_SCOPE) == "original_passes"
    assert compute_replay_status({"passed", "error"}, history, BUILTIN_SCOPE) is None
    assert compute_replay_status(set(), history, BUILTIN_SCOPE) is None


def create_assignment(author):
    return create_part(author, None, "assignment", assigned_to={"type": "team", "id": "5"})


@pytest.mark.parametrize(
    ("later_parts", "resolution", "expected"),
    [
        ([], None, None),
        ([], "confirmed_resolution", "none"),
        ([], "escalated", "unknown"),
        ([create_assignment("fin")], None, "team"),
        ([create_assignment("bot")], "escalated", "team"),
        ([create_assignment("teammate"), create_part("teammate", "Hi")], None, None),
        ([create_part("customer", "A person, please"), create_assignment("bot")], "escalated", None),
        (
            [create_part("customer", "No"), create_part("fin", "Sorry"), create_assignment("fin")],
            "escalated",
            "none",
        ),
    ],
)
def test_the_original_handoff_is_inferred_from_later_parts_and_the_resolution_state(
    later_parts, resolution, expected
):
    raw_conversation = create_raw_conversation(
        "Refund?", create_part("fin", "Soon."), *later_parts, ai_agent={"resolution_state": resolution}
    )
    assert (
        list_fin_replies(RawConversation.parse_payload(raw_conversation).to_conversation())[0].handoff
        == expected
    )


@pytest.mark.parametrize(
    ("note_text", "expected"),
    [
        ("Refunds", ("Refunds", "")),
        ("Refunds: Open at 9:30, see “Hours”", ("Refunds", "Open at 9:30, see “Hours”")),
        ("« Refunds » : cinq jours", ("Refunds", "cinq jours")),
        ("Refunds\n\nFirst: this.\nThen that.", ("Refunds", "First: this.\nThen that.")),
        ("billing: eu", ("billing: eu", "")),
        ("Billing: EU: VAT is included", ("Billing: EU", "VAT is included")),
        ("New：五天", ("New", "五天")),
    ],
)
def test_a_note_splits_into_an_eval_name_and_a_correction(note_text, expected):
    assert split_note(note_text, ["Refunds", "Billing", "Billing: EU"]) == expected
