"""What each of Hermes's tools does, from its arguments and from its result, which is JSON."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from evoundo.audit.readers.foreign.agents import hermes_files as files
from evoundo.audit.readers.foreign.agents.chat import Exchange
from evoundo.audit.readers.foreign.agents.hermes_files import CUT
from evoundo.audit.readers.foreign.agents.hermes_home import HermesHome
from evoundo.audit.readers.foreign.calls import LOOKS, PATHLESS, Act, Ending, ToolCall, UnknownCause
from evoundo.audit.readers.foreign.code.python import python_acts
from evoundo.audit.readers.foreign.fields import embedded, group, objects, text
from evoundo.audit.readers.foreign.mcp import mcp_acts
from evoundo.audit.readers.foreign.shell.call import shell_call
from evoundo.audit.readers.foreign.shell.syntax import Script
from evoundo.audit.readers.foreign.tools import UNSEEN_SUBAGENT, answered, ending_of, tool_call, typed_call

_RENAMED = {"process_manage": "process", "cronjob_manage": "cronjob", "schedule_cronjob": "cronjob"}
_OWN_TOOLS = ("skill_manage", "skill_view", "skills_list", "cronjob", "cronjob_manage", "delegate_task")
_ONLY_LOOKS = re.compile(
    r"search_files|session_search|skills_list|web_(search|extract|crawl)|x_search|(vision|video)_analyze|clarify|"
    r"todo(_list)?|mixture_of_agents|tool_(search|describe)|read_terminal|list_cronjobs|project_list|"
    r"browser_(navigate|snapshot|scroll|back|get_images|vision|close)|ha_(get|list)_\w+|kanban_(show|list|attachments)|"
    r"feishu_(doc_read|drive_list_\w+)|yb_(query|search)_\w+|honcho_(search|context)|"
    r"(process|send_message) (list|poll|log|wait)|discord(_admin)? ((list|fetch|search)_\w+|\w+_info)|"
    r"computer_use (capture|wait|list_\w+)"
)
_WRITES_REMOTELY = re.compile(r"ha_call_service|discord(_admin)?|feishu_drive_(add|reply)_comment|yb_send_\w+")
_NOT_RUN = re.compile(r"\[Tool execution cancelled|Skipped: |Tool '.*' does not exist|Error: Invalid JSON arguments")
_NOT_STARTED = re.compile(
    r"(?i)blocked\b|command denied|(this )?foreground (command|timeout)|terminal (tool disabled|environment unav)|"
    r"invalid (command|tool arguments)|failed to start background|evoundo"
)
PRUNED = re.compile(r"\[(?:[a-z_]+\] |Old tool output|Duplicate tool output|Result unavailable|Result from earlier)")
_LOST = re.compile(r"\[Orphan recovery|Error executing tool")
_AROUND = re.compile(r"<untrusted_tool_result .*\n.*\n\n|<persisted-output>(?s:.*?)\nPreview .*\n")
_ENDED = re.compile(r"\[\w+: Background process (\w+) [\w ]+\(exit code (-?\d{1,5})")
_ALTERED = re.compile(r"\[OUTPUT TRUNCATED|\*\*\*|«redacted|\[REDACTED|\w{3}\.\.\.\w{4}\b")


def is_hermes_call(one: Exchange) -> bool:
    return one.name in _OWN_TOOLS or (one.name == "terminal" and {"output", "exit_code"} <= _reply(one).keys())


def goals_of(one: Exchange) -> list[str]:
    tasks = objects(one.arguments, "tasks") or [one.arguments]
    return [text(task, "goal") for task in tasks] if one.name == "delegate_task" else []


class Logged(NamedTuple):
    """What the other sessions at hand hold."""

    goals: set[str]  # of subagents, with their calls
    jobs: set[str]  # the ids of those that have run, since each run starts with its job's prompt


class HermesTools:
    """Translates the calls of one agent, in their order."""

    def __init__(self, about: dict[str, Any], calls: list[Exchange], logged: Logged, folder: str = "") -> None:
        prompt, replies = text(about, "system_prompt"), [(one, _reply(one)) for one in calls]
        self._about, self._logged, self._folder = about, logged, folder
        self._home = HermesHome(prompt, replies, logged.jobs)
        self.root = text(about, "cwd") or group(r"(?m)^Current working directory: (.*\S)", prompt)
        self.user_home = group(r"(?m)^User home directory: (.*\S)", prompt) or self._home.parent
        notices = (found for one in calls for found in _ENDED.findall(one.turn or ""))
        self._exits = {process: int(status) for process, status in notices} | {
            text(one.arguments, "session_id"): reply["exit_code"]
            for one, reply in replies
            if one.name.startswith("process") and reply.get("status") == "exited" and "exit_code" in reply
        }

    def call(self, one: Exchange) -> ToolCall:
        if one.name == "tool_call":  # stands in for the tools that are not shown to the model until it asks
            one = replace(one, name=text(one.arguments, "name"), arguments=embedded(one.arguments.get("arguments")))
        name, given, reply = _RENAMED.get(one.name, one.name), one.arguments, _reply(one)
        self._home.saw(one.turn or "", one.turn or "")
        if name == "terminal":
            return self._terminal(one, reply)
        acts, ending = self._acts(name, given, reply), _ending(one, reply)
        if name == "process" and text(given, "data"):
            return replace(typed_call(one.id, one.origin, given["data"]), ending=ending)
        if acts is None:
            call = tool_call(one.id, one.origin, name, given, self._folder)
            return answered(call, one.result or "", None if ending == "done" else ending)
        is_atomic = name != "execute_code" and all(act.verb != "run" for act in acts)
        is_atomic &= not text(reply, "error").startswith(("Apply phase failed", "Post-write verification"))
        subject = text(given, "name") or text(given, "path") or text(given, "job_id") or text(given, "target")
        paths = (act.target for act in acts if act.verb not in PATHLESS | LOOKS)
        subject = subject or ", ".join(dict.fromkeys(paths)) or text(given, "goal")[:80]
        title = " ".join(filter(None, [name, text(given, "action"), subject, text(given, "file_path")]))
        shown = text(reply, "diff") or text(given, "code") or json.dumps(given, indent=2, ensure_ascii=False)
        output = text(reply, "output")
        return ToolCall(one.id, one.origin, title, tuple(acts), shown, self._folder, ending, output, is_atomic)

    def _acts(self, name: str, given: dict[str, Any], reply: dict[str, Any]) -> list[Act] | None:
        """None for a tool that is not Hermes's own."""
        rules: dict[str, Callable[[dict[str, Any], dict[str, Any]], Iterator[Act]]] = {
            "read_file": self._read_file,
            "write_file": files.write_file,
            "patch": files.patch,
            "memory": self._home.memory,
            "skill_view": self._home.skill_view,
            "skill_manage": self._home.skill_manage,
            "cronjob": self._home.cronjob,
            "execute_code": self._execute_code,
            "delegate_task": self._delegate_task,
            "send_message": self._send_message,
        }
        if _ONLY_LOOKS.fullmatch(name) or _ONLY_LOOKS.fullmatch(f"{name} {text(given, 'action')}"):
            return []
        if name in rules:
            return list(rules[name](given, reply))
        if name == "browser_console" and not given.get("expression"):
            return []
        if name.startswith("browser_") or name == "computer_use":
            return [Act("run", name, note=UnknownCause.BROWSER)]
        if name == "process":
            return [Act("run", name, note=UnknownCause.PROCESS)]
        if name == "text_to_speech" and given.get("output_path"):
            return [Act("write", text(given, "output_path"), exact=True)]
        if name in ("text_to_speech", "image_generate", "video_generate"):
            return [Act("reversible", name, exact=True, note="Delete the new file that its result names.")]
        if served := re.fullmatch(r"mcp_([^_]+)_(.+)", name):  # older releases do not mark where the server's name ends
            return mcp_acts(served[1], served[2], given)
        if _WRITES_REMOTELY.fullmatch(name):
            return [Act("remote", name, note="It changed something on another service.")]
        return None

    def _terminal(self, one: Exchange, reply: dict[str, Any]) -> ToolCall:
        """The shell's folder lasts from call to call, and the file tools follow it."""
        command, output = text(one.arguments, "command"), text(reply, "output")
        folder = text(one.arguments, "workdir") or self._folder
        is_whole = bool(command) and not command.endswith(CUT)
        start = command if is_whole else "".join(re.findall(r"(?s)^(.*)(?:\n|&&|;)", command))
        call, status = shell_call(one.id, one.origin, start, folder), reply.get("exit_code")
        if summary := re.match(r"(?s)\[terminal\] ran .* -> exit (\d+)", one.result or ""):
            status = int(summary[1])
        ending = _ending(one, reply)
        ending = ending if ending == "refused" else ending_of(status) or ending
        is_cut = "output" not in reply or bool(_ALTERED.search(output))
        if "pid" in reply:  # it goes on in the background
            ending, output, is_cut = ending_of(self._exits.get(text(reply, "session_id"))) or "unlogged", "", True
        elif ending != "refused" and not re.search(r"\bcd: .*(No such file|Not a directory|denied)", output):
            moved = Script(start).folder
            self._folder = text(reply, "cwd") or (moved if moved[:1] == "~" else posixpath.join(folder, moved))
        if not is_whole:
            acts = (
                *(replace(act, exact=False) for act in call.acts),
                Act("run", "terminal", note=UnknownCause.NO_CONTENT),
            )
            call = ToolCall(one.id, one.origin, call.title or command[:80], acts, command, folder, is_atomic=False)
        self._home.saw(command, output)
        is_atomic = call.is_atomic and status not in (-1, 124, 130)  # it was stopped
        return replace(call, ending=ending, output=output, is_cut=is_cut, is_atomic=is_atomic)

    def _read_file(self, given: dict[str, Any], reply: dict[str, Any]) -> Iterator[Act]:
        self._home.saw(text(given, "path"), files.unnumbered(text(reply, "content")))
        return files.read_file(given, reply)

    def _execute_code(self, given: dict[str, Any], reply: dict[str, Any]) -> Iterator[Act]:
        self._home.saw(text(given, "code"), text(reply, "output"))
        code = files.whole(given, "code")
        yield from [Act("run", "python", note=UnknownCause.NO_CONTENT)] if code is None else python_acts(code)

    def _delegate_task(self, given: dict[str, Any], reply: dict[str, Any]) -> Iterator[Act]:
        """A subagent's calls are rows of their own, if the log has them. The result only names their tools."""
        goals, results = [text(task, "goal") for task in objects(given, "tasks") or [given]], objects(reply, "results")
        used = [text(step, "tool") for result in results for step in objects(result, "tool_trace") or [{}]]
        only_looked = used and all(_ONLY_LOOKS.fullmatch(tool) or tool in ("read_file", "skill_view") for tool in used)
        if not only_looked and not self._logged.goals.issuperset(goals):
            yield UNSEEN_SUBAGENT

    def _send_message(self, given: dict[str, Any], reply: dict[str, Any]) -> Iterator[Act]:
        """A message in the agent's own chat is no more than a reply."""
        platform, _, chat = text(given, "target").partition(":")
        chat = str(reply.get("chat_id") or chat)
        own = {str(self._about[name]) for name in ("chat_id", "user_id") if self._about.get(name)}
        is_here = platform in (self._about.get("platform"), self._about.get("source"))
        if reply.get("skipped") or (is_here and chat in own):
            return
        if is_here and not self._about.get("chat_id"):
            yield Act("run", platform, note=UnknownCause.MESSAGE)
        else:
            yield Act("remote", platform, note=f"It sent a message to {chat or 'the home channel'}.")


def _reply(one: Exchange) -> dict[str, Any]:
    """Hermes may put a warning before the JSON, and hints after it."""
    result = one.result or ""
    try:
        found = json.JSONDecoder().raw_decode(result, around.end() if (around := _AROUND.match(result)) else 0)[0]
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _ending(one: Exchange, reply: dict[str, Any]) -> Ending:
    error, status = text(reply, "error"), text(reply, "status")
    if _NOT_RUN.match(one.result or "") or reply.get("staged") or _NOT_STARTED.match(error):
        return "refused"
    if status in ("blocked", "disabled", "pending_approval", "approval_required"):
        return "refused"
    if one.result is None or PRUNED.match(one.result) or _LOST.match(one.result):
        return "unlogged"
    has_failed = reply.get("error") or reply.get("success") is False or status in ("error", "timeout", "interrupted")
    return "failed" if has_failed or one.result.startswith("Error") else "done"
