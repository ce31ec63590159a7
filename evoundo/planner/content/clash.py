"""A conflict inside a file, and how a merge is told to go on from one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

CHANGED = "was changed again"
EDITED = "was edited since"
REMOVED = "was removed since"
RECREATED = "exists again, with other content"
LIVES_ON = "lives on in another place or under another name"
ADDED_TO = "was added to since"
DISPLACED = "no longer has its place: what stood around it was changed since"
REORDERED = "was reordered again"
NUMBERING = "would leave a gap or a repeat in the numbering"


class Clash(NamedTuple):
    """`line` counts from zero in the base text, or in the target text if the base has nothing there."""

    place: str
    reason: str
    target: str | None
    base: str | None
    current: str | None
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Mode:
    force: bool = False  # at a clash the target wins; otherwise the current text stays
    forward: bool = False  # of two inserts at one spot, the current text's comes first
