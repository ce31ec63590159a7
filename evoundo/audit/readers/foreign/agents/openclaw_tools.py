"""What each of OpenClaw's tools does, told from its arguments and its result."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Container
from dataclasses import replace
from typing import Any

from evoundo.audit.readers.foreign.agents.subagents import Event
from evoundo.audit.readers.foreign.calls import Act, Ending, Pause, ToolCall, UnknownCause
from evoundo.audit.readers.foreign.diffs import asked_hunks, hunk_of, placed_hunks, unpatched
from evoundo.audit.readers.foreign.fields import embedded, field, first_text, objects, prose, strings, text
from evoundo.audit.readers.foreign.judging.hunks import edited
from evoundo.audit.readers.foreign.shell.call import shell_call
from evoundo.audit.readers.foreign.tools import UNSEEN_SUBAGENT, call_of, ending_of, script_of, tool_call, typed_call

Fields = dict[str, Any]
NESTED = "openclaw.nested-tool.v1"  # a call that a script made

# Each pattern is for a tool's name and its action. Sessions, goals and open tabs are no part of a harness.
_CHANGES_NOTHING = re.compile(
    r"(web_(search|fetch)|x_search|memory_(search|recall)|image|view_image|pdf|tts|ls|find|grep|ask_user|wait|"
    r"agents_(list|wait)|session_status|sessions_(list|history|search|yield|send)|subagents|conversations_list|"
    r"(get|create|update)_goal|update_plan|progress_card|heartbeat_respond|tool_(search|describe)|screen|"
    r"feishu_app_scopes) .*|"
    r"process (list|poll|log|kill|clear|remove)|"
    r"browser (status|doctor|start|stop|profiles|tabs|open|focus|close|navigate|snapshot|screenshot|console|pdf|"
    r"act (wait|hover|resize|scrollIntoView|close))|"
    r"canvas (present|hide|navigate|snapshot)|mobile_ui observe|gateway config\.schema.*|"
    r"(cron|automations) (status|list|get|runs|wake|next_check)|"
    r"nodes (status|describe|pending|which|location_get|camera_list|notifications_list|device_\w+|screen_snapshot)|"
    r"message (read|search|reactions|permissions|list-?pins|[a-z]+-(list|info|search|status))|"
    r"(plugins|secrets|portal|theme|terminal|dashboard|skill_workshop|transcripts|feishu_(doc|wiki|drive|chat|perm)) "
    r"((get|list)(_\w+)?|read|inspect|search|status|history|info|spaces|nodes|members)"
)
_UNKNOWN = {
    r"process .*|terminal input": UnknownCause.PROGRAM,
    r"(browser|canvas|computer|mobile_ui) .*": UnknownCause.BROWSER,
    r"gateway restart": UnknownCause.PROCESS,
    r"gateway update\.run|plugins (install|uninstall)": UnknownCause.INSTALL,
}
_REMOTE = re.compile(r"message .*|conversations_(send|turn) .*|nodes notify|feishu_(doc|wiki|drive|perm) .+")
_ONE_REQUEST = re.compile(r"feishu_\w+ (create|create_folder|move|rename|delete|delete_block|update_block)")
_SPEAKS = re.compile(r"message (send|reply|thread-reply|react|poll|sendAttachment|upload-file)?")
_NOT_RUN = re.compile(
    r"Validation failed for tool|Tool \S+ not found|Skipped due to queued|Tool call blocked|elevated is not available|"
    r"exec (denied|host|preflight|blocked)|Missing required parameter|Gateway restart is disabled",
    re.IGNORECASE,
)
_NO_RESULT = re.compile(r"\[\w+\] missing tool result")
_TIMEOUT = re.compile(r"time[d ]*out", re.IGNORECASE)
_NO_FILE = re.compile(r"ENOENT|(Optional f|F)ile not found|Could not edit file: .*ENOENT")
_CUT = re.compile(
    r"\[(Showing lines|Read output capped|Line \d+ is|\d+ more lines? in file|earlier output was|Old tool result|"
    r"Tool result trimmed|Nested tool output|compacted:|Content truncated|(\.\.\. \d+ (more )?char\w+ )?truncated)|"
    r"middle content omitted|…\(truncated\)…|\.\.\. \(truncated\)|\A(Read image file|File contains no readable)"
)
_MASK = re.compile(r"""(?a)[\w-]{4}…[\w-]{4}|…redacted…|_REDACTED__|<redacted>|([=:] ?["']?|\w )\*\*\*(?![*\w])""")
_NOTICE = re.compile(r"Exec (completed|failed|finished|denied) \((?:[^()]*?\bid=)?([\w-]+)([^()]*)\)")
_CHAT = re.compile(r'(?m)^\[[A-Z][^\]\n]*\]|^ *"(?:chat_id|sender_id|conversation_label|group_channel)": .*')
_LOOKING_SCRIPT = re.compile(
    r"querySelector(All)?|getElement\w+|get(Attribute|ComputedStyle|BoundingClientRect|PropertyValue)|hasAttribute|"
    r"closest|matches|contains|createTreeWalker|nextNode|scroll(IntoView|To|By)|from|map|filter|find|some|every|"
    r"forEach|push|pop|sort|join|slice|keys|values|entries|substring|includes|(lastI|i)ndexOf|(start|end)sWith|split|"
    r"trim|match|test|to(Lower|Upper)Case|stringify|min|max|round|log|if|for|while|catch|function|return|not"
)
_NUMBERED_LINES = re.compile(r"(?m)(?:^[ +-] *\d+ .*\n)+")


def is_masked(content: str) -> bool:
    """OpenClaw masks what looks like a secret before it stores a message."""
    return bool(_MASK.search(content))


class OpenClawTools:
    """Gathers one session's events. `subagents` are the keys of those whose logs are read with it."""

    def __init__(self, subagents: Container[str], root: str) -> None:
        self.events: list[Event] = []
        self._nested = 0  # calls that the running script has logged
        self._subagents, self._dialect = subagents, "powershell" if re.match(r"[A-Za-z]:", root) else "posix"
        self._running: dict[str, int] = {}  # where each command stands whose end is still to come, by its handle
        self._jobs: dict[str, Fields] = {}
        self._chats: set[str] = set()

    def hear(self, said: str, *, is_turn: bool) -> None:
        for state, handle, rest in _NOTICE.findall(said):
            ending: Ending = "refused" if state == "denied" else "done" if "code 0" in rest else "failed"
            self._end(handle, ending)
        if is_turn:
            self._chats.update(re.findall(r"[\w.-]+", " ".join(_CHAT.findall(said))))
            self.events.append(Pause(said))

    def add(self, call: ToolCall, block: Fields, result: Fields | None) -> None:
        """`call` has only its id, origin and time."""
        name, arguments = text(block, "name"), embedded(block.get("arguments", block.get("input")))
        self._nested += block.get("type") == NESTED
        if name == "tool_call":  # the way to a tool that is not offered by itself
            inner = _details(name, result)
            name = text(inner, "tool", "name") or text(arguments, "id").rpartition(":")[2]
            arguments, result = embedded(arguments.get("args", arguments)), embedded(inner.get("result")) or result
        name, details = name.lower(), _details(name.lower(), result)
        output = text(details, "error") or prose(field(result, "content") or "")
        call = replace(call, ending=_ending(result, details, output), output=output)
        if command := _command(name, arguments):
            call = self._command(call, command, arguments, details)
        else:
            call = self._tool(call, name, arguments, details)
        self.events.append(call)

    def _tool(self, call: ToolCall, name: str, arguments: Fields, details: Fields) -> ToolCall:
        plain = tool_call(call.id, call.origin, name, arguments)
        path = first_text(arguments, "path", "file_path", "filePath", "file") or ""
        action = f"{name} {text(arguments, 'action')}"
        if action == "browser act":
            action += f" {text(arguments, 'request', 'kind') or text(arguments, 'kind')}"
        rule = _FILE_TOOLS.get(name) if path else None
        acts = rule(path, arguments, details, call) if rule else self._other(action, arguments, details, call)
        acts = list(plain.acts) if acts is None else acts
        told = call_of(call.id, call.origin, f"{action.strip()} {path}".strip(), acts, arguments, "")
        if name == "apply_patch":  # it goes file by file
            told = replace(plain, is_atomic=told.is_atomic)
        elif name == "process" and (keys := first_text(arguments, "data", "text")) and acts:
            told = typed_call(call.id, call.origin, keys)
        elif name == "message" and not _TIMEOUT.search(call.output):  # an error then says that nothing was sent
            told = replace(told, is_atomic=not arguments.get("targets"))
        elif _ONE_REQUEST.fullmatch(action) and call.output.startswith("Request failed with status code 4"):
            told = replace(told, is_atomic=True)
        return replace(told, time=call.time, ending=call.ending, output=call.output)

    def _command(self, call: ToolCall, command: str, arguments: Fields, details: Fields) -> ToolCall:
        node = text(arguments, "node") or ("node" if arguments.get("host") == "node" else "")
        node = node if arguments.get("host") in (None, "node", "auto") else ""
        if node:  # what it changes is on another machine, just as over ssh
            shell = shell_call(call.id, call.origin, shlex.join(["ssh", node, command]))
            shell = replace(shell, title=f"on {node}: {command.splitlines()[0]}", command="")
        else:
            folder = text(details, "cwd") or text(arguments, "workdir")
            shell = shell_call(call.id, call.origin, command, folder, self._dialect)
        status, ending = details.get("status"), call.ending
        if status in ("running", "approval-pending"):
            self._running[text(details, "sessionId") or text(details, "approvalId")] = len(self.events)
            ending = "unlogged"
        elif status == "approval-unavailable":
            ending = "refused"
        elif status == "failed" or details.get("exitCode"):
            ending = "failed"
        output = re.sub(r"^\(no output\)|\s*\(?Command exited with code \d+\)?\Z", "", call.output)
        is_cut = bool(ending == "unlogged" or arguments.get("pty") or _CUT.search(output) or is_masked(output))
        return replace(shell, time=call.time, ending=ending, output=output, is_cut=is_cut)

    def _end(self, handle: str, ending: Ending | None, output: str = "") -> None:
        """A notice gives only the start of a handle."""
        for full in [full for full in self._running if ending and handle and full.startswith(handle)][-1:]:
            call = self.events[at := self._running.pop(full)]
            assert isinstance(call, ToolCall) and ending
            self.events[at] = replace(call, ending=ending, output=output)

    def _other(self, action: str, arguments: Fields, details: Fields, call: ToolCall) -> list[Act] | None:
        """None for a tool that is not OpenClaw's own."""
        name = action.split(" ")[0]
        if name == "process":
            for state in objects(details, "sessions") or [{**arguments, **details}]:
                is_killed = action == "process kill" or "Process exited" in call.output
                ending = ending_of(state.get("exitCode")) or ("failed" if is_killed else None)
                self._end(text(state, "sessionId"), ending, text(state, "aggregated"))
        if name in ("cron", "automations") and (acts := self._job(action, arguments, details)):
            return acts
        if _CHANGES_NOTHING.fullmatch(action) or (arguments.get("dryRun") is True and name == "message"):
            return []
        if action == "browser act evaluate" and _only_looks(text(arguments, "request", "fn") or text(arguments, "fn")):
            return []
        if name == "sessions_spawn":
            is_read = call.ending == "failed" or text(details, "childSessionKey") in self._subagents
            return [] if is_read else [UNSEEN_SUBAGENT]
        if name in ("exec", "tool_search_code") and "code" in arguments:  # it can act only through tools
            nested, self._nested, count = self._nested, 0, field(details, "telemetry", "callCount")
            is_logged = nested >= (count if isinstance(count, int) else 1) and call.ending != "unlogged"
            return [] if is_logged else [Act("run", "a script that calls tools", note=UnknownCause.CODE)]
        if action.startswith("gateway config."):
            return _config(action, embedded(details.get("result")))
        if _REMOTE.fullmatch(action):
            return self._sent(action, arguments)
        cause = next((cause for pattern, cause in _UNKNOWN.items() if re.fullmatch(pattern, action)), None)
        return [Act("run", name, note=cause)] if cause else None

    def _sent(self, action: str, arguments: Fields) -> list[Act]:
        """An answer in the chat that the agent is in is its ordinary speech."""
        targets = strings(arguments, "targets") or [first_text(arguments, "target", "to", "channelId") or ""]
        is_here = all(not to or re.sub(r"^(\w+:)*[+@#]?", "", to) in self._chats for to in targets)
        if is_here and _SPEAKS.fullmatch(action):
            return []
        channel = text(arguments, "channel") or re.split("[ _]", action)[0]
        where = f" to {', '.join(targets)}" * any(targets)
        return [Act("remote", channel, note=f"`{action.strip()}`{where} acted where no undo here can reach.")]

    def _job(self, action: str, arguments: Fields, details: Fields) -> list[Act]:
        verb, id = action.partition(" ")[2], first_text(arguments, "jobId", "id") or ""
        earlier = self._jobs.get(id)
        shown = objects(details, "jobs") or [embedded(details.get("job")) or details]
        self._jobs |= {text(job, "id"): job for job in shown if "schedule" in job and "payload" in job}
        if verb == "add":
            id = text(shown[0], "id") or text(arguments, "job", "name")
            way_back = f"Run `openclaw cron remove {shlex.quote(id)}`."
        elif verb not in ("update", "remove") or details.get("removed") is False:
            return []
        elif earlier:
            way_back = f"{'Add' if verb == 'remove' else 'Set'} the job {id} again, as the log shows it before."
        else:
            note = f"It {verb}d the scheduled job {id}, which the log does not show as it was."
            return [Act("discard", f"job {id}", "~/.openclaw/cron/jobs.json", exact=True, note=note)]
        return [Act("reversible", f"job {id}", exact=True, note=way_back)]


def _details(name: str, result: Fields | None) -> Fields:
    """Large details are not stored. Most tools give the same as their text."""
    details = embedded(field(result, "details"))
    if (details and "persistedDetailsTruncated" not in details) or name in ("read", "exec", "bash", "process"):
        return details
    return details | embedded(prose(field(result, "content")))


def _ending(result: Fields | None, details: Fields, output: str) -> Ending:
    if result is None or _NO_RESULT.match(output):
        return "unlogged"
    has_failed = details.get("error") or details.get("status") in ("error", "forbidden") or details.get("ok") is False
    if not has_failed and not result.get("isError"):
        return "done"
    return "refused" if _NOT_RUN.match(output) else "failed"


def _only_looks(script: str) -> bool:
    """Whether JavaScript for a page calls only what reads it, and assigns to nothing but a variable."""
    sets = re.search(r"(\.\s*\w+|\]|location)\s*([-+|&?]*=(?![=>])|\+\+|--)|[\])]\s*\(|\?\.\(|[\w\])]`|delete ", script)
    return bool(script) and not sets and all(map(_LOOKING_SCRIPT.fullmatch, re.findall(r"([\w$]+)\s*\(", script)))


def _command(name: str, arguments: Fields) -> str:
    if name == "nodes" and arguments.get("action") == "run":
        arguments.setdefault("node", "node")
        return script_of(strings(arguments, "command"))
    return text(arguments, "command").strip() if name in ("exec", "bash") and "code" not in arguments else ""


def _read(path: str, arguments: Fields, details: Fields, call: ToolCall) -> list[Act]:
    if details.get("status") == "not_found" or (call.ending == "failed" and _NO_FILE.match(call.output)):
        return [Act("missing", path)]
    content = text(details, "text") if "text" in details else call.output
    if "text" in details and not content:  # memory_get answers so for a file that is not there
        return []
    starts_late = any(str(arguments.get(key) or 1) != "1" for key in ("offset", "from", "cursor"))
    is_cut = arguments.get("lines") or details.get("truncated") or details.get("truncation") or _CUT.search(content)
    if starts_late or is_cut or is_masked(content):
        return [Act("read", path)]
    # The releases that give details also drop a BOM and carriage returns.
    return [Act("read", path, old="" if content == "File is empty (0 bytes)." else content, exact=not details)]


def _list(path: str, arguments: Fields, details: Fields, call: ToolCall) -> list[Act]:
    lines = call.output.split("\n")
    is_whole = not arguments.get("after") and all(re.fullmatch(r'"[^\\]*"', line) for line in lines)
    return [Act("list", path, names=tuple(line[1:-1].rstrip("/") for line in lines) if is_whole else None)]


def _write(path: str, arguments: Fields, details: Fields, call: ToolCall) -> list[Act]:
    if call.output.startswith("No changes made"):
        return []
    content = first_text(arguments, "content")
    content = None if content is None or is_masked(content) else content
    if call.output.startswith("Appended content"):  # as it does while the agent saves its memory
        return [Act("append", path, new=content, exact=True)]
    if not isinstance(details.get("created"), bool):
        return [Act("write", path, new=content, exact=True)]
    if details["created"]:
        return [Act("create", path, new=content, exact=True)]
    patch = text(details, "patch")
    old = None if content is None or is_masked(patch) else unpatched(content, placed_hunks(patch))
    return [Act("overwrite", path, old=old, new=content, exact=True)]


def _edit(path: str, arguments: Fields, details: Fields, call: ToolCall) -> list[Act]:
    """The tool also matches other quotes, dashes and spaces, so only its diff has the lines that went."""
    if call.ending == "failed" and _NO_FILE.match(call.output):
        return [Act("missing", path)]
    if call.output.startswith("No changes made"):
        return []
    asked = asked_hunks(arguments)
    runs = (re.sub(r"(?m)^([ +-]) *\d+ ", r"\1", run) for run in _NUMBERED_LINES.findall(text(details, "diff") + "\n"))
    hunks = tuple((old.removesuffix("\n"), new.removesuffix("\n")) for old, new in map(hunk_of, runs)) or asked
    if any(is_masked(side) for hunk in (*hunks, *asked) for side in hunk):
        return [Act("edit", path)]
    act = Act("edit", path, hunks=hunks, exact=True)
    # The diff does not show the last newline.
    return [replace(act, rewrite=lambda old: edited(old, replace(act, hunks=asked)) or edited(old, act))]


def _config(action: str, result: Fields) -> list[Act]:
    path, raw = text(result, "path"), first_text(result, "raw")
    if action == "gateway config.get":
        return [Act("read", path, old=raw, exact=True)] if path and raw and not is_masked(raw) else []
    return [Act("edit", path or "~/.openclaw/openclaw.json")]


_FILE_TOOLS: dict[str, Callable[[str, Fields, Fields, ToolCall], list[Act]]] = {
    "read": _read,
    "memory_get": _read,
    "ls": _list,
    "write": _write,
    "edit": _edit,
}
