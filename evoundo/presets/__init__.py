"""What EvoUndo knows of each agent's folder: one TOML file an agent, in the policy's syntax, with a table `[init]`.

In a list, `{a, b}` stands for one item with `a` and one with `b`, as in a shell.
"""

from __future__ import annotations

import os
import re
from functools import cache
from typing import Any

import tomli

_FOLDER = os.path.dirname(__file__)
_CHOICES = re.compile(r"\{([^{}]*,[^{}]*)\}")


@cache
def names() -> tuple[str, ...]:
    return tuple(sorted(name.removesuffix(".toml") for name in os.listdir(_FOLDER) if name.endswith(".toml")))


@cache
def read(name: str) -> dict[str, Any]:
    """The tables of one of `names()`. Callers share the result, so they must not change it."""
    with open(os.path.join(_FOLDER, f"{name}.toml"), "rb") as file:
        return {key: _expanded(value) for key, value in tomli.load(file).items()}


def _expanded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [each for item in value for each in (_spelled_out(item) if isinstance(item, str) else [_expanded(item)])]
    return value


def _spelled_out(item: str) -> list[str]:
    if not (found := _CHOICES.search(item)):
        return [item]
    ends = _spelled_out(item[found.end() :])
    return [item[: found.start()] + choice.strip() + end for choice in found[1].split(",") for end in ends]
