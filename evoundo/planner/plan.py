"""Writes plans in the recovery language. `plan.schema.json` describes it for other programs."""

from __future__ import annotations

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.plan import Plan, Step
from evoundo.model.state import parents
from evoundo.planner.effects import in_place
from evoundo.planner.moves import inverse, relocate
from evoundo.planner.tracking import Tracker


def plan(change: Change) -> Plan:
    """The plan that undoes a change."""
    back = inverse(Tracker(change).moves)
    rest = Change(change.before, relocate(change.after, back, change.before)) if back else change
    places = dict.fromkeys(effect.address for effect in in_place(rest))
    steps = [Step("move", address.join(new), to=address.join(old)) for new, old in sorted(back.items())]
    steps += [Step("restore", place) for place in places]
    return tuple(step for step in steps if step.op == "move" or places.keys().isdisjoint(_holders(step.address)))


def _holders(place: str) -> list[str]:
    """The file and the folders around an address."""
    path, inner = address.split(place)
    return [address.join(holder) for holder in ([path] if inner else []) + list(parents(path))]
