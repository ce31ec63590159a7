"""Tells the person who must review a change what it does at a guarded address, and why that is guarded."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change, Effect
from evoundo.model.patterns import RuleSet
from evoundo.model.scope import Scope
from evoundo.model.secrets import Secrets
from evoundo.model.state import Dataset
from evoundo.model.text import listed, shared_start, shorten

_MOST_DEEDS = 3  # in one finding
_MOST_QUOTED = 20  # in one verdict, since each value costs a reading of its file
_LONGEST_VALUE = 100
_CELL = re.compile(r"(?:^|, )([^=,']+) = ((?:'[^']*+'|<[\d,]+ bytes>|[^,'])++)")
_ROW = re.compile(f"(?:{_CELL.pattern})++")
_VERBS = {"created": "adds", "deleted": "removes", "modified": "edits", "moved": "moves"}


class ReviewWording:
    def __init__(self, change: Change, effects: Sequence[Effect], scope: Scope) -> None:
        self._change, self._effects, self._scope, self._quoted = change, effects, scope, 0

    def reason(self, place: str) -> str:
        effects = [effect for effect in self._effects if address.within(effect.address, place)]
        deeds = [self._deed(effect, place) for effect in effects[:_MOST_DEEDS] or [self._effect_at(place)]]
        what = listed([*deeds, *[""] * len(effects[_MOST_DEEDS:])], _MOST_DEEDS)
        path = address.split(place)[0]
        if self._scope.settings.from_presets and not (self._own.cover(path) or self._own.inside(path)):
            return f"The change {what}. An edit here may run code, widen rights or redirect the model."
        return f"The change {what}. The policy asks for a review of that."

    def _effect_at(self, place: str) -> Effect:
        """For an address inside a larger effect, such as a key of a new file."""
        old, new = (planner.value_at(state, place) for state in (self._change.before, self._change.after))
        return Effect(place, "modified" if (old is None) == (new is None) else "deleted" if old else "created")

    def _deed(self, effect: Effect, place: str) -> str:
        path, inner = address.split(effect.address)
        name = "it" if effect.address == place else inner if address.split(place)[0] == path else effect.address
        state = self._change.before if effect.change == "deleted" else self._change.after
        self._quoted += 1
        is_quoted = inner and self._quoted <= _MOST_QUOTED
        value = planner.value_at(state, effect.address) if is_quoted and effect.change != "moved" else None
        if not value or (isinstance(state.get(path), Dataset) and self._names_secret(path, value)):
            return f"{_VERBS[effect.change]} {name}"
        if effect.change == "modified" and (cells := self._changed_cells(effect, value)):
            return f"sets {listed(cells, _MOST_DEEDS)} in {name}"
        value = shorten(self._masked(effect, value), _LONGEST_VALUE)
        if effect.change == "modified":
            return f"sets {name} to {value}"
        return f"{_VERBS[effect.change]} {value}" + f" at {name}" * (name != "it")

    def _changed_cells(self, effect: Effect, row: str) -> list[str]:
        """Of a table's row, as `name = value`. A long value is quoted from just before where it differs."""
        if not isinstance(self._change.after.get(address.split(effect.address)[0]), Dataset):
            return []
        was, found = dict(_CELL.findall(planner.value_at(self._change.before, effect.address) or "")), []
        for name, value in _CELL.findall(row) if _ROW.fullmatch(row) else ():
            if value != was.get(name):
                old, new = (self._masked(effect, f"{name} = {one}") for one in (was.get(name), value))
                start = shared_start(old, new) - _LONGEST_VALUE // 4
                is_far_in = len(new) > _LONGEST_VALUE and start > len(name) + 4
                found.append(shorten(f"{new[: len(name) + 3]}…{new[start:]}" if is_far_in else new, _LONGEST_VALUE))
        return found

    def _masked(self, effect: Effect, value: str) -> str:
        return " ".join(self._secrets.masked({"address": effect.address, "value": value})["value"].split())

    def _names_secret(self, path: str, row: str) -> bool:
        """In a table of settings one cell is the name of another, which masking cannot see."""
        return any(self._secrets.is_secret(address.join(path, name)) for name in re.findall(r"= '([\w.:/-]+)'", row))

    @cached_property
    def _own(self) -> RuleSet:
        settings = self._scope.settings
        return RuleSet(
            [pattern for pattern in settings.review if pattern not in settings.from_presets], settings.location
        )

    @cached_property
    def _secrets(self) -> Secrets:
        return Secrets(self._scope).learn(self._change.after).learn_variables(os.environ).learn_from(self._change)
