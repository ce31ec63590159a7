"""Hermes's sessions: `state.db` and its exports, `sessions/*.json` and `*.jsonl`, request dumps and trajectories.

One session may lie in several of these, each with calls that the others lack, so they are merged.
"""

from __future__ import annotations

import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from evoundo.audit.readers.foreign.agents import chat
from evoundo.audit.readers.foreign.agents.chat import Exchange, Message
from evoundo.audit.readers.foreign.agents.hermes_files import CUT
from evoundo.audit.readers.foreign.agents.hermes_tools import PRUNED, HermesTools, Logged, goals_of, is_hermes_call
from evoundo.audit.readers.foreign.agents.repeats import REUSABLE_ID
from evoundo.audit.readers.foreign.agents.subagents import EARLIEST, in_order, until_changed
from evoundo.audit.readers.foreign.calls import Pause, ToolCall, Transcript
from evoundo.audit.readers.foreign.fields import embedded, moment, objects, prose, stem, text
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record
from evoundo.model.errors import InputError

_FILE = re.compile(
    r"(?:session_(.+)\.json|request_dump_(.+)_\d{8}_\d{6}_\d+\.json|((?:cron_\w+_)?\d{8}_\d{6}(?:_\w+)?)\.jsonl)"
    r"(?:\.gz|\.zst)?"
)
_COLUMNS = ("id", "role", "content", "tool_call_id", "tool_calls", "timestamp")
_SUMMARY = re.compile(r"\[CONTEXT (COMPACTION|SUMMARY)")


@dataclass(slots=True)
class _StoredSession:
    id: str
    about: dict[str, Any]  # its header, or its row of `sessions`
    calls: list[Exchange]
    task: str = ""  # the first thing that it was told
    unread: list[Record] = field(default_factory=list)


def detect(log: Log) -> bool:
    if log.is_database:
        needed = {"sessions": ("id", "source", "started_at"), "messages": _COLUMNS}
        return all(log.tables.get(table, set()).issuperset(columns) for table, columns in needed.items())
    is_named = _FILE.fullmatch(log.name) and any({"role", "timestamp"} <= data.keys() for data in log.head)
    return bool(is_named) or any(map(_is_header, log.head)) or any(map(is_hermes_call, chat.first_calls(log)))


def covers(log: Log) -> list[Path]:
    try:
        ids = list(_rows(log)) if log.is_database else [_id_in(log.name)]
    except sqlite3.Error:  # reading it will say so
        return []
    return [file for id in ids for file in _files_beside(log).get(id, [])]


def transcripts(log: Log) -> Iterator[Transcript]:
    taken = {log.path.name}

    def from_other_files(id: str) -> list[_StoredSession]:
        files = [file for file in _files_beside(log).get(id, []) if file.name not in taken]
        taken.update(file.name for file in files)
        return [stored for file in files for stored in _from_other_file(file)]

    families: Iterable[list[_StoredSession]]
    if log.is_database:
        rows = _rows(log)
        families = _families(rows, lambda id: [_from_rows(log, rows[id]), *from_other_files(id)])
    elif named := _id_in(log.name):
        rows = {}
        families = [[_merged(sorted([*_from_file(log), *from_other_files(named)], key=lambda one: one.id))]]
    else:
        forms = defaultdict(list)
        for stored in _from_file(log):
            forms[stored.id].append(stored)
        rows = {id: found[0].about for id, found in forms.items()}
        families = _families(rows, forms.__getitem__)
    jobs = {id.split("_")[1] for id in (*rows, *_files_beside(log)) if id.startswith("cron_")}
    return (_transcript(family, jobs) for family in families)


def _is_header(data: dict[str, Any]) -> bool:
    marks = (
        {"session_id", "session_start", "messages"},
        {"session_id", "reason", "request"},
        {"source", "started_at", "parent_session_id", "messages"},  # `hermes sessions export`
    )
    is_saved_run = "completed" in data and any("from" in turn for turn in objects(data, "conversations"))
    return data.get("role") == "session_meta" or is_saved_run or any(keys <= data.keys() for keys in marks)


def _id_in(name: str) -> str:
    return "".join(found.groups("")) if (found := _FILE.fullmatch(name)) else ""


def _files_beside(log: Log) -> dict[str, list[Path]]:
    if not (log.is_database or _id_in(log.name)):
        return {}
    return _conversations(log.path.parent / "sessions" if log.is_database else log.path.parent)


