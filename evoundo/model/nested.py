"""`nested`: names that are tracked at any depth, also inside ignored folders, as a project's instruction files are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from evoundo.model.patterns import path_matcher


class Nested:
    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = tuple(patterns)
        self.names = frozenset(name.rstrip("/") for name in patterns if not name.startswith("!")) - {
            pattern[1:].rstrip("/") for pattern in patterns if pattern.startswith("!")
        }

    def as_at_top(self, path: str, is_folder: bool = False) -> str:
        """The path from its last such name on: `api/.claude/a.md` is tracked if `.claude/a.md` is."""
        if not self.names or self.names.isdisjoint(parts := path.split("/")):
            return path
        last = max(index for index, name in enumerate(parts) if name in self.names)
        steps = ("/".join(parts[: end + 1]) for end in range(last + 1))
        if not last or any(self.passes_by(step, is_folder or step != path) for step in steps):
            return path
        return "/".join(parts[last:])

    def passes_by(self, path: str, is_folder: bool) -> bool:
        """Whether the search leaves this out, with all that is in it."""
        return path.rpartition("/")[2] in (".git", ".evoundo") or self._left_out(path + "/" * is_folder)

    @cached_property
    def _left_out(self) -> Callable[[str], bool]:
        return path_matcher(pattern[1:] for pattern in self.patterns if pattern.startswith("!"))
