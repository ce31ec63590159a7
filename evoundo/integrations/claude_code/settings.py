"""The hook's entries in Claude Code's settings: putting them in, taking them out, and seeing them go."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from evoundo.git.exclude import keep_out_of_git
from evoundo.guard.harness import OpenHarness
from evoundo.guard.starter.agents import agents_of
from evoundo.integrations.claude_code.edits import read
from evoundo.integrations.claude_code.hook import AFTER, BEFORE
from evoundo.integrations.tool_calls import ToolCallGuard
from evoundo.model.change import Change
from evoundo.model.errors import InputError
from evoundo.resources.files.formats.encoding import decode

_OURS = re.compile(r"evoundo.* hook claude-code")
_FILES = re.compile(r"(\.claude/)?settings(\.local)?\.json")


def set_hook(harness: OpenHarness, *, installed: bool) -> tuple[Path, bool]:
    """The settings file, and whether it had to change. A project's is the local one: the command has local paths."""
    root = harness.root
    is_home = any(agent.preset == "claude-code" for agent in agents_of(root, harness.policy))
    file = root / ("settings.json" if is_home else ".claude/settings.local.json")
    old = read(str(file)) or b""
    try:
        settings = _parse(old)
    except ValueError as error:
        hint = "It was left as it is. Correct it, and run the command again."
        raise InputError(f"{file} cannot be read as Claude Code's settings: {error}.", hint) from None
    if installed and settings.get("disableAllHooks"):
        raise InputError(f"{file} sets disableAllHooks, so the hook would never run.", "Remove that setting first.")
    wanted = _with_handler(settings, _handler(root) if installed else None)
    if wanted == settings:
        return file, False
    harness.look()
    try:
        _write(file.resolve(), _spelled_like(old, wanted))
    except OSError as error:
        hint = "It must be a file that you may replace, or a link to one."
        raise InputError(f"{file} cannot be written: {error.strerror}.", hint) from None
    if installed:
        keep_out_of_git(file)
    # A baseline left by an earlier install would make all that happened since look like the work of one call.
    ToolCallGuard(str(root), disabling_files, holder="evoundo hook").look(
        f"{'install' if installed else 'uninstall'} the Claude Code hook"
    )
    return file, True


def disabling_files(change: Change) -> list[str]:
    return [
        p for p in change.paths if _FILES.fullmatch(p) and disables_hook(change.before.read(p), change.after.read(p))
    ]


def disables_hook(old: bytes | None, new: bytes | None) -> bool:
    """Whether the new settings lose or alter an entry of ours, or switch all hooks off."""
    (had, was_off), (has, is_off) = _hook_entries(old), _hook_entries(new)
    return (is_off and not was_off) or any(entry not in has for entry in had)


def _hook_entries(data: bytes | None) -> tuple[list[object], bool]:
    try:
        settings = _parse(data or b"")
    except ValueError:
        return [], False
    entries: list[object] = [
        (event, group.get("matcher"), handler)
        for event, groups in settings.get("hooks", {}).items()
        for group in groups
        for handler in filter(_is_ours, group.get("hooks", []))
    ]
    return entries, bool(settings.get("disableAllHooks"))


def _handler(root: Path) -> dict[str, Any]:
    # -P: a project's own json.py must not be imported. `|| exit 2`: any other status lets the call through.
    command = shlex.join([sys.executable, "-P", "-m", "evoundo", "-C", str(root), "hook", "claude-code"])
    return {"type": "command", "command": f"{command} || exit 2", "timeout": 600, "onFailure": "block"}


def _with_handler(settings: dict[str, Any], handler: dict[str, Any] | None) -> dict[str, Any]:
    hooks = dict(settings.get("hooks", {}))
    ours = {"matcher": "*", "hooks": [handler]}
    for event in (BEFORE, *AFTER):
        groups = []
        for group in hooks.get(event, []):
            others = [other for other in group.get("hooks", []) if not _is_ours(other)]
            if group == ours or others == group.get("hooks", []):
                groups.append(group)
            elif others:
                groups.append(group | {"hooks": others})
        groups += [ours] if handler and ours not in groups else []
        if groups:
            hooks[event] = groups
        elif hooks.get(event):
            del hooks[event]
    if hooks == settings.get("hooks", {}):
        return settings
    return settings | {"hooks": hooks} if hooks else {key: value for key, value in settings.items() if key != "hooks"}


def _is_ours(handler: object) -> bool:
    return isinstance(handler, dict) and bool(_OURS.search(str(handler.get("command"))))


def _parse(data: bytes) -> dict[str, Any]:
    """Raises ValueError for whatever could not be written back without loss."""
    if not (documents := decode(data)):
        raise ValueError("it is not text")
    settings = json.loads(documents[0].text.strip() or "{}", object_pairs_hook=_without_duplicate_keys)
    json.dumps(settings, allow_nan=False)  # Python reads NaN and 1e999, and writes what Claude Code cannot read
    if not isinstance(settings, dict) or not isinstance(hooks := settings.get("hooks", {}), dict):
        raise ValueError("it and its `hooks` must be objects")
    for event, groups in hooks.items():
        if not isinstance(groups, list) or not all(
            isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups
        ):
            raise ValueError(f"hooks.{event} must be a list of objects, each with a list `hooks`")
    return settings


def _without_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def _spelled_like(old: bytes, settings: dict[str, Any]) -> bytes:
    (document,) = decode(old) or ()
    indent = match[0] if (match := re.search(r'(?m)^[ \t]+(?=")', document.text)) else "  "
    try:
        return replace(document, text=json.dumps(settings, indent=indent, ensure_ascii=False) + "\n").encode()
    except UnicodeEncodeError:
        return replace(document, text=json.dumps(settings, indent=indent) + "\n").encode()


def _write(file: Path, data: bytes) -> None:
    file.parent.mkdir(exist_ok=True)
    with NamedTemporaryFile(dir=file.parent, prefix=".evoundo-spare-", delete=False) as draft:
        try:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            if file.exists():
                shutil.copymode(file, draft.name)
            os.replace(draft.name, file)
        finally:
            Path(draft.name).unlink(missing_ok=True)
