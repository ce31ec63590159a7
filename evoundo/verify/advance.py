"""Adds to a finished verdict what it must say in advance about the data that the agent will write.

This runs for each write of a watched agent, so it first asks, with no parser, whether the change could matter at all.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from evoundo import planner
from evoundo.model import address, roles
from evoundo.model.change import Change, Effect
from evoundo.model.policy import Policy
from evoundo.model.scope import Scope
from evoundo.model.state import File
from evoundo.model.suffixes import holds_settings
from evoundo.model.verdict import CHECKS_SKIPPED, STRANDING, Finding
from evoundo.verify.verification import Verification


def said_in_advance(verification: Verification, policy: Policy) -> Verification:
    """For a verdict that someone will read, not for each trial on the way to it. It changes no decision."""
    if verification.is_said_in_advance:
        return verification
    verdict, found, notes = verification.verdict, list[Finding](), list[str]()
    try:
        found = _findings(verification, policy)
    except Exception as error:  # a notice is not worth the verdict
        notes = [f"Whether it redirects what the agent writes. That check broke with {type(error).__name__}."]
    findings = (*(finding for finding in verdict.findings if finding.kind != STRANDING), *found)
    verdict = replace(verdict, findings=findings, not_checked=(*verdict.not_checked, *notes))
    return replace(verification, verdict=verdict, is_said_in_advance=True)


def _findings(verification: Verification, policy: Policy) -> list[Finding]:
    verdict, change = verification.verdict, verification.change
    declared = [name for memory in policy.memories for name in memory.settings]
    effects: dict[str, list[Effect]] = {}
    for effect in verdict.effects:
        effects.setdefault(address.split(effect.address)[0], []).append(effect)
    deciding = [
        path
        for path in effects
        if any(fnmatchcase(path, name) for name in declared) or _may_decide(change, path, effects[path])
    ]
    if not deciding:
        return []
    from evoundo.stranding.advance import foreseen

    in_haste = CHECKS_SKIPPED in verdict.not_checked
    found = foreseen(planner.tracked_part(change, Scope(policy.harness)), deciding, policy, follow_code=not in_haste)
    # Its own undo has been seen to take along what a workload wrote there, and runs where the plan would strand data.
    converted = [place.rstrip("/") for place in verification.workload_places]
    converted += _with_a_renamed_column(verdict.effects)
    return [one for one in found if not any(_meets(one.address, place) for place in converted)]


def _with_a_renamed_column(effects: Sequence[Effect]) -> set[str]:
    """The undo renames it back, in the later rows too."""
    columns = [(one.change, one.address.rpartition("/.")[0]) for one in effects]
    return {table for how, table in columns if how == "created" and "#" in table and ("deleted", table) in columns}


def _meets(glob: str, place: str) -> bool:
    return address.overlap(glob.partition("*")[0].rstrip("/"), place) or fnmatchcase(place, glob)


def _may_decide(change: Change, path: str, effects: Sequence[Effect]) -> bool:
    """Whether this file may say where or how the agent writes. Records do not, and prose only by naming a store."""
    files = [side for side in (change.before.get(path), change.after.get(path)) if isinstance(side, File)]
    if not files or roles.holds_records(path) or any(file.content.size > roles.MAX_TEXT for file in files):
        return False
    if address.is_code(path):  # a new module does nothing until an old one is made to call it
        return len(files) == 2
    if roles.may_be_prose(path):
        old, new = (_text(side.read(path)) for side in (change.before, change.after))
        is_a_setting = len(files) == 2 and roles.role_of(path, new) == "settings" and not roles.is_named_like_data(path)
        return is_a_setting or _replaces_a_name(old, new, change)
    if holds_settings(path) and not roles.is_named_like_settings(path):
        has_grown = all(one.change == "created" and one.address.rpartition("/")[2].isdigit() for one in effects)
        return not (roles.is_named_like_data(path) or has_grown)
    return True


def _text(data: bytes | None) -> str:
    return data.decode(json.detect_encoding(data), "replace") if data else ""


def _replaces_a_name(old: str, new: str, change: Change) -> bool:
    """Whether the edited lines lose the name of a file or a folder of the harness, and gain another."""
    lines = set(old.splitlines()), set(new.splitlines())
    was, now = (_path_parts("\n".join(side)) for side in (lines[0] - lines[1], lines[1] - lines[0]))
    lost = was - now
    return bool(lost and now - was) and any(path.rpartition("/")[2] in lost for path in change.before)


def _path_parts(text: str) -> set[str]:
    paths = (one.rstrip(".") for flags in (0, re.ASCII) for one in re.findall(r"[\w./-]+", text, flags))
    return {part for path in paths if "." in path or "/" in path for part in path.split("/")}
