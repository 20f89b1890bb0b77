"""The erasure rules of each table. `erasure.apply_policies` applies them in order.

Every table needs an entry, and every text, JSON or binary column needs a rule that names it. A test compares
the rules with the migrated database.
"""

from functools import partial

from storage import erasure_matching as matching
from storage.erasure_rules import DeleteRows, ErasureRule, Exempt, Overwrite, Redact
from storage.retention import HAS_TRANSCRIPT_DATA, TRANSCRIPT_FREE_RESULT

_exempt_identifiers = partial(Exempt, "Ids, request keys and digests")
_exempt_constants = partial(Exempt, "Values that the code or the settings define")
_exempt_team_data = partial(
    Exempt, "A teammate's identity, or a name that the team gave to an Eval or a Release"
)

# Checks, titles and follow-up instructions are removed too: any of them may quote the conversation.
_ERASED_REPLAY = """CASE WHEN body IS NOT NULL THEN jsonb_build_object(
    'eval', eval,
    'replay', jsonb_strip_nulls(jsonb_build_object(
        'conversation', conversation, 'part', body -> 'replay' -> 'part', 'history', '[]'::jsonb, 'erased', true))
) END"""
_ERASED_CUSTOMER = "CAST(:erased_customer AS text)"
_IS_UNUSED_IMAGE = """sha256 = ANY(:image_digests) AND NOT EXISTS (
    SELECT FROM revisions, jsonb_array_elements(body -> 'replay' -> 'images') image
    WHERE conversation IS NOT NULL AND key <> ALL(:replay_keys) AND image ->> 'sha256' = images.sha256)"""


def _replace_result(condition: str, result_parameter: str) -> Overwrite:
    return Overwrite(
        condition,
        {
            "result": f"CAST(CAST(:{result_parameter} AS text) AS jsonb)",
            "verdict": "'unverifiable'",
            "progress": "'[]'",
            "marked_wrong": "'{}'",
            "finished_at": "coalesce(finished_at, now())",
        },
    )


