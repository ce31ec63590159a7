"""A conflict inside a file, and how a merge is told to go on from one."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from evoundo.model.change import OnConflict

CHANGED = "was changed again"
RENAMED = "was renamed again"
REORDERED = "was reordered again"
EDITED = "was edited since"
REMOVED = "was removed since"
ADDED_TO = "was added to since"
REPLACED = "is gone, and something else stands in its place"
LOOK_ALIKE = "is gone, or was renamed or moved: something like it is there, but may be another thing"
RECREATED = "may exist again, in another form or place"
LIVES_ON = "is gone from its place, and may live on in another or under another name"
ORPHANED = "is about an entry that is gone"
DISPLACED = "has lost its place: what stood around it was changed since"
TWINS = "holds equal parts that were changed again, and nothing tells which is which"
JOINED = "would run two statements together, since the first has no semicolon"
ARGUMENTS = "has a call with a later argument, which would move to another position"
REBOUND = "has an alias that would stand for another value"
COLUMNS = "would leave a table with rows of different widths"
TWO_ROWS = "would leave a table with two rows for one thing"
NUMBERING = "would leave a gap or a repeat in the numbering"

_OF_A_PART = (RENAMED, REMOVED, REPLACED, LOOK_ALIKE, RECREATED, LIVES_ON, ORPHANED, DISPLACED)
_LINE = re.compile(r"(?:^|/)L\d+$")


class PlaceConflict(NamedTuple):
    place: str
    reason: str
    target: str | None = None
    base: str | None = None
    current: str | None = None
    firm: bool = True  # False if it may come only from how the versions were lined up, so another way is worth trying
    line: int = 0  # where it is in a text: line `n` of the base, or `~n` for line `n` of the target
    key: Hashable = None  # tells it from the file's other conflicts, in each merge of the same three versions

    def within(self, place: str, part: str = "a part") -> PlaceConflict:
        """The same conflict, for a part that has no address of its own. What holds it was not removed."""
        return self._replace(
            place=place, reason=f"has {part} that {self.reason}" if self.reason in _OF_A_PART else self.reason
        )

    def on_line(self, place: str) -> PlaceConflict:
        """The same for a line, given the innermost place that holds it."""
        return self._replace(place=place) if _LINE.search(place) else self.within(place)


@dataclass(frozen=True, slots=True)
class Mode:
    on_conflict: OnConflict = "raise"
    forward: bool = False  # of two inserts at one spot, the current text's comes first
    identified: bool = False  # the text has a name of its own, as a signature has, so it is no look-alike
    asking: bool = False  # any conflict may yet be restored, so each must be the place that force would overwrite
    restoring: frozenset[Hashable] = frozenset()  # the keys of the conflicts at which the target wins without force
    inside: tuple[str, ...] = ()  # the places around a text that is merged on its own

    @property
    def force(self) -> bool:
        return self.on_conflict == "force"

    def at(self, place: str) -> Mode:
        return replace(self, inside=(*self.inside, place))

    def restores(self, found: PlaceConflict) -> bool:
        """Whether the target wins at this conflict. Otherwise the current text stays."""
        return self.force or found.key in self.restoring

    @property
    def gives_up(self) -> bool:
        """Whether text that was merged despite a conflict is of no use."""
        return self.on_conflict == "raise"
