"""Answers one hook event. The guard is imported only once a call is known to concern the harness."""

from __future__ import annotations

import json
import os
import time
import zlib
from typing import TYPE_CHECKING, Any, NamedTuple

from evoundo.guard.spelling import real_path
from evoundo.integrations import baseline, shell

if TYPE_CHECKING:
    from evoundo.integrations.tool_calls import ToolCallGuard

BEFORE, AFTER = "PreToolUse", ("PostToolUse", "PostToolUseFailure")
_EDITS = {"Edit", "MultiEdit", "Write"}
# These write nothing themselves. A subagent's calls come through the hook one by one.
_PASSIVE = {"Read", "Grep", "Glob", "WebFetch", "WebSearch", "TodoWrite", "Task", "Agent", "AskUserQuestion"}
_PASSIVE |= {"EnterPlanMode", "ExitPlanMode", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "ToolSearch"}
_SETTINGS = ("settings.json", "settings.local.json")
_SLOW_START = 10  # seconds that may pass between the end of a call and this hook's first line

Answer = dict[str, Any] | None


class _Call(NamedTuple):
    event: str
    tool: str
    given: dict[str, Any]
    cwd: str
    key: str  # the same before and after the call, and fit for a file's name
    started: int  # the tool began to run no earlier than this; 0 if that is not known


def answer(folder: str | None, data: bytes) -> Answer:
    """What to print for the event. None leaves the call to Claude Code's own permissions, which "allow" would skip."""
    if not (call := _read(data)):
        return None
    tool, given = call.tool, call.given
    named = given.get("file_path") or given.get("notebook_path") or given.get("path")
    target = os.path.join(call.cwd, os.path.expanduser(named)) if isinstance(named, str) else ""
    root = real_path(folder or _guarded_above(target, call.cwd))
    if baseline.is_wrapped(root):
        return None
    path = baseline.relative(root, target) if target else None
    command = given["command"] if isinstance(given.get("command"), str) else ""
    note = f"claude-code {tool}: {command or path or ''}".rstrip(": ")
    if call.event != BEFORE:
        return None if tool in _PASSIVE or (tool in _EDITS and not path) else _after(root, call, note)
    # A policy behind a link may be read; the store may not.
    if target and (path or tool not in _PASSIVE) and (reason := baseline.why_closed(root, target)):
        return _decision("deny", reason)
    if tool in _EDITS:
        # One that is not there yet has no spelling of its own, and the folder may ignore case.
        is_settings = real_path(target).lower() in map(str.lower, _settings_files(root, call.cwd))
        return _before_edit(root, target, path, given, note, is_settings)
    if command and (reason := shell.why_refused(command, call.cwd, root, _settings_files(root, call.cwd))):
        return _decision("deny", reason)
    if tool not in _PASSIVE:
        (baseline.current(root) or _call_guard(root).look()).begin(root, call.key)
    return None


def _after(root: str, call: _Call, note: str) -> Answer:
    start, known = baseline.end(root, call.key), baseline.load(root)
    if known and known.holds(root) and (start is None or start.entry == known.entry):
        return None
    if call.tool in _EDITS:  # it was judged beforehand, and the user may have said yes to it
        _call_guard(root).look(note)
        return None
    if known and known.quiet_since(root, call.started):  # a person's edit, while Claude Code waited for their leave
        start, note = None, ""
    if not (text := _call_guard(root, start).judge_after(note)):
        return None
    return {"systemMessage": text, "hookSpecificOutput": {"hookEventName": call.event, "additionalContext": text}}


def _before_edit(
    root: str, target: str, path: str | None, given: dict[str, Any], note: str, is_settings: bool
) -> Answer:
    if not is_settings and (not path or ((known := baseline.load(root)) and known.leaves_out(root, path))):
        return None
    from evoundo.integrations.claude_code.edits import EditDoesNotFit, edited, read
    from evoundo.integrations.claude_code.settings import disables_hook
    from evoundo.integrations.tool_calls import disabling_finding
    from evoundo.resources.files.formats.syntax import syntax_error

    try:
        new = edited(old := read(target), given)
    except EditDoesNotFit as misfit:
        return _decision("deny", f"EvoUndo cannot tell what this edit would write: {misfit}")
    if is_settings and disables_hook(old, new):
        if syntax_error(target, new, was=old):  # the parser's own words may quote a secret
            return _decision("deny", f"{target} would no longer parse as JSON. Check the edit's commas and brackets.")
        finding = disabling_finding(target)
        return _decision("deny", f"{finding} {finding.hint}")
    if not path or not (verdict := _call_guard(root).judge_before({path: new}, note, asks=True)):
        return None
    if verdict.decision == "rejected":
        return _decision("deny", verdict.explain())
    reasons = " ".join([f"{one.address}: {one.message}" for one in verdict.findings if one.kind == "review"][:10])
    return _decision("ask", f"EvoUndo asks a person to review this edit, which can be undone. {reasons}")


def _read(data: bytes) -> _Call | None:
    """None for an event that is not about a tool."""
    try:
        event = json.loads(data)
    except (ValueError, RecursionError):
        event = None
    match event:
        case {"hook_event_name": str(name)} if name not in (BEFORE, *AFTER):
            return None
        case {"hook_event_name": str(name), "tool_name": str(tool), "tool_input": dict(given)} if (
            tool not in _EDITS or isinstance(given.get("file_path"), str)
        ):
            identity = json.dumps(event.get("tool_use_id") or [event.get("session_id"), tool, given], sort_keys=True)
            took = event.get("duration_ms")
            started = time.time() - took / 1000 - _SLOW_START if isinstance(took, int | float) else 0
            cwd = str(event.get("cwd") or os.getcwd())
            return _Call(name, tool, given, cwd, f"{zlib.crc32(identity.encode()):08x}", int(started * 1e9))
    from evoundo.model.errors import InputError

    raise InputError(
        "The input is not a hook event of Claude Code.",
        "Expected JSON with hook_event_name, tool_name and tool_input. To set the hook up, add --install.",
    )


def _guarded_above(target: str, cwd: str) -> str:
    """Without -C: the guarded folder nearest to the call's file, or else to where the session stands."""
    for place in filter(None, (target, cwd, os.environ.get("CLAUDE_PROJECT_DIR"), os.getcwd())):
        folder = real_path(place)
        while folder != "/":
            if os.path.isdir(f"{folder}/{baseline.STORE}"):
                return folder
            folder = os.path.dirname(folder)
    return cwd


def _settings_files(root: str, cwd: str) -> list[str]:
    """Every settings file of this session: `disableAllHooks` in any of them ends the hook."""
    home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    own = f"{root}/.claude" if os.path.isdir(f"{root}/.claude") else root
    folders = {home, own, f"{os.environ.get('CLAUDE_PROJECT_DIR') or cwd}/.claude"}
    return [real_path(f"{folder}/{name}") for folder in folders for name in _SETTINGS]


def _call_guard(root: str, known: baseline.Baseline | None = None) -> ToolCallGuard:
    from evoundo.integrations.claude_code.settings import disabling_files
    from evoundo.integrations.tool_calls import ToolCallGuard

    return ToolCallGuard(root, disabling_files, known, "evoundo hook")


def _decision(decision: str, reason: str) -> Answer:
    output = {"hookEventName": BEFORE, "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": output}