@until_changed
def _conversations(folder: Path) -> dict[str, list[Path]]:
    """By session, the files that are its own or share a call with those, oldest first.

    Compression and Hermes's own review of a session copy its calls to a new session, and no file says so.
    """
    groups: dict[str, set[str]] = {}
    first_in: dict[bytes, str] = {}
    files = defaultdict(list)
    for file in sorted(folder.iterdir()):
        if (id := _id_in(file.name)) and file.is_file():
            files[id].append(file)
            group = groups.setdefault(id, {id})
            for other in {first_in.setdefault(call, id) for call in _call_ids(file)} - group:
                group |= groups[other]
            groups |= dict.fromkeys(group, group)
    return {id: [file for member in sorted(group) for file in files[member]] for id, group in groups.items()}


def _call_ids(file: Path) -> set[bytes]:
    try:
        found = set(re.findall(rb'"tool_call_id": ?"([^"]+)"', file.read_bytes()))
    except OSError:
        return set()
    return {id for id in found if not REUSABLE_ID.fullmatch(id.decode(errors="replace"))}


def _rows(log: Log) -> dict[str, dict[str, Any]]:
    """Of every session that has messages, even if its own row is gone."""
    cursor = log.database.execute("SELECT * FROM sessions ORDER BY started_at")
    rows = [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor]
    orphans = log.database.execute("SELECT DISTINCT session_id FROM messages EXCEPT SELECT id FROM sessions")
    return {str(row["id"]): row for row in [*rows, *({"id": id} for (id,) in orphans)]}


def _from_rows(log: Log, about: dict[str, Any]) -> _StoredSession:
    """Rows that were rewound or compacted are no longer shown to the model, but their calls did run."""
    query = f"SELECT {', '.join(_COLUMNS)} FROM messages WHERE session_id = ? ORDER BY id"
    rows = log.database.execute(query, [about["id"]])
    messages = [(f"message {row[0]}", dict(zip(_COLUMNS, row, strict=True))) for row in rows]
    return _stored(str(about["id"]), about, messages)


def _from_other_file(file: Path) -> Iterator[_StoredSession]:
    try:
        with closing(Log(file)) as other:
            yield from _from_file(other, f"{file.name}, ")
    except InputError as error:
        yield _StoredSession(_id_in(file.name), {}, [], unread=[Record.bad(file.name, file.name, error.message)])


def _from_file(log: Log, where: str = "") -> Iterator[_StoredSession]:
    named, lines, unread = _id_in(log.name), [], []
    for value in log.values():
        data = value.data
        if text(data, "role"):
            lines.append((f"{where}line {value.line}", data))
        elif isinstance(data, dict) and (_is_header(data) or objects(data, "messages")):
            body = embedded(embedded(data.get("request")).get("body")) or data
            found = objects(body, "messages") or objects(body, "input") or _saved_run(objects(data, "conversations"))
            prompt = body.get("system_prompt") or body.get("instructions") or body.get("system")
            id = named or text(data, "session_id") or text(data, "id") or f"{log.name}:{value.line}"
            start = where + f"line {value.line}, " * (value.line > 1)
            messages = [(f"{start}message {number}", message) for number, message in enumerate(found, 1)]
            yield _stored(id, data | {"system_prompt": prose(prompt or "")}, messages)
        else:
            unread.append(Record.unreadable(log.name, value.line, value.problem or "this is no message"))
    header: dict[str, Any] = next((data for _, data in lines if data["role"] == "session_meta"), {})
    yield replace(_stored(named or stem(log.name), header, lines), unread=unread)


