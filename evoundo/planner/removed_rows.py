"""The rows of a dataset that a change edited, and that the journal shows to be gone for good."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from evoundo.model import address
from evoundo.model.change import Effect, Obstacle
from evoundo.model.state import Dataset
from evoundo.model.values import SWITCHES, values_in
from evoundo.planner import inodes
from evoundo.planner.later_history import LaterEntry, LaterHistory
from evoundo.resources.table import FILES

_MOST_ENTRIES = 200  # that wrote to a dataset; each must be compared row by row
_MOST_ROWS = 2000


def removed_rows(
    obstacles: Sequence[Obstacle], history: LaterHistory, in_files: Callable[[str | None], Iterable[str]]
) -> dict[str, str]:
    """Each such row, with the entry that removed it. `in_files` gives the lines that files gained around an entry,
    or else in all of them."""
    missing = [one for one in obstacles if one.reason == "was removed since" and one.after and one.now is None]
    if not missing or not history.is_whole or (writes := _row_writes(history.entries)) is None:
        return {}
    found = {}
    for one in missing:
        own = [(at, effect, text) for at, effect, text in writes if effect.address == one.address]
        if not own or own[-1][1].change != "deleted" or not (by := history.entries[at := own[-1][0]].id):
            continue
        others = [(n, effect, text) for n, effect, text in writes if text and effect.address != one.address]
        if any(n == at and address.within(e.address, one.address.rpartition("/")[0]) for n, e, _ in others):
            continue  # another row of its table may have replaced it
        nearby = [*(text for n, _, text in others if abs(n - at) <= 1), *in_files(by)]
        since = [*(text for _, _, text in others), *in_files(None)]
        if (values_in([one.after or ""]) - values_in([one.before or ""]) - SWITCHES) & values_in(since):
            continue
        if not FILES.merger.lives_on({one.after or "", *(text for _, _, text in own if text)}, nearby, since):
            found[one.address] = by
    return found


def _row_writes(entries: Sequence[LaterEntry]) -> list[tuple[int, Effect, str]] | None:
    """What each entry did to a row, and how the row read then. None if that is too much, or not all is known."""
    # An undo that is being tried has no id. It only brings back rows that are listed here.
    writers = [
        at for at, one in enumerate(entries) if one.id and any(isinstance(i, Dataset) for i in one.written.values())
    ]
    if len(writers) > _MOST_ENTRIES:
        return None
    found: list[tuple[int, Effect, str]] = []
    for at in writers:
        for effect in _effects(entries[at]):
            inner = address.split(effect.address)[1]
            if len(found) > _MOST_ROWS or "/" not in inner:
                return None  # a whole table or dataset was written, which may hold anything
            found.append((at, effect, inodes.value_at(entries[at].change.after, effect.address) or ""))
    return found


def _effects(entry: LaterEntry) -> Iterator[Effect]:
    for path, inode in entry.written.items():
        if isinstance(inode, Dataset):
            old, new = entry.change.before.get(path), entry.change.after[path]
            yield from inodes.differences(path, old, new) if old else [Effect(address.join(path), "created")]
