"""What a test, a benchmark or a study may vary about a judgement. The guard itself uses the defaults."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from evoundo import planner
from evoundo.model.change import Change, Outcome
from evoundo.model.errors import unknown_name
from evoundo.model.plan import Level, Plan
from evoundo.model.state import State

if TYPE_CHECKING:
    from evoundo.verify.cases import Case

LAWS = ROUND_TRIP, DRIFT_BEFORE, DRIFT_AFTER = "round trip", "drift before", "drift after"


class Planner(Protocol):
    def plan(self, change: Change, level: Level, /) -> Plan: ...

    def revert(self, plan: Plan, change: Change, current: State, /) -> Outcome: ...


@dataclass(frozen=True, slots=True)
class Options:
    planner: Planner = planner
    laws: frozenset[str] = frozenset(LAWS)
    stand_in: bool = True  # the planner may stand in for a supplied undo that fails
    level: Level = "L1"
    exhaustive: bool = False  # go on after the first failing state, to count them
    select: Callable[[Iterator[Case]], Iterator[Case]] = iter  # which of the drawn states are tried

    def __post_init__(self) -> None:
        for law in self.laws:
            if law not in LAWS:
                raise unknown_name("law", law, LAWS)
