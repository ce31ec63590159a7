"""Whose a change is."""

from __future__ import annotations

import os
from dataclasses import dataclass

from evoundo.model.errors import InputError

_RESERVED = ("evoundo", "git")  # the guard treats their entries differently
_LONGEST = 200


@dataclass(frozen=True, slots=True)
class Author:
    """Either may be unknown."""

    actor: str | None = None
    session: str | None = None

    def __post_init__(self) -> None:
        for what, name in {"actor": self.actor, "session": self.session}.items():
            if name is not None and not _is_name(name):
                raise InputError(f"{name!r} cannot name the {what}.", f"Give one line of up to {_LONGEST} characters.")
        if self.actor in _RESERVED:
            raise InputError(f"The actor {self.actor!r} is kept for the guard's own entries.", "Give another name.")


def new_session(prefix: str) -> str:
    return f"{prefix}-{os.urandom(4).hex()}"


def is_actor(name: str) -> bool:
    return _is_name(name) and name not in _RESERVED


def _is_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip()) and name.isprintable() and len(name) <= _LONGEST
