"""Conflicts and undos as people read them. What comes in here is masked already."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import unified_diff
from itertools import islice

from evoundo.cli.conflict_words import word_differences
from evoundo.cli.terminal import Part, coloured, say, say_notes
from evoundo.cli.views import FEW, local_time, one_line, outside_note, print_diff, print_effects, print_rows
from evoundo.model import address
from evoundo.model.change import Obstacle
from evoundo.model.entry import Entry
from evoundo.model.errors import Conflict
from evoundo.model.outside import for_good, unchanged
from evoundo.model.text import listed, plural, shorten
from evoundo.model.verdict import Undone

_PLACES, _LINES, _LONGEST = 5, 8, 600  # shown in full; and the lines and characters of one value
_EDITS = 20  # lines

_MOST_IDS = 8


def print_conflict(conflict: Conflict, *, err: bool = True, hint: str = "") -> None:
    say((conflict.message, "red"), err=err)
    for number, place in enumerate(conflict.conflicts[:_PLACES]):
        if number:
            say(f"  {place}.", err=err)
        print_place(place, conflict.entries, err=err)
        if place.address in conflict.answerable:
            _print_answers(place, is_alone=len(conflict.conflicts) == 1, err=err)
    _print_others(conflict.conflicts[_PLACES:], err)
    say_notes(doubts_in(conflict), err=err)
    say(hint or conflict.hint, err=err, whole=True)


def doubts_in(conflict: Conflict) -> tuple[str, ...]:
    """The warnings about later data that the undo would give, if it went ahead."""
    return tuple(one.as_warning() for one in conflict.stranded if not one.is_sure)


def print_place(place: Obstacle, entries: Sequence[Entry] = (), *, err: bool) -> None:
    """What stood and stands there, and the one among `entries` that is in the way."""
    if place.before is None and place.after is None:
        print_rows({"": place.now}, err, indent=2)
    elif is_edited_creation(place) and place.after != place.now:
        say("    The change created it. These are the later edits:", err=err)
        _print_edits(place.after or "", place.now or "", err)
    else:
        for name, parts in word_differences(place.before, place.after, place.now).items():
            _print_row(name, parts, err)
    for entry in (entry for entry in entries if entry.id == place.by):
        who = entry.actor or ("an edit outside the guard" if entry.kind == "outside" else "")
        facts = (entry.id, who, entry.session and f"session {entry.session}", local_time(entry))
        _print_row("by", [", ".join(filter(None, facts)) + f': "{one_line(entry.message)}"' * bool(entry.message)], err)


def is_edited_creation(place: Obstacle) -> bool:
    """Whether it is a file that the change created, so that to restore it is to delete it."""
    is_file = not address.split(place.address)[1]
    return is_file and place.before is None and None not in (place.after, place.now)


def print_undone(undone: Undone, *, forced: bool = False) -> None:
    ids = listed(undone.undoes, _MOST_IDS)
    if undone.id is None and undone.undoes:
        say(f"Would undo {ids}. {unchanged(undone.outside)}", outside_note(undone.outside))
    elif undone.effects:
        say(coloured("undone"), " ", (ids, "bold"), f", as entry {undone.id}", outside_note(undone.outside))
    else:
        say(unchanged(undone.outside), outside_note(undone.outside))
    print_effects(undone.effects)
    if undone.partly and undone.id:
        rest = " ".join(undone.partly) if len(undone.partly) <= _MOST_IDS else "with the same session or time"
        whole = "it" if len(undone.undoes) == 1 else "them"
        if undone.effects:
            say(f"A part of {whole} stays. To undo that later: evoundo undo {rest}")
        else:
            say(f"No part of {whole} could be undone. To try again later: evoundo undo {rest}")
    print_outcome(undone, forced=forced)


def print_outcome(undone: Undone, *, forced: bool = False) -> None:
    """How each conflict ended, the notes, and the diff of a dry run."""
    answers = {"Kept as it is now": undone.kept, "Restored": undone.restored, "Your own version": undone.used}
    for name, places in answers.items():
        if places:
            say(f"{name}: {listed([one_line(place, 300) for place in places], FEW)}")
    for sentence in undone.carried:
        say(sentence if undone.id else sentence.replace("Carried", "Would carry", 1))
    if undone.conflicts:
        say("These were in the way:" if forced else "Kept as it is now:")
    for place in undone.conflicts[:_PLACES]:
        say(f"  {place}.")
        print_place(place, err=False)
    _print_others(undone.conflicts[_PLACES:], False)
    say_notes(one for one in undone.warnings if one != for_good(undone.outside))  # the first line says so
    print_diff(undone.diff)


def _print_answers(place: Obstacle, *, is_alone: bool, err: bool) -> None:
    """The hint names those of a place that is alone."""
    quoted, deletes = shlex.quote(place.address), place.can_restore and is_edited_creation(place)
    if not is_alone:
        restore = f" or --restore {quoted}" * (place.can_restore and not deletes)
        say(("    answer  ", "dim"), f"--keep {quoted}{restore}", err=err, whole=True)
    if deletes:
        say(f"    To delete it anyway: --restore {quoted}", err=err, whole=True)


def _print_others(places: Sequence[Obstacle], err: bool) -> None:
    """A few more are named. Many are counted by file, whose path answers them all."""
    if len(places) <= FEW:
        for place in places:
            say(f"  {place}.", err=err)
        return
    files = Counter(address.join(address.split(place.address)[0]) for place in places)
    counts = listed([f"{path} ({count})" for path, count in files.most_common()], FEW)
    say(f"  and {plural(len(places), 'more conflict')} in {counts}; --json lists all.", err=err)


def _print_row(name: str, parts: Iterable[Part], err: bool) -> None:
    lines: list[list[Part]] = [[]]
    room = _LONGEST
    for text, style in ((part, "") if isinstance(part, str) else part for part in parts):
        first, *more = shorten(text, max(room, 1)).split("\n")
        lines[-1].append((first, style))
        lines += [[(line, style)] for line in more]
        if (room := room - len(text)) < 0:
            break
    for number, line in enumerate(lines[:_LINES]):
        say((f"    {'' if number else name:8}", "dim"), *line, err=err)
    if room < 0 or len(lines) > _LINES:
        say((f"{'':12}… --json has all of it.", "dim"), err=err)


def _print_edits(old: str, new: str, err: bool) -> None:
    lines = list(islice(unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""), 2, None))
    for line in lines[:_EDITS] or ["Only its line ends have changed."]:
        say("    ", (shorten(line), {"+": "green", "-": "red", "@": "cyan"}.get(line[0], "")), err=err)
    if len(lines) > _EDITS:
        say(f"    and {plural(len(lines) - _EDITS, 'more line')}; `evoundo diff ID` shows all of an entry.", err=err)
