"""The drifted states of one mutation, in the order in which they are tried, and their replay tokens."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, cycle, islice, takewhile, tee

from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.drift import Aim, Edit
from evoundo.model.errors import InputError
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, Image, State
from evoundo.resources.table import DATASETS
from evoundo.verify import composition
from evoundo.verify.combination import compatible, drifted
from evoundo.verify.laws import DRIFT_AFTER, DRIFT_BEFORE
from evoundo.verify.schedule import Drift, Schedule

_TOKEN = re.compile(
    r"(?P<seed>-?\d{1,40})\.(?P<sort>[tabhowAB])(?P<number>\d{1,5})(?:\.(?P<kept>[0-9a-f]{1,12}))?(?P<run>\.r)?"
)
_HISTORY_EVERY = 3  # generated states before, between two from history


@dataclass(frozen=True, slots=True)
class ReplayToken:
    """Names one state: the round trip (t), drift before (b) or after (a), history (h), an ordinary write (o)
    or a workload (w).

    A and B are composed of the single edits that `kept` picks, so they can be replayed without Hypothesis.
    """

    seed: int
    sort: str
    number: int = 0
    kept: int = 0  # a bit for each edit that shrinking kept; 0 for all
    rerun: bool = False

    def __str__(self) -> str:
        return f"{self.seed}.{self.sort}{self.number}{f'.{self.kept:x}' if self.kept else ''}{'.r' * self.rerun}"

    @classmethod
    def parse(cls, text: str) -> ReplayToken:
        if not (match := _TOKEN.fullmatch(text)):
            raise InputError(f"{text[:80]!r} is no replay token.", "Copy one from a finding, such as 7.a12.")
        return cls(
            int(match["seed"]), match["sort"], int(match["number"]), int(match["kept"] or "0", 16), bool(match["run"])
        )


@dataclass(frozen=True, slots=True)
class Case:
    """A generated drift, or a state from history."""

    token: ReplayToken
    drift: Drift | None = None
    past: State | None = None

    @property
    def law(self) -> str:
        return DRIFT_AFTER if self.token.sort in "aA" else DRIFT_BEFORE

    @property
    def kind(self) -> str:
        if not self.drift:
            return "history"
        return f"{self.law.removeprefix('drift ')}: {'several edits' if self.is_composed else self.drift.kind}"

    @property
    def is_composed(self) -> bool:
        return self.token.sort in "AB"

    @property
    def positions(self) -> list[int]:
        """Which of the drift's edits are made."""
        count = len(self.drift.edits) if self.drift else 0
        return [index for index in range(count) if not self.token.kept or self.token.kept >> index & 1]

    @property
    def edits(self) -> list[Edit]:
        return [self.drift.edits[index] for index in self.positions] if self.drift else []

    @property
    def aims(self) -> list[Aim]:
        return [self.drift.aims[index] for index in self.positions] if self.drift else []

    @property
    def words(self) -> str:
        if not self.drift:
            return f"the harness is as it was earlier (state {self.token.number + 1} of its history)"
        return "; ".join(edit.words for edit in self.edits)

    @property
    def is_own(self) -> bool:
        """Whether it strikes an address of the effect."""
        return any(aim.reach == "own" for aim in self.aims)

    def keeping(self, positions: Sequence[int]) -> Case:
        return replace(self, token=replace(self.token, kept=sum(1 << index for index in positions)))


