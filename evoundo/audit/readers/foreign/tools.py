"""The tools that agents have, by name. A trajectory format may hold any agent's, so there is one table."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evoundo.audit.readers.foreign.calls import Act, Ending, ToolCall, UnknownCause
from evoundo.audit.readers.foreign.diffs import asked_hunks
from evoundo.audit.readers.foreign.envelope import patch_acts
from evoundo.audit.readers.foreign.fields import embedded, first_text, objects, strings, text
from evoundo.audit.readers.foreign.mcp import mcp_acts
from evoundo.audit.readers.foreign.shell.call import shell_call

_SHELLS = re.compile(
    r"bash(_command)?|(local_|run_)?shell(_command)?|exec_command|execute_(bash|command)|terminal|container\.exec|"
    r"powershell"
)
_CHANGE_NO_FILE = re.compile(
    r"glob|grep|ls|web_?(fetch|search)|google_web_search|todo_?(read|write)|write_todos|task(_tracker|create|get|list|"
    r"output|stop|update)|skill|toolsearch|(enter|exit)_?plan_?mode|askuserquestion|bashoutput|kill(shell|bash)|"
    r"notebookread|(list|read)_?mcp_?resource\w*|update_plan|view_image|list_dir(ectory)?|grep_files|read_many_files|"
    r"search_file_content|request_user_input|(wait|close)_agent|wait|think|finish|mark_task_complete|lsp"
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
# Codex applies these itself: no shell sees the patch, so nothing in it is expanded.
_PATCH_ALONE = re.compile(
    r"""\s*(?:(?P<folder>cd [^\n;&|]+&& )?apply_?patch\s*<<\s*['"]?\w+['"]?|@')\s*"""
    r"(?P<patch>\*\*\* Begin Patch\r?\n(?>.*?\n\*\*\* End Patch))\s*(?:\w*|'@\s*\|\s*apply_patch)\s*",
    re.DOTALL,
)
_CREATED = "File created successfully"
_READING_AGENTS = ("Explore", "Plan", "claude-code-guide")  # they have no tool that edits, and are told to only read
UNLOGGED_CALL = "a call that is not logged"  # as a tool's name: something answered, so something ran
UNSEEN_SUBAGENT = Act("run", "a subagent", note=UnknownCause.SUBAGENT)  # a reader that finds its calls takes this out


def tool_call(id: str, origin: str, name: str, given: object, folder: str = "", shell: str = "") -> ToolCall:
    """`given` is the tool's arguments, or the bare text that a freeform tool takes. `shell` is the session's."""
    arguments = embedded(given) or {"input": given}
    if name == "write_stdin" or (_SHELLS.fullmatch(name.lower()) and arguments.get("is_input") in (True, "true")):
        return typed_call(id, origin, first_text(arguments, "chars", "command") or "")
    if _SHELLS.fullmatch(name.lower()):
        return _command_call(id, origin, arguments, folder, name if name.lower() == "powershell" else shell)
    path = first_text(arguments, "file_path", "filePath", "notebook_path", "absolute_path", "path") or ""
    if name in ("apply_patch", "applypatch"):
        patch = first_text(arguments, "input", "patch") or ""
        return patch_call(id, origin, patch_acts(patch), patch, folder)
    if _CHANGE_NO_FILE.fullmatch(name.lower()):
        acts = []
    elif name.lower() in ("task", "agent", "spawn_agent"):
        acts = [] if arguments.get("subagent_type") in _READING_AGENTS else [UNSEEN_SUBAGENT]
    elif path and (act := _file_act(name.lower(), path, arguments)):
        acts = [act]
    elif re.fullmatch(r"[\w.:-]+|mcp__.+", name):  # a plugin's tool is told as a server's is
        server, _, tool = name.removeprefix("mcp__").rpartition("__")
        acts = mcp_acts(server, tool, arguments)
    else:
        acts = [Act("run", name or "a tool with no name", note=UnknownCause.TOOL)]
    return call_of(id, origin, f"{name} {_within(path, folder)}".strip(), acts, arguments, folder)


def call_of(id: str, origin: str, title: str, acts: list[Act], arguments: object, folder: str) -> ToolCall:
    """The call of a tool that is no shell. A request that fails may have been served all the same."""
    shown = "".join(map(_as_diff, acts)) or (json.dumps(arguments, indent=2, ensure_ascii=False) if acts else "")
    is_atomic = not acts[1:] and all(act.verb not in ("run", "remote") for act in acts)
    return ToolCall(id, origin, title, tuple(acts), shown, folder, is_atomic=is_atomic)


def typed_call(id: str, origin: str, keys: str) -> ToolCall:
    """Keys for a program that has a row of its own. A lone word is not shown, since it may be a password."""
    if re.fullmatch(r"[\x03\x04\s]*|C-.|ctrl\+c", keys):
        return ToolCall(id, origin, "", ())
    line = shell_call(id, origin, keys if keys.split()[1:] else "")
    acts = (Act("run", "a running program", note=UnknownCause.PROGRAM),)
    title = f"typed: {line.title}" if line.title else "typed into a running program"
    return ToolCall(id, origin, title, acts, line.command, is_atomic=False)


def _command_call(id: str, origin: str, arguments: Mapping[str, Any], folder: str, shell: str) -> ToolCall:
    script = first_text(arguments, "command", "cmd", "keystrokes", "input")
    dialect = _dialect(text(arguments, "shell") or shell)
    if script is None:
        script, dialect = _unwrapped(strings(arguments, "command"))
    if workdir := first_text(arguments, "workdir", "working_directory"):
        folder = workdir if re.match(r"[/\\~$]|\w:", workdir) else posixpath.join(folder, workdir)
    if patch := _PATCH_ALONE.fullmatch(script):
        acts = patch_acts(body := patch["patch"] + "\n")
        if patch["folder"]:  # the shell's reader knows where `cd` leads
            acts = list(shell_call(id, origin, script).acts)
        return patch_call(id, origin, acts, body, folder)
    # Only the reader of an agent's own log knows what that agent puts around an output, and when it cuts one.
    return replace(shell_call(id, origin, script, folder, dialect), is_cut=True)


def _dialect(shell: str) -> str:
    name = re.split(r"[\\/]", shell.lower())[-1].removesuffix(".exe")
    return {"pwsh": "powershell", "powershell": "powershell", "cmd": "cmd"}.get(name, "posix")


def _unwrapped(argv: list[str]) -> tuple[str, str]:
    """The script in a list of arguments, and its dialect."""
    match argv:
        case ["apply_patch" | "applypatch", patch]:
            return f"apply_patch <<'EOF'\n{patch.strip()}\nEOF", "posix"
        case [shell, "-c" | "-lc", script] if re.search(r"\b(ba|z|da)?sh(\.exe)?$", shell):
            return script, "posix"
        case [shell, *_, flag, script] if _dialect(shell) != "posix" and flag.lower() in ("-command", "-c", "/c"):
            return script, _dialect(shell)
    return shlex.join(argv), "posix"


def patch_call(id: str, origin: str, acts: list[Act], shown: str, folder: str) -> ToolCall:
    paths = dict.fromkeys(_within(act.target, folder) for act in acts if act.verb != "run")
    return ToolCall(id, origin, f"apply_patch {', '.join(paths)}".strip(), tuple(acts), shown, folder)


def script_of(argv: list[str]) -> str:
    return _unwrapped(argv)[0]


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


def _within(path: str, folder: str) -> str:
    return path.removeprefix(f"{folder}/").removeprefix(f"{folder}\\") if folder else path


def _file_act(name: str, path: str, arguments: Mapping[str, Any]) -> Act | None:
    match name:
        case "read" | "read_file" | "view":
            return Act("read", path)
        case "write" | "write_file" | "create":
            return Act("write", path, new=first_text(arguments, "content", "file_text"), exact=True)
        case "edit" | "multiedit" | "notebookedit" | "replace" | "str_replace":
            edits = objects(arguments, "edits") or [dict(arguments)]
            every = any((edit.get("replace_all") or edit.get("replaceAll")) in (True, "true") for edit in edits)
            return Act("edit", path, hunks=asked_hunks(arguments), exact="notebook_path" not in arguments, every=every)
    return None


def _as_diff(act: Act) -> str:
    sides = [side for old, new in act.hunks or [("", act.new or "")] for side in (("-", old), ("+", new))]
    return "".join(f"{sign}{line}\n" for sign, lines in sides for line in lines.splitlines())
