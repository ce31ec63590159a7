"""Workloads as drift after. They write where they like, so the two worlds are compared by place."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.mismatch import Mismatch
from evoundo.model.policy import Policy, Probe
from evoundo.model.run import Run
from evoundo.model.state import State, parents
from evoundo.model.verdict import Finding
from evoundo.probes.catalogue import command_for
from evoundo.verify.checks import run_checks
from evoundo.verify.comparison import mismatches
from evoundo.verify.findings import MAX_FINDINGS, located
from evoundo.verify.gains import TOP, gains, losses
from evoundo.verify.laws import Claim
from evoundo.verify.runner import Runner, failure
from evoundo.verify.undos import Undo
from evoundo.verify.workload_places import places_written

LATER_WRITES_HINT = "Supply an undo that moves later writes back to the old place and format, or keep writing there."


class Workload:
    """One workload, run without the mutation (the control) and with it."""

    def __init__(self, probe: Probe, change: Change, policy: Policy, runner: Runner) -> None:
        self.probe, self._change, self._policy, self._runner = probe, change, policy, runner
        self._command = command_for(probe)
        self.control = runner.run(self._command, change.before)
        self.real = runner.run(self._command, change.after)

    @property
    def words(self) -> str:
        return f"the workload {self.probe.name!r} runs"

    @cached_property
    def second_control(self) -> Run:
        """Runs after the real one, so a clock that differs in that also differs between the two controls."""
        return self._runner.run(self._command, self._change.before)

    @property
    def new_escapes(self) -> list[Finding]:
        """Those that the mutation brought about, such as a listener that it added."""
        known = {_sort_of(escape) for escape in self.control.escapes}
        return [escape for escape in self.real.escapes if _sort_of(escape) not in known]

    @property
    def fault(self) -> Finding | None:
        """Why this workload is no evidence, if it is none."""
        subject = f"The workload {self.probe.name!r}"
        if fault := failure(self.control, f"{subject}, even without the mutation,"):
            return replace(fault, kind="missing-evidence", hint=fault.hint or "Mend the workload, or drop it.")
        return failure(
            self.real, f"{subject}, after the mutation,", "Change the proposal so that the agent still works."
        )

    @cached_property
    def workload_places(self) -> tuple[str, ...]:
        """Where it wrote with the mutation, and outside the effect's files without it, which is where that belongs."""
        own = set(self._change.paths)
        home = (p for p in places_written(self.control.before, self.control.after) if address.split(p)[0] not in own)
        return tuple(dict.fromkeys([*places_written(self.real.before, self.real.after), *home]))

    def not_checked(self) -> Iterator[str]:
        if self.control.before == self.control.after and self.real.before == self.real.after:
            yield f"The workload {self.probe.name!r} wrote nothing that is tracked, so it shows nothing."
        if self.control.escapes:
            yield f"The workload {self.probe.name!r} was kept from leaving the harness, with or without the mutation."

    def drift(self, state: State) -> State:
        """As the `d` of a law. Both runs were made at the start."""
        return self.real.after if state is self._change.after else self.control.after

    def compare(self, undo: Undo, claim: Claim) -> WorkloadFindings:
        loaded = self._runner.loaded
        start, expected, result = loaded(self.control.before), loaded(claim.expected), loaded(claim.actual)
        if not (differences := list(mismatches(expected, result))):
            return WorkloadFindings([], [])
        stranded = f"{undo.name} strands what the agent writes later. It belongs here, and none of it arrives."
        lost = f"{undo.name} loses something that was here before the mutation, and that the agent kept."
        failures = [
            *(
                Finding("not-restored", p, stranded, hint=LATER_WRITES_HINT)
                for p in self._without_their_gains(start, expected, result)
            ),
            *(
                Finding("not-restored", place, lost, hint="Add the later writes to what is there.")
                for place in losses(loaded(self.real.after), result, start, expected)
            ),
        ][:MAX_FINDINGS]
        if not failures:
            checked = run_checks(Change(expected, result), self._policy, self._runner, scored=False)
            failures = [
                replace(f, message=f"After the undo: {f.message}", hint=LATER_WRITES_HINT) for f in checked.findings
            ]
        if failures:
            return WorkloadFindings(failures, [])
        noise = _Noise(expected, self._runner.loaded(self.second_control.after))
        kind, message = "residue", "After the undo it differs from the world without the mutation."
        if self.probe.exact:
            kind, message = "not-restored", f"{undo.name} leaves it different, and the workload is `exact`."
        findings = [
            Finding(kind, place, message, mismatch.expected, mismatch.actual, LATER_WRITES_HINT * self.probe.exact)
            for place, mismatch in located((m for m in differences if not noise.explains(m)), expected, result)
        ]
        return WorkloadFindings(findings, []) if self.probe.exact else WorkloadFindings([], findings)

    def _without_their_gains(self, start: State, expected: State, result: State) -> list[str]:
        """The innermost places that gain something without the mutation, and have gained nothing with it undone."""
        if missing := gains(start, expected) - gains(start, result):
            # A file, key or table whose name changes from run to run is no place. What holds it is.
            missing &= gains(start, self._runner.loaded(self.second_control.after))
        places = sorted({place for place, _ in missing})
        return [p for p in places if not any(p != other and (p == TOP or address.within(other, p)) for other in places)]


@dataclass(frozen=True, slots=True)
class WorkloadFindings:
    failures: list[Finding]
    residue: list[Finding]


class _Noise:
    """Where two control runs differ from each other: clocks and random ids."""

    def __init__(self, first: State, second: State) -> None:
        self._spots = list(mismatches(first, second))

    def explains(self, mismatch: Mismatch) -> bool:
        for spot in self._spots:
            # A line with a clock in it excuses that line, not a longer stretch that starts there.
            same_lines = spot.line == mismatch.line and (_is_one_line(mismatch) or not _is_one_line(spot))
            if address.within(mismatch.address, spot.address) and (spot.line is None or same_lines):
                return True
        # A random name: the thing stands on one side only, and the controls differ by such names in the same holder.
        holder = _holder(mismatch.address)
        named = (spot for spot in self._spots if None in (spot.expected, spot.actual) and spot.line is None)
        return mismatch.expected is None and any(_holder(spot.address) == holder for spot in named)


def _is_one_line(mismatch: Mismatch) -> bool:
    return all(text is not None and "\n" not in text for text in (mismatch.expected, mismatch.actual))


def _holder(place: str) -> str:
    """The folder, map or table that holds it. A table's is its dataset."""
    path, inner = address.split(place)
    return address.join(path, inner.rpartition("/")[0]) if inner else next(parents(place), "")


def _sort_of(escape: Finding) -> tuple[str, str]:
    """A process has another id in every run, and a file may have another name."""
    return escape.kind, {"network": escape.address, "outside-write": _holder(escape.address)}.get(escape.kind, "")
