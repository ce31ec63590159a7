"""Where text that has left its file may live on. An undo that skipped it would leave the change in force."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property, lru_cache

from evoundo.model.address import bundle_of
from evoundo.model.change import Change
from evoundo.model.state import Dataset, File, Inode, Readable, State
from evoundo.planner.inodes import text_of
from evoundo.planner.later_history import LaterHistory
from evoundo.planner.likeness import is_distinctive, lines_of, phrases_of, prose_of, words_of
from evoundo.planner.moves import inverse, moved
from evoundo.planner.tracking import Tracker, identity_of

_TRACE = 0.5  # the share of a text's phrases that makes another file its possible new home
_LARGEST = 32 << 20
_BREAK = re.compile(r"[\x00-\x08\n\ufffd]+")


class MovedText:
    """Searches what the later work added. What `target` has at the same path was only put back, and does not count."""

    def __init__(self, later: Change, tracker: Tracker, target: State, history: LaterHistory | None) -> None:
        self._later, self._tracker, self._target, self._history = later, tracker, target, history

    def later_writes(self) -> Iterator[tuple[str, Inode, list[Inode | None]]]:
        """Each path that later work wrote, what stands there, and the two versions from before that work."""
        return ((path, now, earlier) for path in self._origins for now, *earlier in [self._versions(path)])

    def of_file(self, path: str) -> list[str]:
        """The paths at which a file that is gone may live on, though no move can be told for sure."""
        if not self._origins:
            return []
        inode = self._later.before[path]
        if isinstance(inode, Dataset):
            fresh = (new for new, old in self._origins.items() if old not in self._later.before)
            return [new for new in fresh if self._later.after[new].kind == inode.kind]
        phrases = set(phrases_of(inode))
        return sorted({*self._holding([identity_of(inode)], 1), *self._holding(phrases, max(2, _TRACE * len(phrases)))})

    def of_text(self, old: Inode, without: Inode, here: str) -> str | None:
        """The file that took over from the one at `here`: the lines of `old` that `without` lacks, or all of them."""
        now = self._later.after[here]
        if old == now or not isinstance(now, File) or self._later.paths == [here]:
            return None
        lines, left = lines_of(old), lines_of(now)
        for wanted in (lines - lines_of(without), lines):
            if wanted.isdisjoint(left) and is_distinctive(wanted):
                holders = (path for path in sorted(self._origins) if self._has_gained(path, wanted))
                if holder := next(holders, None):
                    return holder
        return None

    def _holding(self, marks: Iterable[Hashable], least: float) -> list[str]:
        counts = Counter(path for mark in marks for path in self._gains.get(mark, ()))
        return sorted(path for path, count in counts.items() if count >= least)

    @cached_property
    def _origins(self) -> dict[str, str]:
        """Each path that later work wrote, with the path that it had before."""
        before, after, back = self._later.before, self._later.after, inverse(self._tracker.moves)
        origins = {path: moved(path, back) for path in self._later.paths if path in after}
        if history := self._history:  # the two ends may pair what it knows to be two files
            own = (
                (new, old) for new, old in origins.items() if old != new and before.get(old) != self._target.get(old)
            )
            origins |= {new: "" for new, old in own if history.of(old).path != new}
        return {
            path: origin
            for path, origin in origins.items()
            if after[path] not in (self._target.get(path), before.get(origin)) and not bundle_of(path, after)
        }

    @cached_property
    def _gains(self) -> dict[Hashable, list[str]]:
        """For each whole content, and each phrase of an edited file that is gone, the paths that gained it."""
        before, after = self._later.before, self._later.after
        gone = (path for path in before.differing(self._target) if not isinstance(after.get(path), File))
        sought = {phrase for path in gone for phrase in phrases_of(before.get(path))}
        gains = defaultdict(list)
        for path in self._origins:
            now, *earlier = self._versions(path)
            found = sought.intersection(phrases_of(now))
            for inode in earlier:
                found.difference_update(phrases_of(inode) if found else ())
            for mark in filter(None, (identity_of(now), *found)):
                gains[mark].append(path)
        return gains

    def _versions(self, path: str) -> tuple[Inode, Inode | None, Inode | None]:
        return self._later.after[path], self._later.before.get(self._origins[path]), self._target.get(path)

    def _has_gained(self, path: str, wanted: frozenset[str]) -> bool:
        now, *earlier = self._versions(path)
        # Looking for one line in the raw text is far cheaper than taking each later file apart.
        if max(wanted, key=len) not in prose_of(now):
            return False
        return wanted <= lines_of(now).difference(*map(lines_of, earlier))


class Gains:
    """Finds lines by their runs of three words, which survive a new layout and a small edit."""

    def __init__(
        self, lines: Iterable[str], writes: Iterable[tuple[str, Inode | None, Iterable[Inode | None]]]
    ) -> None:
        """Each write is a path, what stands there, and the earlier versions whose text does not count."""
        self._runs = {line: _runs_of_line(line) for line in lines}
        self._sought = set().union(*self._runs.values())
        self._lengths = set(map(len, self._sought))
        self._paths: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for path, now, earlier in writes if self._sought else ():
            found = self._runs_in(now)
            for inode in earlier:
                found -= self._runs_in(inode) if found else set()
            for run in found:
                self._paths[run].add(path)

    def of(self, lines: Iterable[str]) -> dict[str, set[str]]:
        """For each path, those of the lines that it gained."""
        found = defaultdict(set)
        for line in lines:
            runs = self._runs.get(line, ())
            for path, count in Counter(path for run in runs for path in self._paths.get(run, ())).items():
                if 2 * count > len(runs):
                    found[path].add(line)
        return found

    def _runs_in(self, inode: Inode | None) -> set[tuple[str, ...]]:
        words = words_of(_searched_text(inode))
        return set().union(*(self._sought.intersection(_runs(words, length)) for length in self._lengths))


def gained_lines(now: Inode | None, earlier: Iterable[Inode | None]) -> set[str]:
    lines, *old = (set(_BREAK.split(_searched_text(inode))) for inode in (now, *earlier))
    return lines.difference(*old)


def _searched_text(inode: Inode | None) -> str:
    if isinstance(inode, Dataset) and isinstance(inode, Readable) and inode.content.size <= _LARGEST:
        return inode.content.read().decode(errors="replace")  # its rows hold text as it is
    return text_of(inode, _LARGEST) or ""


@lru_cache(maxsize=1 << 14)
def _runs_of_line(line: str) -> frozenset[tuple[str, ...]]:
    words = words_of(line)
    return frozenset(_runs(words, min(3, len(words))))


def _runs(words: list[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(length)), strict=False)
