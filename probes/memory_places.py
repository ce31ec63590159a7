"""Finds where the agent keeps its memory, without a change and with it, for the ready-made workload `remember`.

A place is the address of a file, a table or a container in JSON, or a folder with a `/` at its end.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import islice
from typing import TYPE_CHECKING

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.patterns import GLOB
from evoundo.model.policy import POLICY_FILE, Policy, Probe
from evoundo.model.state import Dataset, File, Folder, Inode, State, parents
from evoundo.planner.moves import inverse, moved
from evoundo.planner.tracking import Tracker
from evoundo.probes.faults import AT, EDITED, IF_PRESENT, LIKE, MEMORY_NAME
from evoundo.resources.files.settings import parse_settings
from evoundo.resources.table import SERVERS

if TYPE_CHECKING:
    from evoundo.stranding.code import Answer

_ENTRIES = 200
_MOST_PLACES = 12
_MOST_EDITED = 200  # they travel in a command line
_DATA = (".md", ".txt", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".yaml", ".yml", "")
_RECORDS = (".jsonl", ".ndjson", ".csv", ".tsv")
_SETTINGS = re.compile(r"(?i)(config|settings?|options)[^/]*\.\w+$|\.(toml|ya?ml|ini|cfg|conf|env)$")
# What grows as well, but is the agent itself, or is only ever written.
_NO_MEMORY = re.compile(
    r"(?i)(?<![a-z])(logs?|cache|te?mp|backups?|bak|tests?|fixtures|skills|prompts?|docs|lock|package|mcp|config"
    r"|settings|schema|requirements|license|readme|changelog)(?![a-z])|(^|/)(\.(env|git)|(agents|claude|gemini|soul)\.md$)"
)


def finds_places(probe: Probe) -> bool:
    return probe.use == "remember" and not set(probe.args) - {IF_PRESENT}


def with_journal(policy: Policy, entries: Iterable[Entry]) -> Policy:
    """The policy with the places that have grown in these entries, which come newest first."""
    if not any(map(finds_places, policy.probes)):
        return policy
    times: Counter[str] = Counter()
    for entry in islice(entries, _ENTRIES):
        if entry.decision == "accepted" and entry.kind != "undo" and not entry.is_from_git:
            grown = {place for e in entry.effects if e.change == "created" for place in _holders(e.address)}
            # A proposal that adds a line once is an edit. What the agent does by itself is use.
            times.update(dict.fromkeys(grown, 2 if entry.kind == "outside" else 1))
    places = tuple(place for place, count in times.most_common() if count > 1)
    return replace(policy, probes=tuple(replace(p, grown=places) if finds_places(p) else p for p in policy.probes))


def _holders(created: str) -> list[str]:
    """What has grown by it. A new file may be one note in a folder, or the start of many."""
    path, inner = address.split(created)
    if not inner:
        return [f"{address.join(folder)}/" for folder in islice(parents(path), 1)] + [created]
    return [address.join(path, inner.rpartition("/")[0])]


def aimed(probe: Probe, change: Change, policy: Policy) -> tuple[Probe, Probe]:
    """The probe as it runs without the change, and with it."""
    if probe.use != "remember":
        return probe, probe
    pairs: list[tuple[str, str]] = []
    with suppress(Exception):  # if the analysis of the code breaks, the workload steps aside and says so
        pairs = list(islice(_pairs(probe, change, policy), _MOST_PLACES)) if finds_places(probe) else []
    edited = (place for place in _edited_data(change) if finds_places(probe) or address.split(place)[0] in change.after)
    args = (*probe.args, *(EDITED + place for place in edited))
    control = tuple(AT + old for old, _ in pairs)
    real = tuple(arg for old, new in pairs for arg in [AT + new, *[LIKE + old] * (old != new)])
    return replace(probe, args=args + control), replace(probe, args=args + real)


def _edited_data(change: Change) -> list[str]:
    """The files and tables that a change edits which leaves the code and the settings alone.

    A made-up note there could only collide with the edit, by a key or a section that the agent might never use.
    """
    if any(address.is_code(path) or _SETTINGS.search(path) for path in change.paths):
        return []
    moves = Tracker(change).moves
    in_place = (path for path in change.file_paths if moved(path, moves) == path == moved(path, inverse(moves)))
    paths = [path for path in in_place if _is_data(path, change.before) or _is_data(path, change.after)]
    datasets = {path for path in paths if isinstance(change.after.get(path), Dataset)}
    inner = (address.split(effect.address) for effect in (planner.effects(change) if datasets else ()))
    tables = {address.join(path, place.partition("/")[0]) for path, place in inner if path in datasets}
    return [*sorted(tables), *(address.join(path) for path in paths if path not in datasets)][:_MOST_EDITED]


def _pairs(probe: Probe, change: Change, policy: Policy) -> Iterator[tuple[str, str]]:
    """Each place, with the one to which the agent writes in its stead once the change is made."""
    from evoundo.stranding.code import Programs
    from evoundo.stranding.declared import declared_redirects

    before, after = change.before, change.after
    programs = Programs(after, before)
    redirected = dict(_redirected([*declared_redirects(after, before, policy), *programs.redirects()], before))
    yield from redirected.items()
    taken = [address.split(place)[0].rstrip("/") for place in redirected]
    renamed, moves = dict(_renamed_in_settings(change)), Tracker(change).moves
    for place in _distinct(_places(probe, before)):
        path, inner = address.split(place)
        bare, end = path.rstrip("/"), "/" * path.endswith("/")
        if any(address.overlap(bare, other) for other in taken):
            continue
        target = moved(bare, moves)
        if (named := moved(bare, renamed)) != bare and programs.about(address.join(named)).kind == "unknown":
            target = named
        # If the change removes a place and nothing takes over, there is nothing to compare.
        if _is_inside(target) if target != bare else bare in after or bare not in before:
            yield place, address.join(target + end, inner)


def _places(probe: Probe, state: State) -> list[str]:
    """The code is read only if the journal and the settings show nothing."""
    from evoundo.stranding.code import Programs

    return (
        [*_as_places(probe.grown, state), *_named_by_settings(state)]
        or [place for glob in Programs(state, state).written() for place in _matching(glob, state)]
        or _by_name(state)
        or _by_shape(state)
    )


def _redirected(answers: Iterable[Answer], before: State) -> Iterator[tuple[str, str]]:
    for answer in answers:
        old, new = _matching(answer.home or "", before), _matching(answer.address, State())
        if answer.kind == "moved" and old and new:
            yield old[0], new[0] + "/" * isinstance(before.get(answer.home or ""), Folder)


def _matching(glob: str, state: State) -> list[str]:
    """The places for a path, a table or a glob that the program names. Nothing need stand there yet."""
    path, table = address.split(glob)
    folder = posixpath.dirname(path)
    if not path or _NO_MEMORY.search(path) or GLOB.search(table):
        return []
    if _is_inside(path):
        return [f"{glob}/" if isinstance(state.get(path), Folder) else glob]
    if folder and _is_inside(folder) and not table:
        return [f"{address.join(folder)}/"]
    return [address.join(one, table) for one in sorted(state) if fnmatchcase(one, path) and _is_data(one, state)][-1:]


def _as_places(found: Iterable[str], state: State) -> Iterator[str]:
    for place in found:
        path, inner = address.split(place)
        if path.endswith("/"):
            yield from [place] * _holds_notes(path[:-1], state)
        elif _is_dataset_file(state.get(path)) and not _NO_MEMORY.search(path):
            yield address.join(path, inner.partition("/")[0])
        elif _is_data(path, state):
            yield place if path.endswith(".json") else address.join(path)


def _distinct(places: Iterable[str]) -> list[str]:
    """A file needs no note of its own if a part of it, or its folder, gets one."""
    places = list(dict.fromkeys(places))
    covered = {address.join(path) for path, inner in map(address.split, places) if inner}
    return [p for p in places if p not in covered and (p.endswith("/") or f"{posixpath.dirname(p)}/" not in places)]


def _is_data(path: str, state: State) -> bool:
    inode = state.get(path)
    is_text = isinstance(inode, File) and posixpath.splitext(path)[1].lower() in _DATA and not inode.mode & 0o111
    is_own = path != POLICY_FILE and not _NO_MEMORY.search(path) and not address.bundle_of(path, state)
    return is_own and (is_text or _is_dataset_file(inode))


def _is_dataset_file(inode: Inode | None) -> bool:
    """The ready-made workload has no client for a server."""
    return isinstance(inode, Dataset) and inode.kind not in SERVERS


def _files_in(folder: str, state: State) -> list[str]:
    return sorted(path for path in state if posixpath.dirname(path) == folder and _is_data(path, state))


def _holds_notes(folder: str, state: State) -> bool:
    """Whether it has a file for each note or day, and not a few files that grow."""
    suffixes = Counter(posixpath.splitext(p)[1] for p in _files_in(folder, state) if isinstance(state[p], File))
    return len(suffixes) == 1 and suffixes.total() > 1


def _within(path: str, state: State) -> list[str]:
    """The places at a path that is known to be a memory."""
    if not isinstance(state.get(path), Folder):
        return [address.join(path)] * _is_data(path, state)
    return [f"{address.join(path)}/"] if _holds_notes(path, state) else [*map(address.join, _files_in(path, state))]


def _by_name(state: State) -> list[str]:
    named = sorted(path for path in state if MEMORY_NAME.search(posixpath.basename(path)))
    return [place for path in named for place in _within(path, state)]


def _by_shape(state: State) -> list[str]:
    found = (path for path in state if path.endswith(_RECORDS) or isinstance(state[path], Dataset))
    return [address.join(path) for path in sorted(found) if _is_data(path, state)]


def _named_by_settings(state: State) -> Iterator[str]:
    for file in sorted(path for path in state if path.count("/") < 2 and _SETTINGS.search(path)):
        for key, path in _paths_in(file, state).items():
            yield from _within(path, state) if MEMORY_NAME.search(key) else ()


def _renamed_in_settings(change: Change) -> Iterator[tuple[str, str]]:
    """Each path that a setting for the memory named, with the one that it names now."""
    for file in filter(_SETTINGS.search, change.paths):
        old, new = _paths_in(file, change.before), _paths_in(file, change.after)
        for key, path in old.items():
            if MEMORY_NAME.search(key) and key in new and path in change.before and path not in new.values():
                yield path, new[key]


def _paths_in(file: str, state: State) -> dict[str, str]:
    """Each text of a settings file as a path, by its place."""
    pending: list[tuple[str, object]] = []
    with suppress(ValueError):
        pending.append(("", parse_settings(file, state.read(file) or b"")))
    for place, value in islice(pending, 1000):  # the list grows
        pending += ((f"{place}/{key}", inner) for key, inner in value.items()) if isinstance(value, dict) else ()
    return {place: posixpath.normpath(value) for place, value in pending if isinstance(value, str) and value}


def _is_inside(path: str) -> bool:
    return not (path.startswith(("/", "~", "$", "..")) or GLOB.search(path) or "\0" in path)
