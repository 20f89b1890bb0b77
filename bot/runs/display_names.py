"""Display names that distinguish simulations whose titles or first messages are equal."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby

from storage import simulation_names
from storage.database import Connection
from storage.domain.base import normalize_name
from storage.domain.messages import Translatable
from storage.domain.simulations import Simulation


def get_qualified_name(simulation: Simulation, *extra_qualifiers: str) -> str:
    """Return the name with a qualifier that depends on no other simulation and on no database id.

    `extra_qualifiers` follow that qualifier.
    """
    qualifiers = [*_iterate_qualifiers(simulation), *extra_qualifiers]
    return Translatable("{name} ({details})", name=simulation.name, details=qualifiers)


def _iterate_qualifiers(simulation: Simulation) -> Iterable[str]:
    if simulation.replay is None:
        yield f"#{_compute_digest(simulation, {'checks', 'handoff', 'require'})}"
        return
    yield Translatable("conversation {conversation_id}", conversation_id=simulation.replay.conversation)
    roles = (role for role, _ in groupby(message.role for message in simulation.replay.history))
    if reply_index := sum(role == "agent" for role in roles):
        yield Translatable("reply {reply_number}", reply_number=reply_index + 1)


def _compute_digest(simulation: Simulation, excluded_fields: set[str]) -> str:
    fields = simulation.model_dump(mode="json", exclude_defaults=True, exclude={"eval", *excluded_fields})
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:6]


def _append_digest(simulation: Simulation, *extra_qualifiers: str) -> str:
    return get_qualified_name(simulation, f"#{_compute_digest(simulation, set())}", *extra_qualifiers)


def get_display_names(
    simulations: Mapping[str, Simulation], *, qualify_replays: bool = False
) -> dict[str, str]:
    """Return a name for each key of `simulations`, with the shortest qualifier that makes it unique.

    Simulations that are not replays may share a name if they are in different Evals. With `qualify_replays`,
    a replay is always qualified, so its name stays the same when another replay is added or removed.
    """
    names = {
        key: get_qualified_name(simulation) if qualify_replays and simulation.replay else simulation.name
        for key, simulation in simulations.items()
    }

    def find_collisions() -> Iterable[list[str]]:
        groups = defaultdict(list)
        for key, simulation in simulations.items():
            groups[normalize_name(names[key]), None if simulation.replay else simulation.eval].append(key)
        return [sorted(keys) for keys in groups.values() if len(keys) > 1]

    qualifiers: tuple[Callable[[Simulation], str], ...] = (get_qualified_name, _append_digest)
    for qualify in qualifiers:
        for keys in find_collisions():
            names |= {key: qualify(simulations[key]) for key in keys}
    for keys in find_collisions():  # exact copies
        names |= {
            key: _append_digest(simulations[key], Translatable("copy {index}", index=index))
            for index, key in enumerate(keys, 1)
        }
    return names


async def load_display_names(
    connection: Connection, simulations: Mapping[str, Simulation], *, qualify_replays: bool = False
) -> dict[str, str]:
    """Like `get_display_names`, and also distinct from the other simulations of their Evals on main."""
    same_name_simulations = await simulation_names.load_same_name_simulations(connection, simulations)
    names = get_display_names({**same_name_simulations, **simulations}, qualify_replays=qualify_replays)
    return {key: names[key] for key in simulations}


async def load_display_name(connection: Connection, key: str, simulation: Simulation) -> str:
    """Return a name for `simulation` that is distinct from those of the other simulations of its Eval on main."""
    return (await load_display_names(connection, {key: simulation}))[key]
