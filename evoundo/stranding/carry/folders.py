"""The name at home of each file of a folder."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from posixpath import basename, splitext

from evoundo.model.ids import is_count
from evoundo.model.roles import role_of
from evoundo.model.state import Folder, Inode, State
from evoundo.model.text import listed
from evoundo.stranding.carry.routes import Route
from evoundo.stranding.carry.values import NotMechanical
from evoundo.stranding.carry.words import UndoneWords
from evoundo.stranding.causes import instructions, mentions
from evoundo.stranding.later import Moments
from evoundo.stranding.records import text_of

_JOURNAL = re.compile(r".*\.(?:jsonl|ndjson|csv|tsv|log)|\d{4}-\d\d(?:-\d\d)?\.(?:md|txt)")
_LISTING = re.compile(
    r"glob|listdir|iterdir|scandir|(?i:read|open)[dD]ir|walk\(|/\*[.\"\s;]|\b(?:ls|find|grep -\w*r\w*) "
)
_LINK = re.compile(r"(?<![\w-])[\w-]+\.\w+|(?<=\[\[)[^]|#]+")
_NUMBERED = re.compile(r"(\D*)(\d{1,6})(\.\w+|)")


def old_suffixes(moments: Moments, route: Route, words: UndoneWords) -> dict[str, str]:
    """For a folder whose files the change gave another ending."""
    old = {splitext(path)[1] for path in files_in(moments.before, route.home)}
    new = {splitext(path)[1] for path in route.files - {route.source}} - old
    return {one: other for one in new for other in old if one and other and words.lines_that_swap(one, other)}


def files_in(state: State, folder: str) -> list[str]:
    return sorted(path for path, one in state.items() if path.startswith(f"{folder}/") and not isinstance(one, Folder))


def homes_of(
    moments: Moments, route: Route, suffixes: dict[str, str], written: dict[str, Inode]
) -> tuple[dict[str, str], list[str]]:
    """The home of each file, and a note if some need another name there."""
    if not isinstance(moments.now.get(route.source), Folder):
        return {route.source: route.home}, []
    sources = {*files_in(moments.after, route.source), *route.files.intersection(files_in(moments.now, route.source))}
    if route.files == {route.source}:
        sources.update(files_in(moments.now, route.source))
    if route.source == route.home and not suffixes:
        return {path: path for path in sorted(sources) if path in moments.written}, []
    homes = {path: route.home + path[len(route.source) :] for path in sorted(sources) if path not in moments.before}
    homes = {path: (stem := splitext(home))[0] + suffixes.get(stem[1], stem[1]) for path, home in homes.items()}
    new = [path for path in homes if path not in moments.after]

    def layout(path: str) -> tuple[int, str]:
        return path.count("/"), splitext(path)[1]

    layouts = {layout(path) for path in files_in(moments.before, route.home) if not basename(path).startswith(".")}
    if layouts and new and not any(layout(homes[path]) in layouts for path in new):
        raise NotMechanical(f"the files in {route.source} are of another type, or at another depth, than the old ones")
    taken = {path: side[path] for side in (moments.before, moments.now) for path in files_in(side, route.home)}
    taken |= written
    clashes = [path for path in new if taken.get(homes[path], moments.now[path]) != moments.now[path]]
    clashes = _to_rename(clashes, moments.undone, route)
    if nested := next((path for path in clashes if "/" in path[len(route.source) + 1 :]), None):
        raise NotMechanical(f"{homes[nested]} exists, and {nested} would overwrite it")
    free = dict(_free_names(clashes, {path: homes[path] for path in new}, {*taken, *homes.values()}, taken))
    named = {
        name
        for path in (homes if free else ())
        for name in _LINK.findall(text_of(moments.now.get(path)) or "")
        if name not in (basename(path), splitext(basename(path))[0])
    }
    if linked := next((path for path in free if named & {basename(path), splitext(basename(path))[0]}), None):
        raise NotMechanical(f"{homes[linked]} exists, and the later files refer to {linked} by its name")
    names = listed([f"{basename(path)} is now {basename(home)}" for path, home in free.items()], 5)
    return homes | free, [f"Some names were taken in {route.home}, so {names}."] * bool(free)


def _to_rename(clashes: Sequence[str], undone: State, route: Route) -> list[str]:
    """A file that is appended to, or that the agent names, joins its namesake. Another is found only in a listing."""
    clashes = [path for path in clashes if not _JOURNAL.fullmatch(basename(path))]
    texts = [(path, text) for path, text in instructions(undone) if not route.holds(path)] if clashes else []
    clashes = [path for path in clashes if not any(mentions(text, basename(path)) for _, text in texts)]
    code = [text for path, text in texts if role_of(path, text) == "code"]
    if clashes and code and not any(map(_LISTING.search, code)):
        raise NotMechanical(
            f"both folders have a {basename(clashes[0])}, which the agent would not find by another name"
        )
    return clashes


def _free_names(
    clashes: Sequence[str], homes: dict[str, str], used: set[str], taken: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Files that are counted from the start go on counting behind the old ones. Another gets `-2` to its name."""
    counted = {path: found for path, home in homes.items() if (found := _NUMBERED.fullmatch(basename(home)))}
    numbers = sorted(int(found[2]) for found in counted.values())
    if counted.keys() & {*clashes} and is_count(numbers, ()):
        highest = max(int(found[2]) for path in taken if (found := _NUMBERED.fullmatch(basename(path))))
        for path, found in counted.items():
            name = f"{found[1]}{int(found[2]) - numbers[0] + highest + 1:0{len(found[2])}}{found[3]}"
            yield path, homes[path].removesuffix(found[0]) + name
        clashes = [path for path in clashes if path not in counted]
    for path in clashes:
        stem, suffix = splitext(homes[path])
        used.add(free := next(name for n in count(2) if (name := f"{stem}-{n}{suffix}") not in used))
        yield path, free
