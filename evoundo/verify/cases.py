"""The divergent states of one mutation, in the order in which they are tried, and their replay tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, cycle, islice, takewhile, tee
from typing import TYPE_CHECKING

from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.errors import InputError
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, Image, State
from evoundo.resources.table import DATASETS
from evoundo.verify.options import DRIFT_AFTER, DRIFT_BEFORE, Options

if TYPE_CHECKING:
    from evoundo.verify.schedule import Drift, Schedule

_TOKEN = re.compile(
    r"(?P<seed>-?\d{1,40})\.(?P<sort>[tabhw])(?P<number>\d{1,5})(?:\.(?P<kept>[0-9a-f]{1,12}))?(?P<run>\.r)?"
)
_HISTORY_EVERY = 3  # generated states before, between two from history


@dataclass(frozen=True, slots=True)
class Token:
    """Names one state: the round trip (t), drift before (b) or after (a), history (h) or a workload (w)."""

    seed: int
    sort: str
    number: int = 0
    kept: int = 0  # a bit for each edit that shrinking kept; 0 for all
    rerun: bool = False

    def __str__(self) -> str:
        return f"{self.seed}.{self.sort}{self.number}{f'.{self.kept:x}' if self.kept else ''}{'.r' * self.rerun}"

    @classmethod
    def parse(cls, text: str) -> Token:
        if not (match := _TOKEN.fullmatch(text)):
            raise InputError(f"{text[:80]!r} is no replay token.", "Copy one from a finding, such as 7.a12.")
        return cls(
            int(match["seed"]), match["sort"], int(match["number"]), int(match["kept"] or "0", 16), bool(match["run"])
        )


@dataclass(frozen=True, slots=True)
class Case:
    """A generated drift, or a state from history."""

    token: Token
    drift: Drift | None = None
    past: State | None = None

    @property
    def law(self) -> str:
        return DRIFT_AFTER if self.token.sort == "a" else DRIFT_BEFORE

    @property
    def kind(self) -> str:
        return f"{self.law.removeprefix('drift ')}: {self.drift.kind}" if self.drift else "history"

    @property
    def positions(self) -> list[int]:
        """Which of the drift's edits are made."""
        count = len(self.drift.edits) if self.drift else 0
        return [index for index in range(count) if not self.token.kept or self.token.kept >> index & 1]

    @property
    def words(self) -> str:
        if not self.drift:
            return f"the harness is as it was earlier (state {self.token.number + 1} of its history)"
        return "; ".join(self.drift.edits[index].words for index in self.positions)

    def keeping(self, positions: Sequence[int]) -> Case:
        return replace(self, token=replace(self.token, kept=sum(1 << index for index in positions)))


class Cases:
    """Drawn once, however many undos are tried in them."""

    def __init__(self, change: Change, history: Sequence[State], scope: Scope, seed: int, options: Options) -> None:
        self._scope, self._seed, self._laws = scope, seed, options.laws
        self.change = change.with_datasets(Image, lambda kind, old, new: DATASETS[kind].oracle.sample(old, new))
        # The journal keeps no past datasets, so one that the mutation changes stands there as it does now.
        images = {p: inode for p in change.paths if isinstance(inode := self.change.before.get(p), Dataset)}
        self._history = [past for past in (state.edit(images) for state in history) if past != self.change.before]
        self._stream = options.select(self._in_order())

    def __iter__(self) -> Iterator[Case]:
        self._stream, copy = tee(self._stream)
        return copy

    def find(self, token: Token) -> Case | None:
        if token.sort == "h":
            return next((Case(token, past=past) for past in self._history[token.number :]), None)
        drifts = self._schedule.after() if token.sort == "a" else self._schedule.before()
        drawn = takewhile(lambda drift: drift.number <= token.number, drifts)
        return next((Case(token, drift) for drift in drawn if _fits(token, drift)), None)

    def worlds(self, case: Case) -> Change | None:
        """The drifted state, and the same with the mutation's effect applied by address. None if there is no such."""
        from evoundo.verify.combination import drifted

        if case.drift:
            return drifted(self.change, [case.drift.edits[index] for index in case.positions])
        assert case.past is not None
        outcome = planner.rebase(self.change, case.past)
        return None if outcome.conflicts else Change(case.past, outcome.state)

    @cached_property
    def _schedule(self) -> Schedule:
        from evoundo.verify.schedule import Schedule

        return Schedule(self.change, self._scope, self._seed)

    def _in_order(self) -> Iterator[Case]:
        """Two states before to three after, which have more places to aim at."""
        streams = {
            DRIFT_BEFORE: self._before(),
            DRIFT_AFTER: (Case(Token(self._seed, "a", drift.number), drift) for drift in self._schedule.after()),
        }
        running = self._laws & streams.keys()
        for law in cycle([DRIFT_BEFORE, DRIFT_AFTER, DRIFT_AFTER, DRIFT_BEFORE, DRIFT_AFTER]):
            if not running:
                return
            if law in running and (case := next(streams[law], None)):
                yield case
            else:
                running -= {law}

    def _before(self) -> Iterator[Case]:
        generated = (Case(Token(self._seed, "b", drift.number), drift) for drift in self._schedule.before())
        for number, past in enumerate(self._history):
            yield from chain(
                islice(generated, _HISTORY_EVERY - (not number)), [Case(Token(self._seed, "h", number), past=past)]
            )
        yield from generated


def _fits(token: Token, drift: Drift) -> bool:
    return drift.number == token.number and not token.kept >> len(drift.edits)
