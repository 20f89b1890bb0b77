"""The exported results of runs, and their JSON, CSV, JUnit and Markdown renderers."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from xml.etree import ElementTree

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from storage.domain.base import Model
from storage.domain.results import (
    CheckResult,
    Event,
    ModelRole,
    ReplayStatus,
    TerminationReason,
    Usage,
    Verdict,
)
from storage.domain.simulations import Role


# One message of a trial's transcript. The class name is part of the public API schema.
class Said(Model):
    role: Role
    text: str
    frozen: bool = Field(False, description="Part of a replay's history")
    events: tuple[Event, ...] = ()


class ReplayFields(Model):
    """Only a replay has these keys."""

    replay_status: ReplayStatus | None = Field(
        None, description="Null while the original's verdict is unknown"
    )
    replay_summary: str | None = Field(None, description="The status in plain words")

    # A return annotation would replace the model's JSON schema.
    @model_serializer(mode="wrap")
    def _omit_unless_replay(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        omitted_keys = () if self.replay_summary else ReplayFields.model_fields
        return {key: value for key, value in serialize(self).items() if key not in omitted_keys}


class TrialResult(ReplayFields):
    id: int
    eval: str
    simulation: str
    title: str
    verdict: Verdict | None
    ending: TerminationReason | None
    reason: str
    messages: tuple[Said, ...]
    checks: tuple[CheckResult, ...]
    audiences: tuple[str, ...]
    not_honoured: tuple[str, ...]
    transcript_removed: bool = Field(
        False, description="If so, `messages` holds only the simulation's opening"
    )

    @property
    def failure_reasons(self) -> list[str]:
        """The reasons that this trial did not pass: its own reason, or one for each check that did not pass."""
        check_reasons = [
            f"{check.kind} “{check.subject}”: {check.reason}"
            for check in self.checks
            if check.verdict != "passed"
        ]
        return (
            [self.reason]
            if self.reason and not (self.transcript_removed and check_reasons)
            else check_reasons
        )


class SimulationResult(ReplayFields):
    id: str
    eval: str
    title: str = Field(description="Unique in its Eval")
    test_name: str = Field("", description="Its name in JUnit: unique in its Eval, and the same in every run")
    verdict: Verdict | None
    previous: Verdict | None = Field(
        description="Its result on main before this run: the last graded one, if this one is graded"
    )
    trials: int
    passed: int
    pass_rate: float | None
    interval: tuple[float, float]
    pass_k: dict[int, float] = Field(description="By k: the chance that k trials in a row all pass")
    flaky: bool


class RunResult(Model):
    id: int
    eval: str
    status: str
    release: str | None
    agent: str
    models: dict[ModelRole, str]
    notice: str | None = Field(None, description="What to read before the verdicts")
    caveat: str | None
    started_at: datetime
    seconds: float | None
    usage: dict[ModelRole, Usage]


class Results(Model):
    """`totals` counts simulations. With repeats, each counts once, by its overall verdict."""

    totals: dict[Verdict, int]
    runs: tuple[RunResult, ...]
    simulations: tuple[SimulationResult, ...]
    trials: tuple[TrialResult, ...]

    @property
    def notices(self) -> list[str]:
        """The distinct notices of the runs."""
        return list(dict.fromkeys(run.notice for run in self.runs if run.notice))

    def get_notice(self, eval_name: str) -> str | None:
        """Return the notice of the run of the Eval `eval_name`, or None."""
        return next((run.notice for run in self.runs if run.eval == eval_name), None)

    @property
    def exit_code(self) -> int:
        """1 if any simulation failed, 2 if no trial could be run, 0 if all passed, and otherwise 3."""
        if self.totals["failed"]:
            return 1
        if all(trial.ending == "not_played" and trial.verdict == "unverifiable" for trial in self.trials):
            return 2
        return 0 if self.totals["passed"] == len(self.simulations) else 3

    def list_failure_reasons(self, simulation: SimulationResult) -> list[str]:
        """Return the distinct failure reasons of the trials of `simulation`, or [] if it passed."""
        if simulation.verdict == "passed":
            return []
        return list(
            dict.fromkeys(
                reason
                for trial in self.trials
                if trial.simulation == simulation.id
                for reason in trial.failure_reasons
            )
        )


def render_json(results: Results) -> str:
    """Render `results` as indented JSON."""
    return results.model_dump_json(indent=2) + "\n"


def _escape_csv_formula(cell: object) -> str:
    """Return `cell` as text, prefixed with an apostrophe if a spreadsheet would evaluate it as a formula."""
    text = "" if cell is None else str(cell)
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@＝＋－＠") or text[:1] in tuple("\t\r\n") else text


def render_csv(results: Results) -> str:
    """Render `results` as CSV, one row per check. Every cell is quoted, so that no other delimiter can split it."""
    output = io.StringIO()
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    writer.writerow(
        [
            "eval",
            "trial",
            "title",
            "verdict",
            "ending",
            "check",
            "subject",
            "check_verdict",
            "reason",
            "evidence",
            "last_reply",
            "notice",
            "replay_status",
        ]
    )
    for trial in results.trials:
        last_reply = next(
            (
                message.text
                for message in reversed(trial.messages)
                if message.role == "agent" and not message.frozen
            ),
            "",
        )
        check_rows: Sequence[tuple[object, ...]] = [
            (check.kind, check.subject, check.verdict, check.reason, check.evidence) for check in trial.checks
        ]
        for check_cells in check_rows or [("", "", "", trial.reason, "")]:
            writer.writerow(
                map(
                    _escape_csv_formula,
                    (
                        trial.eval,
                        trial.id,
                        trial.title,
                        trial.verdict,
                        trial.ending,
                        *check_cells,
                        last_reply,
                        results.get_notice(trial.eval),
                        trial.replay_status,
                    ),
                )
            )
    return "\ufeff" + output.getvalue()  # the byte order mark makes Excel read the file as UTF-8


def _strip_invalid_xml(text: str) -> str:
    """Remove the characters that XML 1.0 forbids from `text`."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", text)


