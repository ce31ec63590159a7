"""Finds the later entries that must go along with an undo."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from evoundo.guard.undo_preview import UndoPreview
from evoundo.model import address
from evoundo.model.answers import Answers
from evoundo.model.change import Change, Obstacle
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError, MachineError

# A cascade may take hundreds of entries, and a hint must not wait for that. A merge costs more the longer the history.
_WORK_FOR_A_HINT, _WORK_OF_A_MERGE = 2400, 30  # the latter is for one file, and each later entry adds 1
_FILES_FOR_A_MERGE = 500


class Cascade(NamedTuple):
    """`others` are newest first. If the search was not finished, they are only those that are next in the way."""

    others: Sequence[Entry] = ()
    is_whole: bool = True


class _TooLong(Exception):
    pass


class CascadeSearch:
    def __init__(self, preview: UndoPreview, answers: Answers, most_merges: float = math.inf) -> None:
        self._preview, self._answers, self._merges_left = preview, answers, most_merges

    def around(self, needed: Sequence[Entry]) -> tuple[list[Entry], bool]:
        """These and the later entries that must go with them, newest first, and whether no conflict is left then."""
        entries = self._preview.in_order({entry.id for entry in needed})
        while conflicts := self._conflicts(entries):
            if not (blockers := {one.by for one in self._preview.blame.named(conflicts, entries) if one.by}):
                return entries, False
            entries = self._preview.in_order({*blockers, *(entry.id for entry in entries)})
        for spared in [entry for entry in entries if entry not in needed]:  # no entry goes without need
            fewer = [entry for entry in entries if entry is not spared]
            if not self._conflicts(fewer):
                entries = fewer
        return entries, True

    def _conflicts(self, entries: Sequence[Entry]) -> Sequence[Obstacle]:
        if len(entries) > len(self._preview.targets):
            self._merges_left -= sum(_work(self._preview.undo_of(one.id).change) for one in entries)
        if self._merges_left < 0:
            raise _TooLong
        return self._preview.revert_all(entries, on_stranded="skip", answers=self._answers)[1].conflicts


def _work(change: Change) -> float:
    """The files of a bundle are only compared, which costs little beside a merge."""
    whole = address.bundles_among(change.file_paths, change.before, change.after)
    return len(change.file_paths) - len(whole) + len(whole) / _FILES_FOR_A_MERGE


def cascade_past(preview: UndoPreview, obstacles: Sequence[Obstacle], answers: Answers) -> Cascade:
    """What a cascade would undo to clear these away. Nothing, if it would end in a conflict too."""
    if not (blockers := preview.in_order({one.by for one in obstacles})):
        return Cascade()
    # A conflict of the merge shows again, and names its entries. One of the rehearsal does not.
    needed = [*preview.targets, *(() if any(one.of for one in obstacles) else blockers)]
    most_merges = _WORK_FOR_A_HINT / (_WORK_OF_A_MERGE + len(preview.selected.later))
    try:
        entries, is_clean = CascadeSearch(preview, answers, most_merges).around(needed)
    except _TooLong:
        return Cascade(blockers, is_whole=False)
    except (InputError, MachineError):  # one of them cannot be cut, or was erased
        return Cascade()
    return Cascade([one for one in entries if is_clean and one not in preview.targets])
