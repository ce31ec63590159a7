"""Whether a file that the journal cannot follow to the present is gone for good, or where its text lives on."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from functools import cache, cached_property
from itertools import islice
from posixpath import basename, splitext

from evoundo.model.change import Change
from evoundo.model.state import Dataset, File, Folder, Inode, Readable, State
from evoundo.planner.later_history import FileHistory, LaterEntry, LaterHistory
from evoundo.planner.likeness import TELLING_WORDS, is_distinctive, lines_of, prose_of, weight, words_of
from evoundo.planner.moved_text import Gains, MovedText
from evoundo.planner.moves import inverse, moved
from evoundo.planner.tracking import family_of, identity_of, is_boilerplate

_PART = 0.25  # of a text's lines, by length: it may have been split
_MAX_PEERS = 20


class RemovedFiles:
    """`edit` is the undo as it would be with no later work, and `now` is the state in which it is made."""

    def __init__(self, edit: Change, now: State, history: LaterHistory, moved_text: MovedText) -> None:
        self._edit, self._now, self._history, self._moved_text = edit, now, history, moved_text
        self._template, self._gains_around = cache(_template_lines), cache(self._gains_of_entries_around)
        self._written = cache(self._files_written_by)

    def homes(self, path: str, without: Inode | None) -> list[str]:
        """Where the file may live on. Had the change not been made, it would be `without`."""
        file = self._history.of(path)
        first, last = file.versions[0], file.versions[-1]
        if not (isinstance(first.inode, File) and file.removal):
            return self._moved_text.of_file(path)
        template = self._template(file.removal, family_of(last.path))
        changed, own = lines_of(first.inode) - lines_of(without), lines_of(last.inode) - template
        homes = [] if is_boilerplate(last.path) else [*self._holders(file, changed - template, own)]
        homes += self._successors(file, changed if without else changed - template, own, is_edit=bool(without))
        return list(dict.fromkeys(homes)) or [f"the ignored {one}" for one in self._history.untracked(last)]

    def taker_of(self, old: Inode, without: Inode) -> str | None:
        """The file to which the change itself moved text from this one. The undo would take away its last copy."""
        lines = [line for line in lines_of(without) - lines_of(old) if is_distinctive([line])]
        base, target = self._edit.before, self._edit.after
        there = ((now, path) for path in self._edit.paths if lines and (now := self._history.of(path).path))
        return min(Gains(lines, ((now, base[path], [target.get(path)]) for now, path in there)).of(lines), default=None)

    def _holders(self, file: FileHistory, changed: Set[str], own: Set[str]) -> Iterator[str]:
        """Whatever has come to hold the file, a telling line of the change, or a good part of either."""
        for version in file.versions:
            yield from self._by_content.get(identity_of(version.inode), ())
        for path, found in sorted(self._gains.of(changed | own).items()):
            if _is_part(found, changed) or _is_part(found, own) or any(map(_is_telling, found & changed)):
                yield path

    def _successors(self, file: FileHistory, changed: Set[str], own: Set[str], *, is_edit: bool) -> Iterator[str]:
        """Less evidence is needed for what stands in its place, and for what was written as it went."""
        assert file.removal
        last = file.versions[-1]
        words = set(words_of(prose_of(last.inode)))
        for path in (version.path for version in file.versions):
            if (now := self._now.get(path)) and not isinstance(now, Folder):
                shared = words.intersection(words_of(prose_of(now)))
                if not prose_of(now) or 3 * len(shared) >= len(words) or Gains(changed, [(path, now, [])]).of(changed):
                    yield path
        for path, found in sorted(self._gains_around(file.removal).of(changed | own).items()):
            if _is_part(found, own) or (found & changed if is_edit else _is_part(found, changed)):
                yield path
        for path, now_at in self._written(file.removal).items():
            is_new = _may_be_rewritten(last.path, path, is_text=bool(words)) and path not in file.removal.change.before
            if is_new and moved(path, inverse(file.removal.moves)) == path:
                yield now_at

    @cached_property
    def _sought(self) -> set[str]:
        """The lines of all such files, so that the later work is read once."""
        files = (file for path in self._edit.paths if (file := self._history.of(path)).removal)
        return {line for file in files for at in (0, -1) for line in lines_of(file.versions[at].inode)}

    @cached_property
    def _gains(self) -> Gains:
        written = (one for entry in self._history.entries for one in entry.written.items())
        rows = ((path, inode, ()) for path, inode in written if isinstance(inode, Dataset) and path in self._now)
        return Gains(self._sought, [*self._moved_text.later_writes(), *rows])

    @cached_property
    def _by_content(self) -> Mapping[object, list[str]]:
        paths = defaultdict(list)
        for path, now, _ in self._moved_text.later_writes():
            if identity := identity_of(now):
                paths[identity].append(path)
        return paths

    def _gains_of_entries_around(self, removal: LaterEntry) -> Gains:
        at = self._history.entries.index(removal)
        return Gains(
            self._sought,
            (
                (now_at, entry.written[path], [entry.change.before.get(moved(path, back))])
                for entry in self._history.entries[max(0, at - 1) : at + 2]
                for back in [inverse(entry.moves)]
                for path, now_at in self._written(entry).items()
            ),
        )

    def _files_written_by(self, entry: LaterEntry) -> dict[str, str]:
        """The files that it wrote and that are still there, with their present paths."""
        after = self._history.entries.index(entry) + 1
        files = (path for path, inode in entry.written.items() if isinstance(inode, Readable))
        return {path: now for path in files if (now := self._history.of(path, after).path) and now in self._now}


def _is_part(found: Set[str], lines: Set[str]) -> bool:
    return bool(lines) and weight(found & lines) >= _PART * weight(lines)


def _is_telling(line: str) -> bool:
    return len(words_of(line)) >= TELLING_WORDS


def _template_lines(removal: LaterEntry, family: tuple[str, str]) -> set[str]:
    """Those that several of the files of this kind had, which stayed."""
    old, new = removal.change.before, removal.change.after
    peers = sorted(path for path in old if path.endswith(family[1]) and family_of(path) == family and path in new)
    lines = Counter(line for peer in islice(peers, _MAX_PEERS) for line in lines_of(old[peer]))
    return {line for line, count in lines.items() if count > 1}


def _may_be_rewritten(old: str, new: str, *, is_text: bool) -> bool:
    """Whether the names suggest it, as for a translation or a port. Of a file without text, only they can."""
    (old_stem, old_suffix), (new_stem, new_suffix) = (splitext(basename(path).lower()) for path in (old, new))
    return not is_boilerplate(old) and (old_stem == new_stem or (not is_text and old_suffix == new_suffix))
