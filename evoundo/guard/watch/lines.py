"""What an enforcing watcher says of the entries that are not outside edits, its own above all."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, islice

from evoundo.guard import journal
from evoundo.guard.enforced import commits_since
from evoundo.guard.from_git import notice
from evoundo.guard.harness import OpenHarness
from evoundo.guard.left_behind import left_behind, tell_owner
from evoundo.guard.results import WatchedEntry
from evoundo.guard.watch.pending import is_outside_edit
from evoundo.guard.watch.progress import PassedOver, Report
from evoundo.live import Scan
from evoundo.model.entry import AGAIN, Entry
from evoundo.model.text import listed
from evoundo.store import Store

_NAMED = 5
_TELL_AGAIN = 3600  # seconds


class Reporter:
    """Says each thing once. `reported` is the last entry that needs no line."""

    def __init__(self, reported: str | None) -> None:
        self.notices: dict[str, str] = {}  # by the entry in whose line each goes
        self._reported = reported
        self._passed_over: dict[str, float] = {}  # when each message was last told

    def new_lines(self, harness: OpenHarness, scan: Scan) -> list[WatchedEntry]:
        entries = [commit.entry for commit in reversed(commits_since(harness.store, self._reported) or ())]
        lines = [
            replace(one, notice=self.notices.pop(one.entry.id, one.notice)) for one in _lines_of(harness, scan, entries)
        ]
        lines = harness.secrets(scan.state).masked(lines) if lines else []
        self._reported = entries[-1].id if entries else self._reported
        return lines

    def news_among(self, reports: Iterable[Report], harness: OpenHarness, scan: Scan) -> Iterator[Report]:
        """The owner hears of what is passed over, but not once for each stage and each edit."""
        for report in reports:
            if not isinstance(report, PassedOver):
                yield report
                continue
            now = time.monotonic()
            self._passed_over = {text: told for text, told in self._passed_over.items() if now - told < _TELL_AGAIN}
            if (text := harness.secrets(scan.state).mask(report.message)) not in self._passed_over:
                self._passed_over[text] = now
                harness.notifier().tell("cannot-guard", f"{text} The watcher guards the rest.")
                yield PassedOver(text)


def _lines_of(harness: OpenHarness, scan: Scan, oldest_first: Sequence[Entry]) -> Iterator[WatchedEntry]:
    """An outside edit gets its line when its verdict is known: here if a part is taken back, else after the laws."""
    evoundo, is_kept = f"evoundo -C {shlex.quote(str(harness.root))}", False
    for number, entry in enumerate(oldest_first):
        is_kept = entry.decision != "accepted" and (is_kept or oldest_first[max(number - 1, 0)].is_guards_undo)
        if entry.is_guards_undo:
            kept = next((one for one in oldest_first[number + 1 : number + 2] if one.decision != "accepted"), None)
            for edit in _not_reported(harness.store, entry):
                verdict = replace(kept.verdict, id=edit.id) if kept and kept.verdict else None
                yield WatchedEntry(edit, verdict)
            told = filter(None, [_data_under(harness, scan, entry), _what_stays(entry)])
            yield WatchedEntry(entry, notice=" ".join(told) or None)
        elif is_kept and not entry.resolves:
            force = " --force" * (entry.decision == "rejected")
            yield WatchedEntry(entry, entry.verdict, f"To bring it back: {evoundo} approve {entry.id}{force}")
        elif not is_outside_edit(harness.store, entry):
            yield WatchedEntry(entry, notice=notice(harness, entry) if entry.is_from_git and not entry.erased else None)


def _not_reported(store: Store, undo: Entry) -> list[Entry]:
    """An earlier stage may have taken back another part of the same edit."""
    wanted, found = set(undo.undoes), list[Entry]()
    for entry in islice(dropwhile(lambda entry: entry.id != undo.id, store.entries()), 1, None):
        wanted.difference_update(entry.undoes if entry.is_guards_undo else ())
        if entry.id in wanted:
            wanted.remove(entry.id)
            found += [entry] * is_outside_edit(store, entry)
        if not wanted:
            break
    return found[::-1]


def _data_under(harness: OpenHarness, scan: Scan, undo: Entry) -> str:
    """What a take-back strands. The owner hears of it too, unless it was a hook's, which has told them."""
    if not undo.is_take_back:
        return undo.left_behind
    wanted = set(undo.undoes)
    edits = list(islice((entry for entry in harness.store.entries() if entry.id in wanted), len(wanted)))
    text = left_behind(harness, scan, undo, edits[-1].id) if edits else ""
    if text and not (edits[-1].actor or undo.message.startswith(AGAIN)):
        tell_owner(harness, undo, text)
    return text


def _what_stays(undo: Entry) -> str | None:
    divided = set(map(journal.file_address, journal.addresses(undo)))
    left = [f"the other changes in {file}" if file in divided else file for file in undo.left]
    stays = f"The rest stays: {listed(left, _NAMED)}." if left else ""
    again = "The same change was taken back before, and is still kept." if undo.message.startswith(AGAIN) else ""
    return f"{again} {stays}".strip() or None
