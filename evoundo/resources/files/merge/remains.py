"""Whether something that left its place lives on in what was written elsewhere. In doubt, it does."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Set

from evoundo.model.values import values_in
from evoundo.resources.files.formats.node import Node
from evoundo.resources.files.merge.align import words

# The share of a line's words that shows it again: in what one entry wrote to its file, to others, and in all since.
REWORDED, MOVED, COPIED = 0.5, 0.51, 0.75
SUMMARISED = 0.25
_SHORTEST = 4  # words; a shorter line may be part of any longer one by chance
_LONGEST = 2000  # characters
_KEY = re.compile(r"""\W*+(?:(?:export|const|let)\s++)?(\w[\w-]*+)["']?\s*+[:=]""")


def lines_in(node: Node) -> Counter[str]:
    """What a node says, line by line. Data has a line for each value, whatever its layout."""
    return Counter(filter(words, map(str.strip, _lines(node))))


def _lines(node: Node) -> Iterator[str]:
    if node.verbatim:
        yield from (node.value or node.text).split("\n")
        return
    name = f"{node.label.rpartition('/')[2]}: " if node.key and node.label else ""
    yield from (name + ("" if node.frame else node.string or node.value)).split("\n")
    for child in node.children:
        yield from _lines(child)


class NewLines:
    """Some new lines, in any format. With `by_key`, a key shows a line again even with another value."""

    def __init__(self, lines: Iterable[str], share: float, *, by_key: bool = False) -> None:
        parts = {line[at : at + _LONGEST] for line in lines for at in range(0, len(line), _LONGEST)}
        self._words, self._share = list(set(map(words, parts))), share
        self.values = values_in(parts)
        self._keys = set(map(_key, parts)) - {None} if by_key else set()
        self._holders: dict[str, list[int]] = {}
        for index, said in enumerate(self._words):
            for word in said:
                self._holders.setdefault(word, []).append(index)

    def holds(self, own: Set[str], others: Set[str] = frozenset()) -> bool:
        """Whether any of the `own` lines is here, or half of the `others`, which stood around them."""
        return any(map(self._has, own)) or 2 * sum(map(self._has, others)) >= max(len(others), 1)

    def echoes(self, lines: Iterable[str], share: float) -> bool:
        """Whether that share of a line's longer words is here, however spread. A summary keeps no more of it."""
        longer = ([word for word in words(line) if len(word) > 3 or not word.isascii()] for line in lines)
        return any(sum(word in self._holders for word in each) >= max(2, share * len(each)) for each in longer)

    def _has(self, line: str) -> bool:
        said = words(line)
        shared = Counter(index for word in said for index in self._holders.get(word, ()))
        return _key(line) in self._keys or any(
            count >= self._share * min(len(said), max(len(self._words[index]), _SHORTEST))
            for index, count in shared.items()
        )


def _key(line: str) -> frozenset[str] | None:
    return words(found[1]) if (found := _KEY.match(line)) else None
