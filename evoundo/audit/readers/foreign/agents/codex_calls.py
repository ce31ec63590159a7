"""One call of Codex. The log tells of it in parts: what the model asked, an event, a result, and later polls."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import unquote

from evoundo.audit.readers.foreign import envelope
from evoundo.audit.readers.foreign.calls import LOOKS, Act, Ending, ToolCall, UnknownCause
from evoundo.audit.readers.foreign.fields import embedded, field, first_text, group, objects, prose, strings, text
from evoundo.audit.readers.foreign.mcp import mcp_acts
from evoundo.audit.readers.foreign.tools import answered, call_of, ending_of, patch_call, script_of, tool_call

EVENTS = {
    **dict.fromkeys(("patch_apply_end", "FileChange", "file_change"), "patch"),
    **dict.fromkeys(("exec_command_end", "CommandExecution", "command_execution"), "command"),
    **dict.fromkeys(("mcp_tool_call_end", "McpToolCall", "mcp_tool_call"), "mcp"),
}
_COMMANDS = ("exec_command", "shell_command", "shell", "local_shell", "container.exec")
_CHANGE_NOTHING = re.compile(
    r"(web|clock|goals|message_user|collaboration|multi_agent\w*)__\w+|(create|get|update)_goal|request_permissions|"
    r"request_user_input\w*|send_message_to_user\w*|send_input|(spawn|resume|interrupt)_agent|list_agent\w+|followup_task|"
    r"tool_search|search_tool_bm25|get_context_remaining|sleep|(codex_app__)?(read_thread\w*|load_workspace_dependencies)"
)
_HEADER = re.compile(
    r"(?:Command: (?s:.*?)\n(?=Chunk ID))?"
    r"(?P<status>(?:(?:Chunk ID|Wall time|Duration|Exit code|Process|Original|Total|Warning).*\n)+)(?:Output:\n?|\Z)"
)
_CUT = re.compile(r"…\d+ \w+ truncated…|\[\.\.\. (omitted|output truncated)|\A(Total output lines|Warning: truncated)")
_NEVER_RAN = re.compile(
    r"(?s)exec_command failed.*(Rejected\(|Failed to create|text: \\*\"bwrap: )|approval policy is|bwrap: "
)
_BROKE_OFF = re.compile(
    r"(?i)exec_command failed|failed in sandbox|execution error|error:|(command )?timed out|.{0,40}aborted"
)
_DID_NOT_APPLY = re.compile(r"error: (Failed to (find|read)|invalid)|(?s:.{0,200})Invalid patch")
_DENIED = re.compile(r"Read-only file system|Operation not permitted")


class CodexTurn(NamedTuple):
    folder: str = ""
    shell: str = ""
    is_read_only: bool = False  # its sandbox lets no command write or connect, unless the command asks to leave it
    approved: str = ""  # the text that lists the commands which may leave the sandbox unasked


@dataclass(eq=False, slots=True)
class CodexCall:
    id: str
    origin: str
    time: datetime | None
    turn: CodexTurn
    name: str
    given: object
    event: dict[str, Any] | None = None
    ending: Ending | None = "unlogged"  # None: the output tells
    output: str = ""
    is_cut: bool = False
    was_stopped: bool = False  # by a signal or a timeout, and so anywhere in its work
    process: str = ""  # the id by which later calls poll it

    @property
    def kind(self) -> str:
        if self.name == "apply_patch" or "*** Begin Patch" in self.command:
            return "patch"
        return "command" if self.name in _COMMANDS else "mcp" if self.name.startswith("mcp__") else ""

    @property
    def command(self) -> str:
        return command_of(embedded(self.given)) if self.name in _COMMANDS else ""

    @property
    def is_unread(self) -> bool:
        """Whether its script computes its input in a way that was not followed."""
        if self.name == "write_stdin":
            return not embedded(self.given) or embedded(self.given).get("chars", "") is None
        return not self.command if self.kind == "command" else self.given is None

    def take_output(self, output: str, is_its_own: bool) -> None:
        """What a script printed after the call, without an exit status."""
        is_denied = is_its_own and _DENIED.search(output)
        self.output, self.is_cut, self.ending = output, not is_its_own, "failed" if is_denied else "done"

    def take_result(self, result: object) -> None:
        """From the tool, or from a poll of its process. Each release words the exit status in its own way."""
        output, wrapped = text(result, "content") or prose(result), embedded(result)
        code = field(wrapped, "metadata", "exit_code") if "metadata" in wrapped else wrapped.get("exit_code")
        process = wrapped.get("session_id")
        if "output" in wrapped and self.kind in ("command", "patch"):
            output = text(wrapped, "output")
        elif header := _HEADER.match(output):
            output, status = output[header.end() :], header["status"]
            number = group(r"(?:Exit code:|exited with code) (-?\d{1,10})", status)
            code, process = int(number) if number else None, group(r"session ID (\d+)", status)
            self.is_cut |= "Total output lines" in status
        if self.event and self.ending != "unlogged":
            self.output = self.output or output * (self.kind == "patch")
            return
        self.output += output
        self.process = str(process or self.process)
        if isinstance(code, int):
            self._exited(code)
        elif self.kind != "command":
            self.ending = None
        elif not process:
            self.was_stopped = self.is_cut = True
            self.ending = "refused" if _NEVER_RAN.match(output) else "failed" if _BROKE_OFF.match(output) else None

    def take_event(self, event: dict[str, Any]) -> None:
        self.event = event
        if event.get("status") == "declined":
            self.ending = "refused"
        elif EVENTS[event["type"]] != "command" and event.get("status") != "in_progress":
            has_error = field(event, "result", "Err") or field(event, "result", "Ok", "isError")
            has_failed = has_error or event.get("status") == "failed" or event.get("success") is False
            self.ending = "failed" if has_failed else "done"
        elif isinstance(code := event.get("exit_code"), int):
            self.output, self.is_cut = text(event, "aggregated_output"), not event.get("aggregated_output")
            self._exited(code)

    def _exited(self, code: int) -> None:
        self.ending, self.was_stopped = ending_of(code), code < 0 or code == 124 or code > 128

    def translated(self) -> ToolCall:
        call = self._from_event() or self._as_asked()
        if self.ending != "unlogged":
            call = answered(call, self.output, self.ending)
        is_cut = self.is_cut or bool(_CUT.search(self.output))
        is_stopped = self.was_stopped or bool(re.match(r".{0,40}aborted", self.output))
        files = {act.target for act in call.acts if act.verb not in LOOKS}
        is_atomic = call.is_atomic and not is_stopped and len(files) < 2
        if call.ending == "failed" and self.kind == "patch" and _DID_NOT_APPLY.match(self.output):
            is_atomic = True  # Codex tried it first. Otherwise a patch is applied file by file.
        call = replace(call, time=self.time, is_cut=is_cut, is_atomic=is_atomic)
        if not (self.kind == "command" and self._was_confined(call)):
            return call
        # The user may have let a command out that Codex held to be dangerous, so a known change needs its denial.
        is_denied = _DENIED.search(self.output) and call.ending == "failed"
        return replace(call, acts=tuple(a for a in call.acts if a.verb in LOOKS or not (is_denied or a.verb == "run")))

    def _was_confined(self, call: ToolCall) -> bool:
        given = embedded(self.given)
        asked_out = given.get("with_escalated_permissions") or given.get("sandbox_permissions") not in (
            None,
            "use_default",
        )
        programs = (act.words[0] if act.words else act.target for act in call.acts)
        is_approved = any(f'"{program}"' in self.turn.approved for program in programs)
        return self.turn.is_read_only and bool(given) and not asked_out and not is_approved

    def _as_asked(self) -> ToolCall:
        if _CHANGE_NOTHING.fullmatch(self.name):
            acts = []
        elif self.name in ("", "js_repl") or (
            self.is_unread and (self.kind == "command" or self.name == "write_stdin")
        ):
            acts = [Act("run", self.name or "exec", note=UnknownCause.CODE)]
        else:
            return tool_call(self.id, self.origin, self.name, self.given, self.turn.folder, self.turn.shell)
        return call_of(self.id, self.origin, self.name or "exec", acts, self.given, self.turn.folder)

    def _from_event(self) -> ToolCall | None:
        event, folder = self.event or {}, self.turn.folder
        match EVENTS.get(event.get("type", "")):
            case "patch":
                acts, shown = _changes(event, self._as_asked().acts)
                return patch_call(self.id, self.origin, acts, shown, folder) if acts else None
            case "command" if event.get("command"):
                folder = _path(text(event, "cwd")) or folder
                return tool_call(self.id, self.origin, "shell", {"command": event["command"]}, folder)
            case "mcp":
                tool = event.get("invocation") or event
                server, name, given = text(tool, "server"), text(tool, "tool"), embedded(field(tool, "arguments"))
                acts = mcp_acts(server, name, given, event.get("read_only_hint", event.get("readOnlyHint")))
                return call_of(self.id, self.origin, f"{server}.{name}", acts, given, folder)
        return None


def command_of(fields: dict[str, Any]) -> str:
    return first_text(fields, "cmd", "command") or script_of(strings(fields, "command"))


def _path(folder: str) -> str:
    return unquote(re.sub(r"^file://(/(?=\w:))?", "", folder)) if folder.startswith("file://") else folder


def _changes(event: dict[str, Any], asked: tuple[Act, ...]) -> tuple[list[Act], str]:
    """An event has one change for each path, so it shows a file that was deleted and added again as only added."""
    paths = (act.target.replace("\\", "/") for act in asked if act.verb == "delete")
    deleted = tuple("/" + path.removeprefix("./").lstrip("/") for path in paths)
    acts: list[Act] = []
    shown = ""
    changes = embedded(event.get("changes")) or {text(one, "path"): one for one in objects(event, "changes")}
    for path, change in changes.items():
        kind, content = first_text(change, "type", "kind"), first_text(change, "content")
        if kind == "add":
            was_there = ("/" + path.replace("\\", "/")).endswith(deleted)
            acts.append(Act("overwrite" if was_there else "write", path, new=content, exact=True))
        elif kind == "delete":
            acts.append(Act("delete", path, old=content, exact=True))
        elif kind == "update":
            acts += envelope.update(path, text(change, "unified_diff"), text(change, "move_path"))
            acts += [Act("edit", path)] * ("unified_diff" not in change)
        else:
            return [], ""
        lines = "".join(f"{'+' if kind == 'add' else '-'}{line}\n" for line in (content or "").splitlines())
        shown += f"*** {kind} {path}\n{lines}{text(change, 'unified_diff')}"
    return acts, shown
