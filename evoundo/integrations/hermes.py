"""A Hermes plugin: every tool call passes the guard. Enable it with `hermes plugins enable evoundo`."""

from __future__ import annotations

import json
import logging
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evoundo.guard.spelling import real_path
from evoundo.integrations import baseline, shell
from evoundo.integrations.calls import OpenCall
from evoundo.integrations.extras import needs
from evoundo.integrations.tool_calls import ToolCallGuard
from evoundo.model.secrets import Secrets

with needs("hermes"):
    from hermes_constants import get_hermes_home

# These write nothing themselves. A delegate's calls come through the plugin one by one.
_PASSIVE = {"read_file", "search_files", "skills_list", "skill_view", "session_search", "web_search", "web_extract"}
_PASSIVE |= {"todo", "clarify", "delegate_task"}


def register(ctx: Any) -> None:
    ctx.register_middleware("tool_execution", guard_call)


def guard_call(
    *,
    tool_name: str,
    args: dict[str, Any],
    next_call: Callable[[Any], Any],
    task_id: str = "",
    session_id: str = "",
    **_: Any,
) -> Any:
    """Hermes runs the tool unguarded if this raises, so every error of the guard's becomes a refusal."""
    try:
        root, call = real_path(get_hermes_home()), None
        is_inert = tool_name == "terminal" and shell.writes_nothing(args.get("command") or "")
        if not (tool_name in _PASSIVE or is_inert or baseline.is_wrapped()):
            subject = next((args[key] for key in ("command", "path", "name", "target") if args.get(key)), "")
            note = f"hermes {tool_name} {args.get('action') or ''} {subject}"
            call = OpenCall(uuid.uuid4().hex, "hermes", session_id or None, note, subagent=task_id)
            call, refusal = _beforehand(root, call, tool_name, args, task_id or "default")
            if refusal:
                return _error(refusal)
            call = call.begin(root, baseline.current(root, call.command) or _guard(root, call).look())
    except Exception as error:
        return _error(f"EvoUndo could not check this call, so it did not run. Tell the user: {error}")
    if call is None:
        return next_call(args)
    try:
        result = next_call(args)
    finally:
        if refusal := _afterwards(root, call):  # the model may not pass it on, and the call may have raised
            logging.getLogger("evoundo").warning("%s", Secrets().mask(refusal))
    return _error(refusal, result=result) if refusal else result


def _beforehand(root: str, call: OpenCall, tool: str, args: dict[str, Any], task: str) -> tuple[OpenCall, str | None]:
    """The call with what is known of it, and why it may not run."""
    from tools.approval import detect_dangerous_command
    from tools.file_tools import _resolve_path_for_task

    if tool == "terminal":
        command, cwd = args.get("command") or "", str(_resolve_path_for_task(args.get("workdir") or ".", task))
        offered = [key] if (key := detect_dangerous_command(command)[1]) else []
        return call._replace(command=command, cwd=cwd, offered=offered), shell.why_refused(command, cwd, root)
    if tool == "skill_manage":
        file = _skill_file(root, args)
    elif tool in ("write_file", "patch") and args.get("path"):
        file = Path(_resolve_path_for_task(args["path"], task))
    else:
        return call, None
    if file and (reason := baseline.why_closed(root, str(file))):
        return call, reason
    known = baseline.current(root) or _guard(root, call).look()
    if not (file and (path := known.state_path(root, str(file)))) or (text := _new_text(file, args)) is None:
        return call, None
    call, verdict = _guard(root, call).judge_before({path: text.encode()})
    return call, verdict.explain() if verdict and verdict.decision != "accepted" else None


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


def _afterwards(root: str, call: OpenCall) -> str:
    try:
        known = baseline.current(root, call.command)
        if known and known.entry == call.entry:
            return ""
        reports = (guard := _guard(root, call)).judge_after()
        for notice in guard.notices:  # no refusal, so the tool's result stands
            logging.getLogger("evoundo").warning("%s", notice)
        return "\n\n".join(reports)
    except Exception as error:
        return f"The call ran, but EvoUndo could not check what it changed. Stop, and tell the user: {error}"
    finally:
        call.end(root)


def _guard(root: str, call: OpenCall) -> ToolCallGuard:
    def switches_off(file: str, old: bytes | None, new: bytes | None) -> bool:
        return file == f"{root}/config.yaml" and _enables(old) and not _enables(new)

    return ToolCallGuard(root, call, switches_off)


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
