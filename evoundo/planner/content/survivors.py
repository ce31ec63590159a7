"""Whether something that left its place was removed, or only moved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from evoundo.formats.node import Node
from evoundo.planner.content.align import likeness, words

_TELLING = 3  # a value with fewer words may be equal to another by chance


class Survivors:
    def __init__(self, base: Node, target: Node, current: Node) -> None:
        self.base, self.target, self.current = (Counter(map(_mark, _nodes(root))) for root in (base, target, current))

    def lives_on(self, node: Node) -> bool:
        """For a node of the base that is gone from its place: whether either side has it, or its like, elsewhere."""
        name, value = mark = _mark(node)
        telling = len(words(value)) >= _TELLING
        for side in (self.current, self.target):
            if side[mark] >= self.base[mark]:
                return True
            for other_name, other in side - self.base:
                if (name and name == other_name and self._count(side, name) >= self._count(self.base, name)) or (
                    telling and likeness(value, other, 0.75)
                ):
                    return True
        return False

    def came_back(self, node: Node) -> bool:
        """For a node that only the target has in its place: whether later work has put it back elsewhere."""
        mark = _mark(node)
        telling = len(words(mark[1])) >= _TELLING or (node.verbatim and bool(words(mark[1])))
        return telling and self.target[mark] == self.current[mark] == 1 and not self.base[mark]

    def _count(self, side: Counter[tuple[str, str]], name: str) -> int:
        return sum(times for (other, _), times in side.items() if other == name)


def _nodes(root: Node) -> Iterable[Node]:
    pending = [root.opened()]
    while pending:
        node = pending.pop()
        pending += [child.opened() if child.verbatim else child for child in node.children]
        if node.label != "" and node is not root:
            yield node


def _mark(node: Node) -> tuple[str, str]:
    """The last part of its key, since TOML can write `a.b` as `b` in a table `a`, and its value."""
    name = node.key or ""
    return name.rpartition("/")[2] if node.label == f"/{name}" else name, node.value.strip()
