"""Loads the data that the simulation editor shows beside its form."""

from dataclasses import dataclass, field

from bot.runs.display_names import load_display_name
from bot.runs.replay_status import ReplayState, load_replay_state
from bot.services.context import Context
from bot.simulation.audiences import depends_on_conversation
from storage import changes, documents, trials
from storage.domain.configuration import Audience
from storage.domain.documents import Change, Document
from storage.domain.simulations import Simulation

MAX_TRIALS_PER_AGENT = 20
MAX_PENDING_CHANGES = 5


@dataclass(frozen=True)
class SimulationEditorData:
    """The names that a simulation can refer to and, if it is saved, its history and state.

    `names` maps a document kind to names by key. `audience_names` omits the audiences that depend on a
    conversation, because a customer search cannot evaluate them.
    """

    names: dict[str, dict[str, str]]
    audience_names: list[str]
    display_name: str | None = None
    trial_history: list[trials.TrialHistoryEntry] = field(default_factory=list)
    pending_changes: list[Change] = field(default_factory=list)
    replay_state: ReplayState | None = None


async def load_simulation_editor(ctx: Context, document: Document[Simulation] | None) -> SimulationEditorData:
    """Return the data for editing `document`, or a new simulation if it is None."""
    async with ctx.db.connection() as connection:
        names: dict[str, dict[str, str]] = {
            kind: await documents.get_names_by_key(connection, kind)
            for kind in ("eval", "brand", "procedure", "connector")
        }
        audiences = await documents.find_documents(connection, Audience)
        audience_names = [
            audience.name for audience in audiences if not depends_on_conversation(audience.body)
        ]
        if document is None:
            return SimulationEditorData(names, audience_names)
        return SimulationEditorData(
            names,
            audience_names,
            display_name=await load_display_name(connection, document.key, document.body),
            trial_history=await trials.list_history(connection, document.key, limit=MAX_TRIALS_PER_AGENT),
            pending_changes=await changes.list_recent_changes(
                connection, "pending", document_key=document.key, limit=MAX_PENDING_CHANGES
            ),
            replay_state=await load_replay_state(connection, document),
        )
