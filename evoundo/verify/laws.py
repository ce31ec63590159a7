"""Tries one undo against the three laws."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Literal

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.drift import POSITIONAL, Aim, Edit
from evoundo.model.state import File, State
from evoundo.model.text import plural
from evoundo.model.verdict import Finding, States
from evoundo.resources.inodes import with_files
from evoundo.verify.cases import Case, Cases, Token
from evoundo.verify.comparison import mismatches
from evoundo.verify.findings import MAX_FINDINGS, blocked, not_restored
from evoundo.verify.mutation import Reruns
from evoundo.verify.options import DRIFT_AFTER, DRIFT_BEFORE, ROUND_TRIP
from evoundo.verify.runner import failure
from evoundo.verify.undos import Armed, Attempt, CommandUndo, Undo
from evoundo.verify.workload_places import strays
from evoundo.verify.workloads import CARRY_HINT, Workload

_DRAWS_PER_STATE = 4
_MAX_ORDERS, _MAX_ORDERS_PARSED = 5000, 500  # each is a copy of the file


@dataclass(frozen=True, slots=True)
class Result:
    """Of one state. It is "void" where the mutation or its capture fails, and "unfit" if it cannot judge this undo."""

    status: Literal["passed", "failed", "escaped", "refused", "void", "unfit"]
    findings: Sequence[Finding] = ()

    def described(self, law: str, drift: str | None, token: Token) -> Result:
        return Result(self.status, [replace(f, law=law, drift=drift, replay=str(token)) for f in self.findings])


@dataclass
class Tally:
    """What the states have shown of one undo. The findings are those of the first state that failed."""

    findings: list[Finding] = field(default_factory=list)
    residue: list[Finding] = field(default_factory=list)
    statuses: Counter[str] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)
    escaped: bool = False

    @property
    def states(self) -> States:
        return States(self.kinds.total(), self.statuses["passed"], self.statuses["refused"], dict(self.kinds))

    def add(self, kind: str | None, result: Result) -> None:
        if result.status == "escaped" or (result.status == "failed" and not self.findings):
            self.findings, self.escaped = list(result.findings), result.status == "escaped"
        elif result.status == "passed":
            self.residue += result.findings
        if kind and result.status != "unfit":
            self.statuses[result.status] += 1
            if result.status not in ("refused", "void"):
                self.kinds[kind] += 1


class Trial:
    def __init__(
        self, undo: Undo, change: Change, cases: Cases, reruns: Reruns, seed: int, workload_places: tuple[str, ...]
    ) -> None:
        self.workload_places = workload_places
        self.undo, self._change, self._cases, self._reruns, self._seed = undo, change, cases, reruns, seed
        self.armed = undo.arm(change)
        self.tally = Tally()
        self._struck: set[Aim] = set()  # the aims of the states that have passed

    def run(self, laws: frozenset[str], workloads: Sequence[Workload], wanted: int, *, exhaustive: bool) -> None:
        tally = self.tally

        def settled() -> bool:
            return tally.escaped or bool(tally.findings and (not exhaustive or self.armed.unready))

        if ROUND_TRIP in laws or self.armed.unready:
            tally.add(None, self.round_trip())
        for number, workload in enumerate(workloads):
            if not settled():
                tally.add("workload", self.workload(number, workload))
        for case in () if settled() or len(workloads) >= wanted else self._untried_first():
            tally.add(case.kind, result := self.case(case, shrink=not tally.findings))
            if result.status == "passed" and case.drift and case.law == DRIFT_BEFORE:
                self._struck.update(case.drift.aims)
            if settled() or tally.states.tried >= wanted or tally.statuses.total() >= _DRAWS_PER_STATE * wanted:
                break
        if not tally.findings and tally.states.tried < wanted:
            tally.findings = [self._shortfall(wanted)]

    def round_trip(self) -> Result:
        if self.armed.unready:
            return Result("failed", self.armed.unready).described(ROUND_TRIP, None, Token(self._seed, "t"))
        attempt = self.armed.undo(self._change.after)
        result = self._compared(ROUND_TRIP, attempt, self._change)
        if result.status == "refused":
            result = Result("failed", blocked(self.undo, attempt.conflicts))
        elif result.status == "passed" and (findings := self._strays(attempt, ())):
            result = Result("failed", findings)
        return result.described(ROUND_TRIP, None, Token(self._seed, "t"))

    def workload(self, number: int, workload: Workload) -> Result:
        attempt = self.armed.undo(workload.real.after)
        failures = [*attempt.faults, *blocked(self.undo, attempt.conflicts, CARRY_HINT)]
        failures = failures or self._strays(attempt, workload.workload_places)
        result = Result("failed", failures)
        if not failures:
            found = workload.compare(self.undo, attempt.state, attempt.seen)
            result = Result("failed", found.failures) if found.failures else Result("passed", found.residue)
        return result.described(DRIFT_AFTER, workload.words, Token(self._seed, "w", number))

    def case(self, case: Case, *, shrink: bool, rerun: bool | None = None) -> Result:
        """With `rerun` left open, the command runs again in a state before for as long as the budget lasts."""
        if rerun is None:
            rerun = case.law == DRIFT_BEFORE and self._reruns.available(case.token)
        result = self._try(case, rerun)
        if result.status not in ("failed", "escaped"):
            return result
        if shrink:
            case, result = _shrunk(case, result, lambda smaller: self._try(smaller, rerun))
        return result.described(case.law, case.words, replace(case.token, rerun=rerun))

    def _untried_first(self) -> Iterator[Case]:
        """An address that has passed together with others waits, so that the reruns go to those that have not."""
        waiting: deque[Case] = deque()
        for case in self._cases:
            if case.drift and case.drift.own and self._struck.issuperset(case.drift.aims):
                waiting.append(case)
                continue
            yield case
            if waiting and case.law == DRIFT_BEFORE and case.drift and not case.drift.own:
                yield waiting.popleft()
        yield from waiting

    @cached_property
    def _armed_for_samples(self) -> Armed:
        return self.armed if self._cases.change is self._change else self.undo.arm(self._cases.change)

    def _try(self, case: Case, rerun: bool) -> Result:
        if rerun and not self._reruns.available(replace(case.token, rerun=False)):
            return Result("unfit")
        # A state that cannot judge this undo may still provoke an escape.
        judges = self._judges(case, rerun)
        if not (judges or (rerun and case.drift and case.drift.own)):
            return Result("unfit")
        worlds = Change(case.past, case.past) if case.past is not None and rerun else self._cases.worlds(case)
        if worlds and rerun:
            run = self._reruns.run(replace(case.token, rerun=False), worlds.before)
            if run.escapes:
                return Result("escaped", run.escapes)
            if not judges:
                return Result("unfit")
            worlds = None if failure(run, "It") else Change(run.before, run.after)
        elif worlds and not worlds.paths and case.law == DRIFT_BEFORE:
            return Result("unfit")  # applied by address, the effect has nothing left to do here
        if not worlds:
            return Result("void")
        armed = self._armed_for_samples if case.law == DRIFT_AFTER else self.undo.arm(worlds)
        if armed.unready:
            return Result("failed", armed.unready) if armed.unready[0].kind != "failed" else Result("void")
        edits = case.drift.edits if case.drift and case.law == DRIFT_AFTER else ()
        return self._compared(case.law, armed.undo(worlds.after), worlds, edits)

    def _judges(self, case: Case, rerun: bool) -> bool:
        drift, is_command = case.drift, isinstance(self.undo, CommandUndo)
        if is_command and drift and any(aim.plans_only for aim in drift.aims):
            return False
        if is_command and drift and any(map(self._in_a_new_store, drift.aims)):
            return False
        if rerun or not self.undo.supplied or case.law == DRIFT_AFTER:
            return True
        # Only a real run shows what the command does at its own addresses, or in a list that has shifted.
        return bool(drift and not drift.own and not (is_command and drift.kind in POSITIONAL))

    def _in_a_new_store(self, aim: Aim) -> bool:
        """In a new folder that the agent writes to, a right undo takes any file for the agent's and carries it back."""
        folder = f"{address.join(aim.path)}/"
        return aim.kind == "file in new folder" and any(carry.startswith(folder) for carry in self.workload_places)

    def _compared(self, law: str, attempt: Attempt, worlds: Change, edits: Sequence[Edit] = ()) -> Result:
        if attempt.faults or attempt.conflicts:
            return Result("failed", attempt.faults) if attempt.faults else Result("refused")
        expected = worlds.before
        if attempt.seen is not None:
            expected = expected.load(worlds.after.differing(attempt.seen), attempt.seen.get)
        for edit in edits:
            expected = _either_order(expected, attempt.state, edit)
        found = mismatches(expected, attempt.state, exact=law != DRIFT_AFTER and not self.undo.supplied)
        findings = not_restored(self.undo, law, found, expected, attempt.state)
        return Result("failed" if findings else "passed", findings)

    def _strays(self, attempt: Attempt, workload_places: Sequence[str]) -> list[Finding]:
        """When the time comes, a command that writes outside the effect's files will be refused."""
        message = f"{self.undo.name} writes here, though the mutation does not."
        paths = strays(self._change, workload_places, attempt.seen, attempt.state) if attempt.seen is not None else []
        return [Finding("not-restored", address.join(p), message, hint="Leave it alone.") for p in paths[:MAX_FINDINGS]]

    def _shortfall(self, wanted: int) -> Finding:
        states, void = self.tally.states, self.tally.statuses["void"]
        message = (
            f"{self.undo.name} could be tried in only {states.tried} of {plural(wanted, 'state')}: it met a conflict"
            f" in {states.refused}, and the mutation or its capture failed in {void}."
        )
        return Finding("missing-evidence", "", message, hint="Make the change in smaller steps, or more tolerant.")


