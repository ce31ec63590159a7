"""The outline of a structured file: where each key, item and statement stands in its text."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

MAX_DEPTH = 100


class Unreadable(ValueError):
    """The text is not in this format, or is nested too deeply to drift by structure."""


@dataclass(eq=False)
class OutlineNode:
    """A member spans `start:end`, from its key or dash to the end of its value, which begins at `value_start`."""

    kind: Literal["map", "list", "text", "atom", "opaque"]  # an atom is a number, a boolean or a null
    start: int
    end: int
    value_start: int
    raw: str = ""  # its value's text; of a map, only the head of a definition
    key: str | None = None
    key_span: tuple[int, int] | None = None  # the bare name, inside any quotes
    children: list[OutlineNode] = field(default_factory=list)
    commas: bool = False  # its children stand in brackets between commas, not on lines of their own
    pinned: bool = False  # other text depends on it, so it is never changed, copied or removed
    leads: bool = False  # nothing may be put in front of it, or into it
    table: bool = False  # it starts with a header, and takes in whatever follows until the next one
    spacing: int = 0  # blank lines that by custom set it off from its siblings
    pair: str = ""  # how a key and its value are written in it, if not as the dialect says
    is_function: bool = False  # it is one address, though it has statements

    @cached_property
    def value(self) -> Hashable:
        """Equal for two nodes that hold the same, however they are laid out."""
        if self.kind == "map":
            return self.raw, frozenset((child.key, child.value) for child in self.children)
        if self.kind == "list":
            return tuple(child.value for child in self.children)
        return self.kind, self.raw.strip("\"'")

    @property
    def nests(self) -> bool:
        return self.kind in ("map", "list")

    @cached_property
    def free(self) -> bool:
        return not self.pinned and all(child.free for child in self.children)

    def scalars(self) -> Iterator[OutlineNode]:
        if self.kind in ("text", "atom") and not self.pinned:
            yield self
        for child in () if self.pinned else self.children:
            yield from child.scalars()
