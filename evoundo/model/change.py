"""What a mutation did, and what may stand in the way of taking it back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from evoundo.model.content import Content
from evoundo.model.state import Excerpt, Folder, Image, State

if TYPE_CHECKING:
    from evoundo.model.answers import PlaceAnswer

OnConflict = Literal["raise", "keep-later", "force"]

_DEED = re.compile(r"was (?:\w+ )+?(?:again|since)(?=,|$)")  # the start of a reason that "by ID" can follow


@dataclass(frozen=True)
class Change:
    """The harness just before and just after a mutation. `before` holds the witnesses.

    A dataset that changed has an image on both sides or, read from the store, an excerpt.
    """

    before: State
    after: State

    @cached_property
    def paths(self) -> list[str]:
        return self.before.differing(self.after)

    @cached_property
    def file_paths(self) -> list[str]:
        """Those at which a side has something other than a folder."""
        sides = self.before, self.after
        return [path for path in self.paths if not all(isinstance(side.get(path), Folder | None) for side in sides)]

    def reversed(self) -> Change:
        return Change(self.after, self.before)

    def with_datasets(
        self, form: type[Image | Excerpt], cut: Callable[[str, Content, Content], tuple[Content, Content]]
    ) -> Change:
        """The change with each edited dataset in this form, holding what `cut` makes of its kind and its two images."""
        before, after = {}, {}
        for path in self.paths:
            old, new = self.before.get(path), self.after.get(path)
            if isinstance(old, Image) and isinstance(new, Image) and old.kind == new.kind:
                one, other = cut(old.kind, old.content, new.content)
                if (form, one, other) != (Image, old.content, new.content):
                    before[path], after[path] = form(old.kind, one, old.mode), form(new.kind, other, new.mode)
        return Change(self.before.edit(before), self.after.edit(after)) if before else self


@dataclass(frozen=True, slots=True)
class Effect:
    """One address that was observed to change. For a move, `address` is the new place and `source` the old one.

    `summary` says in words what happened to a bundle or a package: "requests 2.31 to 2.32".
    """

    address: str
    change: Literal["created", "modified", "deleted", "moved"]
    source: str | None = None
    summary: str | None = field(default=None, compare=False)


def as_json(record: Any) -> dict[str, Any]:
    """As `asdict`, for a record that may hold effects. One without a summary has no such field."""
    return asdict(record, dict_factory=lambda pairs: dict(pair for pair in pairs if pair != ("summary", None)))


@dataclass(frozen=True, slots=True)
class Obstacle:
    """One reason for a conflict. The values are text for people, None where nothing stands.

    `reason` completes a sentence that starts with the address: "was changed again". `by` is the entry responsible.
    With neither `before` nor `after`, `now` is what shows the fault: a line of code, or the output of a check.
    `can_restore` is False where the merge found that the old state cannot come back, whatever is asked.
    """

    address: str
    reason: str
    before: str | None = None
    after: str | None = None
    now: str | None = None
    by: str | None = None
    can_restore: bool = field(default=True, compare=False, kw_only=True)
    of: str | None = field(default=None, compare=False, kw_only=True)  # the entry whose undo meets it

    def __str__(self) -> str:
        reason = self.reason.removesuffix(".")
        if not self.by:
            return f"{self.address} {reason}"
        if deed := _DEED.match(reason):
            return f"{self.address} {deed[0]} by {self.by}{reason[deed.end() :]}"
        return f"{self.address} {reason}. The entry in the way is {self.by}"


@dataclass(frozen=True, slots=True)
class Revision:
    """A file as an entry left it. `elsewhere` gives the lines that other paths gained at about that time."""

    by: str | None
    content: Content
    elsewhere: Callable[[], Iterable[str]] = list


@dataclass(frozen=True, slots=True)
class PreparedMerge:
    """Two sides of a file's merge, without what the journal settles. `removed` has each place that is gone for good,
    with the entry that removed it. In those that are `not_returned`, the change had deleted something."""

    target: bytes
    current: bytes
    removed: Mapping[str, str]
    not_returned: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Dependent:
    """Code that an undo would break, and the addresses that must stay as they are now for that code to work."""

    obstacle: Obstacle
    needs: tuple[str, ...]


class Answered(NamedTuple):
    obstacle: Obstacle
    answer: PlaceAnswer


@dataclass(frozen=True, slots=True)
class Outcome:
    """A three-way result. With "raise" and any conflict, `state` is the current one, untouched.

    A conflict whose answer was carried out is not among `conflicts`. `used` says where each path of `use` is now.
    """

    state: State
    conflicts: tuple[Obstacle, ...] = ()
    warnings: tuple[str, ...] = ()
    answered: tuple[Answered, ...] = ()
    used: Mapping[str, str] = field(default_factory=dict)
