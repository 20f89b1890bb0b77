"""Classifies free text as an intent with the operator model, which receives only the text that the teammate typed."""

import re

import prompts
from bot.llm.client import Model
from bot.llm.usage import UsageTracker
from bot.operator import command_patterns, typo_correction
from bot.operator.intents import AddCheck, FromConversation, Intent, Plain, SetEnding, Understood
from bot.text.prompt_formatting import encode_json
from storage.domain.base import normalize_name
from storage.domain.errors import UserError
from storage.domain.simulations import LITERAL_CHECK_KINDS

LINK_PLACEHOLDER = "[link]"  # Replaces each URL in the text that is sent to the model.
_NAME_FIELDS = ("name", "new_name", "simulation", "eval", "release", "audience")
# These actions take effect without a pending change. When the model selects one, the user has to confirm it,
# unless the message matches the action's pattern.
IMMEDIATE_ACTION_PATTERNS = {
    "run": r"(?<!the )(?<!that )(?<!this )(?<!last )\b(?:re-?)?run\b(?! #?\d+\W*$)|launch|kick off|execute|lanc|ex[ée]cut|tourner",
    "cancel_run": r"cancel|\bstop|abort|\bkill|annul|arr[êe]t|interromp",
    "compare_release": r"compar",
    "judge_again": r"judge|grade|jug",
    "fix": r"\bfix|repair|corrig|r[ée]par",
    "create_release": r"(?:create|new|start|open|cr[ée]|nouvel|ouvr).*release",
    "edit_article": r"release",
    "edit_guidance": r"release",
}
_ACTIONS_ON_A_RUN = {"cancel_run", "compare_release", "judge_again", "fix"}


async def classify_intent(model: Model, text: str) -> Intent:
    """Return the intent of `text`, from typo correction or else from `model`.

    Names that the model returns are cleared unless they occur in `text`. Raise UserError if the model returns
    a literal check whose text does not occur there.
    """
    if corrected_intent := typo_correction.parse_misspelled_command(text.replace(LINK_PLACEHOLDER, "")):
        return corrected_intent
    if model.name is None:
        return Plain(do="other")
    intent = (
        await model.generate_output(
            Understood, prompts.load_prompt("operator"), encode_json(text), UsageTracker()
        )
    ).intent
    if (
        isinstance(intent, AddCheck)
        and intent.kind in LITERAL_CHECK_KINDS
        and (LINK_PLACEHOLDER in intent.text or normalize_name(intent.text) not in normalize_name(text))
    ):
        raise UserError('Which exact text? Say: add a check that the reply contains "…", or excludes "…".')
    # Clear each name that does not occur in `text`, because the model invented it.
    names = {key: command_patterns.parse_name(value) for key, value in intent if key in _NAME_FIELDS}
    verified_fields: dict[str, str] = {
        key: name if normalize_name(name) in normalize_name(text) else "" for key, name in names.items()
    }
    if isinstance(intent, SetEnding):
        verified_fields["ending"] = intent.ending or command_patterns.parse_handoff(text)
    elif isinstance(intent, FromConversation) and intent.ending != command_patterns.parse_handoff(text):
        verified_fields["ending"] = ""
    return intent.model_copy(update=verified_fields)


def needs_confirmation(intent: Intent, text: str) -> bool:
    """Return whether `intent` takes effect immediately although `text` does not explicitly request that action."""
    mentioned_actions = {
        action
        for action, pattern in IMMEDIATE_ACTION_PATTERNS.items()
        if re.search(pattern, text, re.IGNORECASE)
    }
    # "Run" is also a noun, as in "grade that run again".
    return intent.do in IMMEDIATE_ACTION_PATTERNS and (
        intent.do not in mentioned_actions
        or (intent.do == "run" and bool(mentioned_actions & _ACTIONS_ON_A_RUN))
    )
