"""The built-in agent, which approximates Fin from the team's configuration.

It chooses its steps through a JSON schema rather than through tool calls, which small models misuse. It has
no HTTP client, so a connector can only return a saved response.
"""

from collections.abc import Collection, Sequence
from functools import cache, reduce
from operator import or_
from typing import Any, Literal

from pydantic import Field, create_model

import prompts
from bot.llm.client import Model, StructuredOutput
from bot.llm.errors import ImagesUnsupportedError, ModelError
from bot.llm.messages import UserMessage
from bot.llm.usage import UsageTracker
from bot.retrieval.protocol import MAX_PASSAGES, Passage
from bot.simulation.agent_context import AgentContext
from bot.simulation.agents.protocol import AgentError, Compatibility, ImagesNotReadError
from bot.text.prompt_formatting import encode_json, format_message
from bot.text.punctuation import has_question_mark
from storage.domain.base import normalize_name
from storage.domain.configuration import Connector, Procedure, Skill
from storage.domain.messages import Translatable
from storage.domain.results import Event, Turn
from storage.domain.simulations import Simulation

MAX_STEPS = 6
_UNKNOWN_NAME_MESSAGES = {
    "procedure": Translatable("The agent model kept naming a procedure that does not exist. Run it again."),
    "skill": Translatable("The agent model kept naming a skill that does not exist. Run it again."),
    "connector": Translatable("The agent model kept naming a connector that does not exist. Run it again."),
}
MAX_UNKNOWN_NAMES = 3
STEP_FIELDS = {"procedure": "start_procedure", "skill": "use_skill", "connector": "call_connector"}


# The last step of a turn. prompts/agent.md defines the fields.
class Reply(StructuredOutput):
    reply: str
    sources: list[int] = Field(max_length=MAX_PASSAGES)
    ending: Literal["open", "resolved", "team", "workflow"]


@cache
def create_step_schema(kinds: tuple[str, ...]) -> Any:
    """Return a schema that allows either a reply or a step of one of `kinds`.

    The schema does not list the valid names of procedures, skills and connectors, so the caller validates
    them.
    """
    step_schemas = []
    for kind in kinds:
        fields: dict[str, Any] = {STEP_FIELDS[kind]: str, **({"inputs": str} if kind == "connector" else {})}
        step_schemas.append(create_model(STEP_FIELDS[kind], __base__=StructuredOutput, **fields))
    step_union: Any = reduce(or_, [Reply, *step_schemas])
    return create_model("Choice", __base__=StructuredOutput, need=str, step=step_union)


class BuiltinAgent:
    """An agent that prompts `model` with the guidance, tools and passages that are visible to the customer."""

    def __init__(self, model: Model) -> None:
        self._model = model

    async def check_compatibility(self, simulation: Simulation, agent_context: AgentContext) -> Compatibility:
        """Accept any simulation, unless an audience rule that affects it cannot be evaluated."""
        return Compatibility(agent_context.explain_unknown_visibility())

    async def generate_reply(
        self, agent_context: AgentContext, turns: Sequence[Turn], usage_tracker: UsageTracker
    ) -> Turn:
        """Call the model repeatedly, applying each step that it chooses, until it replies or hands off."""
        empty_reply_count = 0
        try:
            state = _AgentTurnState(
                agent_context, turns, await agent_context.find_passages(turns, usage_tracker)
            )
            while True:
                schema = state.get_step_schema()
                message = UserMessage(state.build_user_prompt(), agent_context.images)
                response = await self._model.generate_output(
                    schema, state.system_prompt, [message], usage_tracker
                )
                step = response if isinstance(response, Reply) else response.step
                if not isinstance(step, Reply):
                    state.apply_step(step)
                elif step.reply.strip() or step.ending in ("team", "workflow"):
                    return state.create_turn(step)
                elif (empty_reply_count := empty_reply_count + 1) == 2:
                    raise AgentError(
                        Translatable("The agent model wrote an empty reply twice. Run it again.")
                    )
        except ImagesUnsupportedError as error:
            raise ImagesNotReadError(
                Translatable("The history has an image. {cause}", cause=error.message)
            ) from None
        except ModelError as error:
            raise AgentError(error.message) from None


