"""A conflict is a question for each place. These are a person's answers."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from evoundo.model import address
from evoundo.model.errors import InputError

if TYPE_CHECKING:
    from evoundo.model.change import OnConflict

How = Literal["keep", "restore", "use", "carry"]
RENUMBERED = "had its number taken by a later row, which moves to"
KEY_TAKEN, NUMBER_TAKEN = "is the key of another row now", "has another row with the same serial number now"


@dataclass(frozen=True, slots=True)
class PlaceAnswer:
    how: How
    given: str  # the address or glob, as the person wrote it

    def __str__(self) -> str:
        return f"--{self.how} {shlex.quote(self.given)}"

    def covers(self, place: str) -> bool:
        return address.names(*(address.normal_name(one, ignore_case=False) for one in (self.given, place)))


@dataclass(frozen=True, slots=True)
class Answers:
    """At `keep` the later work stays, and at `restore` the old state comes back. Each is an address or a glob, and
    answers the conflicts that it covers. A path in `use` gets exactly those bytes.

    With `carry`, a later row that took the number of a row that comes back gets a new one, unless it has an answer.
    """

    keep: tuple[str, ...] = ()
    restore: tuple[str, ...] = ()
    use: Mapping[str, bytes] = field(default_factory=dict, hash=False)
    carry: bool = False

    def __bool__(self) -> bool:
        return bool(self.keep or self.restore or self.use)

    @property
    def of_places(self) -> list[PlaceAnswer]:
        return [
            *(PlaceAnswer("keep", one) for one in self.keep),
            *(PlaceAnswer("restore", one) for one in self.restore),
        ]

    def to(self, place: str) -> PlaceAnswer | None:
        """The most specific answer that covers a place. InputError if two that disagree are as specific."""
        if (place in self.keep) != (place in self.restore):
            return PlaceAnswer("keep" if place in self.keep else "restore", place)
        found = [answer for answer in self.of_places if answer.covers(place)]
        if len({answer.how for answer in found}) < 2:
            return next(iter(found), None)
        ranks = {answer: _specificity(answer, place, found) for answer in found}
        best = {answer.how: answer for answer, rank in ranks.items() if rank == max(ranks.values())}
        if len(best) > 1:
            message = f"{best['keep']} and {best['restore']} both answer {place}."
            raise InputError(message, "Give that place one answer, or name it exactly.")
        return best.popitem()[1]

    def restores(self, place: str, rest: OnConflict) -> bool:
        """Whether the old state comes back at a conflict. `rest` settles the places that have no answer."""
        return answer.how == "restore" if (answer := self.to(place)) else rest == "force"


NO_ANSWERS = Answers()


def _specificity(answer: PlaceAnswer, place: str, others: list[PlaceAnswer]) -> tuple[int, int]:
    """How far into the place it reaches, then how many of the others take it in."""
    outer = (place[: mark.start()] for mark in re.finditer(r"[/#]|$" + r"|\.(?!.*#)" * ("#" in place), place))
    reach = next(len(one) for one in outer if answer.covers(one))
    return reach, sum(other.covers(answer.given) for other in others)
