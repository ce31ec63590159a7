"""The one seam between the guard and a kind of state. `resources/table.py` lists the kinds.

A resource has three roles, so that the checker stays independent of what it checks:

Merger   finds changes and takes them back. The planner uses it. Pure.
Oracle   makes drift, and compares. The laws use it. Pure, and takes nothing from a merger.
Driver   reads and writes the real thing. The sandbox and the commit use it.

A file is replaced whole. A dataset is held open by its program and may be large, so each role has more to do for it.
A module can play a role: mypy checks its functions against the protocol. These protocols are not public.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from contextlib import AbstractContextManager
    from pathlib import Path

    from evoundo.model.answers import Answers
    from evoundo.model.change import Change, Dependent, Effect, Obstacle, OnConflict, PreparedMerge, Revision
    from evoundo.model.content import Content
    from evoundo.model.drift import Aim
    from evoundo.model.ignored_places import IgnoredPlaces, Keys
    from evoundo.model.mismatch import Mismatch
    from evoundo.model.plan import Step
    from evoundo.model.scope import Scope
    from evoundo.model.state import State

Holdings = dict[str, Counter[Hashable]]  # for each address of a list, map or table: what it holds, and how often


class Merger(Protocol):
    def same(self, one: Content, other: Content) -> bool:
        """Whether there is nothing to take back between the two."""

    def differences(self, path: str, before: Content, after: Content) -> list[Effect]: ...

    def value_at(self, path: str, content: Content, place: str) -> str | None:
        """What stands at a place, as text for people."""

    def run_steps(self, path: str, steps: Sequence[Step], before: Content | None, after: Content) -> Content:
        """What the steps of a plan make of `after`, with `before` as witness. InputError if one cannot run."""

    def merge(
        self,
        path: str,
        base: Content,
        target: Content,
        current: Content,
        on_conflict: OnConflict,
        *,
        forward: bool,
        answers: Answers | None = None,
    ) -> tuple[Content, list[Obstacle]]:
        """Makes the edit from `base` to `target` on `current`. With "raise" and an obstacle, `current` comes back.

        `answers` go before `on_conflict`. With any, "raise" keeps the later work instead.
        The obstacles include those that are answered.
        """

    def with_ignored_from(
        self, path: str, own: Content | None, source: Content, ignored: IgnoredPlaces
    ) -> Content | None:
        """`own`, with the ignored places as `source` has them. None if they cannot be copied.

        `own` is None where nothing stands at the path.
        """

    def broken_uses(self, edit: Change, target: State, origin_of: Callable[[str], str]) -> list[Dependent]:
        """What an edit breaks in other paths, and `target`, the result with no later work in it, does not."""


class Oracle(Protocol):
    def aims(self, change: Change, paths: Sequence[str], scope: Scope) -> Iterator[Aim]:
        """Where drift can strike, for those of these changed paths that are of this resource."""

    def mismatches(self, path: str, expected: Content, actual: Content, *, exact: bool) -> Iterator[Mismatch]:
        """Nothing if the two are equivalent. `exact` allows no difference that a merger could have avoided."""

    def holdings(self, path: str, content: Content, earlier: Holdings | None) -> Holdings:
        """What each place holds, to tell which ones a workload wrote to. `earlier` is what they held before."""

    def writes(self, path: str, earlier: Content | None, content: Content) -> Iterator[Mismatch]:
        """As `mismatches`, but value by value, line by line or row by row, and also for what is new as a whole."""

    def is_valid(self, path: str, content: Content) -> bool:
        """Whether it is known to be well formed. Drift keeps it so."""


class Driver(Protocol):
    def expose(self, content: Content, target: str, *, share: bool) -> None:
        """Makes a private copy for a command. With `share`, nothing will write to it."""

    def collect(self, path: str) -> Content:
        """What a private copy holds after its command has ended. The content outlives the copy."""


class Resource(Protocol):
    """The roles are properties, so that a command loads only those that it uses."""

    kind: str  # as its inodes have it
    letter: str  # stands for it in the store, and so never changes
    largest: int  # in bytes; anything larger is one value to the planner, and is never read whole

    @property
    def merger(self) -> Merger: ...
    @property
    def oracle(self) -> Oracle: ...
    @property
    def driver(self) -> Driver: ...


class FileMerger(Merger, Protocol):
    def without_ignored(self, path: str, content: Content, ignored: IgnoredPlaces) -> tuple[str, set[Keys]] | None:
        """The text of what is tracked, and the ignored keys at the top. None if it cannot be read by key."""

    def prepared(
        self, path: str, target: Content, revisions: Sequence[Revision], since: Callable[[], Iterable[str]]
    ) -> PreparedMerge | None:
        """For a merge in conflict. `revisions` lead from its base to the current file, and `since` gives the lines
        that other paths gained meanwhile. None if they settle nothing."""

    def lives_on(self, lines: set[str], nearby: Iterable[str], since: Iterable[str]) -> bool:
        """Whether one of some removed lines may be among those written at about that time, or at any time since."""


class RowsToCarry(NamedTuple):
    """What was done to some tables between `base` and `later` is to be done at `home`. None is an empty dataset."""

    home: Content | None
    base: Content | None
    later: Content
    tables: Mapping[str, str]  # the place at home of each table
    columns: Mapping[str, str]  # the old name of each renamed column, both in lower case
    origin: Content | None = None  # if given, only the rows of `base` that it has are copies. The others are later too.
    keys: Mapping[tuple[int, str], str] = {}  # the old name of each renamed key of a cell's JSON, by its depth from 0


class DatasetMerger(Merger, Protocol):
    def excerpt(self, before: Content, after: Content) -> tuple[Content, Content]:
        """Two small contents that differ just as these do. The other methods take them in place of the whole."""

    def with_ignored_cells_of(self, excerpt: Content, present: Content, ignored: IgnoredPlaces) -> Content:
        """In its rows, each cell that differs from the present one only by what is ignored has the present value."""

    def same_schema(self, one: Content, other: Content) -> bool:
        """Whether they differ in nothing but rows. False if one cannot be read."""

    def filled(self, content: Content) -> list[str] | None:
        """The places of the tables that have rows. None if it cannot be read."""

    def outline(self, content: Content, near: str) -> dict[str, tuple[str, ...]] | None:
        """The place of each table, with the columns of its key. It reads no rows, and is None if it cannot be read.

        Where the names may be millions, it has only some, among them the first that start like `near`.
        """

    def tied_tables(self, content: Content) -> list[tuple[str, str]]:
        """The places of two tables, for each foreign key or trigger that leads from one to the other."""

    def tied_changes(self, before: Content, after: Content) -> list[tuple[str, str]]:
        """The places of two tables that a trigger joins, and of two changed rows that a foreign key joins."""

    def moved_values(self, before: Content, after: Content) -> list[tuple[str, str]]:
        """The places of two tables, or of one twice, for each long text that one row has lost and another gained."""

    def rows(self, content: Content, table: str) -> dict[str, dict[str, object]] | None:
        """The cells of each row by its place, with those that hold JSON parsed. None if it cannot be read."""

    def rewound(self, path: str, current: Content, changes: Iterable[tuple[Content, Content]]) -> tuple[Content, bool]:
        """`current` with these pairs of excerpts taken back in turn, by force, and whether every part of them was."""

    def ends(self, content: Content, count: int) -> Content:
        """With only the first and the last `count` rows of each table. It reads no others. Raises DamagedDataset."""

    def combined(self, path: str, old: Content, new: Content) -> tuple[Content, bool]:
        """`old` with what a dataset made anew in its place has gained, and whether all of that found room."""

    def own_tables(self, content: Content) -> list[str]:
        """The places of the tables, but for the indexes that follow another table by themselves."""

    def without_later_rows(
        self, path: str, after: Content | None, now: Content, tables: Iterable[str]
    ) -> tuple[Content, list[str]]:
        """`now` with these tables as `after` has them, and all that refer to them too; and the places of them all."""

    def with_rows_of(self, job: RowsToCarry) -> tuple[Content, int, str]:
        """The dataset at home, how many rows needed another id there, and why it cannot be done, if it cannot."""

    def upgraded(self, before: Content, after: Content) -> tuple[Content, Content]:
        """Excerpts that the first release stored, in a form in which they still mean what they meant."""

    def diff(self, path: str, before: Content, after: Content) -> str:
        """The differences for people, as hunks headed by their addresses. Not masked."""


class DatasetOracle(Oracle, Protocol):
    def sample(self, before: Content, after: Content) -> tuple[Content, Content]:
        """Small stand-ins for a large pair, which each drifted state would otherwise copy."""

    def gaps(self, content: Content) -> list[str]:
        """Why it cannot be judged. Each reason completes a sentence that starts with its path."""


class Prepared(Protocol):
    """An edit that has been made under the dataset's own lock. Unless it is committed, it is rolled back."""

    @property
    def conflicts(self) -> tuple[Obstacle, ...]: ...

    def commit(self) -> None: ...


