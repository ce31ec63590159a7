"""The choices that fill in one edit of a drift, such as a new word or a number."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random
from typing import TypeVar

_T = TypeVar("_T")
# No quote, slash or space: a drift tests an undo's logic, and must be valid wherever it lands.
_WORDS = (
    *("alder", "aspen", "birch", "cedar", "cypress", "elm", "fern", "fir", "hazel", "holly", "ivy", "juniper"),
    *("larch", "laurel", "linden", "maple", "myrtle", "oak", "olive", "poplar", "rowan", "spruce", "willow", "yew"),
)


class Draw:
    """The same seed and number give the same choices, in any process and thread."""

    def __init__(self, seed: int, number: int) -> None:
        self._random = Random(f"{seed}/{number}")
        self._number = number
        self._words = 0

    def number(self, low: int, high: int) -> int:
        return self._random.randint(low, high)

    def pick(self, options: Sequence[_T]) -> _T:
        return options[self.number(0, len(options) - 1)]

    def word(self) -> str:
        """An identifier that no other call gives, such as `drift_maple_7`."""
        self._words += 1
        return f"drift_{self.pick(_WORDS)}_{self._number}" + f"_{self._words}" * (self._words > 1)

    def sentence(self) -> str:
        return " ".join([self.word().capitalize(), *(self.pick(_WORDS) for _ in range(self.number(1, 3)))]) + "."

    def binary(self) -> bytes:
        return b"\0\xff" + self._random.randbytes(self.number(1, 16))
