"""One try at making an edit on a database, and what it met on the way."""

from __future__ import annotations

import sqlite3
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from evoundo.model import address
from evoundo.model.answers import Answers
from evoundo.model.change import Obstacle
from evoundo.resources.sqlite.merge.comparison import ImageComparison
from evoundo.resources.sqlite.merge.rows import Row
from evoundo.resources.sqlite.merge.schema import Schema

if TYPE_CHECKING:
    from evoundo.resources.sqlite.merge.dialect import MergeDialect


class Retry(Exception):
    """A part failed after others were written. It is now barred, and the edit starts again without it."""


def fate_of(base: str | None, now: str | None) -> str:
    """What later work did to a definition, as the reason for a conflict."""
    if now is None:
        return "was dropped or renamed since"
    return "was defined anew since" if base else "exists again, with another definition"


@dataclass
class EditAttempt:
    """An obstacle's values are those of an undo: `before` is the target's, `after` the base's."""

    db: sqlite3.Connection
    path: str
    dialect: MergeDialect
    comparison: ImageComparison
    force: bool
    answers: Answers  # they go before `force`
    exact: bool  # a part that somebody else has already made is an obstacle too
    selected: Callable[[str], bool]
    barred: dict[str, Obstacle]  # shared by all attempts at one edit
    obstacles: dict[str, Obstacle] = field(default_factory=dict)
    replacing: list[str] = field(default_factory=list)  # rows that force wrote over a later row's UNIQUE value
    displaced: dict[str, list[Row]] = field(default_factory=dict)  # by table: rows whose key a later row has
    schema: Schema = field(init=False)  # as the attempt found it, with the triggers that it has silenced since
    made: int = 0  # parts written
    found: int = 0  # parts that were as the target has them already

    @property
    def conflicts(self) -> Mapping[str, Obstacle]:
        return ChainMap(self.barred, self.obstacles)

    def wants(self, place: str) -> bool:
        return place not in self.barred and self.selected(place)

    def restores(self, place: str) -> bool:
        return self.answers.restores(address.join(self.path, place), "force" if self.force else "keep-later")

    def _obstacle(self, place: str, reason: str, values: tuple[object, ...]) -> Obstacle:
        shown = (None if value is None else str(value) for value in values)
        return Obstacle(address.join(self.path, place), reason, *shown)

    def meet(self, place: str, reason: str, *values: object) -> bool:
        """Notes a conflict, and says whether to go over it."""
        self.obstacles.setdefault(place, self._obstacle(place, reason, values))
        return self.restores(place)

    def bar(self, place: str, reason: str, *values: object, can_restore: bool = False) -> None:
        """Notes a conflict at which no later attempt writes. As a rule, not even force can go over it."""
        self.barred.setdefault(place, replace(self._obstacle(place, reason, values), can_restore=can_restore))

    def already(self, place: str) -> None:
        self.found += 1
        if self.exact:
            self.meet(place, "was changed by another writer")
