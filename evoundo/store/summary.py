"""What `status` needs of the whole journal, without reading all of it each time."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from evoundo.model.errors import MachineError
from evoundo.store import disk
from evoundo.store.commits import read_commit
from evoundo.store.journal import JournalCommit
from evoundo.store.store import Store

_FILE, _VERSION = "summary", 1
_UNSAVED = 200  # a hook may still rewrite the newest entries, which would make a summary with them useless
_TAKEN_BACK, _SECRET_VERSIONS = 10, 1000


@dataclass(frozen=True, slots=True)
class JournalSummary:
    """Entries are named by their commits, oldest first. Those hold while the commit `upto` is in the journal."""

    upto: str | None = None
    count: int = 0
    waiting: dict[str, str] = field(default_factory=dict)  # by the entry's id
    taken_back: list[str] = field(default_factory=list)  # the last few undos by the guard
    secret_versions: list[list[str]] = field(default_factory=list)  # the last paths and records that held a secret

    def followed_by(self, later: JournalSummary, resolved: set[str]) -> JournalSummary:
        return JournalSummary(
            later.upto or self.upto,
            self.count + later.count,
            {id: commit for id, commit in (self.waiting | later.waiting).items() if id not in resolved},
            [*self.taken_back, *later.taken_back][-_TAKEN_BACK:],
            [*self.secret_versions, *later.secret_versions][-_SECRET_VERSIONS:],
        )


def summary_of(
    store: Store, is_secret: Callable[[str], bool], rules: str, most: int | None = None
) -> JournalSummary | None:
    """`is_secret` is asked about addresses, and `rules` is a text that changes when its answers do.

    None if it would have to read more than `most` older entries.
    """
    journal = store.snapshot().journal
    try:
        cached = read_cache(store.folder / _FILE, rules)
        saved = JournalSummary(**cached) if cached.keys() == asdict(JournalSummary()).keys() else JournalSummary()
        newest, resolved_lately, end = _stretch(store, journal, saved.upto, _UNSAVED, is_secret)
        older, resolved, end = _stretch(store, end, saved.upto, most, is_secret)
    except MachineError:
        if store.snapshot().journal == journal:
            raise
        return summary_of(store, is_secret, rules, most)  # a `gc` came between
    if end not in (None, saved.upto):
        return None
    settled = (saved if end else JournalSummary()).followed_by(older, resolved)
    if settled != saved:
        write_cache(store.folder / _FILE, rules, asdict(settled))
    return settled.followed_by(newest, resolved_lately)


def commit_at(store: Store, id: str) -> JournalCommit:
    return JournalCommit(id, read_commit(store.objects, id))


def _stretch(
    store: Store, id: str | None, stop: str | None, most: int | None, is_secret: Callable[[str], bool]
) -> tuple[JournalSummary, set[str], str | None]:
    """From one commit back to another: their summary, the ids that they answer, and the commit before them."""
    found, count, resolved = JournalSummary(id if id != stop else None), 0, set()
    while id and id != stop and count != most:
        entry = (commit := commit_at(store, id)).entry
        if entry.decision == "held":
            found.waiting[entry.id] = id
        if entry.resolves:
            resolved.add(entry.resolves)
        if entry.is_guards_undo and len(found.taken_back) < _TAKEN_BACK:
            found.taken_back.insert(0, id)
        if len(found.secret_versions) < _SECRET_VERSIONS:
            found.secret_versions[:0] = commit.versions_at(is_secret)
        id, count = commit.git.parent, count + 1
    return replace(found, count=count, waiting=dict(reversed(found.waiting.items()))), resolved, id


def read_cache(path: Path, key: str) -> dict[str, Any]:
    """Empty unless it was written under this key."""
    with suppress(OSError, ValueError, TypeError):
        version, known, data = json.loads(path.read_bytes())
        if (version, known) == (_VERSION, key):
            return dict(data)
    return {}


def write_cache(path: Path, key: str, data: dict[str, Any]) -> None:
    """In place and without the store's lock: one that is torn does not parse, and is made again."""
    with (
        suppress(OSError),
        open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "w") as to,
    ):
        disk.hand_over(path, path.parent)
        to.write(json.dumps([_VERSION, key, data]))