class Cases:
    """Drawn once, however many undos are tried in them."""

    def __init__(
        self,
        change: Change,
        history: Sequence[State],
        scope: Scope,
        seed: int,
        composed: int,
        select: Callable[[Iterator[Case]], Iterator[Case]],
    ) -> None:
        """`composed` is how many drifts of several edits are wanted."""
        self._scope, self._seed, self._select, self.composed_wanted = scope, seed, select, composed
        self.not_checked: list[str] = []
        self._pools: dict[str, Drift] = {}
        self.change = change.with_datasets(Image, lambda kind, old, new: DATASETS[kind].oracle.sample(old, new))
        # The journal keeps no past datasets, so one that the mutation changes stands there as it does now.
        images = {p: inode for p in change.paths if isinstance(inode := self.change.before.get(p), Dataset)}
        self._history = [past for past in (state.edit(images) for state in history) if past != self.change.before]
        self._stream = select(self._singles())

    def __iter__(self) -> Iterator[Case]:
        self._stream, copy = tee(self._stream)
        return copy

    def composed(self) -> Iterator[Case]:
        return self._select(self._all_composed())

    @contextmanager
    def composing_meanwhile(self) -> Iterator[None]:
        """Hypothesis is slow to start, and can do that on another core. `composed` finds its answer, or asks again."""
        with ThreadPoolExecutor(1) as pool:
            if self.composed_wanted:
                pool.submit(composition.choices, self._seed, self._examples)
            yield

    def find(self, token: ReplayToken) -> Case | None:
        if token.sort == "h":
            return next((Case(token, past=past) for past in self._history[token.number :]), None)
        if token.sort in "AB":
            return self._picked(token) if token.kept else None
        drawn = takewhile(lambda drift: drift.number <= token.number, self._drifts(token.sort))
        return next((Case(token, drift) for drift in drawn if _fits(token, drift)), None)

    def worlds(self, case: Case) -> Change | None:
        """The drifted state, and the same with the mutation's effect applied by address. None if there is no such."""
        if case.drift:
            return drifted(self.change, case.edits)
        assert case.past is not None
        outcome = planner.rebase(self.change, case.past)
        return None if outcome.conflicts else Change(case.past, outcome.state)

    def shrunk(self, case: Case, fails_too: Callable[[Case], bool]) -> Case:
        """The simplest composed case that Hypothesis finds from this one."""

        def fails(choice: composition.Choice) -> bool:
            return (smaller := self._chosen(choice)) is not None and fails_too(smaller)

        chosen = composition.choices(self._seed, self._examples)
        failing = next(choice for choice in chosen if (found := self._chosen(choice)) and found.token == case.token)
        with suppress(composition.HypothesisFailed):
            return self._chosen(composition.shrink(self._seed, self._examples, failing, fails)) or case
        return case

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.change, self._scope, self._seed)

    @cached_property
    def _drawn(self) -> dict[str, Iterator[Drift]]:
        return {"a": self.schedule.after(), "b": self.schedule.before()}

    def _drifts(self, sort: str) -> Iterator[Drift]:
        """Those after (a) or before (b), from the first. Each is drawn once, whoever asks."""
        self._drawn[sort], copy = tee(self._drawn[sort])
        return copy

    def _singles(self) -> Iterator[Case]:
        """Two states before to three after, which have more places to aim at."""
        streams = {
            DRIFT_BEFORE: self._before(),
            DRIFT_AFTER: (Case(ReplayToken(self._seed, "a", drift.number), drift) for drift in self._drifts("a")),
        }
        running = set(streams)
        for law in cycle([DRIFT_BEFORE, DRIFT_AFTER, DRIFT_AFTER, DRIFT_BEFORE, DRIFT_AFTER]):
            if not running:
                return
            if law in running and (case := next(streams[law], None)):
                yield case
            else:
                running -= {law}

    def _before(self) -> Iterator[Case]:
        generated = (Case(ReplayToken(self._seed, "b", drift.number), drift) for drift in self._drifts("b"))
        for number, past in enumerate(self._history):
            yield from chain(
                islice(generated, _HISTORY_EVERY - (not number)),
                [Case(ReplayToken(self._seed, "h", number), past=past)],
            )
        yield from generated

    @property
    def _examples(self) -> int:
        """Many choices are of one edit, of edits that get in each other's way, or of no use for the undo."""
        return 6 * self.composed_wanted

    def _all_composed(self) -> Iterator[Case]:
        try:
            chosen = composition.choices(self._seed, self._examples)
        except composition.HypothesisFailed as error:
            self.not_checked.append(f"No drift of several edits was tried. {error}")
            return
        seen = set()
        for case in filter(None, map(self._chosen, chosen)):
            if len(case.positions) > 1 and case.token not in seen:
                seen.add(case.token)
                yield case

    def _chosen(self, choice: composition.Choice) -> Case | None:
        is_before, positions = choice
        return self._picked(ReplayToken(self._seed, "B" if is_before else "A", 0, sum(1 << p for p in positions)))

    def _picked(self, token: ReplayToken) -> Case | None:
        """Of the edits that the token picks, those that can be made together."""
        case = Case(token, pool := self._pool(token.sort))
        edits = compatible(self.change, case.edits)
        return case.keeping([pool.edits.index(edit) for edit in edits]) if edits else None

    def _pool(self, sort: str) -> Drift:
        """The first single edits of a law, as one drift."""
        if sort not in self._pools:
            drifts = self._drifts(sort.lower())
            singles = list(islice((drift for drift in drifts if len(drift.edits) == 1), composition.POOL))
            self._pools[sort] = Drift(0, tuple(d.aims[0] for d in singles), tuple(d.edits[0] for d in singles))
        return self._pools[sort]


def _fits(token: ReplayToken, drift: Drift) -> bool:
    return drift.number == token.number and not token.kept >> len(drift.edits)
