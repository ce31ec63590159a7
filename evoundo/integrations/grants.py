"""Knows the rule that an agent writes when a person answers "don't ask again".

It does so between the two hooks of a call, and the rule is the person's.
"""

from __future__ import annotations

import json
import re
from typing import Any

from evoundo.integrations.calls import OpenCall
from evoundo.model.change import Change

_CLAUDE_RULE = re.compile(r"Bash\((.+?)(?::\*| \*)?\)")
_CODEX_RULE = re.compile(r'prefix_rule\(pattern=(\[.+\]), decision="allow"\)')
_RUNS_ANYTHING = re.compile(r"(ba|z)?sh( -l?c)?|python[\d.]*( -c?)?|node|perl|ruby|env|sudo|xargs|eval")


def is_granted(call: OpenCall, change: Change, path: str) -> bool:
    """Whether this file only gained rules that allow this very call."""
    name = path.rpartition("/")[2]
    if not (added_to := _READERS.get((call.actor, name))) or name in call.command:
        return False
    try:
        added = added_to(*((side.read(path) or b"").decode() for side in (change.before, change.after)))
        return bool(added) and all(rule in call.offered or _allows(rule, call) for rule in added)
    except (ValueError, TypeError, AttributeError):
        return False


def _allows(rule: str, call: OpenCall) -> bool:
    """A person may reword the rule that they were offered."""
    if found := _CLAUDE_RULE.fullmatch(rule):
        start = found[1]
    elif found := _CODEX_RULE.fullmatch(rule):
        start = re.sub(r"^\S*sh -l?c ", "", " ".join(json.loads(found[1])))
    else:
        return rule.startswith("mcp__") and rule in re.split("[ :]", call.note)[:2]
    start, command = (re.sub(r"""["'\\]""", "", text) for text in (start, call.command))
    is_start = re.search(rf"(^|[;&|\n])\s*{re.escape(start)}(?![^\s;&|])", command)
    return bool(is_start) and not _RUNS_ANYTHING.fullmatch(start)


def _claude_code(old: str, new: str) -> list[str]:
    before, after = (json.loads(text or "{}") for text in (old, new))
    tables = [settings.pop("permissions", {}) for settings in (before, after)]
    added = _gained(*tables, "allow", "additionalDirectories")
    return added if before == after else []


def _codex(old: str, new: str) -> list[str]:
    return new.removeprefix(old).strip().splitlines() if new.startswith(old) else []


def _hermes(old: str, new: str) -> list[str]:
    import yaml

    try:
        before, after = (yaml.safe_load(text) or {} for text in (old, new))
    except yaml.YAMLError:
        return []
    for config in (before, after):
        config.pop("_config_version", None)
    return _gained(before, after, "command_allowlist")


def _gained(old: dict[str, Any], new: dict[str, Any], *lists: str) -> list[str]:
    """The new items of these lists. Empty if anything else differs."""
    had, has = ({item for name in lists for item in side.pop(name, None) or ()} for side in (old, new))
    rest = [{key: value for key, value in side.items() if value != []} for side in (old, new)]
    return sorted(has - had) if had <= has and rest[0] == rest[1] else []


_READERS = {
    ("claude-code", "settings.local.json"): _claude_code,
    ("codex", "default.rules"): _codex,
    ("hermes", "config.yaml"): _hermes,
}
