"""Warns of a place that the undo turns the agent away from, where the journal shows no later record."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import filter as filter_names

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.policy import Policy
from evoundo.model.stranded import Stranded
from evoundo.stranding.advance import is_tracked, redirected
from evoundo.stranding.code import Answer
from evoundo.stranding.later import Moments


def unseen(moments: Moments, policy: Policy, deciding: Sequence[str]) -> Iterator[Stranded]:
    """`deciding` are the files that the undo takes back, and that may say where or how the agent writes."""
    for answer in redirected(Change(moments.undone, moments.now), deciding, policy):
        if not is_tracked(answer.address, policy):
            fate = f"looks in {answer.home}" if answer.home else "may not read that data"
            reason = f"That place is not tracked, and after the undo the agent {fate}."
            yield Stranded(answer.address, 0, "file", reason, False, answer.cause, answer.home)
        elif _is_the_only_store(answer, moments):
            reason = f"After the undo it looks in {answer.home}, which is not there."
            yield Stranded(answer.address, 0, "file", reason, False, answer.cause, answer.home)


def _is_the_only_store(answer: Answer, moments: Moments) -> bool:
    """Another entry has moved the store to where this one sends the agent."""
    paths = [address.split(place)[0] for place in (answer.address, answer.home) if place]
    return [bool(filter_names(moments.undone, path)) for path in paths] == [True, False]
