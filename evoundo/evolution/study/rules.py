"""A repairer made of fixed rules. It gets the same messages as a model, and nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from evoundo.evolution.client import Message
from evoundo.evolution.repair.prompt import compact
from evoundo.model import address

LABEL = "fixed rules, not a model"
VERSION = 1  # raise it with any change of the rules, or a study will resume from the old answers

_EFFECT = re.compile(r"(?m)^(?:Effects:\s*)?(?:created|modified|deleted|moved) (?:(.+) -> )?(.+)$")
_FAILED_AT = re.compile(r"(?m)[a-z-]+ (?:at|in) (.+?) \((?:round trip|drift before|drift after)\)")
_DIFFED = re.compile(r"(?m)^(?:Diff:\s*)?(?:--- a|\+\+\+ b)/(.+)$")
_FILE = re.compile(r"(?<![\w$/.])(?:[\w.-]+/)*[\w-]+\.(?:json|ya?ml|toml|ini|md|txt|csv|py|sh|db)\b")
_SUBSCRIPTS = re.compile(r"""(?:\[['"][\w-]+['"]\])+""")
_DIFFED_KEY = re.compile(r"""(?m)^[+-]\s*(?:def )?"?(\w[\w-]*)"?\s*[:=(]""")

Steps = list[dict[str, str]]


class Rules:
    def ask(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None, seed: int | None) -> str:
        """The most exact plan that it has not given yet."""
        told, given = ([m["content"] for m in messages if m["role"] == role] for role in ("user", "assistant"))
        touches = {"touches": ["*"]} if "\nIts touches:" in told[0] else {}
        answers = [compact({"plan": plan} | touches) for plan in _plans(told[0], "\n".join(told)) if plan]
        return next((answer for answer in answers if answer not in given), "No rule is left.")


def _plans(task: str, told: str) -> Iterator[Steps]:
    effects, failed = _EFFECT.findall(task), _FAILED_AT.findall(told)
    moves = [{"op": "move", "address": new, "to": old} for old, new in effects if old]
    places = [place for old, place in effects if not old]
    named = [address.split(place)[0] for place in (*places, *failed)]
    files = list(dict.fromkeys([*_DIFFED.findall(task), *named] or _FILE.findall(task)))
    if effects:
        yield moves + _restoring(places)
        yield moves + _restoring([*places, *failed])
        yield moves + _restoring(re.sub(r"(#.+)/[^/]+$", r"\1", place) for place in places)
    yield _restoring(place for file in files for place in _guessed(file, task))
    yield _restoring(files)


def _guessed(file: str, task: str) -> list[str]:
    """Without addresses, the keys and functions that the mutation's own text names."""
    mutation = re.split(r"(?m)^Its ", task)[0]
    keys = [re.findall(r"[\w-]+", chain) for chain in _SUBSCRIPTS.findall(mutation)]
    keys += [[key] for key in _DIFFED_KEY.findall(mutation)]
    if file.endswith((".json", ".yaml", ".yml", ".toml")) and keys:
        return [address.join(file, address.pointer(*path)) for path in keys]
    if file.endswith(".py") and (names := re.findall(r"def (\w+)", mutation)):
        return [address.join(file, name) for name in names]
    return [file]


def _restoring(places: Iterable[str]) -> Steps:
    return [{"op": "restore", "address": place} for place in dict.fromkeys(places)]
