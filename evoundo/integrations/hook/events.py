"""Reads a hook's event, and finds the guarded folder that it concerns. This imports nothing slow."""

from __future__ import annotations

import json
import os
import re
import shlex
import time
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from evoundo.guard.spelling import real_path
from evoundo.guard.wiped import is_wiped
from evoundo.integrations.baseline import POLICY_FILE, STORE
from evoundo.integrations.hook.agents import AFTER, BEFORE, FAILURE, HookedAgent

_PATCHED = re.compile(r"(?m)^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)")
_SLOW_START = 10  # seconds that may pass between the end of a call and this hook's first line


class HookEvent(NamedTuple):
    name: str
    tool: str
    given: dict[str, Any]
    cwd: str
    key: str  # the same before and after the call, and fit for a file's name
    targets: list[str]  # the full paths that the tool names
    fields: dict[str, Any]

    def text(self, name: str) -> str:
        return value if isinstance(value := self.fields.get(name), str) else ""

    @property
    def command(self) -> str:
        command = self.given.get("command")
        if isinstance(command, list):
            return shlex.join(map(str, command))
        return command if isinstance(command, str) and self.tool != "apply_patch" else ""

    @property
    def started(self) -> float:
        """The tool began to run no earlier than this. Before that, the agent may have waited for a person's leave."""
        took = self.fields.get("duration_ms")
        return time.time() - took / 1000 - _SLOW_START if isinstance(took, int | float) else 0

    @property
    def offered(self) -> list[str]:
        """The rules and folders that the person may allow for good, as Claude Code spells them in its settings."""
        offers = self.fields.get("permission_suggestions") or []
        rules = [rule for offer in offers for rule in offer.get("rules", ())]
        contents = (re.sub(r"[\\()]", r"\\\g<0>", rule.get("ruleContent") or "") for rule in rules)
        spelled = [rule["toolName"] + (text and f"({text})") for rule, text in zip(rules, contents, strict=True)]
        return [*spelled, *(folder for offer in offers for folder in offer.get("directories", ()))]

    @property
    def repeat_key(self) -> str:
        """The same for each try of one edit."""
        return self.key_for(["repeat", self.tool, self.given])

    @property
    def parent_key(self) -> str:
        return self.key_for(self.fields.get("parent_tool_use_id"))

    def key_for(self, thing: object) -> str:
        return _key(self.fields.get("session_id"), thing)

    @property
    def project(self) -> str:
        return os.environ.get("CLAUDE_PROJECT_DIR") or self.cwd


def read_event(agent: HookedAgent, data: bytes) -> HookEvent:
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        fields = None
    match fields:
        case {"hook_event_name": str(name)} if name not in (BEFORE, AFTER, FAILURE):
            return HookEvent(name, "", {}, str(fields.get("cwd") or os.getcwd()), "", [], fields)
        case {"hook_event_name": str(name), "tool_name": str(tool), "tool_input": given}:
            given = given if isinstance(given, dict) else {"command" if tool == "apply_patch" else "input": given}
            cwd = str(fields.get("cwd") or os.getcwd())
            targets = [os.path.join(cwd, path.replace("\0", "")) for path in _named(tool, given)]
            key = _key(fields.get("session_id"), fields.get("tool_use_id") or [tool, given])
            if targets or tool not in agent.edit_tools or tool == "apply_patch":
                return HookEvent(name, tool, given, cwd, key, targets, fields)
    from evoundo.model.errors import InputError

    raise InputError(
        f"The input is not a hook event of {agent.title}.",
        "Expected JSON with hook_event_name, tool_name and tool_input. To set the hook up, add --install.",
    )


def _key(session: object, call: object) -> str:
    return f"{zlib.crc32(json.dumps([session, call], sort_keys=True).encode()):08x}"


def find_root(agent: HookedAgent, given: str | None, event: HookEvent) -> str | None:
    """The folder that the command names, unless the hook's file has moved or was copied to another guarded folder."""
    near = [folder for place in (event.project, event.cwd) for folder in _guarded_above(place)]
    if not given:
        places = (*event.targets[:1], event.cwd, event.project, os.getcwd(), agent.home())
        found = (folder for wiped in (False, True) for place in places for folder in _guarded_above(place, wiped=wiped))
        return next(found, None)
    root = real_path(given)
    for folder in near:
        if folder == root or agent.is_hooked_at(folder, agent.project_file, given):
            return folder
    if (
        os.path.isdir(f"{root}/{STORE}")
        or os.path.lexists(f"{root}/{POLICY_FILE}")
        or (os.path.isdir(root) and is_wiped(root))
    ):
        return root
    homes = list(_guarded_above(agent.home())) if os.path.basename(root) == agent.folder or not near else []
    return next(iter(homes or near), None) or (root if is_wiped(root) else None)


def other_worktree(root: str, cwd: str) -> str | None:
    """The top of the unguarded worktree in which the session stands, if it is one of the harness's repository."""
    if next(_guarded_above(cwd), None) or not os.path.isdir(f"{root}/.git/worktrees"):
        return None
    from evoundo.git.repository import repository_around

    found = repository_around(cwd := os.path.realpath(cwd))
    is_ours = found and os.path.realpath(found[1].common) == f"{root}/.git"
    return cwd.removesuffix(found[0].rstrip("/")).rstrip("/") if found and is_ours else None


def _named(tool: str, given: dict[str, Any]) -> list[str]:
    if tool == "apply_patch":
        return [path.strip() for path in _PATCHED.findall(str(given.get("command")))]
    path = given.get("file_path") or given.get("notebook_path") or given.get("path")
    return [os.path.expanduser(path)] if isinstance(path, str) else []


def _guarded_above(place: str, *, wiped: bool = False) -> Iterator[str]:
    folder = os.path.realpath(place)
    while folder != "/":
        if is_wiped(folder) if wiped else os.path.isdir(f"{folder}/{STORE}"):
            yield real_path(folder)
        folder = os.path.dirname(folder)
