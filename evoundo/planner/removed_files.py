"""Whether a file or a line that the journal cannot follow to the present is gone for good, or where it lives on."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cache, cached_property, partial
from itertools import islice
from posixpath import basename, dirname, splitext

from evoundo.model.change import Change
from evoundo.model.state import Dataset, File, Folder, Inode, Link, Readable, State
from evoundo.model.values import SWITCHES, values_in
from evoundo.planner import inodes
from evoundo.planner.later_edits import LaterEdits
from evoundo.planner.later_history import FileHistory, LaterEntry, LaterHistory
from evoundo.planner.likeness import TELLING_WORDS, is_distinctive, lines_of, prose_of, weight, words_of
from evoundo.planner.moved_text import Gains, MovedText, gained_lines
from evoundo.planner.moves import moved, obstruction
from evoundo.planner.tracking import are_of_two_days, family_of, identity_of, is_boilerplate, name_of

_PART = 0.25  # of a text's lines, by length: it may have been split
_FEW = 2  # files; a short line that more have gained is a common one
_MAX_PEERS = 20
_ARCHIVES = ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z"


class RemovedFiles:
    """`edit` is the undo as it would be with no later work, and `now` is the state in which it is made."""

    def __init__(self, edit: Change, now: State, history: LaterHistory, moved_text: MovedText) -> None:
        self._edit, self._now, self._history, self._moved_text = edit, now, history, moved_text
        self.homes = cache(self._homes)
        self._template, self._gains_around = cache(_template_lines), cache(self._gains_of_entries_around)

    def _homes(self, path: str, without: Inode | None) -> list[str]:
        """Where the file may live on. Had the change not been made, it would be `without`."""
        file = self._history.of(path)
        first, last = file.versions[0], file.versions[-1]
        if not (isinstance(first.inode, File) and file.removal):
            return self._moved_text.of_file(path)
        lines = lines_of(first.inode)
        changed = lines - lines_of(without) if without else set(filter(_is_telling, lines))
        homes = [home for version in file.versions for home in self._by_content.get(identity_of(version.inode), ())]
        homes += self._holders(file, changed, [lines, lines_of(last.inode)])
        homes += self._successors(file, changed)
        if without and (values := values_in(changed) - values_in(lines_of(without)) - SWITCHES):  # under any name
            writes = self._moved_text.later_writes()
            homes += (one for one, now, old in writes if values & values_in(gained_lines(now, old)))
        if is_boilerplate(last.path):  # another folder's copy is that folder's own
            homes = [home for home in homes if dirname(home) in ("", dirname(last.path)) or not dirname(last.path)]
        homes = homes or [f"the ignored {one}" for one in self._history.untracked(last)]
        if homes and without and self._was_out_before(file, without):
            homes = [*self._holders(file, changed, [])]
        return list(dict.fromkeys(homes))

    def homes_of_lines(self, path: str) -> dict[str, str]:
        """For a file that is still there: the others that have gained what the change added to it, each with a line."""
        lost = self._lost_lines.get(path)
        homes = _gainers(self._gains, lost, [], is_near=False) if lost else []
        lines = {home: min(self._gains.of(lost or ())[home]) for home in homes if home != self._history.of(path).path}
        return {home: _as_it_stands(line, self._now.get(home)) for home, line in lines.items()}

    def taker_of(self, old: Inode, without: Inode) -> str | None:
        """The file to which the change itself moved text from this one. The undo would take away its last copy."""
        lines = [line for line in lines_of(without) - lines_of(old) if is_distinctive([line])]
        base, target = self._edit.before, self._edit.after
        there = ((now, path) for path in self._edit.paths if lines and (now := self._history.of(path).path))
        return min(Gains(lines, ((now, base[path], [target.get(path)]) for now, path in there)).of(lines), default=None)

    def _holders(self, file: FileHistory, changed: Set[str], wholes: Sequence[Set[str]]) -> Iterator[str]:
        assert file.removal
        template = self._template(file.removal, family_of(file.versions[-1].path))
        wholes = [whole - template for whole in wholes]
        yield from _gainers(self._gains, changed - template, wholes, is_near=False)
        for entry, gains in self._gains_around(file.removal):
            yield from self._present(entry, _gainers(gains, changed, wholes, is_near=True))
        left = set(changed)
        for version in file.versions[1:]:  # a changed line may have moved out earlier
            lost = left and left - lines_of(version.inode)
            for entry in (entry for entry in self._history.entries if entry.id == version.by) if lost else ():
                writes = (write for write in _writes(entry) if write[0] != version.path)
                yield from self._present(entry, _gainers(Gains(lost, writes), lost, [], is_near=True))
            left = left - lost

    def _was_out_before(self, file: FileHistory, without: Inode) -> bool:
        """Whether nothing of the change was left in the file when it went, so that its rest is of no matter."""
        (_, origin, old), (_, path, last) = file.versions[0], file.versions[-1]
        merge = partial(inodes.merge, path, old, on_conflict="keep-later", forward=False)
        result, found = merge(without, last)
        later_edits = LaterEdits(self._edit, self._history, self._moved_text)
        if found and (sides := later_edits.prepared(origin, path, old, without, last)):
            result, found = merge(*sides)
        return not found and result == last

    def _successors(self, file: FileHistory, changed: Set[str]) -> Iterator[str]:
        """What stands in its place and is like it, and what came beside it or under its name as it went."""
        assert file.removal
        last, removal = file.versions[-1], file.removal
        words = set(words_of(prose_of(last.inode)))
        for path in dict.fromkeys(version.path for version in file.versions):
            if (above := obstruction(self._now, path)) and isinstance(link := self._now[above], Link):
                yield f"{link.target}, to which {above} leads now"
            if (now := self._now.get(path)) and not isinstance(now, Folder):
                shared = words.intersection(words_of(prose_of(now)))
                if not prose_of(now) or 3 * len(shared) >= len(words) or Gains(changed, [(path, now, [])]).of(changed):
                    yield path
        for entry, _ in self._gains_around(removal):
            yield from self._present(entry, (path for path in entry.written if path.lower().endswith(_ARCHIVES)))
        if identity_of(last.inode):
            files = (path for path, new in removal.written.items() if isinstance(new, File))
            fresh = (path for path in files if moved(path, removal.origins) not in removal.change.before)
            yield from self._present(removal, (path for path in fresh if _may_replace(path, last.path, bool(words))))

    @cached_property
    def _sought(self) -> dict[LaterEntry, set[str]]:
        """The lines of all such files, by the entry that removed them, so that the later work is read once."""
        lines: dict[LaterEntry, set[str]] = defaultdict(set)
        for file in map(self._history.of, self._edit.paths):
            if file.removal:
                lines[file.removal] |= lines_of(file.versions[0].inode) | lines_of(file.versions[-1].inode)
        return lines

    @cached_property
    def _lost_lines(self) -> dict[str, set[str]]:
        """Those that the change added to each file that it edited, and that are no longer in it, in any layout."""
        found, base, target = {}, self._edit.before, self._edit.after
        for path in self._edit.paths:
            if path in target and (here := self._history.of(path).path) and (now := self._now.get(here)):
                lost = lines_of(base.get(path)) - lines_of(target[path]) - lines_of(now)
                lost = frozenset(filter(_says_something, lost))
                found[path] = set(lost).difference(*Gains(lost, [(here, now, [target[path]])]).of(lost).values())
        return found

    @cached_property
    def _gains(self) -> Gains:
        sought = set[str]().union(*self._sought.values(), *self._lost_lines.values())
        written = (one for entry in self._history.entries for one in entry.written.items())
        rows = ((path, inode, ()) for path, inode in written if isinstance(inode, Dataset) and path in self._now)
        return Gains(sought, [*self._moved_text.later_writes(), *rows])

    @cached_property
    def _by_content(self) -> Mapping[object, list[str]]:
        paths = defaultdict(list)
        for path, now, _ in self._moved_text.later_writes():
            if identity := identity_of(now):
                paths[identity].append(path)
        return paths

    def _gains_of_entries_around(self, removal: LaterEntry) -> list[tuple[LaterEntry, Gains]]:
        at = self._history.entries.index(removal)
        return [
            (entry, Gains(self._sought[removal], _writes(entry)))
            for entry in self._history.entries[max(0, at - 1) : at + 2]
        ]

    def _present(self, entry: LaterEntry, paths: Iterable[str]) -> Iterator[str]:
        """Where those of the files that it wrote stand now, which are still there."""
        after = self._history.entries.index(entry) + 1
        return (now for path in paths if (now := self._history.of(path, after).path) and now in self._now)


def _as_it_stands(line: str, home: Inode | None) -> str:
    """The file's own line that has most of these words. A dataset has no lines."""
    words = set(words_of(line))
    ranked = ((-len(words.intersection(words_of(own))), len(own), own) for own in lines_of(home))
    return min(ranked)[2] if lines_of(home) else line


