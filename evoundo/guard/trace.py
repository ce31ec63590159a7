"""Trace a value or a failure back to the entry that caused it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, takewhile

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.bulk_rows import has_changed
from evoundo.guard.detached import detached
from evoundo.guard.harness import OpenHarness
from evoundo.guard.present_lines import LINE, followed_back
from evoundo.guard.results import Blame
from evoundo.guard.rewind import rewind
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError
from evoundo.model.run import Command
from evoundo.model.state import Dataset, File, State
from evoundo.planner.inodes import text_of
from evoundo.resources.files.formats.syntax import MAX_SIZE
from evoundo.store import Store


def blame(harness: OpenHarness, place: str) -> Iterator[Blame]:
    """The entries that changed what stands at an address, newest first."""
    state, found = harness.look().state, False
    if place not in state and (line := LINE.fullmatch(place)):
        place = f"{line[1]}#L{line[2]}"
    path, inner = address.split(harness.address_of(place))
    place = address.join(path := address.checked_path(path), inner)
    secrets = harness.past_secrets(state)
    is_by_line, then = bool(lines := _lines_at(state, place)), place
    for commit in harness.store.commits():
        if not journal.touches(entry := commit.entry, journal.file_address(place)):
            continue
        if commit.delta.edits_rows_of(path) and not has_changed(harness.store, commit, place):
            continue
        # Of an erased entry only the addresses are left.
        change = Change(State(), State()) if entry.erased else harness.store.load(entry.id).change
        sides = (change.before, change.after)
        before, after = (planner.value_at(side, then) if inner and not is_by_line else None for side in sides)
        if is_by_line and not entry.erased:
            lines, before, after = followed_back(change, path, lines)
        elif (
            before != after
            and planner.value_at(change.before, earlier := _before_shift(entry, then)) == after is not None
        ):
            then = earlier
            continue
        # An effect's address may have shifted since, or be coarser than the place; values do not lie.
        by_value = inner and any(isinstance(side.get(path), File) for side in sides)
        if before != after if by_value else journal.touches(entry, place):
            found = True
            yield secrets.learn_from(change).masked(Blame(entry, place, before, after))
    exists = path in state and (not inner or isinstance(state[path], Dataset) or planner.value_at(state, place))
    if not (found or exists):
        raise InputError(
            f"Nothing stands at {place}, and no entry changed it.",
            "`evoundo log` shows addresses as they are written, such as config.yaml#/model/name.",
        )


def _before_shift(entry: Entry, place: str) -> str:
    """The address of a list's item before the entry put others in front of it, or took some away."""

    def earlier(index: re.Match[str]) -> str:
        items = [(one.change, one.address.removeprefix(place[: index.start()])) for one in entry.effects]
        made, gone = (
            sorted(int(n) for how, n in items if how == kind and n.isdecimal()) for kind in ("created", "deleted")
        )
        number = int(index[0]) - sum(n < int(index[0]) for n in made)
        for n in gone:
            number += n <= number
        return str(number)

    is_own = any(one.change != "deleted" and address.overlap(one.address, place) for one in entry.effects)
    return place if is_own else re.sub(r"(?<=/)[0-9]+(?=/|$)(?!.*#)", earlier, place)


def _lines_at(state: State, place: str) -> list[int]:
    """The indexes of the lines that stand at a place, if it is named by a line's number."""
    number = re.search(r"#(?:.*/)?L([0-9]+)$", place)
    value = planner.value_at(state, place) if number and text_of(state.get(address.split(place)[0]), MAX_SIZE) else None
    return [int(number[1]) - 1 + n for n in range(value.strip().count("\n") + 1)] if number and value else []


def bisect(harness: OpenHarness, text: str, report: Callable[[Entry | None, bool], None]) -> Entry | None:
    """The entry after which the command began to fail, or None if it fails in every state that the journal has.

    `report` hears of each trial: the entry after which it ran (None: before the first), and whether it passed.
    """
    scan = harness.look()
    secrets = harness.past_secrets(scan.state)
    changed = (entry for entry in harness.store.entries() if entry.decision == "accepted" and entry.effects)
    entries = list(takewhile(lambda entry: not entry.erased, changed))

    with harness.sandbox(scan) as sandbox:

        @cache
        def passes(undone: int) -> bool:
            """On the harness as it was before the newest `undone` entries."""
            past = _before(harness.store, entries[undone - 1], scan) if undone else scan.state
            run = sandbox.run(Command(text, harness.policy.verify.timeout, is_check=True), past)
            report(secrets.masked(entries[undone]) if undone < len(entries) else None, run.succeeded)
            return run.succeeded

        if passes(0):
            raise InputError("The command passes on the harness as it is now.", "Give one that fails now.")
        # The command may also fail in early states, before what it tests was added. So look back in growing steps.
        steps = [min(1 << power, len(entries)) for power in range(len(entries).bit_length() + 1)]
        good = next(filter(passes, [*steps, *range(len(entries))]), None)
        if good is None:
            return None
        bad = max(step for step in [0, *steps] if step < good)
        while good - bad > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if passes(middle) else (good, middle)
    return secrets.masked(entries[bad])


def _before(store: Store, entry: Entry, scan: Scan) -> State:
    """With the rows of that time, and today's attachments."""
    stored = store.load(entry.id)
    past, now, other = stored.change.before, scan.state, detached(stored, scan)
    count = len(journal.since(store, entry.id)) + 1
    commits = [commit for commit in islice(store.commits(), count) if commit.entry.decision == "accepted"]
    datasets = {path for commit in commits for path in commit.delta.before if isinstance(past.get(path), Dataset)}
    paths = (path for path in now.differing(past) if path.partition("/")[0] not in other)
    files = {path: past.get(path) for path in paths if not isinstance(past.get(path), Dataset)}
    return now.edit(files | rewind(store, scan, commits, datasets)[0])
