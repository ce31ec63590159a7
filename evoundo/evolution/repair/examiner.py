"""Tries a proposal in the development states, which feedback may quote, and then in fresh ones, which it may not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from random import Random

from evoundo.evolution.levels import Level
from evoundo.evolution.repair.variant import Variant
from evoundo.model.proposal import Proposal
from evoundo.model.verdict import ESCAPES, Finding, Verdict
from evoundo.verify import Case, Verification

Judge = Callable[[Proposal, int, Variant], Verification]  # the number is the seed

_MOST_SKIPPED = 200  # states in a row, after which no fresh one is left
_MENDABLE = frozenset({"undeclared", "review", "residue"})


@dataclass(frozen=True, slots=True)
class Exam:
    development: Verification
    fresh: Verification | None = None  # None unless the development states were passed
    passed: bool = False

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (self.fresh or self.development).verdict.findings


class Examiner:
    """Both sets of states are fixed by the seed, so asking again cannot win by a luckier draw."""

    def __init__(self, judge: Judge, seed: int, variant: Variant) -> None:
        self._judge, self._seed, self._variant = judge, seed, variant
        self._fresh_seed = Random(f"{seed}/fresh").randrange(1 << 31)
        self._developed: dict[Hashable, tuple[Verification, frozenset[str]]] = {}
        self._judged_afresh: dict[Hashable, Verification] = {}

    def examine(self, proposal: Proposal, shown: Collection[str] = (), level: Level = "L1") -> Exam:
        """`shown` has the drifts that feedback has quoted. No fresh state is one of them, or a development state."""
        key, variant = (repr(proposal), level), replace(self._variant, level=level)
        if key not in self._developed:
            self._developed[key] = self._develop(proposal, variant)
        development, drawn = self._developed[key]
        if development.verdict.decision == "rejected":
            return Exam(development)
        known = drawn.union(shown)
        if (key, known) not in self._judged_afresh:
            variant = replace(variant, select=lambda cases: _without(known, cases))
            self._judged_afresh[key, known] = self.judge_afresh(proposal, self._fresh_seed, variant, development)
        fresh = self._judged_afresh[key, known]
        return Exam(development, fresh, self.admits(fresh.verdict))

    def judge_afresh(self, proposal: Proposal, seed: int, variant: Variant, development: Verification) -> Verification:
        return self._judge(proposal, seed, variant)

    def admits(self, verdict: Verdict) -> bool:
        return verdict.decision != "rejected"

    def _develop(self, proposal: Proposal, variant: Variant) -> tuple[Verification, frozenset[str]]:
        drawn: set[str] = set()

        def noting(cases: Iterator[Case]) -> Iterator[Case]:
            for case in cases:
                drawn.add(case.words)
                yield case

        return self._judge(proposal, self._seed, replace(variant, select=noting)), frozenset(drawn)


def escape_of(findings: Collection[Finding]) -> Finding | None:
    """An escape by the mutation. One by a supplied undo or capture goes away with that command."""
    return next((f for f in findings if f.kind in ESCAPES and not f.message.startswith("In the supplied ")), None)


def beyond_repair(verdict: Verdict) -> Finding | None:
    """A finding that no way back and no `touches` can remove: it is the mutation's own, or the machine's."""
    # An undo that met too many conflicts leaves too little evidence, and another undo may not.
    mendable = _MENDABLE | ({"missing-evidence"} if verdict.states.refused else set())
    lawless = (finding for finding in verdict.findings if finding.law is None and finding.kind not in mendable)
    return escape_of(verdict.findings) or next(lawless, None)


def _without(known: Collection[str], cases: Iterator[Case]) -> Iterator[Case]:
    skipped = 0
    for case in cases:
        skipped = skipped + 1 if case.words in known else 0
        if not skipped:
            yield case
        elif skipped > _MOST_SKIPPED:
            return