POLICIES: dict[str, list[ErasureRule]] = {
    "branches": [
        _exempt_team_data(["name", "author"]),
        _exempt_constants(["status"]),
        Overwrite("id = ANY(:draft_branch_ids)", {"version": "version + 1"}),
    ],
    "changes": [
        _exempt_team_data(["author", "decided_by", "origin"]),
        _exempt_constants(["status"]),
        _exempt_identifiers(["simulation_order"]),
        # The request key of a replay that was added from the Inbox contains the text of the tag or note.
        Overwrite("id = ANY(:change_ids) AND request_key LIKE 'gesture:%'", {"request_key": "NULL"}),
        Overwrite("id = ANY(:change_ids)", {"warnings": "'[]'"}),
        Redact("warnings", matching.drop_matching_items),
    ],
    "revisions": [
        _exempt_constants(["kind"]),
        _exempt_identifiers(["key", "eval", "conversation"]),
        Exempt("PostgreSQL recomputes it from `body`", ["search_text"]),
        Overwrite(
            "kind = 'simulation' AND key = ANY(:replay_keys)",
            {"name": ":erased_title", "body": _ERASED_REPLAY},
        ),
        Overwrite(
            "kind = 'simulation' AND id = ANY(:customer_revision_ids)",
            {"body": f"body || jsonb_build_object('customer', {_ERASED_CUSTOMER})"},
        ),
        Overwrite(
            "kind = 'customer' AND id = ANY(:customer_revision_ids)",
            {
                "name": _ERASED_CUSTOMER,
                "body": f"CASE WHEN body IS NOT NULL THEN jsonb_build_object('name', {_ERASED_CUSTOMER}) END",
            },
        ),
        Overwrite("id = ANY(:draft_revision_ids)", {"name": ":erased_draft_name", "body": "NULL"}),
    ],
    "heads": [DeleteRows("revision = ANY(:draft_revision_ids)", []), _exempt_identifiers(["kind", "key"])],
    "simulation_positions": [_exempt_identifiers(["key"])],
    "configurations": [_exempt_identifiers(["digest"])],
    # This cache is keyed by content digest. An erased draft's row cannot be identified, so all are deleted.
    "article_postings": [
        DeleteRows("cardinality(CAST(:draft_revision_ids AS bigint[])) > 0", ["postings"]),
        _exempt_identifiers(["digest"]),
    ],
    "runs": [
        _exempt_team_data(["eval_name", "release", "requested_by"]),
        _exempt_identifiers(["eval", "configuration", "prompts", "request_key"]),
        _exempt_constants(["agent", "models", "judge_version", "status", "totals"]),
    ],
    "trials": [
        _exempt_identifiers(["key"]),
        _exempt_constants(["usage"]),
        _replace_result("id = ANY(:draft_trial_ids) AND verdict IS NULL", "erased_draft_result"),
        Overwrite(
            f"id = ANY(:draft_trial_ids) AND {HAS_TRANSCRIPT_DATA}", {"result": TRANSCRIPT_FREE_RESULT}
        ),
        _replace_result("id = ANY(:trial_ids)", "erased_customer_result"),
        _replace_result("key = ANY(:replay_keys)", "erased_replay_result"),
    ],
    "current_results": [
        _exempt_identifiers(["key", "configuration"]),
        _exempt_constants(["agent", "verdict"]),
    ],
    "criterion_analyses": [
        DeleteRows("criterion_md5 = ANY(:criterion_digests)", ["analysis"]),
        _exempt_identifiers(["key", "criterion_md5"]),
    ],
    "original_verdicts": [
        DeleteRows("key = ANY(:replay_keys)", ["result"]),
        _exempt_identifiers(["key", "digest"]),
    ],
    "comparisons": [_exempt_identifiers(["pairs", "request_key"]), _exempt_constants(["status"])],
    "fixes": [
        _exempt_team_data(["requested_by"]),
        _exempt_identifiers(["request_key"]),
        Redact("failure_reason", matching.replace_if_matching),
        Overwrite(
            "id = ANY(:fix_ids)",
            {
                "status": "'abandoned'",
                "failure_reason": "CAST(CAST(:erased_fix_reason AS text) AS jsonb)",
            },
        ),
    ],
    "conversations": [
        DeleteRows("id = ANY(:conversation_ids)", ["body"]),
        _exempt_identifiers(["id", "contact"]),
    ],
    "conversation_participants": [
        DeleteRows("conversation = ANY(:conversation_ids)", []),
        _exempt_identifiers(["conversation", "contact"]),
    ],
    "contact_aliases": [_exempt_identifiers(["digest", "contact"])],
    "tombstones": [_exempt_constants(["kind"]), _exempt_identifiers(["id"])],
    "deliveries": [
        _exempt_identifiers(["key"]),
        Exempt("A teammate's Slack message, which is cleared as soon as it is answered", ["payload"]),
    ],
    "bookmarks": [Exempt("Ids, and the name of an Eval or its digest", ["name"])],
    "contact_states": [_exempt_identifiers(["id", "merged_into"])],
    "erasure_requests": [_exempt_constants(["kind", "status"]), _exempt_identifiers(["intercom_id"])],
    "threads": [Redact("state", matching.redact_thread), _exempt_identifiers(["key"])],
    "cards": [
        Redact("content", matching.clear_if_matching),
        _exempt_identifiers(["channel", "ts", "card_reference", "thread_ts", "digest"]),
        _exempt_constants(["language"]),
    ],
    "images": [
        DeleteRows(_IS_UNUSED_IMAGE, ["data"]),
        _exempt_identifiers(["sha256"]),
        _exempt_constants(["media_type"]),
    ],
    "fin_turns": [_exempt_identifiers(["conversation"])],
    "fin_events": [
        DeleteRows(
            "split_part(conversation, '-', 3) = ANY(CAST(CAST(:trial_ids AS bigint[]) AS text[]))",
            ["identity", "body"],
        ),
        _exempt_identifiers(["conversation"]),
    ],
    "credentials": [
        _exempt_identifiers(["hash"]),
        _exempt_constants(["kind", "scopes"]),
        _exempt_team_data(["actor"]),
    ],
    "alembic_version": [_exempt_constants(["version_num"])],
    # Job arguments are ids, except the text of an Inbox note, which may be an error that quotes a customer.
    "procrastinate_jobs": [
        Overwrite(
            "task_name = 'add_inbox_note' AND args ->> 'conversation_id' = ANY(:affected_conversation_ids)",
            {"args": "args || jsonb_build_object('text', '')"},
        ),
        _exempt_constants(["queue_name", "task_name"]),
        _exempt_identifiers(["lock", "queueing_lock"]),
    ],
    "procrastinate_periodic_defers": [_exempt_constants(["task_name", "periodic_id"])],
    "procrastinate_events": [],
    "procrastinate_workers": [],
}
