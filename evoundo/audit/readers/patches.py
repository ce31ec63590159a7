"""Patch files: a series in the order of their names, or the Darwin Gödel Machine's tree of `model_patch.diff`.

A patch shows only a few lines of what it changes, so it is verified only on a base: the harness before the first one.
"""

from __future__ import annotations

import email.policy
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evoundo.audit.readers.log import STDIN, Log
from evoundo.audit.record import Record
from evoundo.model import address
from evoundo.model.change import Effect
from evoundo.model.errors import Conflict, InputError
from evoundo.model.policy import HarnessSettings
from evoundo.model.proposal import Proposal, read_patch
from evoundo.model.scope import Scope
from evoundo.model.state import State
from evoundo.model.text import lossless_decoder
from evoundo.model.verdict import Finding

_SUFFIXES = (".patch", ".diff")
_START = re.compile(r"\s*(diff -|Index: |From [0-9a-f]{40,64} |--- .*\n\+\+\+ )")
_DGM_PATCH, _DGM_METADATA, _DGM_ROOT = "model_patch.diff", "metadata.json", "initial"
_DGM_OMITS = "Binary and ignored files, which the Darwin Gödel Machine leaves out of its patches."


@dataclass(frozen=True, slots=True)
class _Patch:
    id: str
    path: Path
    parent: str | None  # the id of the patch beneath it; None where that is the base
    message: str = ""
    not_checked: tuple[str, ...] = ()


def detect(log: Log) -> bool:
    if log.is_folder:
        return bool(_tree(log.path) or (not os.path.exists(log.path / ".git") and _series(log.path)))
    return log.path != STDIN and log.path.is_file() and _is_patch(log.path)


def covers(log: Log) -> list[Path]:
    if tree := _tree(log.path):
        return [file for patch in tree for file in (patch.path, patch.path.with_name(_DGM_METADATA))]
    return [patch.path for patch in _series(log.path)]


def read(log: Log) -> Iterator[Record]:
    tree = _tree(log.path) if log.is_folder else []
    patches = tree or (_series(log.path) if log.is_folder else [_Patch(log.name, log.path, None)])
    states: dict[str | None, State] = {None: _read_base(log.base, log.path)} if log.base else {}
    for patch in patches if log.base else ():
        if (after := _record(patch, states, has_base=True).after) is not None:
            states[patch.id] = after
    # The branches of a tree share no present.
    later = None if tree else states.get(patches[-1].id)
    for patch in patches:
        record = _record(patch, states, has_base=bool(log.base))
        yield replace(record, later=later) if record.after is not None else record


def _record(patch: _Patch, states: dict[str | None, State], *, has_base: bool) -> Record:
    from evoundo import planner

    origin = f"{patch.id}/{_DGM_PATCH}" if patch.id != patch.path.name else patch.id
    try:
        text = _text(patch.path)
    except InputError as error:
        return Record.bad(patch.id, origin, error.message, error.hint, message=patch.message)
    message, before = patch.message or _subject(text), states.get(patch.parent)
    if not has_base:
        problem = "A patch does not hold the files that it changes."
        hint = "Add --base DIR, the harness as it was before the first patch."
    elif before is None:
        problem, hint = f"It builds on {patch.parent}, which is missing or did not apply.", "Mend that patch first."
    else:
        try:
            after = states[patch.id] if patch.id in states else planner.apply_patch(before, text)
            return Record(patch.id, origin, Proposal(message=message), before, after, not_checked=patch.not_checked)
        except InputError as error:
            return Record.bad(patch.id, origin, error.message, error.hint, message=message)
        except Conflict as conflict:
            problem = f"It does not apply to the base: {conflict.message}"
            hint = "Give --base the harness exactly as it was before the first patch."
    finding = Finding("missing-evidence", "", problem, hint=hint, evidence="static")
    return Record.static(patch.id, origin, [finding], message=message, effects=_effects(text), diff=text)


def _series(folder: Path) -> list[_Patch]:
    files = sorted(filter(_is_patch, _children(folder)), key=_natural)
    parents = [None, *(file.name for file in files)]
    return [_Patch(file.name, file, parent) for file, parent in zip(files, parents, strict=False)]


def _tree(folder: Path) -> list[_Patch]:
    """A run's folders are named by the time that each began, so a parent sorts before its children."""
    nodes = [folder.resolve(), *sorted(_children(folder), key=_natural)]
    patches = []
    for node in nodes:
        if os.path.isfile(node / _DGM_PATCH) and os.path.isfile(node / _DGM_METADATA):
            metadata = _metadata(node / _DGM_METADATA)
            parent = str(metadata.get("parent_commit", f"the parent in {_DGM_METADATA}"))
            lines = str(metadata.get("problem_statement") or "").rpartition("# To Implement")[2].strip().splitlines()
            message = lines[0] if lines else str(metadata.get("entry") or "")
            patches.append(
                _Patch(node.name, node / _DGM_PATCH, None if parent == _DGM_ROOT else parent, message, (_DGM_OMITS,))
            )
    return patches


def _metadata(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(_text(path))
    except (InputError, ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def _children(folder: Path) -> list[Path]:
    try:
        return [child for child in folder.iterdir() if not child.name.startswith(".")]
    except OSError:
        return []


def _natural(path: Path) -> list[str]:
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _is_patch(path: Path) -> bool:
    """One that is named so may start with any words, or be too damaged to tell. But JSON is another kind of log."""
    if not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            start = file.read(1024)
        text = lossless_decoder(start).decode(start)
    except (OSError, UnicodeDecodeError):
        text = ""
    return bool(_START.match(text)) or (path.suffix in _SUFFIXES and not re.match(r'[\s\[]*\{\s*"', text))


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return read_patch(file)
    except OSError as error:
        raise InputError(f"The file cannot be read: {error.strerror}.") from None


def _subject(text: str) -> str:
    """Of a patch that `git format-patch` wrote."""
    headers = email.message_from_string(text[:4096], policy=email.policy.default)
    return re.sub(r"^\[PATCH[^]]*\]\s*", "", str(headers["subject"] or ""))


def _effects(text: str) -> list[Effect]:
    from unidiff.errors import UnidiffParseError
    from unidiff.patch import PatchSet

    try:
        files = PatchSet(text.replace("\r\n", "\n"), metadata_only=True)
    except UnidiffParseError:
        return []
    return [
        Effect(address.join(f.path), "created" if f.is_added_file else "deleted" if f.is_removed_file else "modified")
        for f in files
    ]


def _read_base(base: Path, patches: Path) -> State:
    """The patches may lie inside the base, as they do in a checkout of the Darwin Gödel Machine."""
    from evoundo.sandbox.folders import read_state

    inside = os.path.relpath(patches.resolve(), base.resolve())
    ignore = () if inside.partition("/")[0] in (".", "..") else ("/" + re.sub(r"[][*?\\]", r"\\\g<0>", inside),)
    return read_state(base, State(), Scope(HarnessSettings(ignore=ignore)))[0]
