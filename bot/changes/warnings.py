"""Warnings about edits that are valid, but probably not what their author intended."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bot.changes.validation import load_names_after_edits
from bot.services.lookup import find_closest_name
from bot.simulation.history_images import explain_missing_image
from bot.text.quote_matching import find_literal
from storage import documents
from storage.database import Connection
from storage.domain.agents import get_capabilities
from storage.domain.base import normalize_name, shorten_text
from storage.domain.configuration import TargetedContent
from storage.domain.documents import CONFIGURATION_KINDS, DocumentBody, Edit
from storage.domain.kind_names import get_kind_name
from storage.domain.messages import Translatable, create_plural_message, join_messages
from storage.domain.simulations import ProcedureSwitched, ReplyCheck, ReplyContains, ReplyExcludes, Simulation
from storage.references import list_referring_simulations

MAX_WARNINGS = 20
MAX_NAMED_SIMULATIONS = 5
_STEP_KINDS = ("procedure", "skill", "connector")


def _iterate_references(body: DocumentBody | None) -> Iterator[tuple[str, str]]:
    """Yield the kind and name of each document that `body` refers to."""
    if isinstance(body, TargetedContent):
        yield from (("audience", name) for name in body.audiences)
    if isinstance(body, Simulation):
        yield from (("connector", name) for name in body.connector_responses)
        if body.brand and not body.replay:
            yield "brand", body.brand
        for check in body.checks:
            if isinstance(check, ProcedureSwitched):
                procedure_names = (check.procedure_switched.from_, check.procedure_switched.to)
                yield from (("procedure", name) for name in procedure_names if name)
            elif not isinstance(check, ReplyCheck | ReplyContains | ReplyExcludes):
                yield check.kind.removesuffix("_triggered"), check.subject


def _check_simulation(simulation: Simulation) -> Iterator[str]:
    """Yield a warning for each reason why `simulation` cannot pass."""
    if reason := explain_missing_image(simulation):
        yield Translatable("“{name}” will be unverifiable. {reason}", name=simulation.name, reason=reason)
    required_texts = [check.subject for check in simulation.checks if isinstance(check, ReplyContains)]
    for check in simulation.checks:
        if isinstance(check, ReplyExcludes) and find_literal(check.subject, required_texts):
            yield Translatable(
                "“{name}” cannot pass: its reply has to both contain and exclude “{text}”.",
                name=simulation.name,
                text=shorten_text(check.subject, 80),
            )


async def _warn_about_removed_names(connection: Connection, branch: int, edits: Sequence[Edit]) -> list[str]:
    """Return a warning for each procedure, skill, connector or brand that `edits` rename or delete while
    simulations still refer to it.
    """
    candidates = [edit for edit in edits if edit.kind in (*_STEP_KINDS, "brand") and edit.base]
    bases = await documents.load_revisions(connection, [edit.base for edit in candidates if edit.base])
    removed_names: dict[tuple[str, str], str] = {}
    for kind in {edit.kind for edit in candidates}:
        remaining_names = set(
            map(normalize_name, (await load_names_after_edits(connection, kind, branch, edits)).values())
        )
        removed_names |= {
            (kind, normalize_name(base.name)): base.name
            for base in bases.values()
            if base.kind == kind and normalize_name(base.name) not in remaining_names
        }
    if not removed_names:
        return []
    edited_keys = {edit.key for edit in edits}
    dependents = defaultdict(list)
    for document in await list_referring_simulations(connection, {kind for kind, _ in removed_names}):
        if document.key not in edited_keys:  # an edited simulation gets a separate warning
            for reference in {
                (kind, normalize_name(name)) for kind, name in _iterate_references(document.body)
            }:
                dependents[reference].append(Translatable("“{name}”", name=shorten_text(document.name, 60)))
    warnings: list[str] = []
    for (kind, normalized_name), name in removed_names.items():
        if names := dependents[kind, normalized_name]:
            joined_names = join_messages(", ", names[:MAX_NAMED_SIMULATIONS])
            if (extra_count := len(names) - MAX_NAMED_SIMULATIONS) > 0:
                joined_names = create_plural_message(
                    "{names} and {count} more", "{names} and {count} more", extra_count, names=joined_names
                )
            warnings.append(
                Translatable(
                    "After this change there is no {kind} called “{name}”. These simulations still name it, and may fail until they are updated: {simulations}.",
                    kind=get_kind_name(kind),
                    name=name,
                    simulations=joined_names,
                )
            )
    return warnings


async def collect_warnings(
    connection: Connection, agent: str, branch: int, edits: Sequence[Edit]
) -> list[str]:
    """Return at most MAX_WARNINGS warnings about applying `edits` to `branch`.

    They cover references to names that do not exist, simulations that cannot pass, and steps that `agent`
    cannot verify.
    """
    references = dict.fromkeys(reference for edit in edits for reference in _iterate_references(edit.body))
    if any(edit.kind == "audience" and edit.base for edit in edits):
        edited_keys = {edit.key for edit in edits}
        for kind in CONFIGURATION_KINDS:
            for row in await documents.list_audience_targets(connection, kind, branch):
                references |= {
                    ("audience", name): None for name in row.audiences if row.key not in edited_keys
                }
    warnings = [
        warning
        for edit in edits
        if isinstance(edit.body, Simulation)
        for warning in _check_simulation(edit.body)
    ]
    warnings += await _warn_about_removed_names(connection, branch, edits)
    names_by_kind: dict[str, dict[str, str]] = {}
    for kind, name in references:
        if kind in _STEP_KINDS and not get_capabilities(agent).reports_steps:
            warnings.append(
                Translatable(
                    "The real Fin cannot show or be given the {kind} “{name}”, so this will be unverifiable.",
                    kind=get_kind_name(kind),
                    name=name,
                )
            )
            continue
        if kind not in names_by_kind:
            names_by_kind[kind] = {
                normalize_name(existing_name): existing_name
                for existing_name in (await load_names_after_edits(connection, kind, branch, edits)).values()
            }
        # An external agent defines its own steps. Their names can be checked only if the workspace lists them.
        is_unverifiable = (
            kind in _STEP_KINDS
            and not get_capabilities(agent).uses_workspace_content
            and not names_by_kind[kind]
        )
        if normalize_name(name) not in names_by_kind[kind] and not is_unverifiable:
            closest_name = find_closest_name(name, names_by_kind[kind].values(), cutoff=0)
            warning = Translatable("There is no {kind} called “{name}”.", kind=get_kind_name(kind), name=name)
            if closest_name:
                suggestion = Translatable("The nearest is “{name}”.", name=closest_name)
                warning = join_messages(" ", [warning, suggestion])
            warnings.append(warning)
        if len(warnings) >= MAX_WARNINGS:
            break
    return warnings[:MAX_WARNINGS]
