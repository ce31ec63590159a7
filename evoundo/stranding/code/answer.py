"""What the code and the settings say about one place where the agent keeps data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

AnswerKind = Literal["moved", "reshaped", "extended", "same", "unread", "unknown"]


@dataclass(frozen=True, slots=True)
class Answer:
    kind: AnswerKind
    cause: str = ""  # the address of the setting or the statement
    reason: str = ""
    home: str | None = None  # where the agent reads without the change: an address or a glob
    address: str = ""


UNKNOWN = Answer("unknown")
