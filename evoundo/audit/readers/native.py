"""EvoUndo's own log: each record is a proposal with the harness that it was made on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from evoundo.audit.readers.foreign.fields import moment, text
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Context, Record
from evoundo.model.errors import InputError
from evoundo.model.policy import Policy, parse_policy
from evoundo.model.proposal import FIELDS, Proposal, parse_files
from evoundo.resources.inodes import state_of

MAX_DEPTH = 100
_CHANGE = tuple(name for name in FIELDS if name != "session")  # a log may name its sessions by any JSON value
_FIELDS = (*_CHANGE, "id", "before", "later", "policy")
_TORN_RECORD = re.compile(r'[\s\[]*\{[^{]*"(before|after)":\s*\{')


def detect(log: Log) -> bool:
    if log.head:
        return any(_is_record(data, log.named) for data in log.head)
    # With no whole object to go by: an empty log, or one that is torn from its first record.
    is_empty = not (log.is_folder or log.damage or log.start.strip("[], \t\n"))
    return (log.named and is_empty) or bool(_TORN_RECORD.match(log.start))


def _is_record(data: dict[str, Any], named: bool) -> bool:
    """Many a log has an `id`, a `run` or a `patch`, so one such field among others of no record shows nothing."""
    has_before, has_after = (isinstance(data.get(name), dict) for name in ("before", "after"))
    own = data.keys() & {*_FIELDS, "session"}
    if named and (has_before or has_after):
        return True
    if has_after or text(data, "run") or text(data, "patch"):
        return has_before or (2 * len(own) > len(data) and (named or len(own) > 1))
    return named and bool(own - {"message", "session"}) and len(own) == len(data)


def read(log: Log) -> Iterator[Record]:
    for number, value in enumerate(log.values(), 1):
        origin = f"line {value.line}" if value.line == number else f"line {value.line}, record {number}"
        unnamed = f"{log.name}:{number}"
        if isinstance(value.data, dict):
            yield parse_record(value.data, origin, unnamed)
        else:
            yield Record.bad(unnamed, origin, f"{value.problem or 'a record must be a JSON object'}.")


def parse_record(data: dict[str, Any], origin: str = "the record", unnamed: str = "") -> Record:
    """Never raises: what is wrong with the record becomes its verdict."""
    given, message = data.get("id"), data.get("message")
    id = str(given) if type(given) in (str, int, float) and given != "" else unnamed
    extra = {name: value for name, value in data.items() if name not in _FIELDS}
    try:
        _check_depth(data)
        before = _files(data, "before")
        return Record(
            id,
            origin,
            Proposal.from_json({name: data[name] for name in _CHANGE if name in data}),
            before=None if before is None else state_of({p: old for p, old in before.items() if old is not None}),
            later_files=_files(data, "later"),
            policy=_policy(data.get("policy")),
            not_checked=tuple(
                f"The field {name!r} was ignored. Did you mean {near!r}?"
                for name in extra
                for near in get_close_matches(name.lower().strip(), _FIELDS, n=1, cutoff=0.8)
            ),
            extra=extra,
            context=Context.of(
                moment(data.get("time") or data.get("timestamp")), text(data, "session"), text(data, "actor")
            ),
        )
    except InputError as error:
        return Record.bad(id, origin, error.message, error.hint, message=message if isinstance(message, str) else "")


def _check_depth(data: dict[str, Any]) -> None:
    """What the JSON parser can just read is too deep to be sent to a worker."""
    level: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        inner = (item for one in level for item in (one.values() if isinstance(one, dict) else one))
        if not (level := [item for item in inner if isinstance(item, dict | list)]):
            return
    raise InputError(f"The record is nested more than {MAX_DEPTH} levels deep.")


def _files(data: dict[str, Any], field: str) -> dict[str, bytes | None] | None:
    try:
        return None if data.get(field) is None else parse_files(data[field])
    except InputError as error:
        raise InputError(f"in `{field}`: {error.message}", error.hint) from None


def _policy(source: object) -> Policy:
    if not isinstance(source, str | None):
        raise InputError("`policy` must be text.", "Give the content of an evoundo.toml as one string.")
    return parse_policy(source or "", attaching=False)
