"""The three laws that an undo must keep. A change is recoverable when they hold wherever they were tried.

    s   the harness
    m   the mutation. It gives a Change: the state that it ran on, and the state that it left.
    u   the undo. It first notes the old values of a Change, and can then run on any later state.
    d   a drift: any other edit of the harness

Each law is a claim that two states are equivalent. The expected one is the world in which the mutation never happened,
so no undo has a part in it. `one_state.py` tests a claim, and `search.py` chooses the drifts.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from evoundo.model.change import Change
from evoundo.model.state import State

ROUND_TRIP, DRIFT_BEFORE, DRIFT_AFTER = "round trip", "drift before", "drift after"

Mutate = Callable[[State], Change]
Capture = Callable[[Change], Callable[[State], State]]
Drifting = Callable[[State], State]


class Claim(NamedTuple):
    actual: State
    expected: State


def round_trip(s: State, m: Mutate, u: Capture) -> Claim:
    """u(m(s)) ≈ s. It catches an undo that is missing or partial."""
    change = m(s)
    undo = u(change)
    return Claim(actual=undo(change.after), expected=s)


def drift_before(s: State, m: Mutate, u: Capture, d: Drifting) -> Claim:
    """u(m(d(s))) ≈ d(s). It catches a hard-coded old value, and a blind delete."""
    return round_trip(d(s), m, u)


def drift_after(s: State, m: Mutate, u: Capture, d: Drifting) -> Claim:
    """u(d(m(s))) ≈ d(s). It catches an undo that wipes later work, or strands later data."""
    change = m(s)
    undo = u(change)
    return Claim(actual=undo(d(change.after)), expected=d(s))
