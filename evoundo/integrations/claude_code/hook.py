"""Answers one hook event. The guard is imported only once a call is known to concern the harness."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

from evoundo.integrations import mark, shell

if TYPE_CHECKING:
    from evoundo.integrations.gate import Gate

BEFORE, AFTER = "PreToolUse", ("PostToolUse", "PostToolUseFailure")
_EDITS = {"Edit", "MultiEdit", "Write"}
# These write nothing themselves. A subagent's calls come through the hook one by one.
_PASSIVE = {"Read", "Grep", "Glob", "WebFetch", "WebSearch", "TodoWrite", "Task", "Agent", "AskUserQuestion"}
_PASSIVE |= {"EnterPlanMode", "ExitPlanMode"}
_SETTINGS = ("settings.json", "settings.local.json")

Answer = dict[str, Any] | None


def answer(root: str, data: bytes) -> Answer:
    """What to print for the event. None leaves the call to Claude Code's own permissions, which "allow" would skip."""
    event, tool, given, cwd = _read(data)
    if event not in (BEFORE, *AFTER) or mark.is_wrapped(root):
        return None
    named = given.get("file_path") or given.get("notebook_path") or given.get("path")
    target = os.path.join(cwd, os.path.expanduser(named)) if isinstance(named, str) else ""
    path = mark.relative(root, target) if target else None
    command = given["command"] if isinstance(given.get("command"), str) else ""
    note = f"claude-code {tool}: {command or path or ''}".rstrip(": ")
    if event == BEFORE:
        switches = _switches(root, cwd)
        if path and path.partition("/")[0] == mark.STORE:
            return _decision("deny", shell.STORE_IS_CLOSED)
        if tool in _EDITS:
            return _before_edit(root, target, path, given, note, os.path.realpath(target) in switches)
        if command and (reason := shell.objection(command, cwd, root, switches)):
            return _decision("deny", reason)
    if tool in _PASSIVE or (tool in _EDITS and not path):
        return None
    if (known := mark.load(root)) and known.holds(root):
        return None
    if event == BEFORE or tool in _EDITS:  # an edit was judged beforehand, and the user may have said yes to it
        _gate(root).look("" if event == BEFORE else note)
        return None
    from evoundo.integrations.gate import taken_back

    if not (refusals := _gate(root, known).enforce(note)):
        return None
    text = taken_back(refusals)
    return {"systemMessage": text, "hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}


def _before_edit(root: str, target: str, path: str | None, given: dict[str, Any], note: str, is_switch: bool) -> Answer:
    if not is_switch and (not path or ((known := mark.load(root)) and known.leaves_out(root, path))):
        return None
    from evoundo.integrations.claude_code.edits import Mismatch, edited, read
    from evoundo.integrations.claude_code.settings import disarmed
    from evoundo.integrations.gate import switched_off

    try:
        new = edited(old := read(target), given)
    except Mismatch as mismatch:
        return _decision("deny", f"EvoUndo cannot tell what this edit would write: {mismatch}")
    if is_switch and disarmed(old, new):
        finding = switched_off(target)
        return _decision("deny", f"{finding} {finding.hint}")
    if not path or not (verdict := _gate(root).foresee({path: new}, note, asks=True)):
        return None
    if verdict.decision == "rejected":
        return _decision("deny", verdict.explain())
    places = ", ".join(finding.address for finding in verdict.findings if finding.kind == "review")
    return _decision("ask", f"EvoUndo's policy asks a person to review changes to {places}. This one can be undone.")


def _read(data: bytes) -> tuple[str, str, dict[str, Any], str]:
    try:
        event = json.loads(data)
    except ValueError:
        event = None
    match event:
        case {"hook_event_name": str(name), "tool_name": str(tool), "tool_input": dict(given)}:
            if tool not in _EDITS or isinstance(given.get("file_path"), str):
                return name, tool, given, event.get("cwd") or os.getcwd()
        case {"hook_event_name": str(name)} if name not in (BEFORE, *AFTER):
            return name, "", {}, ""
    from evoundo.model.errors import InputError

    raise InputError(
        "The input is not a hook event of Claude Code.",
        "Expected JSON with hook_event_name, tool_name and tool_input. To set the hook up, add --install.",
    )


def _switches(root: str, cwd: str) -> list[str]:
    """Every settings file of this session: `disableAllHooks` in any of them ends the hook."""
    home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    own = f"{root}/.claude" if os.path.isdir(f"{root}/.claude") else root
    folders = {home, own, f"{os.environ.get('CLAUDE_PROJECT_DIR') or cwd}/.claude"}
    return [os.path.realpath(f"{folder}/{name}") for folder in folders for name in _SETTINGS]


def _gate(root: str, known: mark.Mark | None = None) -> Gate:
    from evoundo.integrations.claude_code.settings import disarms
    from evoundo.integrations.gate import Gate

    return Gate(root, disarms, known)


def _decision(decision: str, reason: str) -> Answer:
    output = {"hookEventName": BEFORE, "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": output}
