"""One way in which two states are not equivalent."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Mismatch:
    """The values are whole, so that a secret in one can still be recognised and masked. None: nothing stands there."""

    address: str
    expected: str | None
    actual: str | None
    line: int | None = None  # in a text file: the first line that differs, counted in the expected one
