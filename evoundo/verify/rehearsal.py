"""What an undo would break: the last question before it is committed.

It may bring back a fault that its mutation mended. Otherwise a repair could be accepted and never taken back.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.policy import Policy
from evoundo.model.state import Dataset, State
from evoundo.resources.files.formats.syntax import syntax_error
from evoundo.verify.checks import run_checks, unparsable
from evoundo.verify.runner import Runner

if TYPE_CHECKING:
    from evoundo.sandbox import Sandbox


@dataclass
class Rehearsal:
    obstacles: list[Obstacle] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    may_force: bool = True  # False if a file would be left unparsable that no mutation found so


def rehearse(
    undo: Change,
    undone: Sequence[Change],
    mended_checks: Collection[str],
    *,
    policy: Policy,
    sandbox: Sandbox,
    given: Collection[str] = (),
) -> Rehearsal:
    """`undone` are the changes that it takes back, newest first. The oldest found `mended_checks` failing.

    `given` are files that a person wrote for it.
    """
    rehearsal = Rehearsal()
    for path, error in dict([*_unparsable_of(given, undo, undone), *unparsable(undo, policy)]).items():
        _judge_syntax(rehearsal, path, error, undo, undone)
    checked = run_checks(undo, policy, Runner(sandbox, policy), scored=False)
    rehearsal.warnings += checked.left_out
    for fault in checked.faults:
        if fault.probe not in mended_checks:
            rehearsal.obstacles.append(fault.obstacle())
        elif _same_files(undo.before, undone[-1].after) or _same_files(undo.after, undone[-1].before):
            rehearsal.warnings.append(f"The check {fault.probe!r} fails without the change, as its verdict said.")
        else:  # later work may rest on the repair
            rehearsal.obstacles.append(fault.obstacle("It failed without the change when that was verified."))
    rehearsal.warnings = list(dict.fromkeys(rehearsal.warnings))
    return rehearsal


def _unparsable_of(given: Collection[str], undo: Change, undone: Sequence[Change]) -> Iterator[tuple[str, str]]:
    """Such a file must parse also where the present one is gone, moved or broken, unless no version of it ever did."""
    for path in given:
        now, result = undo.before.read(path), undo.after.read(path)
        versions = [*_as_found(path, undo, undone), *([] if now is None else [now])]
        never_did = versions and all(syntax_error(path, version) for version in versions)
        if result is not None and not never_did and (error := syntax_error(path, result)):
            yield path, error


def _judge_syntax(rehearsal: Rehearsal, path: str, error: str, undo: Change, undone: Sequence[Change]) -> None:
    result = undo.after.read(path)
    assert result is not None
    found = list(_as_found(path, undo, undone))
    if any(not syntax_error(path, result, was=old) for old in found):
        return  # it has the dialect that it had
    if result in found:
        rehearsal.warnings.append(f"{address.join(path)} does not parse, as it did not before the change ({error}).")
        return
    rehearsal.obstacles.append(Obstacle(address.join(path), f"would no longer parse after the undo ({error})"))
    rehearsal.may_force &= any(syntax_error(path, old) for old in found)


def _as_found(path: str, undo: Change, undone: Sequence[Change]) -> Iterator[bytes]:
    """What the file held before each change. One that has moved since is any of theirs that is gone now."""
    for change in undone:
        paths = [path] if path in change.paths else (p for p in change.paths if p not in undo.before)
        yield from (old for old in map(change.before.read, paths) if old is not None)


def _same_files(one: State, other: State) -> bool:
    """The journal cannot tell what was written to a dataset."""
    return all(isinstance(state.get(path), Dataset) for path in one.differing(other) for state in (one, other))
