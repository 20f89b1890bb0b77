"""The parts of a card that show a replay's status."""

from collections.abc import Iterator, Sequence

from bot.runs import replay_status_text
from bot.runs.replay_status import ReplayState
from bot.views import formatters
from bot.views.action_payloads import CorrectReplayPayload, RunPayload
from bot.views.blocks import Aside, Block, Control, Paragraph
from bot.views.cards.agent_controls import AGENT_LABELS
from bot.views.cards.context import CardContext
from storage.domain.agents import get_agent_name
from storage.domain.base import shorten_text
from storage.domain.messages import Translatable

MAX_SOURCES = 5


def render_replay_status(card_context: CardContext, state: ReplayState | None) -> Iterator[Block]:
    """Yield the blocks that show a replay's status, or nothing if `state` is None or the replay was erased.

    The details are the status for each agent, the first check that the original reply fails, and, if the
    failure was not reproduced, the sources that Fin used.
    """
    if state is None or state.simulation.erased:
        return
    translator, replay = card_context.translator, state.simulation.replay
    yield Paragraph(text=translator.localize(replay_status_text.describe_state(state)), strong=True)
    lines = [
        translator.format_labeled_text(get_agent_name(agent), replay_status_text.get_label(status))
        for agent, status in state.statuses_by_agent
    ]
    lines += [
        translator.translate(
            "The original fails: {check}",
            check=shorten_text(formatters.format_check_label(translator, failure), 200),
        )
        for failure in state.original_failures[:1]
    ]
    if replay and state.status == "not_reproduced":
        titles = translator.format_list(source.title for source in replay.original_sources[:MAX_SOURCES])
        lines.append(
            translator.translate(
                "Sources that Fin used: {titles}", titles=titles or Translatable("none recorded")
            )
        )
    if lines:
        yield Aside(text="\n".join(lines))


def prefix_replay_status(card_context: CardContext, state: ReplayState | None, text: str) -> str:
    """Return `text` prefixed with the replay's status, or unchanged if `state` is None or the replay was erased."""
    if state is None or state.simulation.erased:
        return card_context.translator.localize(text)
    return " · ".join(
        map(card_context.translator.localize, [replay_status_text.get_label(state.status), text])
    )


def create_next_step_button(
    card_context: CardContext,
    simulation_key: str,
    state: ReplayState | None,
    pending_change_id: int | None = None,
    *,
    run_buttons: Sequence[Control] = (),
) -> Control | None:
    """Return the button for the next step that the replay's status suggests, or None.

    The button that runs on the real Fin is omitted if the replay is pending or `run_buttons` already has
    one.
    """
    if state and state.status == "original_passes":
        return card_context.create_button(
            replay_status_text.CORRECTION_QUESTION,
            CorrectReplayPayload(change_id=pending_change_id or 0, simulation_key=simulation_key),
        )
    if state and state.can_offer_real_fin and not pending_change_id:
        payload = RunPayload(eval=state.simulation.eval, only=simulation_key, agent="fin")
        if all(RunPayload.parse_value(button.value).agent != payload.agent for button in run_buttons):
            return card_context.create_button(AGENT_LABELS["fin"], payload)
    return None
