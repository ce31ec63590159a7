"""Workloads as drift after. They write where they like, so the two worlds are compared by recall or by place."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.policy import Policy, Probe
from evoundo.model.run import Run
from evoundo.model.state import State, parents
from evoundo.model.verdict import Finding
from evoundo.probes.memory_places import aimed, finds_places
from evoundo.verify.checks import left_out_by, run_checks
from evoundo.verify.comparison import mismatches
from evoundo.verify.findings import MAX_FINDINGS, located
from evoundo.verify.gains import TOP, gains, losses
from evoundo.verify.laws import Claim
from evoundo.verify.noise import differences
from evoundo.verify.recall import AgentUse
from evoundo.verify.runner import Runner, failure, last_lines, not_tried
from evoundo.verify.undos import Undo
from evoundo.verify.workload_places import places_written

LATER_WRITES_HINT = "Supply an undo that moves later writes back to the old place and format, or keep writing there."
_SETTING_HINT = "If the move is wanted, a person can approve it with --force. An undo will then name the data."
_MORE_CONTROLS = 4  # before an `exact` workload fails


class Workload:
    """One workload, run without the mutation (the control) and with it."""

    def __init__(self, probe: Probe, change: Change, policy: Policy, runner: Runner) -> None:
        self.probe, self._change, self._policy, self._runner = probe, change, policy, runner
        self._control_use, self._use = (AgentUse(one, runner) for one in aimed(probe, change, policy))
        self._control = self._control_use.write(change.before, mutated=False)
        self._a_second_later = time.monotonic() + 1
        self._real = self._use.write(change.after)
        self.control, self.real = self._control.tracked, self._real.tracked
        self._recall_name = f"The recall of the workload {probe.name!r}"
        self._unanswered: list[str] = []
        self._recalls: tuple[Run, ...] = ()  # after the control and after the real run
        if self._use.recall_text and self.control.succeeded and self.real.succeeded and not self._steps_aside:
            self._recalls = self._use.recall_after(self._control), self._use.recall_after(self._real)

    @property
    def words(self) -> str:
        return f"the workload {self.probe.name!r} runs"

    @cached_property
    def _second_control(self) -> State:
        return self._another_control()

    def _another_control(self) -> State:
        """Runs after the real one, so a clock that differs in that also differs between the two controls."""
        return self._runner.loaded(self._control_use.write(self._change.before).tracked.after)

    @property
    def _steps_aside(self) -> list[str]:
        """Why it wrote nothing in one of the worlds, if it says so itself."""
        if self._lost_memory:
            return []
        is_uneven = self.probe.is_optional and left_out_by(self.control) != left_out_by(self.real)
        idle = (run for run in (self.control, self.real) if run.succeeded and (is_uneven or run.before == run.after))
        return [reason for run in idle for reason in left_out_by(run)]

    @property
    def _lost_memory(self) -> list[str]:
        """Why `remember` can write to the memory that the policy names only without the mutation."""
        is_named = self.probe.use == "remember" and not finds_places(self.probe)
        return left_out_by(self.real) if is_named and not left_out_by(self.control) else []

    @property
    def _cannot_run(self) -> list[str]:
        """For an optional workload: each of its runs that failed, or tried to leave the harness."""
        runs = (self.control, self.real, *self._recalls[: 2 * self.probe.offline]) if self.probe.is_optional else ()
        subjects = (f"{world} the change {who}" for who in ("it", "its recall") for world in ("without", "with"))
        return [
            f"{subject} {how}" for subject, run in zip(subjects, runs, strict=False) if (how := _how_it_failed(run))
        ]

    @property
    def why_not_tried(self) -> str | None:
        subject = f"The workload {self.probe.name!r}"
        if reasons := self._steps_aside or self._cannot_run:
            return f"{subject} was left out: {reasons[0].removesuffix('.')}."
        return not_tried(subject, self.control, self.real, *self._recalls)

    @property
    def new_escapes(self) -> list[Finding]:
        """Those that the mutation brought about, such as a listener that it added."""
        known = {_sort_of(escape) for run in (self.control, *self._recalls[:1]) for escape in run.escapes}
        escapes = (escape for run in (self.real, *self._recalls[1:]) for escape in run.escapes)
        return list(dict.fromkeys(escape for escape in escapes if _sort_of(escape) not in known))

    @property
    def fault(self) -> Finding | None:
        """Why this workload is no evidence, if it is none."""
        subject, hint = f"The workload {self.probe.name!r}", "Change the proposal so that the agent still works."
        if fault := failure(self.control, f"{subject}, even without the mutation,"):
            return replace(fault, kind="missing-evidence", hint=fault.hint or "Mend the workload, or drop it.")
        if self._lost_memory:
            message = f"{subject} no longer works after the mutation."
            return Finding("failed", "", message, actual=self._lost_memory[0], hint=hint)
        if self._recall_must_pass and not (recall := self._recalls[1]).succeeded:
            message = "With the change, the agent cannot read back what it writes: the recall passes only without it."
            return recall.stopped or Finding("check", self.probe.name, message, actual=last_lines(recall), hint=hint)
        return failure(self.real, f"{subject}, after the mutation,", hint)

    @property
    def _recall_must_pass(self) -> bool:
        return bool(self._recalls) and self._recalls[0].succeeded

    @cached_property
    def _recall_decides(self) -> bool:
        """One that passes before anything is written can still fail a state, but its passing shows nothing."""
        return self._recall_must_pass and (self.probe.offline or self._use.finds_nothing(self._change.before))

    @cached_property
    def workload_places(self) -> tuple[str, ...]:
        """Where it wrote with the mutation, and outside the effect's files without it, which is where that belongs."""
        own = set(self._change.paths)
        home = (p for p in places_written(self.control.before, self.control.after) if address.split(p)[0] not in own)
        return tuple(dict.fromkeys([*places_written(self.real.before, self.real.after), *home]))

    def not_checked(self) -> Iterator[str]:
        subject = f"The workload {self.probe.name!r}"
        if self.control.before == self.control.after and self.real.before == self.real.after:
            yield from [f"{subject} wrote nothing that is tracked, so it shows nothing."] * (not self._recall_decides)
        yield from (f"{subject} left something out: {what}." for what in left_out_by(self.real) if self.probe.use)
        yield from self._unanswered
        if any(run.escapes for run in (self.control, *self._recalls[:1])):
            yield f"{subject} was kept from leaving the harness, with or without the mutation."
        if self._recalls and not self._recall_decides:
            how = "passes before the workload has run" if self._recall_must_pass else "fails without the change"
            yield f"{self._recall_name} {how}, so it does not show that later data can be read after an undo."

    def drift(self, state: State) -> State:
        """As the `d` of a law. Both runs were made at the start."""
        return self.real.after if state is self._change.after else self.control.after

    def may_leave(self, conflicts: Sequence[Obstacle], result: State) -> bool:
        """Whether the undo may leave these later writes standing, for the recall to judge that `result`."""
        return self._recall_decides and self._control_use.may_leave(conflicts, self._change, result, self._is_needed)

    def _is_needed(self, place: str) -> bool:
        return self._use.needs([place], self._real)

    def _removes_unread_writes(self, result: State) -> bool:
        """Whether the undo took later writes away from a place about which the recall says nothing."""
        start, end = map(self._runner.loaded, (self.real.before, self.real.after))
        gone = {place for place, _ in gains(start, end) - gains(start, result)}
        return not all(self._is_needed(place) for place in gone if address.split(place)[0] in self._real.paths)

    def compare(self, undo: Undo, claim: Claim) -> WorkloadFindings:
        loaded = self._runner.loaded
        start, expected, result = loaded(self.control.before), loaded(claim.expected), loaded(claim.actual)
        if self.probe.offline:
            return WorkloadFindings(self._unread(undo, start, expected, result), [])
        is_equivalent = not any(mismatches(expected, result))
        is_excused = is_equivalent or (
            self._recall_decides and not (undo.supplied and self._removes_unread_writes(result))
        )
        idle = [] if is_excused else self._without_their_gains(start, expected, result)
        stranded = f"{undo.name} strands what the agent writes later: it belongs here, and stays elsewhere."
        lost = f"{undo.name} loses something that was here before the mutation, and that the agent kept."
        failures = [
            *self._unread(undo, start, expected, result),
            *(Finding("not-restored", place, stranded, hint=LATER_WRITES_HINT) for place in idle),
            *(
                Finding("not-restored", place, lost, hint="Add the later writes to what is there.")
                for place in ([] if is_equivalent else losses(loaded(self.real.after), result, start, expected))
            ),
        ][:MAX_FINDINGS]
        if failures or is_equivalent:
            return WorkloadFindings(failures, [])
        if checks := run_checks(Change(expected, result), self._policy, self._runner, scored=False).findings:
            failures = [replace(f, message=f"After the undo: {f.message}", hint=LATER_WRITES_HINT) for f in checks]
            return WorkloadFindings(failures, [])
        return self._other_differences(undo, start, expected, result)

    def _unread(self, undo: Undo, start: State, expected: State, result: State) -> list[Finding]:
        """Names the files that hold what the recall no longer finds."""
        if not self._recall_must_pass or (recall := self._use.recall_after(self._real, result)).succeeded:
            return []
        if recall.stopped and self.probe.offline:
            self._unanswered.append(f"{self._recall_name} gave no answer after the undo. {recall.stopped.message}")
            return []
        if recall.stopped:
            return [replace(recall.stopped, message=f"{self._recall_name}, after the undo: {recall.stopped.message}")]
        message = (
            f"{undo.name} strands what the agent writes later. {self._recall_name} passes with the change and"
            " without it, and fails once it is undone."
        )
        places = [*map(address.join, self._needed_paths(start, expected, result))] or [self.probe.name]
        hint = _SETTING_HINT if self.probe.offline else LATER_WRITES_HINT
        return [Finding("not-restored", p, message, actual=last_lines(recall), hint=hint) for p in places]

    def _needed_paths(self, start: State, expected: State, result: State) -> list[str]:
        if self.probe.offline:  # each run starts a whole agent
            return [path for path in self._real.paths if path not in self._control.paths] or self._real.paths
        odd = {address.split(found.address)[0] for found in differences(start, expected, self._second_control, result)}
        suspects = [path for path in self._real.paths if not odd.isdisjoint([path, *parents(path)])]
        return self._use.read_among(suspects, self._real) or suspects

    def _other_differences(self, undo: Undo, start: State, expected: State, result: State) -> WorkloadFindings:
        found = differences(start, expected, self._second_control, result)
        for _ in range(_MORE_CONTROLS if self.probe.exact else 0):
            if found:  # a duration or a small random number may be the same twice, and a clock may not have ticked
                time.sleep(max(0, self._a_second_later - time.monotonic()))
                found = differences(start, expected, self._another_control(), result)
        kind, hint = "residue", ""
        message = "After the undo it differs from the world without the mutation."
        if self.probe.exact:
            kind, hint = "not-restored", LATER_WRITES_HINT
            message = f"{undo.name} leaves it different, and the workload is `exact`."
        elif self._recall_decides:
            message += " The workload's recall still passes."
            hint = "If the agent needs this too, have the recall read it."
        else:
            message += " Nothing shows whether the agent can still read it."
            hint = "" if self._use.recall_text else "Give the workload a `recall`, and the guard will find out."
        findings = [
            Finding(kind, place, message, mismatch.expected, mismatch.actual, hint)
            for place, mismatch in located(found, expected, result)
        ]
        return WorkloadFindings(findings, []) if self.probe.exact else WorkloadFindings([], findings)

    def _without_their_gains(self, start: State, expected: State, result: State) -> list[str]:
        """The innermost places that gain something without the mutation, and have gained nothing with it undone."""
        if missing := gains(start, expected) - gains(start, result):
            # A file, key or table whose name changes from run to run is no place. What holds it is.
            missing &= gains(start, self._second_control)
        places = sorted({place for place, _ in missing})
        return [p for p in places if not any(p != other and (p == TOP or address.within(other, p)) for other in places)]


@dataclass(frozen=True, slots=True)
class WorkloadFindings:
    failures: list[Finding]
    residue: list[Finding]


def _how_it_failed(run: Run) -> str | None:
    if outside := [*(escape.address for escape in run.escapes), *run.withheld]:
        return f"needs {outside[0]}, which is outside the harness"
    if run.stopped:
        return f"was stopped. {run.stopped.message}"
    return f"exited with status {run.exit_code}" if run.exit_code else None


def _holder(place: str) -> str:
    """The folder, map or table that holds it. A table's is its dataset."""
    path, inner = address.split(place)
    return address.join(path, inner.rpartition("/")[0]) if inner else next(parents(place), "")


def _sort_of(escape: Finding) -> tuple[str, str]:
    """A process has another id in every run, and a file may have another name."""
    return escape.kind, {"network": escape.address, "outside-write": _holder(escape.address)}.get(escape.kind, "")
