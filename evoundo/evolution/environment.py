"""The secrets in the environment, which a model's command does not get and a model is not told."""

from __future__ import annotations

import os
from collections.abc import Iterable

from evoundo.model.secrets import Secrets
from evoundo.model.state import State
from evoundo.resources.inodes import state_of


def secret_variables(key_variable: str) -> dict[str, str]:
    secrets = Secrets()
    return {
        name: value
        for name, value in os.environ.items()
        if name == key_variable or secrets.mask_at(f"environment#/{name}", value) != value
    }


def without(variables: Iterable[str], command: str) -> str:
    """The command, after these variables are unset. It keeps its line numbers, which errors quote."""
    names = " ".join(name for name in variables if name.isascii() and name.isidentifier())
    return f"unset {names}; {command}" if names else command


def as_secret_file(variables: dict[str, str]) -> State:
    """For `Secrets.learn`."""
    return state_of({".env": b"".join(b"SECRET=" + os.fsencode(value) + b"\n" for value in variables.values())})