def _writes(entry: LaterEntry) -> Iterator[tuple[str, Inode, list[Inode | None]]]:
    for path, inode in entry.written.items():
        if isinstance(inode, Readable):
            yield path, inode, [entry.change.before.get(moved(path, entry.origins))]


def _gainers(gains: Gains, changed: Set[str], wholes: Sequence[Set[str]], *, is_near: bool) -> list[str]:
    """The files that have gained a changed line or a good part of the whole, the largest gain first.

    Short lines turn up anywhere. They count for more in what was written as the file went, and there pieces add up.
    """
    gained = gains.of(set(changed).union(*wholes))
    spread = Counter(line for lines in gained.values() for line in lines)
    rare = {line for line, count in spread.items() if count <= _FEW and len(words_of(line)) >= 3}
    pieces = rare if is_near and any(_is_part(rare, whole) for whole in wholes) else set()

    def holds(found: Set[str]) -> bool:
        own = found & changed
        if not is_near:
            found = {line for line in found if spread[line] <= _FEW or _is_telling(line)}
            if not any(whole and found >= whole for whole in wholes):  # else it is a list of words
                found = {line for line in found if len(words_of(line)) > 1}
        if any(map(_is_telling, own)) or any(_is_part(found, whole) and is_distinctive(found) for whole in wholes):
            return True
        return (
            bool(found & pieces or own & rare or _is_part(own, changed)) if is_near else _is_part(own & found, changed)
        )

    ranked = sorted((-weight(found & changed), -weight(found), path) for path, found in gained.items() if holds(found))
    return [path for *_, path in ranked]


