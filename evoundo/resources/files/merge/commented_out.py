"""Lines that one side switched off by making comments of them. A reader counts such a comment among what follows, not
where the line stood, so these are compared as the lines of the whole file."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from functools import cached_property

from evoundo.resources.files.formats.node import Node
from evoundo.resources.files.merge.align import TextIndex, words
from evoundo.resources.files.merge.identity import is_comment

_MARKS = ("#", "//", ";")
_ALIKE = 0.5
_BEFORE_VALUE = re.compile(r"[:=].*")


class CommentedOut:
    def __init__(self, base: Node, target: Node, current: Node) -> None:
        self.roots = base, target, current

    def by_the_change(self, comment: str) -> bool:
        """Whether a comment of the base is a live line in the target."""
        return bool(self._returning.like(comment, _ALIKE))

    def was_disturbed(self, comment: Node) -> bool:
        """For such a comment: whether later work wrote one like it, or it now follows other lines."""
        line = comment.value.strip()
        was, now = self._surroundings
        return was[line] != now[line] or bool(self._later_index.like(line, _ALIKE))

    def since(self, node: Node) -> bool:
        """For a node that only the target has: whether later work has written its first line as a comment."""
        opening = (node.head.strip() or node.body.strip()).partition("\n")[0]
        return not is_comment(node) and bool(words(opening)) and f"\n{opening}" in self._later_comments

    @cached_property
    def _lines(self) -> list[list[str]]:
        return [list(filter(None, map(str.strip, root.text.split("\n")))) for root in self.roots]

    @cached_property
    def _returning(self) -> TextIndex:
        base, target, _ = map(Counter, self._lines)
        return TextIndex(line for line in target - base if not line.startswith(_MARKS))

    @cached_property
    def _later_comments(self) -> str:
        base, _, current = map(Counter, self._lines)
        return "".join("\n" + line.lstrip("#/; ") for line in current - base if line.startswith(_MARKS))

    @cached_property
    def _later_index(self) -> TextIndex:
        return TextIndex(self._later_comments.split("\n"))

    @cached_property
    def _surroundings(self) -> list[dict[str, list[list[str]]]]:
        """For the base and the current text: each comment, with what the two lines above it are about."""
        found: list[dict[str, list[list[str]]]] = [defaultdict(list), defaultdict(list)]
        for above, lines in zip(found, self._lines[::2], strict=True):
            for index, line in enumerate(lines):
                if line.startswith(_MARKS):
                    above[line].append([_BEFORE_VALUE.sub("", each) for each in lines[max(index - 2, 0) : index]])
        return found
