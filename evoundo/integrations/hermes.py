"""A Hermes plugin: every tool call passes the guard. Enable it with `hermes plugins enable evoundo`."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evoundo.guard.spelling import real_path
from evoundo.integrations import baseline, shell
from evoundo.integrations.extras import needs
from evoundo.integrations.tool_calls import ToolCallGuard
from evoundo.model.change import Change
from evoundo.model.secrets import Secrets

with needs("hermes"):
    from hermes_constants import get_hermes_home

_CONFIG = "config.yaml"
# These write nothing themselves. A delegate's calls come through the plugin one by one.
_PASSIVE = {"read_file", "search_files", "skills_list", "skill_view", "session_search", "web_search", "web_extract"}
_PASSIVE |= {"todo", "clarify", "delegate_task"}


def register(ctx: Any) -> None:
    ctx.register_middleware("tool_execution", guard_call)


def guard_call(
    *, tool_name: str, args: dict[str, Any], next_call: Callable[[Any], Any], task_id: str = "", **_: Any
) -> Any:
    """Hermes runs the tool unguarded if this raises, so every error of the guard's becomes a refusal."""
    try:
        root = real_path(get_hermes_home())
        known = None
        if not (tool_name in _PASSIVE or baseline.is_wrapped(root)):
            subject = next((args[key] for key in ("command", "path", "name", "target") if args.get(key)), "")
            note = f"hermes {tool_name} {args.get('action') or ''} {subject}"
            if refusal := _why_refused(root, tool_name, args, task_id or "default", note):
                return _error(refusal)
            known = baseline.current(root) or ToolCallGuard(root, _disabling_files).look()
    except Exception as error:
        return _error(f"EvoUndo could not check this call, so it did not run. Tell the user: {error}")
    if known is None:
        return next_call(args)
    try:
        result = next_call(args)
    finally:
        if refusal := _afterwards(root, known, note):  # the model may not pass it on, and the call may have raised
            logging.getLogger("evoundo").warning("%s", Secrets().mask(refusal))
    return _error(refusal, result=result) if refusal else result


def _why_refused(root: str, tool: str, args: dict[str, Any], task: str, note: str) -> str | None:
    from tools.file_tools import _resolve_path_for_task

    if tool == "terminal":
        cwd = str(_resolve_path_for_task(args.get("workdir") or ".", task))
        return shell.why_refused(args.get("command") or "", cwd, root)
    if tool == "skill_manage":
        file = _skill_file(root, args)
    elif tool in ("write_file", "patch") and args.get("path"):
        file = Path(_resolve_path_for_task(args["path"], task))
    else:
        return None
    if file and (reason := baseline.why_closed(root, str(file))):
        return reason
    if not (file and (path := baseline.relative(root, str(file)))):
        return None
    text = _new_text(file, args)
    verdict = None if text is None else ToolCallGuard(root, _disabling_files).judge_before({path: text.encode()}, note)
    return verdict.explain() if verdict else None


def _skill_file(root: str, args: dict[str, Any]) -> Path | None:
    from tools.skill_manager_tool import _find_skill

    name, found = args.get("name") or "", _find_skill(args.get("name") or "")
    if args.get("action") == "create":
        return None if found else Path(root, "skills", args.get("category") or "", name, "SKILL.md")
    writes = found and args.get("action") in ("edit", "patch", "write_file")
    return Path(found["path"], args.get("file_path") or "SKILL.md") if writes else None


def _new_text(file: Path, args: dict[str, Any]) -> str | None:
    """What the call would write. None if that cannot be told, and the call is judged afterwards alone."""
    from tools.fuzzy_match import fuzzy_find_and_replace

    if not args.get("old_string"):
        return next((args[key] for key in ("file_content", "content") if isinstance(args.get(key), str)), None)
    if not file.is_file():
        return None
    old = file.read_text("utf-8", "replace")
    new, count, *_ = fuzzy_find_and_replace(
        old, args["old_string"], args.get("new_string") or "", args.get("replace_all")
    )
    return str(new) if count else None


def _afterwards(root: str, known: baseline.Baseline, note: str) -> str | None:
    try:
        return None if known.holds(root) else ToolCallGuard(root, _disabling_files, known).judge_after(note)
    except Exception as error:
        return f"The call ran, but EvoUndo could not check what it changed. Stop, and tell the user: {error}"


def _disabling_files(change: Change) -> list[str]:
    lost = (
        _CONFIG in change.paths and _enables(change.before.read(_CONFIG)) and not _enables(change.after.read(_CONFIG))
    )
    return [_CONFIG] if lost else []


def _enables(config: bytes | None) -> bool:
    import yaml

    try:
        plugins = yaml.safe_load(config or b"")["plugins"]
        enabled, disabled = plugins["enabled"], plugins.get("disabled") or ()
        return isinstance(enabled, list) and "evoundo" in enabled and "evoundo" not in disabled
    except (yaml.YAMLError, TypeError, LookupError):
        return False


def _error(text: str, **more: object) -> str:
    return json.dumps({"success": False, "error": Secrets().mask(text), **more}, ensure_ascii=False, default=str)
