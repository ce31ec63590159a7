"""Says why a file was not read, and whether it may be a log all the same."""

from __future__ import annotations

import os
import re
from contextlib import closing
from itertools import islice
from pathlib import Path

from evoundo.audit.readers.log import Log
from evoundo.audit.record import UnreadFile
from evoundo.model.scope import CACHES, STORE

_LOG_NAME = re.compile(r"\.(jsonl|ndjson|traj)(\.|$)")
_DATA_NAME = re.compile(r"\.(jsonl?|ndjson|traj|db|sqlite3?|gz|zst)(\.|$)")
_ARCHIVE_NAME = re.compile(r"\.(zip|tar|tgz|7z|rar|xz|bz2|lz4|br)(\.gz|\.zst)?$")
_CALLS = re.compile(
    r'"role":\s*"(assistant|tool)"'
    r'|"(tool_?calls?|tool_(use_id|input|name)|function_call|trajectory|observation)":\s*[\[{"]',
    re.I,
)
_LINE_OF_CALLS = re.compile(rf"^\{{.*?(?:{_CALLS.pattern})", re.I | re.M)
_OUTPUT_SUFFIXES = ("", ".log", ".txt", ".out")  # what a program printed, perhaps with a warning before its JSON
_UNKNOWN_LINES, _ARCHIVE = "JSON Lines of an unknown kind", "an archive; unpack it to audit what it holds"
_TABLE_OF_CALLS = re.compile(r"messages?$|transcript|tool_?calls?|(thread|session|conversation)_(items|events)")
# The keys of each line in the files where agents list prompts, sessions and their own upkeep, and never a call.
_BOOKKEEPING = (
    {"display", "pastedContents"},  # Claude Code's history.jsonl
    {"session_id", "ts", "text"},  # Codex's
    {"id", "thread_name"},  # its session_index.jsonl
    {"jobId", "action", "ts"},  # OpenClaw's cron/runs
    {"event", "configPath"},  # its config-audit.jsonl
    {"action", "sessionKey", "senderId"},  # its commands.log
)
# Folders that are named as a whole, and not entered.
_CLOSED = {
    ".git": "git's own files; `--git` audits the history",
    **dict.fromkeys(("node_modules", "site-packages"), "installed packages"),
    **dict.fromkeys(CACHES, "a cache"),
}
_SEARCHED = 2000  # how many files behind a link are looked at
_SEARCHED_TEXT = 8 << 20  # a system prompt and the tools' schemas may come before the first call


def is_named_like_a_log(path: Path) -> bool:
    return bool(_LOG_NAME.search(path.name))


def is_archive(log: Log) -> bool:
    """A tar file holds its logs as plain text, which a reader would half understand."""
    return not log.is_folder and (log.start[257:262] == "ustar" or bool(_ARCHIVE_NAME.search(log.name)))


def by_its_place(path: Path, top: Path) -> UnreadFile | None:
    """For what is not even opened, of all that stands beneath `top`."""
    if path.name == STORE:
        return UnreadFile(str(path), "the journal of a guarded harness; name that folder to audit it", True)
    if path.name in _CLOSED:
        return UnreadFile(str(path), _CLOSED[path.name], False)
    if os.path.isfile(path) or (os.path.isdir(path) and not path.is_symlink()):
        return None
    if os.path.isdir(path):
        names = [*islice((name for _, _, names in os.walk(path) for name in names), _SEARCHED)]
        holds_data = len(names) == _SEARCHED or any(map(_DATA_NAME.search, names))
        return UnreadFile(str(path), "a link to a folder", holds_data and not path.resolve().is_relative_to(top))
    if os.path.exists(path):
        return UnreadFile(str(path), "a pipe, a socket or a device", is_named_like_a_log(path))
    return unreadable(path, "a link to nothing" if os.path.islink(path) else "it cannot be looked at")


def unreadable(path: Path, reason: str) -> UnreadFile:
    return UnreadFile(str(path), reason, not path.suffix or bool(_DATA_NAME.search(path.name)))


def unless_in_a_skill(file: UnreadFile, top: Path) -> UnreadFile:
    """Skills and plugins come with sample conversations and data, and no agent keeps its sessions there."""
    is_inside = not {"skills", "plugins"}.isdisjoint(Path(file.path).relative_to(top).parts[:-1])
    return UnreadFile(file.path, "data of a skill or a plugin", False) if is_inside and file.may_be_log else file


def unless_own_data(file: UnreadFile) -> UnreadFile:
    """In a repository or a harness where no agent keeps its sessions, only calls show that a file is a log."""
    is_data = file.reason in (_UNKNOWN_LINES, _ARCHIVE)
    return UnreadFile(file.path, "data of the repository or the harness", False) if is_data else file


def by_its_content(log: Log) -> UnreadFile:
    """For a file that no reader claims."""
    return UnreadFile(str(log.path), *_content(log))


def _content(log: Log) -> tuple[str, bool]:
    start, is_named_so = log.start.lstrip(), is_named_like_a_log(log.path)
    if log.damage:
        return ("cut short or damaged", True) if _DATA_NAME.search(log.name) else ("not JSON", False)
    if start.strip() in ("", "[]", "{}") and len(log.start) < 4096:
        return "empty", False
    if log.is_database:
        if not log.tables and log.path.is_file() and log.path.stat().st_size <= 4096:  # one page holds no table
            return "empty", False
        if not log.tables:
            return "a SQLite file that is damaged, locked or compressed", True
        if {"cron_jobs", "exec_approvals_config"} <= log.tables.keys():  # OpenClaw's, beside its agents' stores
            return "an agent's bookkeeping, which holds no calls", False
        return "a SQLite file of an unknown kind", any(map(_TABLE_OF_CALLS.search, log.tables))
    if is_archive(log):
        return _ARCHIVE, True
    if start.startswith("version https://git-lfs"):
        return "a Git LFS pointer; `git lfs pull` gets its content", bool(_DATA_NAME.search(log.name))
    is_json = start.startswith(("{", "[")) or is_named_so
    if _holds_calls(log, is_json or ".json" in log.path.suffixes):
        return f"messages or calls {'in an unknown format' if is_json and log.head else 'in damaged JSON'}", True
    if not is_json:
        return "not JSON", False
    if not log.head:
        return "not a JSON object that can be read", is_named_so
    if all(any(keys <= line.keys() for keys in _BOOKKEEPING) for line in log.head):
        return "an agent's bookkeeping, which holds no calls", False
    is_lines = is_named_so or (len(log.head) > 1 and start[0] == "{" and ".log" not in log.path.suffixes)
    return (_UNKNOWN_LINES, True) if is_lines else ("JSON that holds no messages or calls", False)


def _holds_calls(log: Log, is_json: bool) -> bool:
    if not (is_json or log.path.suffix in _OUTPUT_SUFFIXES):
        return False
    calls = _CALLS if is_json else _LINE_OF_CALLS
    if not log.path.is_file():  # a pipe can be read only once
        return bool(calls.search(log.start))
    with closing(Log(log.path)) as again:
        return bool(calls.search(again.text.peek(_SEARCHED_TEXT)))
