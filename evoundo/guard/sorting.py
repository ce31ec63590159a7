"""Sorts what a call changed into what stays and what is refused."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.state import State, parents
from evoundo.verify import Verification

_DECISIONS = {"review": "held", "protected": "rejected", "syntax": "rejected"}  # the later one wins
_MAX_AREAS = 8  # each costs a verification


def sort_parts(
    change: Change, judge: Callable[[Change], Verification]
) -> tuple[Verification | None, list[Verification]]:
    """The accepted parts as one change, and on top of that the held ones as one, and the rejected ones as one."""

    def judged(base: State, paths: Sequence[str]) -> Verification:
        return judge(Change(base, base.edit({path: change.after.get(path) for path in paths})))

    whole = judge(change)
    if whole.verdict.decision == "accepted":
        return whole, []
    if len(parts := planner.split(change, finely=True)) < 2:
        return None, [whole]
    groups: dict[str, list[str]] = defaultdict(list)
    areas: dict[str, list[str]] = defaultdict(list)
    for part in parts:
        groups[decision := _named_by_findings(part.paths, whole)] += part.paths
        if not decision:
            areas[_area(part.paths[-1])] += part.paths

    rest, kept = groups.pop("", []), None
    trial = judged(change.before, rest) if rest and groups else whole
    if trial.verdict.decision == "accepted":
        kept, rest = trial, []
    elif 1 < len(areas) <= _MAX_AREAS:
        # A failing check does not say which part fails it. Part by part, all skills but one could be deleted.
        passing: list[str] = []
        rest = []
        for paths in areas.values():
            if (trial := judged(change.before, [*passing, *paths])).verdict.decision == "accepted":
                kept, passing = trial, [*passing, *paths]
            else:
                rest += paths
    groups["rejected"] += rest
    refused = [judged(kept.change.after if kept else change.before, paths) for paths in groups.values() if paths]
    if not refused or any(one.verdict.decision == "accepted" for one in refused):  # the parts do not stand alone
        return None, [whole]
    return kept, refused


def _named_by_findings(paths: Sequence[str], whole: Verification) -> str:
    places = {*paths}.union(*map(parents, paths))
    kinds = {finding.kind for finding in whole.verdict.findings if address.split(finding.address)[0] in places}
    return next((decision for kind, decision in reversed(_DECISIONS.items()) if kind in kinds), "")


def _area(path: str) -> str:
    """The top folder, or the one below it in a project's `.claude/` or the like."""
    return re.match(r"(\.[^/]*/)?[^/]*", path)[0]  # type: ignore[index]