def _is_part(found: Set[str], lines: Set[str]) -> bool:
    return bool(lines) and weight(found & lines) >= _PART * weight(lines)


def _says_something(line: str) -> bool:
    """As a rule or a setting does, and `import os` does not."""
    return len(words_of(line)) >= (2 if line.startswith(("- ", "* ")) else 3) or bool(values_in([line]))


def _is_telling(line: str) -> bool:
    return len(words_of(line)) >= TELLING_WORDS and len(line.encode(errors="replace")) >= 5 * TELLING_WORDS


def _may_replace(new: str, old: str, is_text: bool) -> bool:
    """Whether a new file has the name of an old one, or stands beside it. Two skills stand beside each other too."""
    if not is_text:
        return splitext(new)[1] == splitext(old)[1]
    is_beside = dirname(new) == dirname(old) or (family_of(new), basename(new)) == (family_of(old), basename(old))
    return name_of(new) == name_of(old) or (is_beside and not are_of_two_days(old, new))


def _template_lines(removal: LaterEntry, family: tuple[str, str]) -> set[str]:
    """Those that several of the files of this kind had, which stayed."""
    old, new = removal.change.before, removal.change.after
    peers = sorted(path for path in old if path.endswith(family[1]) and family_of(path) == family and path in new)
    lines = Counter(line for peer in islice(peers, _MAX_PEERS) for line in lines_of(old[peer]))
    return {line for line, count in lines.items() if count > 1}
