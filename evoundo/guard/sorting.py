"""Sorts a change that nobody proposed piece by piece into what stays and what is refused."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.errors import InputError
from evoundo.model.state import State, parents
from evoundo.model.verdict import Finding
from evoundo.planner import Piece
from evoundo.verify import Verification

Judge = Callable[[Change], Verification]

_DECISIONS = {"review": "held", "protected": "rejected", "syntax": "rejected"}  # the later one wins
_MOST_TRIALS = 32  # enough to find one piece among thousands, or all among a few; what is left then is refused


def sort_parts(
    change: Change, judge: Judge, whole: Verification | None = None
) -> tuple[Verification | None, list[Verification]]:
    """The accepted part, and each on top of that, the held part and the rejected one. Two parts may share a file.

    `whole` is the verification of all of the change, if the caller has it.
    """
    whole = whole or judge(change)
    if whole.verdict.decision == "accepted":
        return whole, []
    findings = [finding for finding in whole.verdict.findings if finding.kind in _DECISIONS]
    pieces = planner.pieces(change, whole.verdict.effects, {finding.address for finding in findings})
    if len(pieces) > 1:
        with suppress(InputError):  # a file cannot be cut that way
            kept, refused = _sorted(change, pieces, findings, judge)
            if refused and all(one.verdict.decision != "accepted" for one in refused):
                return kept, refused
    return None, [whole]


def _sorted(
    change: Change, pieces: Sequence[Piece], findings: Sequence[Finding], judge: Judge
) -> tuple[Verification | None, list[Verification]]:
    """The findings of the policy and of syntax name their pieces. A failing check does not, so halves are tried."""
    named: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        named[address.split(finding.address)[0]].append(finding)
    groups: dict[str, list[Piece]] = {"": [], "held": [], "rejected": []}
    for piece in pieces:
        groups[_decision(piece, named)].append(piece)

    def judged(start: State, chosen: Sequence[Piece]) -> Verification:
        return judge(Change(start, planner.with_pieces(change, chosen, pieces)))

    kept, staying = None, list[Piece]()
    units = _units(groups[""])
    untried = [units] if findings and units else _halves(units)
    for _ in range(_MOST_TRIALS):
        if not untried:
            break
        units = untried.pop()
        tried = [piece for unit in units for piece in unit]
        trial = judged(change.before, [*staying, *tried])
        if trial.verdict.decision == "accepted":
            kept, staying = trial, [*staying, *tried]
        else:
            untried += _halves(units)

    start, stays = kept.change.after if kept else change.before, set(staying)
    held, rejected, failed = groups["held"], groups["rejected"], [one for one in groups[""] if one not in stays]
    # What fails only for want of the held part waits with it, or `approve` would apply half of a change.
    if held and failed and (both := judged(start, [*staying, *held, *failed])).verdict.decision == "held":
        return kept, [both, *([judged(start, [*staying, *rejected])] if rejected else [])]
    return kept, [judged(start, [*staying, *group]) for group in (held, rejected + failed) if group]


def _decision(piece: Piece, named: dict[str, list[Finding]]) -> str:
    kinds = {
        finding.kind
        for path in {*piece.paths}.union(*map(parents, piece.paths))
        for finding in named.get(path, ())
        if any(address.overlap(place, finding.address) for place in piece.places)
    }
    return next((decision for kind, decision in reversed(_DECISIONS.items()) if kind in kinds), "")


def _units(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """What removes things in one top folder is tried as one. Piece by piece, all skills but one could be deleted."""
    units: dict[object, list[Piece]] = defaultdict(list)
    for piece in pieces:
        units[area(piece.paths[-1]) if piece.removes else piece].append(piece)
    return list(units.values())


def area(path: str) -> str:
    """The top folder, or the one below it in a project's `.claude/` or the like."""
    return re.match(r"(\.[^/]*/)?[^/]*", path)[0]  # type: ignore[index]


def _halves(units: list[list[Piece]]) -> list[list[list[Piece]]]:
    """The first half last, since they are tried from the end."""
    return [units[len(units) // 2 :], units[: len(units) // 2]] if len(units) > 1 else []
