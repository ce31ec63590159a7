"""The arms, the strata and the rule by which an undo is admitted."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, islice, tee, zip_longest
from math import sqrt
from statistics import NormalDist

from evoundo.evolution.repair.amendment import Language
from evoundo.evolution.repair.examiner import Examiner, Judge
from evoundo.evolution.repair.prompt import Feedback
from evoundo.evolution.repair.variant import Variant
from evoundo.model.proposal import Proposal
from evoundo.model.verdict import ESCAPES, Verdict
from evoundo.verify import Case, Verification

DEVELOPMENT_STATES, HIDDEN_STATES, LOWER_BOUND = 10, 40, 0.85
FEWEST_FAILURES = 40  # in a stratum, for intervals worth reading

# The control gets the richer language, so that feedback is all that it lacks.
ARMS: dict[str, tuple[Feedback, Language]] = {
    "retry": ("none", "L1"),
    "coarse-L0": ("coarse", "L0"),
    "exact-L0": ("exact", "L0"),
    "coarse-L1": ("coarse", "L1"),
    "exact-L1": ("exact", "L1"),
}
# By the smallest language in which the oracle is admitted.
STRATA = {"L0": "L0 is enough", "L1": "Needs L1", "neither": "Beyond the oracle"}

_Z = NormalDist().inv_cdf(0.975)
_SEARCHED = 3 * HIDDEN_STATES  # for states of each sort


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """The 95% score interval of a proportion."""
    if not trials:
        return 0.0, 1.0
    centre = successes + _Z**2 / 2
    spread = _Z * sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    return max(0.0, (centre - spread) / (trials + _Z**2)), min(1.0, (centre + spread) / (trials + _Z**2))


class HiddenStates(Examiner):
    """Admits an undo that passes every development state, and enough hidden ones for the lower bound."""

    def __init__(self, develop: Judge, hide: Judge, seed: int) -> None:
        super().__init__(develop, seed, Variant(stand_in=False, composes=False))
        self._hide = hide

    def judge_afresh(self, proposal: Proposal, seed: int, variant: Variant, development: Verification) -> Verification:
        kinds, fresh = development.verdict.states.kinds, variant.select
        variant = replace(variant, exhaustive=True, select=lambda cases: half_unlike(kinds, fresh(cases)))
        return self._hide(proposal, seed, variant)

    def admits(self, verdict: Verdict) -> bool:
        if verdict.decision != "rejected" and not verdict.effects:
            return True  # nothing changed, so no state was drawn
        states, kinds = verdict.states, {finding.kind for finding in verdict.findings}
        enough = states.tried >= HIDDEN_STATES and wilson(states.passed, states.tried)[0] >= LOWER_BOUND
        return enough and kinds.isdisjoint(ESCAPES)


def half_unlike(kinds: Collection[str], cases: Iterator[Case]) -> Iterator[Case]:
    """Takes turns between kinds of drift that development had and kinds that it had not, while both last."""
    one, other = tee(islice(cases, _SEARCHED))
    turns = zip_longest((case for case in one if case.kind in kinds), (c for c in other if c.kind not in kinds))
    return chain(filter(None, chain.from_iterable(turns)), cases)
