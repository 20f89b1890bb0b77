"""The intents: typed requests to Operator, produced by the command patterns or by the model.

The `do` field identifies the action. An empty name refers to the item that the thread last showed. These
classes are sent to the model as a JSON schema, so their names, fields and docstrings are part of the prompt.
"""

from typing import Literal

from bot.llm.client import StructuredOutput

ExpectedHandoff = Literal["", "none", "team", "workflow"]
CheckKind = Literal[
    "reply", "reply_contains", "reply_excludes", "procedure", "procedure_switch", "skill", "connector"
]
SimulationField = Literal[
    "title",
    "first_message",
    "follow_up",
    "customer",
    "brand",
    "channel",
    "time",
    "max_replies",
    "attribute",
    "connector_response",
    "require",
    "eval",
]


class FromConversation(StructuredOutput):
    do: Literal["simulate_conversation"]
    eval: str
    ending: ExpectedHandoff


class AddReply(StructuredOutput):
    do: Literal["add_fin_reply"]
    eval: str


class FromDescription(StructuredOutput):
    do: Literal["simulate_description"]
    first_message: str
    check: str
    eval: str


class SetEnding(StructuredOutput):
    do: Literal["set_ending"]
    ending: ExpectedHandoff
    simulation: str


class AddCheck(StructuredOutput):
    do: Literal["add_check"]
    kind: CheckKind
    text: str
    simulation: str


class ChangeCheck(StructuredOutput):
    do: Literal["change_check"]
    old: str
    new: str
    simulation: str


class RemoveCheck(StructuredOutput):
    do: Literal["remove_check"]
    old: str
    simulation: str


class SetField(StructuredOutput):
    do: Literal["set_field"]
    field: SimulationField
    value: str
    simulation: str


class RenameEval(StructuredOutput):
    do: Literal["rename_eval"]
    name: str
    new_name: str


# An action whose only argument is the name or id of its target.
class Named(StructuredOutput):
    do: Literal[
        "create_eval",
        "delete_eval",
        "delete_simulation",
        "create_release",
        "compare_release",
        "unschedule",
        "show",
        "publish",
        "why_failed",
        "fix",
        "undo",
        "cancel_run",
        "judge_again",
    ]
    name: str


class Run(StructuredOutput):
    do: Literal["run"]
    name: str
    release: str


class EditContent(StructuredOutput):
    do: Literal["edit_article", "edit_guidance"]
    title: str
    text: str
    release: str


class Schedule(StructuredOutput):
    do: Literal["schedule"]
    name: str


class FindCustomer(StructuredOutput):
    do: Literal["find_customer"]
    text: str
    audience: str


# An action without arguments. "other" means that the request was not understood.
class Plain(StructuredOutput):
    do: Literal[
        "list_evals",
        "list_pending",
        "list_history",
        "list_runs",
        "list_releases",
        "list_schedules",
        "worst_answers",
        "sign_in",
        "help",
        "other",
    ]


EditIntent = SetEnding | AddCheck | ChangeCheck | RemoveCheck | SetField
Intent = (
    FromConversation
    | AddReply
    | FromDescription
    | EditIntent
    | RenameEval
    | Named
    | Run
    | EditContent
    | Schedule
    | FindCustomer
    | Plain
)


# The model's complete response to a request.
class Understood(StructuredOutput):
    gist: str  # A small model selects the intent more accurately after it paraphrases the request.
    intent: Intent
