"""What EvoUndo knows of each agent's folder: one TOML file an agent, in the policy's syntax, with two more tables.

`[init]` says how to recognise the folder, and `[lists]` names lists for use in the others. In an item of a list,
`{a, b}` stands for one item with `a` and one with `b`, as in a shell. `{$name}` does that with a named list, and
`{$preset.name}` with one of another preset.
"""

from __future__ import annotations

import os
import re
from functools import cache
from typing import Any

import tomli

_FOLDER = os.path.dirname(__file__)
_CHOICES = re.compile(r"\{(\$[\w.-]+|[^{}]*,[^{}]*)\}")


@cache
def names() -> tuple[str, ...]:
    return tuple(sorted(name.removesuffix(".toml") for name in os.listdir(_FOLDER) if name.endswith(".toml")))


@cache
def read(name: str) -> dict[str, Any]:
    """The tables of one of `names()`. Callers share the result, so they must not change it."""
    return {key: _expanded(value, name) for key, value in _written(name).items() if key != "lists"}


@cache
def _written(name: str) -> dict[str, Any]:
    with open(os.path.join(_FOLDER, f"{name}.toml"), "rb") as file:
        return tomli.load(file)


def _expanded(value: Any, preset: str) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(inner, preset) for key, inner in value.items()}
    if not isinstance(value, list):
        return value
    groups = (_spelled_out(item, preset) if isinstance(item, str) else [_expanded(item, preset)] for item in value)
    return [item for group in groups for item in group]


def _spelled_out(item: str, preset: str) -> list[str]:
    if not (found := _CHOICES.search(item)):
        return [item]
    if found[1].startswith("$"):
        owner, _, name = found[1][1:].rpartition(".")
        choices = _expanded(_written(owner or preset)["lists"][name], owner or preset)
    else:
        choices = [choice.strip() for choice in found[1].split(",")]
    ends = _spelled_out(item[found.end() :], preset)
    return [item[: found.start()] + choice + end for choice in choices for end in ends]
