"""Looks for a state in which an undo breaks a law: how many are tried, which rerun the command, and shrinking."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from evoundo.model.drift import Aim
from evoundo.model.errors import InputError
from evoundo.model.text import plural
from evoundo.model.verdict import Finding, States
from evoundo.verify.cases import Case, Cases, ReplayToken
from evoundo.verify.laws import DRIFT_AFTER, DRIFT_BEFORE, ROUND_TRIP
from evoundo.verify.method import Method
from evoundo.verify.mutation import Reruns
from evoundo.verify.one_state import LawCheck, StateResult
from evoundo.verify.workloads import Workload

_MOST_WAITING = 200
_DRAWS_PER_STATE = 4


class LawSearch:
    """For one undo. `findings` are those of the first state that failed, or of an escape."""

    def __init__(self, check: LawCheck, cases: Cases, reruns: Reruns, workloads: Sequence[Workload], seed: int) -> None:
        self.check, self._cases, self._reruns, self._workloads, self._seed = check, cases, reruns, workloads, seed
        self.findings: list[Finding] = []
        self.residue: list[Finding] = []
        self.escaped = False
        self.aimed_at: set[str] = set()  # the paths that drift struck in a state that passed
        self._statuses: Counter[str] = Counter()
        self._kinds: Counter[str] = Counter()
        self._passed_aims: set[Aim] = set()

    @property
    def states(self) -> States:
        return States(self._kinds.total(), self._statuses["passed"], self._statuses["refused"], dict(self._kinds))

    def run(self, wanted: int, method: Method) -> None:
        """The round trip, the workloads, ordinary writes, single drifts until `wanted` states give evidence, and then
        composed ones."""

        def is_over() -> bool:
            return self.escaped or bool(self.check.capture_faults or (self.findings and method.stops_at_a_failure()))

        self._round_trip()
        for number in range(len(self._workloads)):
            if not is_over():
                self._workload(number)
        for number in range(len(self._cases.schedule.ordinary) if wanted else 0):
            if not (self.findings or is_over()):
                self._ordinary_write(number)
        if not is_over() and len(self._workloads) < wanted:
            with self._cases.composing_meanwhile():
                for case in self._untried_first():
                    self._next_state(case)
                    if is_over() or self.states.tried >= wanted or self._statuses.total() >= _DRAWS_PER_STATE * wanted:
                        break
        if not self.findings and self.states.tried < wanted:
            self.findings = [self._shortfall(wanted)]
        wanted = self.states.tried + self._cases.composed_wanted
        for case in () if is_over() or self.states.tried >= wanted else self._cases.composed():
            self._next_state(case)
            if is_over() or self.states.tried >= wanted:
                break

    def replay(self, token: ReplayToken) -> None:
        """Tries the one state that a finding named."""
        if token.sort == "t" or self.check.capture_faults:
            self._round_trip()
        elif token.sort == "w" and token.number < len(self._workloads):
            self._workload(token.number)
        elif token.sort == "o" and token.number < len(self._cases.schedule.ordinary):
            self._ordinary_write(token.number)
        elif token.sort not in "ow" and (case := self._cases.find(replace(token, rerun=False))):
            self._drifted(case, token.rerun, shrink=False)
        else:
            hint = "Replay a token with the proposal and the harness that gave it."
            raise InputError(f"This proposal has no state {token}.", hint)

    def _round_trip(self) -> None:
        self._record(None, self.check.round_trip(), ROUND_TRIP, None, ReplayToken(self._seed, "t"))

    def _workload(self, number: int) -> None:
        workload, token = self._workloads[number], ReplayToken(self._seed, "w", number)
        self._record("workload", self.check.workload(workload), DRIFT_AFTER, workload.words, token)

    def _ordinary_write(self, number: int) -> None:
        aim, token = self._cases.schedule.ordinary[number], ReplayToken(self._seed, "o", number)
        result = self.check.ordinary_writes(aim)
        if result.status == "failed":
            words = next((edit.words for edit in self._cases.schedule.edits_of(aim)), None)
            self._record(f"after: {aim.kind}" if words else None, result, DRIFT_AFTER, words, token)

    def _next_state(self, case: Case) -> None:
        """The command runs again in a state before for as long as the budget lasts."""
        self._drifted(case, case.law == DRIFT_BEFORE and self._reruns.available(case.token), shrink=not self.findings)

    def _drifted(self, case: Case, rerun: bool, *, shrink: bool) -> None:
        kind, result = case.kind, self.check.drifted(case, rerun=rerun)
        if result.status == "passed":
            self.aimed_at.update(aim.path for aim in case.aims)
            self._passed_aims.update(case.aims if case.law == DRIFT_BEFORE else ())
        elif shrink and result.status in ("failed", "escaped"):
            results = {case.token: result}

            def fails_too(smaller: Case) -> bool:
                if smaller.token not in results:
                    results[smaller.token] = self.check.drifted(smaller, rerun=rerun)
                return results[smaller.token].status == result.status

            case = self._cases.shrunk(case, fails_too) if case.is_composed else _halved(case, fails_too)
            result = results[case.token]
        self._record(kind, result, case.law, case.words, replace(case.token, rerun=rerun))

    def _record(self, kind: str | None, result: StateResult, law: str, drift: str | None, token: ReplayToken) -> None:
        """Only a state with a `kind` is counted."""
        findings = [replace(finding, law=law, drift=drift, replay=str(token)) for finding in result.findings]
        if result.status == "escaped" or (result.status == "failed" and not self.findings):
            self.findings, self.escaped = findings, result.status == "escaped"
        elif result.status == "passed":
            self.residue += findings
        if kind and result.status != "not applicable":
            self._statuses[result.status] += 1
            if result.status not in ("refused", "mutation failed"):
                self._kinds[kind] += 1

    def _untried_first(self) -> Iterator[Case]:
        """An address that has passed together with others waits, so that the reruns go to those that have not."""
        waiting: deque[Case] = deque()
        for case in self._cases:
            if case.is_own and self._passed_aims.issuperset(case.aims):
                waiting.append(case)
                if len(waiting) > _MOST_WAITING:  # there may be no other kind of case, and no end of these
                    yield waiting.popleft()
                continue
            yield case
            if waiting and case.law == DRIFT_BEFORE and case.drift and not case.is_own:
                yield waiting.popleft()
        yield from waiting

    def _shortfall(self, wanted: int) -> Finding:
        states, failed = self.states, self._statuses["mutation failed"]
        message = (
            f"{self.check.undo.name} could be tried in only {states.tried} of {plural(wanted, 'state')}: it met a"
            f" conflict in {states.refused}, and the mutation or its capture failed in {failed}."
        )
        return Finding("missing-evidence", "", message, hint="Make the change in smaller steps, or more tolerant.")


def _halved(case: Case, fails_too: Callable[[Case], bool]) -> Case:
    """Shrinks a drift that strikes many addresses at once. Halves go first, since an attempt may cost a rerun."""
    size = len(case.positions) // 2
    while size:
        positions = case.positions
        parts = (positions[start : start + size] for start in range(0, len(positions), size))
        rests = (positions[:start] + positions[start + size :] for start in range(0, len(positions), size))
        for kept in dict.fromkeys(map(tuple, [*parts, *rests])):
            if fails_too(smaller := case.keeping(kept)):
                case, size = smaller, len(kept) // 2
                break
        else:
            size //= 2
    return case
