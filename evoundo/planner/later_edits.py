"""Hands the merge of one file its later versions, and what each of their entries wrote to other paths."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from evoundo.model.change import Change, Obstacle, Revision
from evoundo.model.content import Content
from evoundo.model.state import Dataset, File, Inode
from evoundo.model.text import listed
from evoundo.planner.later_history import LaterHistory
from evoundo.planner.moved_text import MovedText, gained_lines
from evoundo.planner.removed_rows import removed_rows
from evoundo.resources.table import FILES


class LaterEdits:
    """`edit` is the undo. `removed` gets each place that it skips, with the entry that removed it."""

    def __init__(self, edit: Change, history: LaterHistory, moved_text: MovedText) -> None:
        self._edit, self._history, self._moved_text = edit, history, moved_text
        self.removed: dict[str, str] = {}
        self._not_returned: list[str] = []

    def notes(self) -> Iterator[str]:
        for by in dict.fromkeys(self.removed.values()):
            places = listed([place for place, one in self.removed.items() if one == by], 5)
            yield f"Skipped {places}, which {by} removed. What the change wrote there lives on nowhere."
        if self._not_returned:
            yield f"What the change deleted in {listed(self._not_returned, 5)} has no place to return to."

    def prepared(self, origin: str, path: str, base: Inode, target: Inode, now: Inode) -> tuple[Inode, Inode] | None:
        """The target and the present file for a second merge, if the journal settles a part of the first."""
        if not (isinstance(base, File) and isinstance(target, File) and isinstance(now, File)):
            return None
        versions = self._history.of(origin).versions
        later = [(each, each.inode.content) for each in versions[1:] if isinstance(each.inode, File)]
        if not self._history.is_whole or len(later) != len(versions) - 1:
            return None
        revisions = [Revision(None, base.content, partial(_gained_in, self._edit.reversed(), origin))]
        revisions += [Revision(one.by, data, partial(self._gained_around, one.by, one.path)) for one, data in later]
        if revisions[-1].content != now.content:  # the journal does not have the values of ignored keys
            revisions.append(Revision(None, now.content))
        found = FILES.merger.prepared(path, target.content, revisions, partial(self._gained_since, path))
        if found is None:
            return None
        self.removed |= found.removed
        self._not_returned += found.not_returned
        return replace(target, content=Content(found.target)), replace(now, content=Content(found.current))

    def rows_to_skip(self, obstacles: Sequence[Obstacle]) -> list[str]:
        """Those among a dataset's conflicts whose row is gone for good."""

        @cache
        def in_files(by: str | None) -> list[str]:
            return list(self._gained_around(by, *datasets) if by else self._gained_since(*datasets))

        written = (each for entry in self._history.entries for each in entry.written.items())
        datasets = {path for path, inode in written if isinstance(inode, Dataset)}
        found = removed_rows(obstacles, self._history, in_files)
        self.removed |= found
        return list(found)

    def _gained_around(self, by: str | None, *but: str) -> Iterator[str]:
        """A move to another file often takes two entries, so those beside this one count too."""
        entries = self._history.entries
        at = [entry.id for entry in entries].index(by)
        for entry in entries[max(at - 1, 0) : at + 2]:
            yield from _gained_in(entry.change, *but) if entry.written.keys() - set(but) else ()

    def _gained_since(self, *but: str) -> Iterator[str]:
        for path, now, earlier in self._moved_text.later_writes():
            yield from gained_lines(now, earlier) if path not in but else ()


def _gained_in(change: Change, *but: str) -> Iterator[str]:
    for path in change.paths:
        yield from gained_lines(change.after.get(path), [change.before.get(path)]) if path not in but else ()
