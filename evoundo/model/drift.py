"""Where a drift can strike, and the edit that it makes there."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from evoundo.model.state import Inode

if TYPE_CHECKING:
    from evoundo.model.draw import Draw

Reach = Literal["own", "near", "far", "mutated"]
# Kinds that shift what a command may find by its position, such as the last item.
POSITIONAL = frozenset(
    {"item in front", "item behind", "item beside", "first line", "last line", "next line", "new row"}
)


@dataclass(frozen=True, slots=True, eq=False)
class Edit:
    """One path as it stands after a drift, in the world without the mutation and in the world with it.

    `words` holds addresses and generated text only, never a value of the harness, which could be a secret.
    `also` gives the other contents that are as right as `without`, where both sides insert at one spot.
    """

    words: str
    path: str
    without: Inode | None
    mutated: Inode | None
    also: Callable[[], Iterable[bytes]] = tuple


@dataclass(frozen=True, slots=True)
class Aim:
    """A family of edits at one spot. `make` gives None if it drew an impossible one.

    An "own" aim strikes an address of the effect. It comes before the mutation, which then overwrites it, so it leaves
    the mutated world as it is. The others make one edit to both worlds, beside the effect ("near") or away from it.
    A "mutated" aim makes a write that has no match in the world without the mutation, such as a row of a new shape.
    It can show only whether the undo meets a conflict.
    """

    kind: str
    path: str
    make: Callable[[Draw], Edit | None]
    reach: Reach = "near"
    # It asks more than a command can be held to, such as keeping other words on the line that it puts back.
    plans_only: bool = False
    # Of an ordinary write: what the verdict says if none can be made, whether it is then `unknown`, and the way on.
    untried: str = ""
    is_needed: bool = False
    hint: str = ""

    @property
    def is_ordinary(self) -> bool:
        """Whether it is an everyday write away from the effect, which an undo must not always refuse.

        A distant line is none: it may well fall into a section that the mutation made.
        """
        return self.kind in ("new row", "new table", "distant key", "another file")
