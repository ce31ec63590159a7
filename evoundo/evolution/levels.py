"""The two levels of the recovery language. L1 is all of it; L0 can name only config keys, tools and prompts."""

from __future__ import annotations

import re
from typing import Literal

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.plan import Plan, Step
from evoundo.model.state import Dataset, File
from evoundo.planner.effects import in_place
from evoundo.resources.table import DATASETS

Level = Literal["L0", "L1"]

_CONFIG = re.compile(r"(?i)(\.(json[c5]?|ya?ml|toml|ini|cfg|conf|env|properties)|(^|/)\.env(\.[^/]*)?)$")
_PROMPT = re.compile(r"(?i)\.(md|mdc|mdx|markdown|prompt)$|prompt.*\.(txt|j2|jinja2?)$")
_SYMBOL = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")
_POSITION = re.compile(r"/(\d+|-)(/|$)")


def plan_at(change: Change, level: Level) -> Plan:
    """At L0 it holds only the steps that L0 can say, so it may fall short."""
    if level == "L1":
        return planner.plan(change)
    steps = dict.fromkeys(Step("restore", effect.address) for effect in in_place(change))
    return tuple(step for step in steps if not _beyond_l0(step, change))


def beyond_l0(plan: Plan, change: Change) -> list[str]:
    """One sentence for each step that L0 cannot say."""
    return [
        f"Step {number} ({step.op} {step.address}) needs L1: it {reason}."
        for number, step in enumerate(plan, 1)
        if (reason := _beyond_l0(step, change))
    ]


def _beyond_l0(step: Step, change: Change) -> str | None:
    path, place = address.split(step.address)
    sides = [inode for state in (change.before, change.after) if (inode := state.get(path))]
    if step.op == "move":
        return "moves a file or a folder"
    if dataset := next((inode for inode in sides if isinstance(inode, Dataset)), None):
        return f"changes a {DATASETS[dataset.kind].noun}"
    if not all(isinstance(inode, File) for inode in sides) or address.bundle_of(path, change.before, change.after):
        return "changes a folder or a link"
    if _PROMPT.search(path):
        modes = {inode.mode for inode in sides if isinstance(inode, File)}
        return "changes a mode" if len(modes) > 1 and not place else None
    if not place:
        return "changes a whole file that is not a prompt"
    if _CONFIG.search(path):
        return "changes an ordered list" if _POSITION.search(place) or _is_list(change, step.address) else None
    if path.endswith(".py") and _SYMBOL.fullmatch(place):
        return "changes an ordered list" if _is_list(change, step.address) else None
    return "changes neither a config key, a tool nor a prompt"


def _is_list(change: Change, place: str) -> bool:
    """Whether a list stands there on both sides. Putting one back whole would be L1 by another name."""
    values = (planner.value_at(state, place) or "" for state in (change.before, change.after))
    return all(re.match(r"\s*(\w+\s*(:[^=\n]*)?=\s*)?(\[|- )", value) for value in values)