def _saved_run(turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A trajectory has each call and each result as JSON between tags."""
    messages: list[dict[str, Any]] = []
    for turn in turns:
        said = re.sub(r"(?s)\A<think>.*?</think>", "", text(turn, "value"))
        tagged = [embedded(one) for one in re.findall(r"(?s)<tool_(?:call|response)>\s*(\{.*?\})\s*</tool_", said)]
        if turn.get("from") == "tool":
            messages += [{"role": "tool", "content": result.get("content")} for result in tagged]
        elif turn.get("from") != "system":
            messages.append({"tool_calls": tagged} if turn.get("from") == "gpt" else {"role": "user", "content": said})
    return messages


def _stored(id: str, about: dict[str, Any], messages: list[Message]) -> _StoredSession:
    def first(*roles: str) -> str:
        return next((prose(message.get("content")) for _, message in messages if message.get("role") in roles), "")

    def turns() -> Iterator[Message]:
        for origin, message in messages:
            if message.get("role") == "assistant" and _SUMMARY.match(text(message, "content")):
                yield origin, {"role": "user"}  # the calls that it stands for may have changed any file
            yield origin, message

    about = about | {"system_prompt": about.get("system_prompt") or first("system", "developer")}
    return _StoredSession(id, about, [replace(call, session=id) for call in chat.exchanges(turns())], first("user"))


def _families(
    rows: dict[str, dict[str, Any]], load: Callable[[str], list[_StoredSession]]
) -> Iterator[list[_StoredSession]]:
    """Each session that has no parent here, with all that came from it."""
    children = defaultdict(list)
    for id, row in rows.items():
        children[text(row, "parent_session_id")].append(id)
    left = dict.fromkeys(sorted(rows, key=lambda id: text(rows[id], "parent_session_id") in rows))
    while left:
        family = [next(iter(left))]
        for id in family:
            del left[id]
            family += [child for child in children[id] if child in left]
        yield [_merged(load(id)) for id in family]


def _merged(forms: list[_StoredSession]) -> _StoredSession:
    calls: list[Exchange] = []
    for form in forms:
        calls = _united(calls, form.calls)
    about = {name: value for form in reversed(forms) for name, value in form.about.items() if value}
    about["system_prompt"] = "\n".join(dict.fromkeys(text(form.about, "system_prompt") for form in forms))
    task = next((form.task for form in forms if form.task), "")
    return _StoredSession(forms[0].id, about, calls, task, [record for form in forms for record in form.unread])


def _united(calls: list[Exchange], more: list[Exchange]) -> list[Exchange]:
    """A call that only `more` has goes before the next one that both have, or else to the end."""
    known = dict(zip(_keys(calls), calls, strict=True))
    earlier = dict(known)
    new: list[Exchange] = []
    ahead_of: dict[tuple[object, ...], list[Exchange]] = defaultdict(list)
    for key, call in zip(_keys(more), more, strict=True):
        if (same := known.setdefault(key, call)) is call:
            new.append(call)
            continue
        # Compression shortens its copies of a call and of its result.
        if CUT in str(same.arguments) and CUT not in str(call.arguments):
            same.arguments = call.arguments
        if call.result is not None and (same.result is None or PRUNED.match(same.result)):
            same.result = call.result
        same.time = same.time or call.time
        if key in earlier:
            ahead_of[key], new = ahead_of[key] + new, []
    return [*(one for key, call in earlier.items() for one in (*ahead_of[key], call)), *new]


def _keys(calls: list[Exchange]) -> Iterator[tuple[object, ...]]:
    """The same for a call and its copies, whose arguments compression may have cut."""
    seen: Counter[tuple[str, ...]] = Counter()
    first: dict[str, list[str]] = {}
    for call in calls:
        id = "" if call.id == call.origin else call.id
        starts = [str(value)[:200] for _, value in sorted(call.arguments.items())]
        if REUSABLE_ID.fullmatch(id):
            seen[key := (id, call.name, *starts)] += 1
            yield *key, seen[key]
        elif CUT in str(call.arguments) or first.setdefault(id, starts) == starts:
            yield id, call.name
        else:
            yield id, call.name, *starts


def _agents(family: list[_StoredSession]) -> list[_StoredSession]:
    """One session for the agent and for each subagent. One that was compressed or branched goes on in a child."""
    goals = {goal for session in family for call in session.calls for goal in goals_of(call)}
    agent_of = {family[0].id: family[0]}
    for session in family[1:]:
        parent = agent_of[session.about["parent_session_id"]]
        was_asked = session.task in goals or "_delegate_from" in str(session.about.get("model_config"))
        agent_of[session.id] = agent = session if was_asked and session.task != parent.task else parent
        if agent is parent:
            parent.calls = _united(parent.calls, session.calls)
            parent.about["system_prompt"] += session.about["system_prompt"]
    return [session for session in family if agent_of[session.id] is session]


def _transcript(family: list[_StoredSession], jobs: set[str]) -> Transcript:
    first, *subagents = agents = _agents(family)
    logged = Logged({agent.task for agent in subagents}, jobs)
    timed: list[tuple[datetime, ToolCall | Pause]] = []
    asked: dict[str, tuple[str, datetime | None]] = {}  # where and when each goal was given
    main = HermesTools(first.about, first.calls, logged)
    for agent in agents:
        # Older releases stamp a turn's messages when it ends, so a subagent would seem to act before it was asked to.
        folder, latest = asked.get(agent.task, ("", None))
        tools = main if agent is first else HermesTools(first.about | agent.about, agent.calls, logged, folder)
        for one in agent.calls:
            latest = max(filter(None, [latest, one.time]), default=None)
            time = one.time or latest or moment(agent.about.get("session_start") or agent.about.get("timestamp"))
            call, place = replace(tools.call(one), time=time, session=one.session), latest or EARLIEST
            if one.turn is not None and (agent is first or one is not agent.calls[0]):
                timed.append((place, Pause(one.turn)))
            timed.append((place, call))
            asked |= dict.fromkeys(goals_of(one), (call.folder, latest))
    unread = [record for session in family for record in session.unread]
    return Transcript("hermes", first.id, main.root, [*in_order(timed), *unread], main.user_home)
