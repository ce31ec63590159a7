"""EvoUndo's own log: each record is a proposal with the harness that it was made on."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record
from evoundo.model.errors import InputError
from evoundo.model.policy import Policy, parse_policy
from evoundo.model.proposal import FIELDS, Proposal, parse_files
from evoundo.resources.inodes import state_of

MAX_DEPTH = 100
_CHANGE = tuple(name for name in FIELDS if name != "session")  # a log may name its sessions by any JSON value
_FIELDS = (*_CHANGE, "id", "before", "later", "policy")


def detect(log: Log) -> bool:
    if log.head:
        fields = {"before", "after", "run", "patch"} | ({"id"} if log.named else set())
        return any(not fields.isdisjoint(data) for data in log.head)
    # With no whole object to go by: an empty log, or one that is torn from its first record.
    return not log.is_folder and log.start.lstrip("[], \t\n")[:1] in "{"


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
            before=None if before is None else state_of({p: text for p, text in before.items() if text is not None}),
            later_files=_files(data, "later"),
            policy=_policy(data.get("policy")),
            not_checked=tuple(
                f"The field {name!r} was ignored. Did you mean {near!r}?"
                for name in extra
                for near in get_close_matches(name.lower().strip(), _FIELDS, n=1, cutoff=0.8)
            ),
            extra=extra,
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


def _policy(text: object) -> Policy:
    if not isinstance(text, str | None):
        raise InputError("`policy` must be text.", "Give the content of an evoundo.toml as one string.")
    return parse_policy(text or "", attaching=False)
