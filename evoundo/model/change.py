"""What a mutation did, and what may stand in the way of taking it back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from evoundo.model.state import State

OnConflict = Literal["raise", "keep-later", "force"]


@dataclass(frozen=True)
class Change:
    """The harness just before and just after a mutation. `before` holds the witnesses.

    A database that changed has an image on both sides. Read from the store, the two are excerpts: the schema and the
    rows that differ.
    """

    before: State
    after: State

    @cached_property
    def paths(self) -> list[str]:
        return self.before.differing(self.after)

    def reversed(self) -> Change:
        return Change(self.after, self.before)


@dataclass(frozen=True, slots=True)
class Effect:
    """One address that was observed to change. For a move, `address` is the new place and `source` the old one."""

    address: str
    change: Literal["created", "modified", "deleted", "moved"]
    source: str | None = None


@dataclass(frozen=True, slots=True)
class Obstacle:
    """One reason for a conflict. The values are text for people, None where nothing stands.

    `reason` completes a sentence that starts with the address: "was changed again". `by` is the entry responsible.
    """

    address: str
    reason: str
    before: str | None = None
    after: str | None = None
    now: str | None = None
    by: str | None = None

    def __str__(self) -> str:
        reason = self.reason.removesuffix(".")
        if not self.by:
            return f"{self.address} {reason}"
        return f"{self.address} {reason}{', because of' if ': ' in reason else ' by'} {self.by}"


@dataclass(frozen=True, slots=True)
class Outcome:
    """A three-way result. With "raise" and any conflict, `state` is the current one, untouched."""

    state: State
    conflicts: tuple[Obstacle, ...] = ()
    warnings: tuple[str, ...] = ()