def _either_order(expected: State, actual: State, edit: Edit) -> State:
    """Where both sides insert at one spot there are several right results. Gives the one that `actual` has, if any."""
    found, wanted = actual.get(edit.path), expected.get(edit.path)
    if not (isinstance(found, File) and isinstance(wanted, File)) or found == wanted:
        return expected
    data, one_file = found.content.read(), expected.edit({edit.path: replace(found, mode=wanted.mode)})
    if data in islice(edit.also(), _MAX_ORDERS):
        return one_file
    orders = dict.fromkeys([wanted.content.read(), *islice(edit.also(), _MAX_ORDERS_PARSED)])
    states = (with_files(expected, {edit.path: order}) for order in orders)
    return one_file if any(not any(mismatches(state, one_file)) for state in states) else expected


def _shrunk(case: Case, result: Result, attempt: Callable[[Case], Result]) -> tuple[Case, Result]:
    """Drops edits while the state still fails. Halves go first, since each attempt may cost a run of the command."""
    size = len(case.positions) // 2
    while size:
        positions = case.positions
        parts = (positions[start : start + size] for start in range(0, len(positions), size))
        rests = (positions[:start] + positions[start + size :] for start in range(0, len(positions), size))
        for kept in dict.fromkeys(map(tuple, [*parts, *rests])):
            if (again := attempt(smaller := case.keeping(kept))).status == result.status:
                case, result, size = smaller, again, len(kept) // 2
                break
        else:
            size //= 2
    return case, result
