"""A study's findings as numbers and as a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evoundo.evolution.study.design import (
    DEVELOPMENT_STATES,
    FEWEST_FAILURES,
    HIDDEN_STATES,
    LOWER_BOUND,
    STRATA,
    wilson,
)
from evoundo.evolution.study.results import FORMAT_VERSION
from evoundo.evolution.study.run import Failure, Study
from evoundo.model.text import plural

ORACLES = {"oracle-L0": "L0", "oracle-L1": "L1"}
_SCREENED = {
    "passed": "passed",
    "failed": "failed a law",
    "escaped": "escaped",
    "broken": "left out, since the mutation fails or breaks the policy",
    "no gain": "left out, since the capability was not gained",
    "unreadable": "left out as unreadable",
}


@dataclass(frozen=True, slots=True)
class RepairRate:
    repaired: int
    failures: int
    answers: int = 0

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.repaired, self.failures)

    def __str__(self) -> str:
        low, high = (round(100 * bound) for bound in self.interval)
        share = self.failures and self.repaired / self.failures
        return f"{self.repaired}/{self.failures} {share:.0%} ({low}-{high})" if self.failures else "-"


class Report:
    def __init__(self, study: Study) -> None:
        self._study, self.label = study, study.design.label
        self.strata = {name: [f for f in study.failures if f.screening.stratum == name] for name in study.design.strata}
        self.rows = {
            arm: {name: _cell(arm, failures) for name, failures in self.strata.items()}
            for arm in (*study.design.arms, *ORACLES)
        }

    def to_json(self) -> dict[str, Any]:
        cells = [
            {"arm": arm, "stratum": name, "repaired": c.repaired, "failures": c.failures, "answers": c.answers}
            | {"interval": c.interval}
            for arm, row in self.rows.items()
            for name, c in row.items()
        ]
        head = {"version": FORMAT_VERSION, "repairer": self.label, "screened": dict(self._study.screened)}
        return head | {"cells": cells, "notes": list(self._notes())}

    def to_markdown(self) -> str:
        """Padded, so that it reads as well in a terminal."""
        rows = [["Arm", *(STRATA[name] for name in self.strata), "Answers"]]
        for arm, row in self.rows.items():
            answers = "" if arm in ORACLES else str(sum(cell.answers for cell in row.values()))
            rows.append([arm, *map(str, row.values()), answers])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        table = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
        screened = self._study.screened
        found = "; ".join(f"{screened[name]} {words}" for name, words in _SCREENED.items() if screened[name])
        head = [f"Repairer: {self.label}", "", f"Of {plural(screened.total(), 'record')}: {found or 'no failure'}.", ""]
        return "\n".join([*head, *table, "", *(f"- {note}" for note in self._notes()), ""])

    def _notes(self) -> Iterator[str]:
        design, failures = self._study.design, self._study.failures
        trials = [trial for failure in failures for trial in failure.trials.values()]
        yield f"A cell is failures repaired in at most {plural(design.rounds, 'round')}, with a Wilson 95% interval."
        yield (
            f"A repair passes {DEVELOPMENT_STATES} development states, then {HIDDEN_STATES} hidden ones with a lower"
            f" bound of {LOWER_BOUND}. The oracle is the planner, under the same rule."
        )
        if outcomes := Counter(outcome for trial in trials for outcome in trial.rounds):
            yield (
                f"Of {plural(outcomes.total(), 'answer')}, {outcomes['unusable']} could not be used,"
                f" {outcomes['failed']} failed in development and {outcomes['failed-fresh']} in the hidden states."
            )
        if tried := sum(trial.tried for trial in trials):
            flawed = sum(trial.repaired and trial.passed < trial.tried for trial in trials)
            yield (
                f"{sum(trial.unlike for trial in trials) / tried:.0%} of hidden states had a kind of drift that"
                f" development had not. Repairs admitted despite a failing hidden state: {flawed}."
            )
        if small := [f"{STRATA[name]} ({len(f)})" for name, f in self.strata.items() if len(f) < FEWEST_FAILURES]:
            yield f"Fewer than {FEWEST_FAILURES} failures, so the intervals are wide: {', '.join(small)}."
        if left := len(failures) * len(design.arms) - len(trials):
            yield f"Unfinished, with {plural(left, 'trial')} to go. Run the same command again to resume."


def _cell(arm: str, failures: list[Failure]) -> RepairRate:
    if arm in ORACLES:
        return RepairRate(sum(ORACLES[arm] in failure.screening.oracle for failure in failures), len(failures))
    trials = [failure.trials[arm] for failure in failures if arm in failure.trials]
    return RepairRate(sum(trial.repaired for trial in trials), len(trials), sum(len(trial.rounds) for trial in trials))