class _AgentTurnState:
    """The inputs of one agent turn, and the steps that the model has taken in it so far."""

    def __init__(
        self, agent_context: AgentContext, turns: Sequence[Turn], passages: Sequence[Passage]
    ) -> None:
        self._agent_context, self._turns, self._passages = agent_context, turns, passages
        self._guidance = [
            rule for rule in agent_context.configuration.guidance if agent_context.is_visible(rule)
        ]
        self._procedures = self._get_visible_tools(agent_context.configuration.procedures)
        self._skills = self._get_visible_tools(agent_context.configuration.skills)
        self._connectors = self._get_visible_tools(agent_context.configuration.connectors)
        self._tool_names_by_kind: dict[str, Collection[str]] = {
            "procedure": self._procedures,
            "skill": self._skills,
            "connector": self._connectors,
        }
        self._steps: list[Event] = []
        self._corrections: list[str] = []
        self._exhausted_kinds: set[str] = set()
        self.system_prompt = self._build_system_prompt()

    def _get_visible_tools[Tool: (Procedure, Skill, Connector)](
        self, tools: Sequence[Tool]
    ) -> dict[str, Tool]:
        return {tool.name: tool for tool in tools if self._agent_context.is_visible(tool)}

    def _build_system_prompt(self) -> str:
        """Return the system prompt. It omits the conversation, so a provider can cache it across trials."""
        has_tools = self._procedures or self._skills or self._connectors
        return _join_sections(
            prompts.load_prompt("agent"),
            prompts.load_prompt("agent_steps") if has_tools else "",
            _format_list_section("Guidance", [rule.text for rule in self._guidance]),
            _format_list_section(
                "Procedures",
                [
                    f"{encode_json(procedure.name)}: {procedure.when}"
                    for procedure in self._procedures.values()
                ],
            ),
            _format_list_section(
                "Skills", [f"{encode_json(skill.name)}: {skill.when}" for skill in self._skills.values()]
            ),
            _format_list_section(
                "Connectors",
                [
                    f"{encode_json(connector.name)}, with inputs ({', '.join(connector.inputs)}): {connector.description}"
                    for connector in self._connectors.values()
                ],
            ),
            prompts.load_prompt("agent_email") if self._agent_context.channel == "email" else "",
        )

    @property
    def _active_procedure(self) -> Procedure | None:
        events = [*(event for turn in self._turns for event in turn.events or ()), *self._steps]
        name = next((event.name for event in reversed(events) if event.type == "procedure"), "")
        return self._procedures.get(name)

    def get_step_schema(self) -> Any:
        """Return the schema of the next step: a reply, or any kind of step that is still allowed."""
        kinds = tuple(
            kind
            for kind, tools in self._tool_names_by_kind.items()
            if tools and kind not in self._exhausted_kinds
        )
        return create_step_schema(kinds) if kinds and len(self._steps) < MAX_STEPS else Reply

    def build_user_prompt(self) -> str:
        """Return the user message: the time, the customer, the conversation, the passages and this turn's steps."""
        agent_context, customer = self._agent_context, self._agent_context.customer
        customer_details = {
            **(
                customer.model_dump(include={"name", "email", "company", "tags"}, exclude_defaults=True)
                if customer
                else {}
            ),
            **agent_context.attributes,
        }
        passage_lines = [
            f"[{source_number}] {encode_json(passage.article.title)}: {encode_json(passage.text)}"
            for source_number, passage in enumerate(self._passages, 1)
        ]
        transcript_lines = list(map(format_message, agent_context.initial_messages))
        for turn in self._turns:
            transcript_lines += [*self._format_steps(turn.events or ()), format_message(turn)]
        *earlier_lines, last_line = transcript_lines
        # The passages change with every question, so they follow the prefix that a provider can cache.
        return _join_sections(
            f"Now: {agent_context.time:%A %d %B %Y, %H:%M %Z}"
            + (f"\nBrand: {encode_json(agent_context.brand)}" if agent_context.brand else ""),
            f"About the customer: {encode_json(customer_details)}" if customer_details else "",
            "Conversation so far:\n" + "\n".join(earlier_lines) if earlier_lines else "",
            "Articles:\n" + ("\n".join(passage_lines) or prompts.load_prompt("agent_no_articles")),
            "\n".join([last_line, *self._format_steps(self._steps), *self._corrections]),
            prompts.load_prompt("agent_after_steps") if self._steps else "",
        )

    def _format_steps(self, events: Sequence[Event]) -> list[str]:
        templates = {
            "procedure": "You started the procedure {}. Its steps: {}",
            "skill": "You use the skill {}: {}",
            "connector": "You called {}: {}",
        }
        return [
            templates[event.type].format(encode_json(event.name), encode_json(event.detail))
            for event in events
            if event.type in templates
        ]

    def apply_step(self, step: Any) -> None:
        """Record `step` as an event, or add a correction to the prompt if it names an unknown tool.

        Raise AgentError after MAX_UNKNOWN_NAMES corrections.
        """
        kind, requested_name = next(
            (step_kind, getattr(step, field_name))
            for step_kind, field_name in STEP_FIELDS.items()
            if hasattr(step, field_name)
        )
        name = next(
            (
                tool_name
                for tool_name in self._tool_names_by_kind[kind]
                if normalize_name(tool_name) == normalize_name(requested_name)
            ),
            None,
        )
        if name is None:
            self._corrections.append(
                f"There is no {kind} {encode_json(requested_name)}. The names are: {encode_json(list(self._tool_names_by_kind[kind]))}"
            )
            if len(self._corrections) == MAX_UNKNOWN_NAMES:
                raise AgentError(_UNKNOWN_NAME_MESSAGES[kind])
            return
        if kind == "procedure":
            event = Event(type="procedure", name=name, detail=list(self._procedures[name].steps))
        elif kind == "skill":
            event = Event(type="skill", name=name, detail=self._skills[name].instructions)
        else:
            overrides = {
                normalize_name(key): response
                for key, response in self._agent_context.connector_responses.items()
            }
            response = overrides.get(normalize_name(name), self._connectors[name].response)
            event = Event(type="connector", name=name, detail={"inputs": step.inputs, "response": response})
        active_procedure = self._active_procedure
        is_repeated = event in self._steps or (
            event.type == "procedure" and active_procedure and active_procedure.name == name
        )
        # A turn may start only one procedure. A second start would wrongly pass a procedure_switched check.
        if is_repeated or event.type == "procedure":
            self._exhausted_kinds.add(event.type)
        if not is_repeated:
            self._steps.append(event)

    def create_turn(self, reply: Reply) -> Turn:
        """Return the finished turn, with events for the guidance, the steps and the cited passages."""
        cited_passages = [
            passage
            for source_number, passage in enumerate(self._passages, 1)
            if source_number in reply.sources
        ]
        events = (
            *(Event(type="guidance", name=rule.title) for rule in self._guidance if not self._turns),
            *self._steps,
            *(
                Event(type="source", name=passage.article.title, detail=passage.text)
                for passage in cited_passages
            ),
        )
        messages = self._agent_context.get_messages(self._turns)
        could_be_confirmed = any(message.role == "agent" for message in messages) and not has_question_mark(
            messages[-1].text
        )
        return Turn(
            role="agent",
            text=reply.reply.strip(),
            events=events,
            handoff=reply.ending if reply.ending in ("team", "workflow") else None,
            # A resolution needs the customer's confirmation, and a reply with a question leaves the conversation open.
            resolved=reply.ending == "resolved" and could_be_confirmed and not has_question_mark(reply.reply),
        )


def _format_list_section(title: str, items: Sequence[str]) -> str:
    return f"{title}:\n" + "\n".join(f"- {item}" for item in items) if items else ""


def _join_sections(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))
