"""One text file in the two worlds, and the making of an edit from its new texts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.state import File
from evoundo.verify.drift.aim import Edit
from evoundo.verify.equivalence.encoding import Decoded


class Side:
    """`text` ends its lines with a line feed, even where the file has only carriage returns."""

    def __init__(self, file: File, decoded: Decoded) -> None:
        self.file, self._decoded = file, decoded
        self._eol = "\r" if "\r" in decoded.text and "\n" not in decoded.text else "\n"
        self.text = decoded.text.replace(self._eol, "\n")

    def encode(self, text: str) -> bytes:
        return self._decoded.encode(text.replace("\n", self._eol))

    def holding(self, text: str) -> File:
        return File(Content(self.encode(text)), self.file.mode)


@dataclass(frozen=True, slots=True)
class Sides:
    path: str
    before: Side
    after: Side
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
        return Edit(words, self.path, *files, lambda: map(self.before.encode, also()))


def line_end(text: str) -> str:
    return "\r\n" if text.count("\r\n") == text.count("\n") > 0 else "\n"
