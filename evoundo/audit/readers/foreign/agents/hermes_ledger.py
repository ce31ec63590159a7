"""Hermes's skill ledger. An entry lists a skill's files by hash, and their bytes lie in a folder of blobs."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from evoundo.audit.readers.foreign.calls import UnknownCause
from evoundo.audit.readers.foreign.fields import embedded, field, moment, objects, text
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Context, Record
from evoundo.model import address
from evoundo.model.change import Effect
from evoundo.model.errors import InputError
from evoundo.model.proposal import Proposal
from evoundo.model.verdict import Finding
from evoundo.resources.inodes import state_of

_BLOBS = ".curator_backups/blobs"
_MAKES_A_SKILL = ("create", "restore", "rollback")
_NOT_LISTED = "Modes and links, which the ledger does not keep."
_KEEP = f"Audit the ledger where it lies, in skills/, with {_BLOBS} beside that folder."


def detect(log: Log) -> bool:
    return any(_is_entry(data) for data in log.head)


def read(log: Log) -> Iterator[Record]:
    home = log.path.resolve().parent.parent
    for value in log.values():
        if not _is_entry(value.data):
            yield Record.unreadable(log.name, value.line, value.problem or "this is not an entry of the ledger")
            continue
        id, origin = text(value.data, "id") or f"{log.name}:{value.line}", f"line {value.line}"
        try:
            time = moment(value.data.get("ts"))
            session = text(value.data, "evidence", "session_id")
            context = Context(time.isoformat(timespec="seconds") if time else "", session, "hermes")
            for record in _records(id, origin, value.data, home):
                is_unknown = record.verdict and record.verdict.recoverability == "unknown"
                yield replace(
                    record, context=replace(context, cause=UnknownCause.NO_CONTENT.value if is_unknown else "")
                )
        except InputError as error:
            yield Record.bad(id, origin, error.message)


def _is_entry(data: object) -> bool:
    return bool(text(data, "action")) and "skill" in embedded(data) and isinstance(field(data, "before"), list)


def _records(id: str, origin: str, entry: dict[str, Any], home: Path) -> Iterator[Record]:
    action, actor = text(entry, "action"), text(entry, "actor")
    message = f"{action} {text(entry, 'skill')}" + (f", by the {actor}" if actor else "")
    listed = [objects(entry, side) for side in ("before", "after")]
    old, new = ({_inside(text(file, "path"), home): text(file, "sha256") for file in side} for side in listed)
    changed = [path for path in old | new if old.get(path) != new.get(path)]
    blobs = {digest: data for digest in {*old.values(), *new.values()} if (data := _blob(home, digest)) is not None}
    lacking = [path for path in changed if {old.get(path), new.get(path)} - {None, *blobs}]
    findings = [_missing(path, old.get(path), blobs, home) for path in lacking]
    # Hermes logs an empty list where it failed to read the skill, so that an edit looks like a creation.
    if not old and action not in _MAKES_A_SKILL and (not new or any(path.endswith("/SKILL.md") for path in new)):
        problem = "The ledger does not list the skill's files as they were."
        findings.append(Finding("missing-evidence", "", problem, hint="See Hermes's own log.", evidence="static"))
    if findings:
        yield Record.static(
            id,
            origin,
            sorted(findings, key=lambda finding: finding.kind != "not-restored"),
            recoverability="irreversible" if any(f.kind == "not-restored" for f in findings) else "unknown",
            message=message,
            effects=[
                Effect(address.join(path), "created" if path not in old else "modified" if path in new else "deleted")
                for path in changed
            ],
        )
    elif changed:
        before, after = (state_of({p: blobs[d] for p, d in side.items() if d in blobs}) for side in (old, new))
        is_live = all(text(file, "path").startswith(f"{home}/") for side in listed for file in side)
        later = {path: _bytes(home / path) for path in old | new} if is_live else None
        yield Record(
            id, origin, Proposal(message=message), before, after, later_files=later, not_checked=(_NOT_LISTED,)
        )


def _missing(path: str, original: str | None, blobs: Mapping[str, bytes], home: Path) -> Finding:
    place = address.join(path)
    if original is not None and original not in blobs and (home / _BLOBS).is_dir():
        problem, hint = "The blob of its original is gone or damaged.", "Look for it in skills/.curator_backups."
        return Finding("not-restored", place, problem, hint=hint, evidence="static")
    return Finding("missing-evidence", place, "A blob of this file is missing.", hint=_KEEP, evidence="static")


def _inside(path: str, home: Path) -> str:
    """Paths are absolute, on the machine that wrote them."""
    path = path.replace("\\", "/").removeprefix(f"{home}/")
    return address.checked_path(re.sub(r"^(/|\w:/)(.*?/(?=skills/))?", "", path))


def _blob(home: Path, digest: str) -> bytes | None:
    data = _bytes(home / _BLOBS / digest) if re.fullmatch("[0-9a-f]{64}", digest) else None
    return data if data is not None and hashlib.sha256(data).hexdigest() == digest else None


def _bytes(file: Path) -> bytes | None:
    try:
        return file.read_bytes() if file.is_file() else None
    except OSError:
        return None
