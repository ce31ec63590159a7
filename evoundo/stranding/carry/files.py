"""Carries a file, or a folder of files."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from posixpath import basename, splitext
from typing import Any

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.roles import is_of_a_project
from evoundo.model.state import File, Folder, Inode, State
from evoundo.resources.files.formats.encoding import Document, decode
from evoundo.resources.files.formats.node import Malformed
from evoundo.resources.table import FILES
from evoundo.stranding.carry import checks
from evoundo.stranding.carry.combining import Combination, copies_in
from evoundo.stranding.carry.evidence import StoreValues, learn
from evoundo.stranding.carry.folders import files_in, homes_of, old_suffixes
from evoundo.stranding.carry.renaming import with_old_keys, with_old_names
from evoundo.stranding.carry.routes import Route, Way, notes_on
from evoundo.stranding.carry.syntax import syntax_of
from evoundo.stranding.carry.trees import tree_of
from evoundo.stranding.carry.values import NotMechanical, Renames, Syntax, renamed, tally, value_of
from evoundo.stranding.carry.words import UndoneWords, swaps
from evoundo.stranding.later import Moments
from evoundo.stranding.records import MAX_FILE, text_of


@dataclass(frozen=True, slots=True)
class _Move:
    """One file. Each version is None where there is no file."""

    source: str
    home: str
    syntax: Syntax | None  # None if it can only be moved whole
    old: File | None  # at home, with the change undone
    base: File | None  # at the source, just after the change
    later: File | None  # at the source, now
    origins: Sequence[File]  # at both, before the change
    _values: dict[str, list[Any]] = field(default_factory=dict)

    def value(self, file: Inode | None) -> list[Any]:
        if not isinstance(file, File):
            return []
        if file.content.id not in self._values:
            self._values[file.content.id] = self._read(text_of(file))
        return self._values[file.content.id]

    def _read(self, text: str | None) -> list[Any]:
        if not (self.syntax and text and text.strip()):
            return []
        try:
            return [value_of(text, self.syntax)]
        except (ValueError, TypeError, RecursionError):
            raise NotMechanical(f"{self.source} and {self.home} cannot be read as records of one format") from None


def carried(moments: Moments, route: Route, words: UndoneWords, state: State, written: Collection[str]) -> Way:
    """`written` are the paths of `state` to which something has been carried already."""
    suffixes = old_suffixes(moments, route, words)
    homes, notes = homes_of(moments, route, suffixes, {path: state[path] for path in written if path in state})
    moves = [_move(moments, source, home, words, state if home in written else None) for source, home in homes.items()]
    present = [value for move in moves for value in move.value(move.later)]
    migrated = [value for move in moves for value in move.value(move.base)]
    earlier, others = list(_earlier(moments, route, moves)), list(_others(moments, moves))
    touched = (path for path in moments.before.differing(moments.after) if address.within(path, route.home))
    is_left = route.source != route.home and not any(touched)
    renames = learn(StoreValues(earlier, migrated, present, others, is_left), words, route)
    if route.source == route.home and not (renames or suffixes):
        raise NotMechanical("nothing shows a move or a rename that would make it readable")
    edits: dict[str, Inode | None] = {}
    for move in moves:
        edits[move.source] = moments.before.get(move.source)
        edits[move.home], said = _brought_home(move, renames, moments)
        notes += said
    notes += [f"The files that ended in {new} now end in {old}." for new, old in suffixes.items()]
    explained = frozenset(swap for pair in suffixes.items() for swap in swaps(*pair))
    return Way(edits, renames, present, notes, explained)


def _earlier(moments: Moments, route: Route, moves: Sequence[_Move]) -> Iterator[Any]:
    """What the old files held, each read like a later one with the same ending."""
    by_suffix = {splitext(move.home)[1]: move for move in moves}
    is_folder = isinstance(moments.now.get(route.source), Folder)
    for path in files_in(moments.before, route.home) if is_folder else [route.home]:
        if move := by_suffix.get(splitext(path)[1]):
            yield from move.value(moments.before.get(path))


def _others(moments: Moments, moves: Sequence[_Move]) -> Iterator[Any]:
    """What the new place held before the change."""
    for move in moves:
        if move.source != move.home and (was := moments.before.get(move.source)) and text_of(was) != "":
            if not move.syntax or (tally(move.value(was)) and not move.old):
                raise NotMechanical(f"{move.source} held other records before the change, which cannot be told apart")
            yield from move.value(was)


def _move(moments: Moments, source: str, home: str, words: UndoneWords, carried_to: State | None) -> _Move:
    inodes = [side.get(path) for path in (source, home) for side in (moments.before, moments.after, moments.now)]
    files = [one if isinstance(one, File) and one.content.size <= MAX_FILE else None for one in inodes]
    if files != inodes:
        raise NotMechanical(f"{source} or {home} is no ordinary file of at most {MAX_FILE >> 20} MB")
    was, base, later, old, left, grown = files
    origins = [one for one in (was, old) if one]
    if source != home and left:
        if not old and grown not in (None, left):
            raise NotMechanical(f"the change created {home} too, and that was edited since")
        old = _merged(home, left, old, grown) if old and grown else None
    if carried_to and isinstance(there := carried_to.get(home), File):
        old = there
    texts = [text_of(one) for one in files if one]
    syntaxes = {syntax_of(path, texts, words) for path in (source, home)}
    if len(syntaxes) > 1 or (syntaxes == {None} and splitext(source)[1] != splitext(home)[1]):
        raise NotMechanical(f"{source} has another format than {home}")
    return _Move(source, home, syntaxes.pop(), old, base, later, origins)


def _merged(path: str, base: File, target: File, current: File) -> File:
    if base in (target, current):
        return current if base == target else target
    content, obstacles = FILES.merger.merge(path, base.content, target.content, current.content, "raise", forward=False)
    if obstacles:
        raise NotMechanical(str(obstacles[0]))
    return replace(current, content=content)


def _brought_home(move: _Move, renames: Renames, moments: Moments) -> tuple[File | None, list[str]]:
    """The file at home, and notes on it."""
    old, base, later = move.old, move.base, move.later
    is_apart = move.source != move.home
    anew = moments.now.get(move.home) if is_apart and move.home not in moments.after else None
    assert isinstance(anew, File | None)
    if not later:  # deleted since, which holds for the old one too if that is the same
        is_copy = old and base and old.content == base.content
        is_copy = is_copy or (move.syntax and move.value(old) == [renamed(one, renames) for one in move.value(base)])
        return anew or (None if is_copy else old), []
    is_of_the_change = not is_apart or is_of_a_project(move.source) or basename(move.source).startswith(".")
    if later == base and not old and is_of_the_change:
        return anew, []
    if not move.syntax:
        if not all(one is None or one.content in (later.content, base and base.content) for one in (old, anew)):
            raise NotMechanical(f"the records of {move.source} and {move.home} cannot be told apart, to join them")
        return later, []
    combination = Combination(move.syntax)
    then, now = ([renamed(value, renames) for value in move.value(one)] for one in (old and base, later))
    try:
        base, later = (one and _renamed(one, base, renames, combination) for one in (base, later))
        assert later
        if is_apart and old and base and tally(then) - tally(one for file in move.origins for one in move.value(file)):
            base = _copies(base, move.origins, renames, combination)
            then = move.value(base)
        if not old or (base and base.content == old.content):
            result = later
        elif base and not is_apart:
            result = _merged(move.home, base, old, later)
        else:
            result = _combined(old, base, later, combination)
        if anew:
            result = _combined(result, None, anew, combination)
    except Malformed as error:
        raise NotMechanical(f"{move.source} does not parse ({error})") from None
    except UnicodeEncodeError:
        raise NotMechanical(f"the encoding of {move.home} lacks a character that the later records have") from None
    checks.no_references(now, combination.renumbered)
    known = checks.every_record_once(
        move.value(old) + move.value(anew), then, now, move.value(result), renumbered=bool(combination.renumbered)
    )
    notes = notes_on(move.home, "record", known, len(combination.renumbered))
    return replace(result, mode=(old or result).mode), notes


def _documents(*files: File) -> Sequence[Document]:
    documents = decode(*(file.content.read() for file in files))
    assert documents
    return documents


def _renamed(file: File, base: File | None, renames: Renames, combination: Combination) -> File:
    own, then = _documents(file, base or file)
    if not (renames and own.text.strip()):
        return file
    if not (text := combination.syntax.startswith("json") and with_old_keys(own.text, renames)):
        earlier = tree_of(then.text, combination.syntax) if base and then.text.strip() else None
        text = with_old_names(tree_of(own.text, combination.syntax), earlier, renames, combination).body
    return replace(file, content=Content(replace(own, text=text).encode()))


def _copies(base: File, origins: Sequence[File], renames: Renames, combination: Combination) -> File:
    own, *others = _documents(base, *(_renamed(one, None, renames, combination) for one in origins))
    first, *trees = (tree_of(one.text, combination.syntax) for one in (own, *others) if one.text.strip())
    return replace(base, content=Content(replace(own, text=copies_in(first, trees).body).encode()))


def _combined(home: File, base: File | None, later: File, combination: Combination) -> File:
    """In the encoding and with the line ends of the file at home, as far as that shows any."""
    ours, then, theirs = _documents(home, base or later, later)
    if not (ours.text.strip() and theirs.text.strip()):
        return home if ours.text.strip() else later
    own, new = (tree_of(one.text, combination.syntax) for one in (ours, theirs))
    if combination.syntax == "csv" and own.children[0].value != new.children[0].value:
        raise NotMechanical("its columns are not the old ones, in their order")
    if combination.syntax == "text" and not base and len(ours.text.split()) == 1 == len(theirs.text.split()):
        raise NotMechanical("both files hold a single value, and one would overwrite the other")
    earlier = tree_of(then.text, combination.syntax) if base and then.text.strip() else None
    document = replace(
        ours,
        text=combination.combined(own, earlier, new).body,
        encoding=ours.encoding or (theirs.encoding if theirs.encoding == "cp1252" else None),
        newline=ours.newline or theirs.newline,
        terminated=ours.terminated or (theirs.terminated and combination.syntax != "json"),
    )
    return replace(home, content=Content(document.encode()))
