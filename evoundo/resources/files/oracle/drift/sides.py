"""One text file in the two worlds, and the making of an edit from its new texts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from rapidfuzz.distance import Levenshtein

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.drift import Edit
from evoundo.model.state import File
from evoundo.resources.files.oracle.encoding import Decoded

_MOST_TRIED = 8


class SideText:
    """`text` ends its lines with a line feed.

    A file that has no line end yet gets those of the `other` world, as it would from whoever writes to both.
    If either world mixes its line ends, each old line keeps its own, and a new one gets a line feed in both.
    """

    def __init__(self, file: File, decoded: Decoded, other: Decoded | None = None) -> None:
        self.file, self._decoded = file, decoded
        self._mixed = any(_is_mixed(side.text) for side in (decoded, other) if side)
        self._eol = _line_end(decoded.text) or (other and _line_end(other.text)) or "\n"
        self.text = decoded.text.replace(self._eol, "\n")
        self._unended = other.text.rpartition("\n")[2] if other else ""

    def encode(self, text: str) -> bytes:
        return next(self.spellings(text))

    def spellings(self, text: str) -> Iterator[bytes]:
        """Among mixed line ends, either kind is right for a line that had none in one of the worlds."""
        if not self._mixed or self._eol == "\r":
            yield self._decoded.encode(text.replace("\n", self._eol))
            return
        *lines, rest = text.split("\n")
        own = self._decoded.text.split("\n")[:-1]
        blocks = Levenshtein.editops(self.text.split("\n")[:-1], lines).as_matching_blocks()
        kept = {block.b + step: own[block.a + step] for block in blocks for step in range(block.size)}
        free = [index for index, line in enumerate(lines) if index not in kept or (line and line == self._unended)]
        plain, returned = ({index: lines[index] + end for index in free} for end in ("", "\r"))
        for ends in (
            plain | kept,
            *(kept | plain | {i: returned[i]} for i in free[:_MOST_TRIED]),
            kept | plain,
            kept | returned,
        ):
            yield self._decoded.encode("\n".join([*(ends[index] for index in range(len(lines))), rest]))

    def holding(self, text: str) -> File:
        return File(Content(self.encode(text)), self.file.mode)


@dataclass(frozen=True, slots=True)
class Sides:
    path: str
    before: SideText
    after: SideText
    accepts: Callable[[str], bool] = lambda text: True

    def address(self, *keys: str | int) -> str:
        return address.join(self.path, address.pointer(*keys))

    def own(self, words: str, without: str | None) -> Edit | None:
        """An edit that the mutation then overwrites."""
        if without is None or without == self.before.text or not self.accepts(without):
            return None
        try:
            return Edit(words, self.path, self.before.holding(without), self.after.file)
        except UnicodeEncodeError:  # the mutation also changed the encoding
            return None

    def both(
        self, words: str, without: str | None, mutated: str | None, also: Callable[[], Iterable[str]] = tuple
    ) -> Edit | None:
        if without is None or mutated is None or not (self.accepts(without) and self.accepts(mutated)):
            return None
        try:
            files = self.before.holding(without), self.after.holding(mutated)
        except UnicodeEncodeError:
            return None
        return Edit(words, self.path, *files, lambda: self.right_results(self._endings(without, also())))

    def right_results(self, texts: Iterable[str]) -> Iterator[bytes]:
        return chain.from_iterable(map(self.before.spellings, texts))

    def _endings(self, without: str, others: Iterable[str]) -> Iterator[str]:
        """A final line end that the mutation added or took may stay so, with an edit that the last line has had."""
        differs = is_closed(self.before.text) != is_closed(self.after.text)
        last = self.before.text.rstrip("\r\n").rpartition("\n")[2]
        for text in chain([without], others):
            yield text
            if differs and text.rstrip("\r\n").rpartition("\n")[2] != last:
                yield text.removesuffix("\n") if text.endswith("\n") else text + "\n"


def is_closed(text: str) -> bool:
    """Whether no line lacks its line end."""
    return not text or text.endswith("\n")


def _line_end(text: str) -> str | None:
    if "\n" not in text:
        return "\r" if "\r" in text else None
    return "\r\n" if "\r\n" in text else "\n"


def _is_mixed(text: str) -> bool:
    return 0 < text.count("\r\n") < text.count("\n")
