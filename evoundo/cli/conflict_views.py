"""Conflicts and undos as people read them. What comes in here is masked already."""

from __future__ import annotations

from evoundo.cli.terminal import coloured, say
from evoundo.cli.views import FEW, outside_note, print_diff, print_effects, print_rest, print_rows, print_values
from evoundo.model.change import Obstacle
from evoundo.model.errors import Conflict
from evoundo.model.outside import for_good, unchanged
from evoundo.model.verdict import Undone


def print_conflict(conflict: Conflict, *, err: bool = True) -> None:
    say((conflict.message, "red"), err=err)
    for number, obstacle in enumerate(conflict.conflicts[:FEW]):
        _print_obstacle(obstacle, err=err, named=number > 0)
    print_rest(conflict.conflicts, FEW, "conflict", err)
    for doubt in doubts_in(conflict):
        say(("Note: ", "yellow"), doubt, err=err)
    say(conflict.hint, err=err)


def doubts_in(conflict: Conflict) -> tuple[str, ...]:
    """The warnings about later data that the undo would give, if it went ahead."""
    return tuple(one.as_warning() for one in conflict.stranded if not one.is_sure)


def print_undone(undone: Undone, *, forced: bool = False) -> None:
    ids = ", ".join(undone.undoes)
    if undone.id is None and undone.undoes:
        say(f"Would undo {ids}. {unchanged(undone.outside)}", outside_note(undone.outside))
    elif undone.effects:
        say(coloured("undone"), " ", (ids, "bold"), f", as entry {undone.id}", outside_note(undone.outside))
    else:
        say(unchanged(undone.outside), outside_note(undone.outside))
    print_effects(undone.effects)
    for sentence in undone.carried:
        say(sentence if undone.id else sentence.replace("Carried", "Would carry", 1))
    if undone.conflicts:
        say("These were in the way:" if forced else "Kept as it is now:")
    for obstacle in undone.conflicts:
        _print_obstacle(obstacle, err=False)
    for warning in undone.warnings:
        if warning != for_good(undone.outside):  # the first line says so
            say(("Note: ", "yellow"), warning)
    print_diff(undone.diff)


def _print_obstacle(obstacle: Obstacle, *, err: bool, named: bool = True) -> None:
    if named:
        say(f"  {obstacle}.", err=err)
    if obstacle.before is None and obstacle.after is None:
        print_rows({"": obstacle.now}, err, indent=2)
    else:
        print_values({"before": obstacle.before, "after": obstacle.after, "now": obstacle.now}, err=err)
