"""The tools that agents have, by name. A trajectory format may hold any agent's, so there is one table."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from evoundo.audit.readers.foreign.calls import Act, Ending, ToolCall
from evoundo.audit.readers.foreign.envelope import patch_acts
from evoundo.audit.readers.foreign.fields import embedded, field, first_text, objects, strings, text
from evoundo.audit.readers.foreign.shell.acts import script_acts
from evoundo.audit.readers.foreign.shell.syntax import Script

_SHELLS = re.compile(
    r"bash(_command)?|(local_|run_)?shell(_command)?|exec_command|execute_(bash|command)|terminal|container\.exec"
)
_CHANGE_NO_FILE = re.compile(
    r"glob|grep|ls|web_?(fetch|search)|google_web_search|todo_?(read|write)|write_todos|task(_tracker|create|get|list|"
    r"output|stop|update)?|agent|skill|toolsearch|(enter|exit)_?plan_?mode|askuserquestion|bashoutput|kill(shell|bash)|"
    r"notebookread|(list|read)_?mcp_?resource\w*|update_plan|view_image|list_dir(ectory)?|grep_files|read_many_files|"
    r"search_file_content|request_user_input|(spawn|wait|close)_agent|wait|think|finish|mark_task_complete|lsp"
)
_STATUS = re.compile(
    r"\A(?:Error: )?Exit code:? (-?\d+)|\A(?:(?!Output:).*\n){0,4}Process exited with code (-?\d+)|"
    r"\A\s*<returncode>(-?\d+)<|\[Command finished with exit code (-?\d+)\]\s*\Z"
)
_REFUSED = re.compile(
    r"(?:Error: )?(?:<tool_use_error>|The user doesn't want|User rejected|Permission (?:to use|for this)|"
    r"Claude requested permissions|(?:PreToolUse\S* hook|Hook PreToolUse)|This command requires approval|"
    r"(?:exec command|patch) rejected|apply_patch verification failed|failed to parse function arguments|"
    r"unsupported call|Commands? not executed|Previous response had parsing errors)"
)
_FAILED = re.compile(r"\s*(?:error\b|aborted|execution error|failed\b)", re.IGNORECASE)
_CREATED = "File created successfully"


def tool_call(id: str, origin: str, name: str, given: object, folder: str = "") -> ToolCall:
    """`given` is the tool's arguments, or the bare text that a freeform tool takes."""
    arguments = embedded(given) or {"input": given}
    if _SHELLS.fullmatch(name.lower()) and not _is_true(arguments.get("is_input")):
        command = first_text(arguments, "command", "cmd", "keystrokes", "input")
        folder = first_text(arguments, "workdir", "working_directory") or folder
        return shell_call(id, origin, script_of(strings(arguments, "command")) if command is None else command, folder)
    path = first_text(arguments, "file_path", "filePath", "notebook_path", "absolute_path", "path") or ""
    if name in ("apply_patch", "applypatch"):
        patch = first_text(arguments, "input", "patch") or ""
        return patch_call(id, origin, patch_acts(patch), patch, folder)
    if _CHANGE_NO_FILE.fullmatch(name.lower()) or (name == "write_stdin" and not arguments.get("chars")):
        acts = []
    elif path and (rule := _FILE_TOOLS.get(text(arguments, "command") if _is_editor(name) else name.lower())):
        acts = [rule(path, arguments)]
    else:
        acts = [Act("run", name or "a tool with no name")]
    shown = "".join(map(_as_diff, acts)) or (json.dumps(arguments, indent=2, ensure_ascii=False) if acts else "")
    is_atomic = all(act.verb != "run" for act in acts)
    return ToolCall(id, origin, f"{name} {path}".strip(), tuple(acts), shown, folder, is_atomic=is_atomic)


def shell_call(id: str, origin: str, command: str, folder: str = "") -> ToolCall:
    script = Script(command)
    acts = script_acts(script)
    commands = [command for command in script.commands if command.words[:1] != ["cd"]]
    if commands[1:]:  # the exit status is that of only one of them
        acts = [replace(act, exact=False) for act in acts]
    first, *more = command.strip().split("\n")
    shown = "$ " + "\n> ".join([first, *more]) + "\n"
    # A program that fails may have got halfway, and so may a list of commands or of files.
    alone = len(commands) == len(acts) == 1 and not commands[0].outputs and acts[0].verb != "run"
    is_atomic = alone or all(act.exact for act in acts)
    return ToolCall(id, origin, first + " …" * bool(more), tuple(acts), shown, folder, is_atomic=is_atomic)


def patch_call(id: str, origin: str, acts: list[Act], shown: str, folder: str) -> ToolCall:
    paths = dict.fromkeys(act.target for act in acts if act.exact)
    return ToolCall(id, origin, f"apply_patch {', '.join(paths)}".strip(), tuple(acts), shown, folder)


def script_of(argv: list[str]) -> str:
    match argv:
        case [shell, "-c" | "-lc", script] if re.search(r"\b(ba|z|da)?sh$", shell):
            return script
    return shlex.join(argv)


def answered(call: ToolCall, output: str, ending: Ending | None = None) -> ToolCall:
    """The call with its result. Where the log has no field for how it ended, that is told from the output."""
    if ending != "done" and _REFUSED.match(output):
        ending = "refused"
    elif ending is None and (status := _STATUS.search(output)):
        ending = "done" if status[status.lastindex or 0] == "0" else "failed"
    elif ending is None:  # what a command prints says nothing of how it ended
        ending = "failed" if not call.shown.startswith("$ ") and _FAILED.match(output) else "done"
    acts = call.acts
    if output.startswith(_CREATED):  # tools that say so either refuse to overwrite, or say "updated" then
        acts = tuple(replace(act, verb="create") if act.verb == "write" and act.exact else act for act in acts)
    return replace(call, acts=acts, ending=ending, output=output)


def ending_of(exit_code: object) -> Ending | None:
    return None if not isinstance(exit_code, int) else "failed" if exit_code else "done"


def _is_true(value: object) -> bool:
    return value in (True, "true")


def _is_editor(name: str) -> bool:
    return name in ("str_replace_editor", "str_replace_based_edit_tool", "file_editor")


def _write(path: str, arguments: Mapping[str, Any]) -> Act:
    return Act("write", path, new=first_text(arguments, "content", "file_text"), exact=True)


def _edit(path: str, arguments: Mapping[str, Any]) -> Act:
    edits = objects(arguments, "edits") or [dict(arguments)]
    hunks = tuple(
        (
            first_text(edit, "old_string", "oldString", "old_str") or "",
            first_text(edit, "new_string", "newString", "new_str", "new_source") or "",
        )
        for edit in edits
    )
    return Act("edit", path, hunks=hunks, exact=not field(arguments, "notebook_path"))


def _as_diff(act: Act) -> str:
    sides = [side for old, new in act.hunks or [("", act.new or "")] for side in (("-", old), ("+", new))]
    return "".join(f"{sign}{line}\n" for sign, lines in sides for line in lines.splitlines())


_FILE_TOOLS: dict[str, Callable[[str, Mapping[str, Any]], Act]] = {
    **dict.fromkeys(("read", "read_file", "view"), lambda path, _: Act("read", path)),
    **dict.fromkeys(("write", "write_file", "create"), _write),
    **dict.fromkeys(("edit", "multiedit", "notebookedit", "replace", "str_replace", "insert", "undo_edit"), _edit),
}
