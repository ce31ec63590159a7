"""A SWE-agent trajectory. Each action is a line for its shell, in which the agent's own tools are commands."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from evoundo.audit.readers.foreign.calls import LOOKS, Act, Ending, ToolCall, Transcript, UnknownCause
from evoundo.audit.readers.foreign.fields import embedded, field, objects, stem, text
from evoundo.audit.readers.foreign.file_editor import editor_call, lines_replaced
from evoundo.audit.readers.foreign.shell.call import shell_call
from evoundo.audit.readers.foreign.tools import call_of
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record

_LOOKS = re.compile(
    r"open|goto|scroll_(up|down)|set_cursors|find_file|search_(dir|file)|filemap|view_image|decompile|disassemble|"
    r"submit|skip|exit(_\w+)?"
)
_EDIT = re.compile(r"(?ms)^(edit|insert)\b *(?:(\d+):(\d+))?[^\n]*\n(.*?)^end_of_(?:edit|insert)$")
_WINDOW = re.compile(r"(?m)^\[File: (.+) \((\d+) lines total\)\]$")
_NOT_RUN = re.compile(r"Operation '.*' is not supported|Your bash command contained syntax errors", re.DOTALL)
_DID_NOT_EDIT = re.compile(r"(?i)not (been )?applied|no file open|usage:|error|not found|must be|occurrences of")
_TIMED_OUT = re.compile(r"was cancelled because it took|EXECUTION TIMED OUT")


def detect(log: Log) -> bool:
    return any(
        isinstance(steps := data.get("trajectory"), list)
        and all(isinstance(field(step, "action"), str) and "observation" in step for step in steps)
        and (steps or "environment" in data)
        for value in log.head
        for data in objects(value, "attempts") or [value]
    )


def transcripts(log: Log) -> Iterator[Transcript]:
    name = stem(log.name)
    for value in log.values():
        attempts = objects(value.data, "attempts") or [value.data]
        for number, data in enumerate(attempts, 1):
            session = (text(data, "instance_id") or name) + f"/{number}" * bool(attempts[1:])
            if isinstance(field(data, "trajectory"), list):
                yield _transcript(session, objects(data, "trajectory"), is_state_after="replay_config" in value.data)
            else:
                problem = value.problem or "this trajectory has no list of steps"
                yield Transcript("swe-agent", session, "", [Record.unreadable(log.name, value.line, problem)])


def _transcript(session: str, steps: list[dict[str, Any]], *, is_state_after: bool) -> Transcript:
    """From 1.0 on, a step has the state that it leaves, and before that the state that it finds."""
    folders = [text(embedded(step.get("state")), "working_dir") for step in steps]
    if is_state_after and steps:
        folders.insert(0, "" if re.search(r"\bcd\b", text(steps[0], "action")) else folders[0])
    shell, folder, calls = SweAgentShell(), "", []
    for number, step in enumerate(steps, 1):
        folder = folders[number - 1] or folder
        call = shell.call(f"{session}:{number}", f"step {number}", text(step, "action"), text(step, "observation"))
        calls.append(replace(call, folder=folder))
    return Transcript("swe-agent", session, next(iter(folders), ""), calls)


class SweAgentShell:
    """Keeps what the window has shown of the open file, since an edit names only the numbers of the lines it drops."""

    def __init__(self) -> None:
        self._path = ""
        self._lines: dict[int, str] = {}

    def call(self, id: str, origin: str, action: str, output: str) -> ToolCall:
        action, output = action.strip(), output.replace("\r\n", "\n")
        if _NOT_RUN.match(output):
            return replace(shell_call(id, origin, action), ending="refused")
        edit = _EDIT.match(action)
        is_alone = edit and edit.end() == len(action)
        name, *words = [edit[1]] if edit and is_alone else _words(action)
        if name == "str_replace_editor" and words[1:]:
            options = dict(zip((word.removeprefix("--") for word in words[2::2]), words[3::2], strict=False))
            self._lines = {}
            return editor_call(id, origin, {"command": words[0], "path": words[1], **options}, output)
        if name not in ("create", "edit", "insert") and action and not _LOOKS.fullmatch(name):
            call = shell_call(id, origin, _EDIT.sub(r"\1", action))  # an edit's text holds no commands
            self._lines = self._lines if all(act.verb in LOOKS for act in call.acts) else {}
            ending: Ending = "failed" if _TIMED_OUT.search(output) else "done"
            return replace(
                call, output=output, ending=ending, is_cut=bool(re.search(r"\[File: |clipped|elided", output))
            )
        acts = self._windowed(name, words, edit, output)
        title = f"{name} {acts[0].target if acts and acts[0].verb != 'run' else ' '.join(words[:1])}".strip()
        return replace(call_of(id, origin, title, acts, action, ""), output=output, ending="done")

    def _windowed(self, name: str, words: list[str], edit: re.Match[str] | None, output: str) -> list[Act]:
        """Each of these tools ends by showing the window, unless it fails."""
        if not (window := _WINDOW.search(output)) or "changes have NOT been applied" in output:
            if name in ("create", "edit", "insert") and not _DID_NOT_EDIT.search(output):
                return [Act("run", name, note=UnknownCause.NO_CONTENT)]
            is_missing = name == "open" and words and re.match(r"(Error: )?File .* not found", output)
            return [Act("missing", words[0])] if is_missing else []
        path, total = window[1], int(window[2])
        seen = self._lines if path == self._path else {}
        shown = {int(number) - 1: line for number, line in re.findall(r"(?m)^(\d+):(.*)", output[window.end() :])}
        is_whole = len(shown) == total and list(shown) == list(range(total))
        whole = "".join(f"{line}\n" for line in shown.values()) if is_whole else None
        acts = []
        if name == "create" and "already exists" not in output[: window.start()]:
            acts = [Act("create", path, new=whole, exact=True)]
        elif name in ("edit", "insert"):
            acts, seen = [_edited(path, name, words, edit, seen)], {}
        self._path, self._lines = path, seen | shown
        return [*acts, Act("read", path, old=whole)]


def _edited(path: str, name: str, words: list[str], edit: re.Match[str] | None, seen: dict[int, str]) -> Act:
    if edit and edit[2]:
        return lines_replaced(path, max(int(edit[2]) - 1, 0), int(edit[3]), edit[4].split("\n")[:-1], seen)
    if name == "edit" and words[1:]:
        return Act("edit", path, hunks=((words[0], words[1]),), exact=True, every=bool(words[2:]))
    if name == "insert" and words[1:] and words[1].isdecimal():
        return lines_replaced(path, int(words[1]), int(words[1]), words[0].removesuffix("\n").split("\n"), seen)
    if name == "insert" and len(words) == 1:
        return Act("append", path, new=words[0].removesuffix("\n"), exact=True)
    return Act("edit", path)


def _words(action: str) -> list[str]:
    """Of an action that is one simple command. Any other has no name."""
    unquoted = re.sub(r"""(?s)'[^']*'|"(?:\\.|[^"\\])*"|\\.""", "", action)
    try:
        return [""] if re.search(r"[\n;&|<>`]|\$\(", unquoted) else shlex.split(action) or [""]
    except ValueError:
        return [""]
