"""What an allowance let out of the harness, and how every message says so."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from evoundo.model.errors import EvoUndoError
from evoundo.model.state import Inode, parents
from evoundo.model.text import listed

ONCE_APPLIED = "No undo reaches outside the harness: if it is applied, the change"
DATA_OUTSIDE = "No undo brings back the data that it changed or deleted at"  # a database server that is not attached
IN_GIT = "In git:"  # starts a note on what a change does to a repository
_NAMED = 3
_NOTHING, _HARNESS_ONLY = "Nothing was changed.", "The harness was not changed."


@dataclass(frozen=True, slots=True)
class Outside:
    """A path in an allowed folder that was written, or an allowed host that was reached."""

    kind: Literal["write", "host"]
    address: str
    is_deletion: bool = field(default=False, compare=False)  # for messages; in JSON it is a write like any other

    def to_json(self) -> dict[str, str]:
        return {"kind": self.kind, "address": self.address}


@dataclass(frozen=True, slots=True)
class HeldWrite:
    """A write to an allowed folder that waits for its proposal's acceptance. None stands for an absent path."""

    version: str | None  # of what it replaces; see `resources/versions.py`
    inode: Inode | None


def innermost(paths: Collection[str]) -> tuple[str, ...]:
    """The paths without the folders that hold others of them."""
    holders = {folder for path in paths for folder in parents(path)}
    return tuple(sorted(path for path in paths if path not in holders))


def writes_to(paths: Collection[str], exists: Callable[[str], bool]) -> tuple[Outside, ...]:
    return tuple(Outside("write", path, not exists(path)) for path in innermost(paths))


def released(held: Mapping[str, HeldWrite]) -> tuple[Outside, ...]:
    """What goes out when these writes are made."""
    return writes_to(held, lambda path: held[path].inode is not None)


def merged(*lists: Iterable[Outside]) -> tuple[Outside, ...]:
    return tuple(dict.fromkeys(one for outside in lists for one in outside))


def some_of(addresses: Collection[str]) -> str:
    return listed(list(addresses), _NAMED)


def by_verb(outside: Collection[Outside]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {"wrote": [], "deleted": [], "reached": []}
    for one in outside:
        found["reached" if one.kind == "host" else "deleted" if one.is_deletion else "wrote"].append(one.address)
    return found


def in_words(outside: Collection[Outside]) -> str:
    """Such as "wrote /a, /b; deleted /c; reached example.com:443"."""
    return "; ".join(f"{verb} {some_of(addresses)}" for verb, addresses in by_verb(outside).items() if addresses)


def for_good(outside: Collection[Outside]) -> str:
    return f"No undo takes back what went outside: {in_words(outside)}." if outside else ""


def once_applied(held: Mapping[str, HeldWrite]) -> list[str]:
    """The notes for `not_checked` on writes that wait, since a dry run or a review is where they can be stopped."""
    found = by_verb(released(held))
    deeds = {"deletes": found["deleted"], "writes": found["wrote"]}
    return [f"{ONCE_APPLIED} {verb} {some_of(paths)} for good." for verb, paths in deeds.items() if paths]


def let_through(outside: Collection[Outside]) -> list[str]:
    """The notes for `not_checked`: one for each host, and one for all writes."""
    hosts, writes = ([one.address for one in outside if one.kind == kind] for kind in ("host", "write"))
    used = filter(None, [*hosts, some_of(writes)])
    return [f"What was done through {one} was let through, and cannot be undone." for one in used]


def unchanged(outside: Collection[Outside]) -> str:
    """The sentence for a harness that was left as it is."""
    return _HARNESS_ONLY if outside else _NOTHING


def amend(error: BaseException | None, outside: Collection[Outside]) -> None:
    """Whoever raised the error may not have known that something had gone out."""
    if outside and isinstance(error, EvoUndoError) and not error.outside:
        error.outside, gap = tuple(outside), "\n" if "\n" in error.hint else " "
        error.message = error.message.replace(_NOTHING, _HARNESS_ONLY)
        error.hint = f"{error.hint.replace(_NOTHING, _HARNESS_ONLY)}{gap}{for_good(outside)}".lstrip()
        error.args = (*error.args[:-2], error.message, error.hint)


@contextmanager
def named_in_errors(outside: Iterable[Outside] = ()) -> Iterator[list[Outside]]:
    """Yields the list, for the block to add what else goes out."""
    gone_out = list(outside)
    try:
        yield gone_out
    except EvoUndoError as error:
        amend(error, merged(gone_out))
        raise
