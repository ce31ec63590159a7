"""Where text that has left its file may live on. An undo that skipped it would leave the change in force."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property

from evoundo.model.address import bundle_of
from evoundo.model.change import Change
from evoundo.model.state import Dataset, File, Inode, State
from evoundo.planner.likeness import is_distinctive, lines_of, phrases_of, prose_of
from evoundo.planner.moves import inverse, moved
from evoundo.planner.tracking import Tracker, identity_of

_TRACE = 0.5  # the share of a text's phrases that makes another file its possible new home


class MovedText:
    """Searches what the later work added. What `target` has at the same path was only put back, and does not count."""

    def __init__(self, later: Change, tracker: Tracker, target: State) -> None:
        self._later, self._tracker, self._target = later, tracker, target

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
                holders = (path for path in sorted(self._origins) if self._gained_lines(path, wanted))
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
        return {
            path: moved(path, back)
            for path in self._later.paths
            if after.get(path) not in (None, self._target.get(path), before.get(moved(path, back)))
            and not bundle_of(path, after)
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

    def _gained_lines(self, path: str, wanted: frozenset[str]) -> bool:
        now, *earlier = self._versions(path)
        # Looking for one line in the raw text is far cheaper than taking each later file apart.
        if max(wanted, key=len) not in prose_of(now):
            return False
        return wanted <= lines_of(now).difference(*map(lines_of, earlier))