def render_junit(results: Results) -> str:
    """Render `results` as JUnit XML. An unverifiable simulation is `skipped`, so that it is counted separately."""
    tags_by_verdict = {"failed": "failure", "error": "error", "unverifiable": "skipped", None: "error"}
    root = ElementTree.Element("testsuites")
    for run in results.runs:
        run_simulations = [simulation for simulation in results.simulations if simulation.eval == run.eval]
        result_tags = [tags_by_verdict.get(simulation.verdict) for simulation in run_simulations]
        counts = {
            "tests": len(run_simulations),
            "failures": result_tags.count("failure"),
            "errors": result_tags.count("error"),
            "skipped": result_tags.count("skipped"),
        }
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            {name: str(count) for name, count in counts.items()},
            name=_strip_invalid_xml(run.eval),
            time=f"{run.seconds or 0:.3f}",
        )
        ElementTree.SubElement(
            ElementTree.SubElement(suite, "properties"),
            "property",
            name="agent",
            value=_strip_invalid_xml(run.agent),
        )
        for simulation, result_tag in zip(run_simulations, result_tags, strict=True):
            test_case = ElementTree.SubElement(
                suite,
                "testcase",
                classname=_strip_invalid_xml(run.eval),
                name=_strip_invalid_xml(simulation.test_name or simulation.title),
            )
            if simulation.replay_summary:
                status = simulation.replay_status or "unknown"
                properties = ElementTree.SubElement(test_case, "properties")
                ElementTree.SubElement(properties, "property", name="replay_status", value=status)
            if result_tag:
                failure_text = _strip_invalid_xml(
                    "\n".join(filter(None, [run.notice, *results.list_failure_reasons(simulation)]))
                )
                ElementTree.SubElement(
                    test_case, result_tag, message=failure_text.partition("\n")[0]
                ).text = failure_text
            if simulation.replay_summary:
                ElementTree.SubElement(test_case, "system-out").text = simulation.replay_summary
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=False) + "\n"


def _escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown syntax escaped."""
    return re.sub(r"([\\`*_\[\]<>|&~!#@:])", r"\\\1", " ".join(text.split()))


def render_markdown(results: Results) -> str:
    """Render `results` as Markdown, with one table per run."""
    lines = [f"**{_escape_markdown(notice)}**\n" for notice in results.notices]
    totals = ", ".join(f"**{count}** {verdict}" for verdict, count in results.totals.items())
    lines.append(f"Simulations: {totals}")
    for run in results.runs:
        lines += [
            "",
            f"### {_escape_markdown(run.eval)}" + f" ({run.status})" * (run.status != "finished"),
            "",
            _escape_markdown(f"On {run.release or 'main'}, against {run.agent}. {run.caveat or ''}"),
            "",
        ]
        lines += ["| Simulation | Verdict | Trials passed | Why |", "|---|---|---|---|"]
        lines += [
            f"| {_escape_markdown(simulation.title)} | {simulation.verdict or 'running'} | {simulation.passed} of {simulation.trials} | {_escape_markdown(' '.join([simulation.replay_summary or '', *results.list_failure_reasons(simulation)]))} |"
            for simulation in results.simulations
            if simulation.eval == run.eval
        ]
    return "\n".join(lines) + "\n"


# By file extension: the writer and the media type.
WRITERS: dict[str, tuple[Callable[[Results], str], str]] = {
    "json": (render_json, "application/json"),
    "csv": (render_csv, "text/csv"),
    "xml": (render_junit, "application/xml"),
    "md": (render_markdown, "text/markdown"),
}