class CopyComparison(NamedTuple):
    """How a live dataset differs from the copy that the store keeps of it."""

    excerpts: tuple[Content, Content] | None  # None for a first copy, and where nothing that is tracked differs
    updated: bool  # whether an update was written
    stamp: str | None  # stands for what was seen. None if it was written too recently to vouch for that.
    gap: str  # what of it cannot be compared, to complete a sentence that starts with its path
    cpu_seconds: float


class DatasetDriver(Driver, Protocol):
    def compare(
        self, live: Path, copy: Path, update: Path, ignored: IgnoredPlaces, *, wait: float = ...
    ) -> CopyComparison:
        """Writes and syncs `update`, which brings `copy` to what was seen, or makes it. Changes neither of the two.

        There is no update after a MachineError: DamagedDataset, DamagedCopy, or a lock that lasts `wait` seconds.
        """

    def update_for(self, copy: Path, update: Path, before: Content, after: Content) -> bool:
        """Writes and syncs the update that makes the edit between two excerpts on the copy, unless that is made."""

    def compact(self, copy: Path, update: Path) -> bool:
        """Writes and syncs the update that rids the copy of its free space, if it can."""

    def stays_locked(self, live: Path, seconds: float) -> bool:
        """Whether another program would keep an edit waiting for that long. It takes no lock."""

    def damage(self, copy: Path) -> str | None:
        """What is wrong with it. It reads the whole file."""

    def apply_update(self, update: Path, copy: Path) -> None:
        """Durably. The copy must stand as at the comparison, but for any part of this same update."""

    def read(self, live: Path) -> Content:
        """A consistent image, taken while its program goes on writing."""

    def prepare(self, live: Path, before: Content, after: Content) -> AbstractContextManager[Prepared]:
        """Makes the edit between two excerpts. Whatever is no longer as `before` has it is a conflict."""

    def replay(self, live: Path, before: Content, after: Content) -> tuple[Obstacle, ...]:
        """After a crash: makes a prepared edit unless it was committed, and keeps what others wrote since."""

    def replace_text(self, live: Path, old: str, new: str) -> None:
        """In every value, as far as the dataset lets it."""


class DatasetResource(Resource, Protocol):
    noun: str  # for messages
    title: str  # the same, with its maker's name
    suffixes: tuple[str, ...]  # of files that look like one by their name
    companions: tuple[str, ...]  # endings of the files that its program keeps beside it. They are never addresses.
    lock_companions: tuple[str, ...]  # those on which its program holds locks

    def recognises(self, header: bytes, has_companion: Callable[[str], bool]) -> bool:
        """Whether a file that starts with these bytes is one."""

    def stamp(self, live: Path) -> str:
        """While it equals that of a `CopyComparison`, the dataset is as that saw it. It opens no file."""

    @property
    def merger(self) -> DatasetMerger: ...
    @property
    def oracle(self) -> DatasetOracle: ...
    @property
    def driver(self) -> DatasetDriver: ...
