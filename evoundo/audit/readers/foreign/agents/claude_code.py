"""A Claude Code transcript: a `tool_use` block is a call, and the line that answers it says what it replaced."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from evoundo.audit.readers.foreign.agents.chat import has_other_calls
from evoundo.audit.readers.foreign.agents.claude_code_files import whole_file, whole_output, with_diff, written
from evoundo.audit.readers.foreign.agents.repeats import Repeats
from evoundo.audit.readers.foreign.agents.subagents import EARLIEST, Event, Head, in_order, logs_by
from evoundo.audit.readers.foreign.calls import Act, Ending, Pause, ToolCall, Transcript
from evoundo.audit.readers.foreign.fields import embedded, field, first_text, group, moment, objects, prose, text
from evoundo.audit.readers.foreign.judging.hunks import edited
from evoundo.audit.readers.foreign.shell.call import shell_call
from evoundo.audit.readers.foreign.tools import UNSEEN_SUBAGENT, answered, call_of, tool_call
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record

_BOOKKEEPING = re.compile(
    r"summary|file-history-\w+|queue-operation|last-prompt|(ai|custom)-title|(permission-)?mode|agent-\w+|pr-link|tag|"
    r"attachment|progress|api-request.*|tools-used|worktree-state|bridge-session|cost-state"
)
_CHANGE_NOTHING = re.compile(
    r"SlashCommand|SendMessage|SendUser\w+|ListAgents|CronList|ScheduleWakeup|RefreshMcpTools|ReportFindings|Sleep|"
    r"(Read|Push)Notifications?|Propose(Skills|Goal)|StructuredOutput|AgentOutputTool|WaitForMcpServers|Monitor|"
    r"mcp__ccd_session__mark_chapter"
)
_BACKGROUND = re.compile(r"\ACommand (?:running in|.{0,80}) background(?:ed by user)? (?:with |\()ID: (\w+)")
_SAVED_OUTPUT = re.compile(r"\A<persisted-output>\n.*saved to: .*[\\/]([\w.-]+)\n")
_CUT = re.compile(r"\[\d+ (lines|characters) truncated\]|\A<persisted-output>|\[output truncated|Output truncated")
_NOTES = re.compile(
    r"\A(Exit code \d+\n?|\(\w+ completed with no output\))|"
    r"(\A|\n)(Shell cwd was reset to .*|\[rerun: \w+\])(?=(\n.*)?\Z)|"
    r"\n\n?<system-reminder>(?s:.*)</system-reminder>\s*\Z"
)
_STOPPED = re.compile(r"\AExit code 1[2-9]\d|Request interrupted|Command (timed out|was aborted)")
_LARGEST = 16 << 20  # bytes of a file beside the log


class _Result(NamedTuple):
    id: str
    origin: str
    time: datetime | None
    output: str
    details: object
    ending: Ending


class _Use(NamedTuple):
    call: ToolCall
    name: str
    arguments: dict[str, Any]


def detect(log: Log) -> bool:
    """Other agents have copied its lines, and put messages of their own kind in them."""
    return not any(field(line, "message", "parts") for line in log.head) and any(
        (line.get("type") in ("user", "assistant") and {"role", "content"} <= {*embedded(line.get("message"))})
        or (_BOOKKEEPING.fullmatch(text(line, "type")) and {"leafUuid", "messageId", "sessionId"} & {*line})
        or (
            line.get("type") == "system"
            and "subtype" in line
            and {"claude_code_version", "parentUuid", "hook_id"} & {*line}
        )
        for line in log.head
    )


def covers(log: Log) -> list[Path]:
    agents = _subagent_logs(log)
    notes = [path.with_suffix(".meta.json") for path in [log.path, *agents]]
    return [*agents, *notes, _own_folder(log) / "tool-results", _backups_folder(log)]


def transcripts(log: Log) -> Iterator[Transcript]:
    reader = TranscriptReader(log)
    reader.read(log)
    for path in _subagent_logs(log):
        with closing(Log(path)) as subagent:
            reader.read(subagent, f"{subagent.name}, ")
    yield Transcript("claude-code", reader.session, reader.root, reader.finish())


def _session_of(head: Head) -> str:
    return next(filter(None, (first_text(line, "sessionId", "session_id") for line in head)), "")


def _own_folder(log: Log) -> Path:
    return log.path.absolute().with_name(log.name.split(".")[0])


def _backups_folder(log: Log) -> Path:
    return log.path.absolute().parent.parent.parent / "file-history" / _own_folder(log).name


def _subagent_logs(log: Log) -> list[Path]:
    """Beneath a folder that is named after the session, or in older releases beside its log."""
    if log.name.startswith("agent-") or not log.path.is_file():
        return []
    beneath = logs_by(_own_folder(log) / "subagents", "**/agent-*.jsonl*", _session_of).values()
    beside = logs_by(log.path.parent, "agent-*.jsonl*", _session_of).get(_own_folder(log).name, [])
    return [*(path for paths in beneath for path in paths), *beside]


class TranscriptReader:
    """Takes the lines of a session, then those of each subagent. A call that comes again counts once."""

    def __init__(self, log: Log) -> None:
        self._log, self.session, self.root = log, _session_of(log.head) or _own_folder(log).name, ""
        self._clock = EARLIEST
        self._events: list[tuple[datetime, Event]] = []
        self._waiting: list[_Use] = []
        self._early: dict[str, _Result] = {}
        self._repeats, self._file = Repeats(), ""
        self._seen: set[str] = set()  # the ids of calls, and the names of backups
        self._started: set[str] = set()  # the commands that were seen to run
        self._running: dict[str, int] = {}  # the event of each command in the background
        self._delegated: dict[int, list[str]] = {}  # by event: the subagent, its call and its prompt
        self._subagents: set[str] = set()  # what names those whose lines were read
        self._progress: list[tuple[dict[str, Any], str]] = []
        self._last_seen: dict[tuple[str, str], str | None] = {}  # by agent and path

    def read(self, log: Log, prefix: str = "") -> None:
        self._clock, self._file = EARLIEST, str(log.path)
        for value in log.values():
            if value.problem:
                self._add(Record.unreadable(log.name, value.line, value.problem))
            elif isinstance(value.data, dict):
                if value.data.get("type") in ("user", "assistant"):  # a fork's bookkeeping comes before what it repeats
                    self._clock = max(self._clock, moment(value.data.get("timestamp")) or EARLIEST)
                self._line(value.data, f"{prefix}line {value.line}")

    def finish(self) -> list[Event]:
        end, self._file = self._clock, "progress"
        for line, origin in self._progress:  # last, since a subagent's own file says more
            self._clock = moment(line.get("timestamp")) or end
            self._line(line, origin)
        for result in self._early.values():  # its call is torn or cut off
            if path := text(result.details, "filePath"):
                self._clock, name = result.time or end, "Write" if text(result.details, "type") else "Edit"
                call = tool_call(result.id or result.origin, result.origin, name, result.details)
                self._answer(_Use(replace(call, title=path, time=result.time), name, {}), result)
        for use in self._waiting:
            self._clock = max(end, use.call.time or end)
            self._delegate(use, "")
            self._add(use.call)
        for at, names in self._delegated.items():
            if not self._subagents.isdisjoint(names):
                self._amend(at, acts=())
        return in_order(self._events)

    def _add(self, event: Event) -> int:
        self._events.append((self._clock, event))
        return len(self._events) - 1

    def _amend(self, at: int, **changes: Any) -> None:
        time, call = self._events[at]
        assert isinstance(call, ToolCall)
        self._events[at] = time, replace(call, **changes)

    def _delegate(self, use: _Use, agent: str) -> None:
        """Notes what may name the subagent of the call that is added next."""
        if UNSEEN_SUBAGENT in use.call.acts:
            self._delegated[len(self._events)] = [agent, use.call.id, text(use.arguments, "prompt").strip()]

    def _line(self, line: dict[str, Any], origin: str) -> None:
        self.root = self.root or text(line, "cwd")
        if line.get("type") == "tool_call" or has_other_calls(line.get("message"), "tool_use", "server_tool_use"):
            self._add(Record.bad(origin, origin, "this call is not in Claude Code's form."))
        match line.get("type"):
            case "user" | "assistant":
                self._message(line, origin)
            case "progress" if told := embedded(field(line, "data", "message")):
                agent = text(line, "data", "agentId") or text(line, "parentToolUseID")
                outer = {"agentId": agent, "cwd": line.get("cwd"), "timestamp": line.get("timestamp")}
                self._progress.append((outer | told | {"parent_tool_use_id": line.get("parentToolUseID")}, origin))
            case "progress" if text(line, "data", "type").endswith(("bash_progress", "shell_progress")):
                self._started.add(text(line, "parentToolUseID"))
            case "call-started":
                self._started.add(text(line, "toolUseId"))
            case "system" if line.get("subtype") == "compact_boundary":
                self._last_seen.clear()
            case "attachment":
                self._attachment(embedded(line.get("attachment")), origin)
            case "file-history-snapshot":
                for path, backup in embedded(field(line, "snapshot", "trackedFileBackups")).items():
                    self._backup(path, backup, origin)
            case "file-history-delta":
                self._backup(text(line, "trackingPath"), line.get("backup"), origin)
            case "queue-operation":
                self._notice(text(line, "content"))
            case "system" if line.get("subtype") == "task_notification":
                self._ended(text(line, "task_id"), text(line, "status"))

    def _message(self, line: dict[str, Any], origin: str) -> None:
        names = [name for key in ("agentId", "agent_id", "parent_tool_use_id") if (name := text(line, key))]
        agent = names[0] if names else "sidechain" if line.get("isSidechain") else ""
        self._subagents.update(names)
        session = first_text(line, "requestSessionId", "sessionId") or self.session  # where a fork says so, the first
        session += f"/{agent}" * bool(agent)
        blocks, said = objects(line, "message", "content"), prose(field(line, "message", "content")).strip()
        time = moment(line.get("timestamp"))
        for block in (block for block in blocks if block.get("type") == "tool_use"):
            id, name, arguments = text(block, "id") or origin, text(block, "name"), embedded(block.get("input"))
            if self._repeats.is_new(id, (name, arguments), self._file, time or line.get("uuid")):
                self._seen.add(id)
                call = _call(id, origin, name, arguments, text(line, "cwd"))
                self._waiting.append(_Use(replace(call, time=time, session=session), name, arguments))
                if id in self._early:
                    self._result(self._early.pop(id))
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for block in results:
            details = None if results[1:] else line.get("toolUseResult") or line.get("tool_use_result")
            output, ending = prose(block.get("content")), _ending(block, details, line)
            self._result(_Result(text(block, "tool_use_id"), origin, time, output, details, ending))
        if line["type"] == "user" and said and not results:
            self._notice(said)
            if agent:
                self._subagents.add(said)  # the first releases link a subagent to its call by nothing else
            elif not line.get("isMeta"):
                self._typed(said, line, origin)

    def _typed(self, said: str, line: dict[str, Any], origin: str) -> None:
        """The user's turn. A command that follows `!` has its output in a later message, and no exit status."""
        self._add(Pause(said))
        if typed := re.match(r"<bash-input>(.*?)</bash-input>", said, re.DOTALL):
            call = shell_call(text(line, "uuid") or origin, origin, typed[1], text(line, "cwd"))
            call = replace(call, title=f"! {call.title}", time=moment(line.get("timestamp")), is_cut=True)
            self._running["!"] = self._add(call)
        if "<bash-stdout>" in said and "!" in self._running:
            output = html.unescape("\n".join(re.findall(r"<bash-std\w+>(.*?)</bash-std", said, re.DOTALL)))
            self._amend(self._running.pop("!"), ending="done", output=output)

    def _result(self, result: _Result) -> None:
        """Lines are not always written in their order, so a result may have to wait for its call."""
        if use := next((use for use in self._waiting if use.call.id == result.id), None):
            self._waiting.remove(use)
            self._answer(use, result)
        elif result.id not in self._seen:
            self._early[result.id] = result

    def _answer(self, use: _Use, result: _Result) -> None:
        details, output = result.details, result.output
        call = answered(use.call, output, result.ending)
        if call.shown.startswith("$ "):
            self._command(call, details)
            return
        if field(details, "totalToolUseCount") == 0:
            call = replace(call, acts=())
        elif use.name in ("Task", "Agent"):
            self._delegate(use, text(details, "agentId") or "".join(re.findall(r"agentId: (\w+)", output)[-1:]))
        elif use.name in ("BashOutput", "TaskOutput"):
            task = first_text(use.arguments, "bash_id", "task_id") or ""
            self._ended(task, "failed" if re.search(r"<exit_code>[^0]", output) else _tag("status", output))
        elif use.name == "Read" and re.match(r"(<tool_use_error>)?File does not exist", output):
            call = replace(call, ending="done", acts=tuple(Act("missing", act.target) for act in call.acts))
        elif use.name in ("Read", "Write", "Edit", "MultiEdit", "NotebookEdit") and call.ending == "done" and call.acts:
            call = replace(call, acts=tuple(self._file_acts(call, use.arguments, details)))
        elif use.name in ("CronCreate", "EnterWorktree") and call.acts:
            call = replace(call, acts=(replace(call.acts[0], note=f"{call.acts[0].note} {output}"),))
        self._add(call)

    def _file_acts(self, call: ToolCall, arguments: dict[str, Any], details: object) -> list[Act]:
        asked, key = call.acts[0], (call.session.partition("/")[2], call.acts[0].target)
        last_seen = self._last_seen.pop(key, None)
        if asked.verb == "run":
            return [asked]
        if text(details, "type") == "file_unchanged":
            self._last_seen[key] = last_seen
            return [replace(asked, old=last_seen)]
        if asked.verb == "read":
            self._last_seen[key] = whole_file(details) if details else whole_output(call.output, arguments)
            return [replace(asked, old=self._last_seen[key])]
        if "modified on disk since" in call.output:
            self._add(Pause())
            last_seen = None
        acts = written(asked, details, call.output, last_seen)
        self._last_seen[key] = (last_seen and edited(last_seen, acts[-1])) or acts[-1].new
        return acts

    def _command(self, call: ToolCall, details: object) -> None:
        for key in [key for key in self._last_seen if re.split(r"[\\/]", key[1])[-1] in call.shown]:
            del self._last_seen[key]  # a `cat` may count as a read
        output = call.output
        was_stopped = call.ending == "refused" and call.id in self._started  # the two are worded alike
        if was_stopped or (call.ending == "failed" and _STOPPED.search(output)):
            call = replace(call, ending="failed", is_atomic=False)
        if task := text(details, "backgroundTaskId") or first_text(details, "taskId") or group(_BACKGROUND, output):
            self._running[task] = self._add(replace(call, ending="unlogged", output="", is_cut=True))
            return
        if name := group(_SAVED_OUTPUT, output):
            output = _beside(_own_folder(self._log) / "tool-results" / name) or output
        call = replace(call, output=_NOTES.sub("", output), is_cut=bool(_CUT.search(output)))
        if hint := text(details, "staleReadFileStateHint"):
            call = replace(call, output=call.output.replace(hint, "").rstrip())
        diff = field(details, "bashEditDiff")
        self._add(with_diff(call, diff) if diff and call.ending == "done" else call)

    def _notice(self, said: str) -> None:
        for notice in re.findall(r"<task-notification>.*?</task-notification>", said, re.DOTALL):
            self._ended(_tag("task-id", notice), _tag("status", notice))

    def _ended(self, task: str, status: str) -> None:
        if task in self._running and status in ("completed", "failed", "killed", "stopped"):
            at = self._running.pop(task)
            self._amend(at, ending="done" if status == "completed" else "failed", is_atomic=False)
            self._add(Pause())  # it wrote at some time until now

    def _attachment(self, attached: dict[str, Any], origin: str) -> None:
        path, content = first_text(attached, "filename", "path") or "", attached.get("content")
        match attached.get("type"):
            case "file" | "already_read_file":
                self._last_seen["", path] = None if attached.get("truncated") else whole_file(content)
                self._saw(origin, Act("read", path, old=self._last_seen["", path]))
            case "nested_memory":
                is_whole = field(content, "contentDiffersFromDisk") is False
                self._saw(origin, Act("read", path, old=first_text(content, "content") if is_whole else None))
            case "directory":  # a long listing is cut, so it shows only what is there
                self._saw(origin, Act("list", path))
            case "edited_text_file":
                self._last_seen = {key: seen for key, seen in self._last_seen.items() if key[1] != path}
                self._add(Pause(path))
            case "queued_command":
                self._notice(prose(attached.get("prompt")))

    def _backup(self, path: str, backup: object, origin: str) -> None:
        """A line may be written well before or after the copy that it names was taken."""
        name = text(backup, "backupFileName")
        if path and re.fullmatch(r"\w+@v\d+", name) and name not in self._seen:
            self._seen.add(name)
            saved = Act("saved", path, f"~/.claude/file-history/{self.session}/{name}")
            content = _beside(_backups_folder(self._log) / name)
            seen = [] if content is None else [Act("read", path, old=content, exact=True)]
            self._saw(origin, saved, *seen, time=moment(field(backup, "backupTime")))

    def _saw(self, origin: str, *acts: Act, time: datetime | None = None) -> None:
        self._events.append((time or self._clock, ToolCall("", origin, "", acts, ending="done")))


