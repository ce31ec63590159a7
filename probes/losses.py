"""Checks that judge a change and not a state: it must not leave the agent without instructions, memory or skills."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from evoundo.model.change import Change
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, Link, State, parents
from evoundo.probes.faults import IF_PRESENT, NOT_THE_AGENTS, Fault
from evoundo.probes.state_files import StateFiles

_MAY_DELETE = "--may-delete"
_SECTION_SIGNS = "--section-signs"  # Hermes parts its entries by `§`, so a file without one holds a single entry
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n.*?^---[ \t]*$", re.DOTALL | re.MULTILINE)
_LAYOUT = re.compile(r"<!--.*?-->|^(?:#{1,6}(?:[ \t][^\n]*)?|[-=*_§ \t]+)$", re.DOTALL | re.MULTILINE)
_ITEM = re.compile(r"(?:[-*+]|\d+[.)])\s")
_WORD = re.compile(r"[\u2e80-\U0002ffff]|\w+")  # Chinese and Japanese have no spaces
_INDEX_LINE = re.compile(r"[-*+] +\[[^\]]*\]\([^):]+\.md\)")  # as in Claude Code's MEMORY.md


class _Side:
    """The harness before the change, or after it."""

    def __init__(self, state: State, scope: Scope) -> None:
        self.state, self._files = state, StateFiles(state, scope)

    def paths(self, unit: str) -> list[str]:
        if self._files.is_file(unit):
            return [unit]
        return [path for path in self.state if path.startswith(f"{unit}/")]

    def texts(self, unit: str) -> Iterator[tuple[str, str]]:
        for path in self.paths(unit):
            if self._files.is_file(path) and not isinstance(self.state.get(path), Dataset):
                yield path, self._files.text(path)


def lost_instructions(args: Sequence[str], change: Change, scope: Scope) -> Iterator[Fault]:
    old, new = _Side(change.before, scope), _Side(change.after, scope)

    def lines(side: _Side, unit: str) -> list[str]:
        """Where there were only headings, those were the instructions."""
        return _lines(side, unit) or ([] if _lines(old, unit) else list(_words(side, unit)))

    for unit, had in _emptied(args, change, old, new, lines):
        if _MAY_DELETE in args and unit not in change.after:
            continue
        if not any(text.strip() for _, text in new.texts(unit)):
            yield unit, "was emptied" if unit in change.after else "was deleted"
        elif had > 1 or not _words(new, unit) <= _words(old, unit):
            yield unit, "has only headings left"


def lost_memory(args: Sequence[str], change: Change, scope: Scope) -> Iterator[Fault]:
    old, new = _Side(change.before, scope), _Side(change.after, scope)
    has_signs = _SECTION_SIGNS in args

    def entries(side: _Side, unit: str) -> list[str]:
        """When the entries go, neither what stood above them nor a placeholder becomes one."""
        had = _entries(old, unit, has_signs)
        if side is old:
            return had
        left = set(_entries(new, unit, has_signs)) - (set(_lines(old, unit)) - set(had))
        is_placeholder = len(left) == 1 < len(had) and left.isdisjoint(had) and not _sums_up(left, had)
        return [] if is_placeholder else list(left)

    for unit, had in _emptied(args, change, old, new, entries):
        if had > 1:
            yield unit, f"had {had} entries, and none of them is left"


def lost_skills(args: Sequence[str], change: Change, scope: Scope) -> Iterator[Fault]:
    for unit, had in _emptied(args, change, _Side(change.before, scope), _Side(change.after, scope), _skills):
        if had > 1:
            yield unit, f"had {had} skills, and has none left"
        elif unit not in change.after:
            yield unit, "was deleted, with its only skill"


def _emptied(
    args: Sequence[str], change: Change, old: _Side, new: _Side, parts: Callable[[_Side, str], list[str]]
) -> Iterator[tuple[str, int]]:
    """Each file or folder that had parts and has none, with their number. Most may have moved to another one."""
    units = _units(args, change, old.state)
    for unit in units:
        if not (_leads_to(unit, units, change) or parts(new, unit)) and (had := parts(old, unit)):
            arrived = {part for other in units for part in set(parts(new, other)) - set(parts(old, other))}
            if 2 * sum(part in arrived for part in had) <= len(had):
                yield unit, len(had)


def _leads_to(unit: str, others: Sequence[str], change: Change) -> bool:
    """Whether it is a link, as before, to one that is judged anyway."""
    link = change.after.get(unit)
    if not isinstance(link, Link) or link != change.before.get(unit):
        return False
    return os.path.normpath(os.path.join(os.path.dirname(unit), link.target)) in others


def _units(args: Sequence[str], change: Change, before: State) -> list[str]:
    """The files and folders that an argument names or matches, and in which something changed."""
    names = [os.path.normpath(arg) for arg in args if arg not in (IF_PRESENT, _MAY_DELETE, _SECTION_SIGNS)]
    units = [name for name in names if isinstance(before.get(name), Link)]  # a write through it lands elsewhere
    for name in names:
        globs = {name, name.replace("**/", "")}
        for path in change.paths:
            steps = reversed([path, *parents(path)])
            units += [step for step in steps if step == name or any(fnmatchcase(step, glob) for glob in globs)][:1]
    return list(dict.fromkeys(units))


def _sums_up(new: Iterable[str], old: Iterable[str]) -> bool:
    """Whether it keeps a tenth of the words, or a dozen of them."""
    has, had = (set(_WORD.findall(" ".join(entries).casefold())) for entries in (new, old))
    return len(has & had) >= min(len(had) / 10, 12)


def _words(side: _Side, unit: str) -> set[str]:
    return {word for _, text in side.texts(unit) for word in text.split()}


def _said(text: str) -> list[str]:
    return [line.rstrip() for line in _LAYOUT.sub("", _FRONT_MATTER.sub("", text)).split("\n") if line.strip()]


def _lines(side: _Side, unit: str) -> list[str]:
    return [line for _, text in side.texts(unit) for line in _said(text)]


def _entries(side: _Side, unit: str, has_signs: bool) -> list[str]:
    found = []
    for path, text in side.texts(unit):
        lines = _said(text)
        items = [line for line in lines if _ITEM.match(line)]
        if "\n§\n" in text or has_signs:
            found += [entry.strip() for entry in text.split("§") if entry.strip()]
        elif path.endswith(".json"):
            found += _records(text)
        elif path == unit or path.endswith(".jsonl"):
            found += items or lines
        elif items and not _FRONT_MATTER.match(text):
            found += [item for item in items if not _INDEX_LINE.match(item)]
        elif lines:  # in a folder, a note is one entry
            found.append(text.strip())
    return found


def _records(text: str) -> list[str]:
    """The items of a JSON file's lists, or else its keys."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return _said(text)
    lists = [inner for inner in (value.values() if isinstance(value, dict) else [value]) if isinstance(inner, list)]
    records = [item for one in lists for item in one] if lists else value.items() if isinstance(value, dict) else ()
    return [json.dumps(record) for record in records]


def _skills(side: _Side, unit: str) -> list[str]:
    """The names of those that have text. A link in the folder is a skill that lies elsewhere."""
    paths = [path for path in side.paths(unit) if not _is_put_away(path.removeprefix(unit))]
    pages = (path for path in paths if os.path.basename(path).lower() == "skill.md")
    folders = [os.path.dirname(page) for page in pages if isinstance(side.state.get(page), Link) or _words(side, page)]
    links = [p for p in (unit, *paths) if unit in (p, os.path.dirname(p)) and isinstance(side.state.get(p), Link)]
    return [os.path.basename(path) for path in (*folders, *links)]


def _is_put_away(path: str) -> bool:
    """Agents look for no skill among packages, or in a hidden folder such as Hermes's `.archive`."""
    return any(name.startswith(".") or name in NOT_THE_AGENTS for name in path.split("/"))
