"""The evidence packet: the journal and the probes, and nothing that the worker said."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from evoundo.evolution.budget import Part, fit, omitted
from evoundo.evolution.environment import as_secret_file
from evoundo.evolution.evolve.orders import ACTIONS, Instruction, Order
from evoundo.evolution.evolve.progress import Evaluation, Limits, Measurement, Progress, SavedRound
from evoundo.guard import journal
from evoundo.guard.harness import OpenHarness
from evoundo.model.entry import Entry
from evoundo.model.secrets import Secrets
from evoundo.model.text import shorten
from evoundo.model.verdict import Finding, Verdict
from evoundo.store import Store

_RECENT, _LISTED, _LONGEST_VALUE = 6, 8, 300


@dataclass(frozen=True)
class Packet:
    goal: str
    limits: Limits
    steps: tuple[SavedRound, ...]
    entries: tuple[Entry, ...]  # since the run began, oldest first
    state: str | None
    secrets: Secrets

    @classmethod
    def gather(
        cls, harness: OpenHarness, goal: str, limits: Limits, progress: Progress, withheld: dict[str, str]
    ) -> Packet:
        with harness.live.locked(harness.scope) as scan:
            entries, state = journal.since(harness.store, progress.since), state_of(harness.store)
        secrets = harness.secrets(scan.state).learn(as_secret_file(withheld))
        return cls(goal, limits, tuple(progress.steps), tuple(reversed(entries)), state, secrets)

    @cached_property
    def measurements(self) -> list[Measurement]:
        return [step.measurement for step in self.steps if step.measurement]

    @property
    def fresh(self) -> Measurement | None:
        """The newest measurement, if nothing has changed the harness since."""
        return next((last for last in self.measurements[-1:] if last.state == self.state), None)

    @cached_property
    def undone(self) -> dict[str, str]:
        return journal.undone_by(reversed(self.entries))

    @cached_property
    def undoable(self) -> list[str]:
        """The worker's changes that still stand. What a person did meanwhile is not the controller's to take back."""
        own = {step.entry for step in self.steps if step.action == "advance"}
        standing = (e for e in self.entries if e.decision == "accepted" and not (e.erased or e.id in self.undone))
        return [entry.id for entry in standing if entry.id in own and entry.id not in self.stuck]

    @cached_property
    def stuck(self) -> dict[str, str]:
        """Why each undo was refused, among those tried since the harness last changed. Each would be refused again."""
        latest = takewhile(lambda step: not step.entry, reversed(self.steps))
        undos = (step for step in latest if step.refused and step.order.action == "undo")
        return {step.order.entry: step.outcome for step in undos if " cannot be undone: " in step.outcome}

    @property
    def rounds_left(self) -> int:
        return max(0, self.limits.rounds - sum(step.action == "advance" for step in self.steps))

    def objection(self, order: Order) -> str | None:
        """Why the order is refused, if it is."""
        known = {entry.id for entry in self.entries} | {measurement.id for measurement in self.measurements}
        if order.action not in ACTIONS:
            return f"The answer is no JSON object with one of these as its action: {', '.join(ACTIONS)}."
        if missing := [id for id in order.cites if id not in known]:
            return f"It cites evidence that does not exist: {shorten(', '.join(missing), 80)}."
        if order.action == "undo" and order.entry in self.stuck:
            return f"That was tried, so have the worker mend it. {self.stuck[order.entry]}"
        if order.action == "undo" and order.entry not in self.undoable:
            return f"Undo needs as its entry a change of this run that stands: {_listed(self.undoable[::-1])}."
        if order.action == "stop" and not (self.fresh and self.fresh.evaluator.passed):
            return "Stop needs a pass of the evaluator on the harness as it is now."
        if order.action == "stop" and self.fresh and self.fresh.id not in order.cites:
            return f"Stop must cite the fresh pass, {self.fresh.id}."
        return None

    def for_controller(self) -> str:
        parts = [Part("Goal", self.goal), Part("Rounds left", str(self.rounds_left), keep=True)]
        recent = self.steps[-_RECENT:]
        own = {step.entry for step in self.steps}
        others = [entry for entry in self.entries if entry.id not in own]
        if earlier := self.steps[:-_RECENT]:
            parts.append(Part(omitted(len(earlier), "earlier steps"), ""))
            scored = [step.measurement for step in earlier if step.measurement]
            if best := max(scored, key=lambda measurement: measurement.evaluator.score or 0, default=None):
                parts += self._measurement(best)
        for step in recent:
            parts.append(Part(f"Step {step.number}, {step.action}", step.outcome))
            parts += (part for entry in self.entries if entry.id == step.entry for part in self._entry(entry))
            parts += self._measurement(step.measurement) if step.measurement else ()
        if len(others) > _RECENT:
            parts.append(Part(omitted(len(others) - _RECENT, "earlier entries of others"), ""))
        parts += (part for entry in others[-_RECENT:] for part in self._entry(entry))
        parts.append(Part("Fresh evidence", self.fresh.id if self.fresh else "none", keep=True))
        parts.append(Part("Can be undone", _listed(self.undoable[::-1]), keep=True))
        return self._fitted(parts)

    def for_worker(self, instruction: Instruction) -> str:
        """The brief: the instruction, the guard's verdict on the worker's last change, and what fails now."""
        wishes = {
            "Goal": self.goal,
            "This round": instruction.goal,
            "Required": "\n".join(instruction.required),
            "Prohibited": "\n".join(instruction.prohibited),
            "Complete when": instruction.completion,
            "Keep true": "\n".join(instruction.invariants),
        }
        parts = [Part(label, text) for label, text in wishes.items() if text]
        if last := next((step for step in reversed(self.steps) if step.action == "advance"), None):
            parts.append(Part("Your last round", last.outcome))
            parts += (part for entry in self.entries if entry.id == last.entry for part in self._entry(entry))
        return self._fitted([*parts, *(self._measurement(self.fresh) if self.fresh else ())])

    def _fitted(self, parts: list[Part]) -> str:
        """Masked first, since half a secret is not recognised."""
        mask = self.secrets.mask
        return fit([replace(p, label=mask(p.label), text=mask(p.text)) for p in parts], self.limits.packet_tokens)

    def _entry(self, entry: Entry) -> Iterator[Part]:
        """Without its message and its command, which are the worker's own words."""
        facts = [f"{entry.kind} {entry.decision}", *(f"undoes {id}" for id in entry.undoes)]
        facts += [f"undone by {self.undone[entry.id]}"] if entry.id in self.undone else []
        effects = [f"{effect.change} {_one_line(effect.address)}" for effect in entry.effects]
        yield Part(f"[{entry.id}] {', '.join(facts)}", _listed(effects), keep=True)
        if entry.verdict and entry.decision != "accepted":
            for finding in entry.verdict.findings[:3]:
                yield from self._finding(self.secrets.masked(finding))
            if (more := len(entry.verdict.findings) - 3) > 0:
                yield Part(f"  {omitted(more, 'more findings')}", "")

    def _finding(self, finding: Finding) -> Iterator[Part]:
        place = f" at {_one_line(finding.address)}" if finding.address else ""
        yield Part(f"  {finding.kind}{place}", _one_line(finding.message))
        # Where a command failed, `actual` is what the worker printed.
        values = {"expected": finding.expected, "actual": None if finding.kind == "failed" else finding.actual}
        for name, value in values.items():
            if value is not None:
                yield Part(f"    {name}", _one_line(value), keep=True)

    def _measurement(self, measurement: Measurement) -> Iterator[Part]:
        """Only what is fresh comes with its output: an old failure must not be taken for a present one."""
        fresh = measurement is self.fresh
        age = "fresh" if fresh else "STALE, of an older state"
        yield Part(f"[{measurement.id}] {age}", result_of(measurement.evaluator), keep=True)
        if fresh:
            yield from self._output(measurement.evaluator)
            for check in measurement.checks:
                yield Part("", f"  {result_of(check)}", keep=True)
                yield from () if check.passed else self._output(check)

    def _output(self, reading: Evaluation) -> Iterator[Part]:
        """Each line is quoted, so that none can pass for a line of the packet."""
        yield from (Part("", f"  | {line}", keep=True) for line in reading.failing)
        if reading.output:
            yield Part("", "\n".join(f"  | {line}" for line in reading.output.splitlines()))


def state_of(store: Store) -> str | None:
    """Names the harness's present state by the newest entry that changed it."""
    return next((entry.id for entry in store.entries() if entry.decision == "accepted"), None)


def outcome_of(verdict: Entry | Verdict, findings: Iterable[Finding]) -> str:
    """With the kinds of finding that stood in the way, which are the guard's own words."""
    kinds = (
        ""
        if verdict.decision == "accepted"
        else ", ".join(dict.fromkeys(f.kind for f in findings if f.kind != "stranding"))
    )
    return f"The guard {verdict.decision} {verdict.id}{f' ({kinds})' if kinds else ''}."


def result_of(reading: Evaluation) -> str:
    score = "" if reading.score is None else f", score {reading.score:.10g}"
    return f"{reading.probe} {'passes' if reading.passed else 'fails'}{score}"


def _listed(items: list[str]) -> str:
    more = [omitted(len(items) - _LISTED, "more")] if len(items) > _LISTED else []
    return ", ".join([*items[:_LISTED], *more]) or "none"


def _one_line(text: str) -> str:
    return shorten("\\n".join(text.splitlines()), _LONGEST_VALUE)
