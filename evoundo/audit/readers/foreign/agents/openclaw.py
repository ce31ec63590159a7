"""The sessions of OpenClaw, once Clawdbot and Moltbot: files of JSON Lines, or an agent's SQLite store."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from evoundo.audit.readers.foreign.agents.openclaw_messages import Conversation, is_trajectory
from evoundo.audit.readers.foreign.agents.subagents import in_order, until_changed
from evoundo.audit.readers.foreign.calls import Pause, ToolCall, Transcript
from evoundo.audit.readers.foreign.fields import embedded, text
from evoundo.audit.readers.log import STDIN, Log
from evoundo.audit.readers.values import TextWindow, Value, values
from evoundo.model.errors import InputError

# A session is also kept as it was before a compaction, a reset or its deletion, and as a trace of its runs.
_FORM = re.compile(r"(\.checkpoint\.[^.]+|\.trajectory)?\.jsonl(\..*)?$")
_SPAWNED = re.compile(rb'childSessionKey\\?": ?\\?"(agent:([\w-]+):[\w:-]+)')
_ANNOUNCED = re.compile(rb"session_?[kK]ey:? (agent:[\w:-]+)[^\"]{1,9}session_?[iI]d:? ([\w-]+)")
_ARCHIVES = ("session_transcript_archives", "session_transcript_cold_archives")


def detect(log: Log) -> bool:
    if log.is_database:
        return {"session_id", "seq", "event_json"} <= log.tables.get("transcript_events", set())
    first = log.head[0] if log.head else {}
    return (
        is_trajectory(first)
        or (first.get("type") == "session" and {"id", "timestamp"} <= first.keys() and "cwd" in first)
        or (first.get("kind") == "header" and {"sessionId", "generation"} <= first.keys())
        or any(text(entry, "message", "role") == "toolResult" for entry in log.head)
    )


def covers(log: Log) -> Iterator[Path]:
    if _has_folder(log):
        if log.name == "events.jsonl":  # an export has the same messages twice
            yield log.path.with_name("session-branch.json")
        for path in (log.path, *_subagent_files(log.path, {}).values()):
            yield from (form for form in _forms(path) if form != log.path)


def transcripts(log: Log) -> Iterator[Transcript]:
    if log.is_database:
        yield from _stored(log)
    elif _has_folder(log):
        subagents = _subagent_files(log.path, {})
        yield _transcript(_from_files(log.path), {key: _from_files(path) for key, path in subagents.items()})
    else:
        yield _transcript(Conversation(log.name, [(log.name, log.values())]), {})


def _transcript(main: Conversation, subagents: Mapping[str, Conversation]) -> Transcript:
    """`subagents` are by their session keys. What they are told comes from an agent, and so is no pause."""
    timed = main.events(subagents)
    for one in subagents.values():
        for time, event in one.events(subagents):
            if isinstance(event, ToolCall):
                timed.append((time, replace(event, session=one.id, folder=event.folder or one.root)))
            elif not isinstance(event, Pause):
                timed.append((time, event))
    return Transcript("openclaw", main.id, main.root, in_order(timed))


def _has_folder(log: Log) -> bool:
    return log.path != STDIN and log.path.is_file() and not log.is_database


def _forms(path: Path) -> list[Path]:
    return sorted({path, *_files_of(_FORM.sub("", path.name), path.parent)})


def _files_of(id: str, folder: Path) -> Iterator[Path]:
    for file in _by_session(folder).get(id, ()):
        with suppress(InputError), closing(Log(folder / file.name)) as log:
            if detect(log):
                yield log.path


@until_changed
def _by_session(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for file in sorted(filter(Path.is_file, folder.glob("*.jsonl*"))):
        found.setdefault(_FORM.sub("", file.name), []).append(file)
    return found


def _from_files(path: Path) -> Conversation:
    def lines(form: Path) -> Iterator[Value]:
        with closing(Log(form)) as log:
            yield from log.values()

    return Conversation(_FORM.sub("", path.name), [(form.name, lines(form)) for form in _forms(path)])


def _subagent_files(path: Path, found: dict[str, Path]) -> dict[str, Path]:
    """By session key. A key's id is in the subagent's report to its parent, or in its own agent's `sessions.json`."""
    content = b"".join(form.read_bytes() for form in _forms(path))
    announced = {key.decode(): id.decode() for key, id in _ANNOUNCED.findall(content)}
    agents = [above for above in path.absolute().parents if above.name == "agents"][:1]
    for key, agent in ((key.decode(), agent.decode()) for key, agent in _SPAWNED.findall(content)):
        for folder in (path.parent, *(above / agent / "sessions" for above in agents)):
            id = announced.get(key) or _indexed_id(folder / "sessions.json", key)
            if key not in found and (files := list(_files_of(id, folder))) and path not in files:
                found[key] = files[0]
                _subagent_files(files[0], found)
    return found


def _indexed_id(index: Path, key: str) -> str:
    with suppress(OSError):
        return Path(text(embedded(index.read_text("utf-8-sig", "replace")), key, "sessionId")).name
    return ""


def _stored(log: Log) -> Iterator[Transcript]:
    """The store also holds credentials and the memory's index, which no query here names."""
    db = log.database
    archives = [table for table in _ARCHIVES if table in log.tables]
    queries = (f"SELECT DISTINCT session_id FROM {table}" for table in ("transcript_events", *archives))
    ids = {id: None for query in queries for (id,) in db.execute(query)}
    windows = []
    if "spawned_by" in log.tables.get("session_windows", ()):
        query = "SELECT session_id, session_key, spawned_by FROM session_windows ORDER BY created_at"
        windows = [window for window in db.execute(query) if window[0] in ids]
    latest: dict[str, str] = {}  # a key names one session after another
    families: dict[str, dict[str, str]] = {id: {} for id in ids}
    head_of: dict[str, str] = {}
    for id, key, parent in windows:
        if parent in latest and key not in latest:
            head_of[id] = head_of.get(latest[parent], latest[parent])
            families[head_of[id]][key] = id
        latest[key] = id
    for id, family in families.items():
        if id not in head_of:
            subagents = {key: _from_store(log, child, archives) for key, child in family.items()}
            yield _transcript(_from_store(log, id, archives), subagents)


def _from_store(log: Log, id: str, archives: Iterable[str]) -> Conversation:
    packed = "event_zstd" if "event_zstd" in log.tables["transcript_events"] else "NULL"
    query = f"SELECT seq, coalesce({packed}, event_json) FROM transcript_events WHERE session_id = ? ORDER BY seq"
    rows = (replace(value, line=seq) for seq, cell in log.database.execute(query, [id]) for value in _unpacked(cell))
    queries = (f"SELECT archive_blob FROM {table} WHERE session_id = ?" for table in archives)
    blobs = [_unpacked(blob) for query in queries for (blob,) in log.database.execute(query, [id]) if blob]
    return Conversation(id, [(id, lines) for lines in (*blobs, rows)])


def _unpacked(cell: str | bytes) -> Iterator[Value]:
    return values(TextWindow(io.BytesIO(cell.encode() if isinstance(cell, str) else cell)))