def _call(id: str, origin: str, name: str, arguments: dict[str, Any], folder: str) -> ToolCall:
    action = first_text(arguments, "action", "method") or ""
    if name == "Monitor" and "command" in arguments:
        return tool_call(id, origin, "Bash", arguments, folder)
    if _CHANGE_NOTHING.fullmatch(name) or (name == "CronCreate" and not arguments.get("durable")):
        acts = []
    elif name in ("CronCreate", "EnterWorktree"):
        acts = [Act("reversible", name, exact=True, note="Remove what this reports:")]
    elif name == "ExitWorktree":  # it refuses to remove work unless it is told to discard it
        acts = [Act("discard", "the worktree")] * (action == "remove" and arguments.get("discard_changes") is True)
    elif name in ("Artifact", "RemoteTrigger", "Projects"):
        only_reads = {"list", "get", "read", "info", "search"} & {*action.split("_")}
        writes = {"", "publish", "create", "update", "run", "write", "delete"} & {*action.split("_")}
        if not only_reads and not writes:
            return tool_call(id, origin, name, arguments, folder)
        acts = [] if only_reads else [Act("remote", "claude.ai")]
    else:
        return tool_call(id, origin, name, arguments, folder)
    return call_of(id, origin, f"{name} {action}".strip(), acts, arguments, folder)


def _ending(block: dict[str, Any], details: object, line: dict[str, Any]) -> Ending:
    if field(details, "staged") is True or text(line, "permissionDecision", "decision") == "reject":
        return "refused"
    failed = block.get("is_error") is True or field(details, "interrupted") is True or text(details, "error")
    return "failed" if failed else "done"


def _tag(name: str, said: str) -> str:
    return group(rf"(?s)<{name}>(.*?)</{name}>", said)


def _beside(path: Path) -> str | None:
    """A text that Claude Code kept beside the log. The log is a stranger's, so no link is followed."""
    with suppress(OSError, UnicodeError):
        is_linked = any(part.is_symlink() for part in (path, path.parent, path.parent.parent))
        if path.is_file() and not is_linked and path.stat().st_size <= _LARGEST:
            return path.read_bytes().decode()
    return None
