"""Splits a change into parts that can be undone apart."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from posixpath import basename, dirname, join, normpath, splitext

from evoundo.model.address import bundle_of
from evoundo.model.change import Change
from evoundo.model.state import Folder, parents
from evoundo.planner.inodes import text_of
from evoundo.planner.likeness import is_distinctive, lines_of
from evoundo.planner.mentions import Names, skill_of
from evoundo.planner.moves import inverse, moved
from evoundo.planner.tracking import Tracker

_MODULE_REFERENCE = re.compile(r"\b(?:from [\w. ]{1,200} )?import(?:_module)?\b ?(?:\([^()]*\)|.*)|\b\w+(?:[.:]\w+)+")
_RELATIVE_IMPORT = re.compile(r"""\b(?:from|import|require) ?\(?["'](\.\.?/[^"'\n]*)""")
PROSE = (".md", ".markdown", ".rst", ".txt")
_PACKAGE_FILES = (
    {"package.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "node_modules"},
    {"pyproject.toml", "requirements.txt", "uv.lock", "poetry.lock", "pyvenv.cfg"},
)


def split(change: Change, *, finely: bool = False) -> list[Change]:
    """The parts are chained: each starts where the one before it ended. A file is never divided.

    `finely` keeps together only what would not work apart, and not what merely speaks of each other. It leaves
    `imports` to the caller, who may divide a module.
    """
    parts, state = [], change.before
    for group in tied_together(change.paths, _ties(change, finely)):
        following = state.edit({path: change.after.get(path) for path in group})
        parts.append(Change(state, following))
        state = following
    return parts


def tied_together(members: Sequence[str], ties: Iterable[tuple[str, str]]) -> list[list[str]]:
    """The members in groups. A tie may lead through a name that is no member."""
    groups = {member: [member] for member in members}
    for one, other in ties:
        small, large = sorted((groups.setdefault(one, [one]), groups.setdefault(other, [other])), key=len)
        if small is not large:
            large += small
            groups.update(dict.fromkeys(small, large))
    known = set(members)
    distinct = {id(groups[member]): groups[member] for member in members}
    return [[member for member in group if member in known] for group in distinct.values()]


def _ties(change: Change, finely: bool) -> Iterator[tuple[str, str]]:
    """The pairs of paths that must stay together."""
    states = change.before, change.after
    moves = Tracker(change).moves
    back = inverse(moves)
    files = []
    held = defaultdict(list)
    for path in change.paths:
        bundle = bundle_of(path, *states)
        yield path, bundle or path
        yield path, skill_of(path, *states) or path
        if moved(path, moves) in change.after:
            yield path, moved(path, moves)
        if not all(isinstance(state.get(path), Folder | None) for state in states) and not bundle:
            files.append(path)
        for folder in parents(path):
            held[folder].append(path)
    for folder in change.paths:
        before, after = (state.get(folder) for state in states)
        # Two skills in a new `skills/` are apart. The folder comes with the first thing in it; it goes with them all.
        if before is None and after == Folder() and moved(folder, back) == folder:
            yield from ((folder, path) for path in held[folder][:1])
        elif not (isinstance(before, Folder) and isinstance(after, Folder)):
            yield from ((folder, path) for path in held[folder])
    if finely:
        users = [path for path in files if not path.lower().endswith(PROSE)]
        names = Names([path for path in files if not all(path in state for state in states)])
    else:
        users, names = files, Names(files)
    yield from _moved_text(change, files)
    for path in users:
        for state, other in (states, states[::-1]):
            yield from ((path, found) for found in names.in_file(state, path, other))
    yield from _packages(change)
    if not finely:
        yield from imports(change, files)


def imports(change: Change, files: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each of these changed files, with each of them that it imports."""
    yield from _imports(change, [path for path in files if path.endswith(".py")], files)
    yield from _relative_imports(change, files)


def _packages(change: Change) -> Iterator[tuple[str, str]]:
    """A manifest stays with its lock file and with the packages installed beside it."""
    first: dict[tuple[str, int], str] = {}
    for path in change.paths:
        root = bundle_of(path, change.before, change.after)
        name = basename(path) if root is None else "node_modules" if root.endswith("node_modules") else "pyvenv.cfg"
        for number, names in enumerate(_PACKAGE_FILES):
            if name in names:
                yield path, first.setdefault((dirname(root or path), number), path)


def _moved_text(change: Change, files: list[str]) -> Iterator[tuple[str, str]]:
    """Undone alone, the file that received a line would take the only copy with it."""
    lost, gained = {}, []
    for path in files:
        old, new = (lines_of(state.get(path)) for state in (change.before, change.after))
        lost.update(dict.fromkeys(old - new, path))
        gained += [(line, path) for line in new - old if is_distinctive([line])]
    return ((path, lost[line]) for line, path in gained if line in lost)


def _imports(change: Change, modules: list[str], files: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Code stays with the changed files that import it, or that name it as `package.module` or `module:function`."""
    by_name = defaultdict(list)
    for path in modules:
        by_name[basename(dirname(path) if basename(path) == "__init__.py" else path.removesuffix(".py"))].append(path)
    for path in files if modules else ():
        text = "\n".join(text_of(state.get(path), 1 << 20) or "" for state in (change.before, change.after))
        for reference in _MODULE_REFERENCE.findall(text):
            yield from ((path, module) for name in re.findall(r"\w+", reference) for module in by_name.get(name, ()))


def _relative_imports(change: Change, files: Sequence[str]) -> Iterator[tuple[str, str]]:
    """TypeScript and JavaScript name a module by its path, with any suffix or none."""
    modules = defaultdict(list)
    for path in files:
        modules[splitext(path)[0].removesuffix("/index")].append(path)
    for path in files:
        text = "\n".join(text_of(state.get(path), 1 << 20) or "" for state in (change.before, change.after))
        for specifier in _RELATIVE_IMPORT.findall(text):
            stem = normpath(join(dirname(path), specifier))
            for spelling in (stem, splitext(stem)[0]):
                yield from ((path, module) for module in modules.get(spelling.removesuffix("/index"), ()))
