"""Asks the policy's `recall` whether the agent would still read its later data after an undo."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.errors import NoSandbox
from evoundo.model.policy import Policy, Probe
from evoundo.model.run import Run
from evoundo.model.state import State
from evoundo.probes.memory_places import aimed
from evoundo.verify.checks import is_due, left_out_by
from evoundo.verify.noise import differences
from evoundo.verify.recall import AgentUse, WorkloadRun
from evoundo.verify.runner import Runner, last_lines, needs_sandbox, not_tried
from evoundo.verify.workload_places import places_written

if TYPE_CHECKING:
    from evoundo.model.stranded import Stranded
    from evoundo.sandbox import Sandbox
    from evoundo.stranding import Moments

_NUMBERED = re.compile(r"[0-9a-f]*\d[0-9a-f]*")


@dataclass(frozen=True, slots=True)
class _PassedRecall:
    use: AgentUse
    found: WorkloadRun  # the writes among which it finds what it looks for, also after the undo
    runs: Sequence[Run]  # of its workload

    def writes_like(self, place: str, moments: Moments) -> list[str]:
        """The place, if the workload writes there, or else the files that it writes of the same series."""
        path = address.split(place)[0]
        known = (own for run in self.runs for own in places_written(run.before, run.after) if own[-1] != "/")
        if any(address.within(place, own) for own in known):
            return [place]
        new = (own for run in self.runs for own in run.before.differing(run.after) if run.after.read(own) is not None)
        return [address.join(own) for own in new if own != path and _same_series(own, path, moments)]


@dataclass
class Recalled:
    """What the recalls show about one undo."""

    moments: Moments
    obstacles: list[Obstacle] = field(default_factory=list)  # later data that the agent would no longer read
    warnings: list[str] = field(default_factory=list)
    passed: list[_PassedRecall] = field(default_factory=list)

    def clears(self, stranded: Stranded) -> bool:
        """A recall speaks only for its workload's places, and against sure evidence only for those that it reads."""
        places = [*map(address.join, stranded.files)] or [stranded.address]
        return all(map(self._is_written, places)) and (not stranded.is_sure or self._is_needed(*places))

    def keeps(self, conflicts: Sequence[Obstacle]) -> bool:
        """Whether the undo may go ahead and leave what stands at these conflicts, as it did when it was verified."""
        change, undone = Change(self.moments.before, self.moments.after), self.moments.undone
        may_leave = (one.use.may_leave(conflicts, change, undone, self._is_needed) for one in self.passed)
        return all(self._is_written(conflict.address) for conflict in conflicts) and all(may_leave)

    def _is_written(self, place: str) -> bool:
        return any(one.writes_like(place, self.moments) for one in self.passed)

    def _is_needed(self, *places: str) -> bool:
        for one in self.passed:
            own = (own for place in places for own in one.writes_like(place, self.moments))
            if one.use.needs({*places, *own}, one.found):
                return True
        return False


def recalls_for(undo: Change, policy: Policy) -> list[Probe]:
    return [probe for probe in policy.probes if probe.recall and is_due(probe, undo)]


def rehearse_recall(moments: Moments, undo: Callable[[State], State], *, policy: Policy, sandbox: Sandbox) -> Recalled:
    """`undo` makes of any state what it makes of `moments.now`. Nothing is run unless the policy has a recall."""
    recalled, runner = Recalled(moments), Runner(sandbox, policy)
    for probe in recalls_for(Change(moments.now, moments.undone), policy):
        as_now, _ = aimed(probe, Change(moments.now, moments.now), policy)
        try:
            _RecallTrial(as_now, runner, undo, recalled).run()
        except NoSandbox:
            recalled.warnings += [needs_sandbox(probe)] * (not probe.offline)
    return recalled


class _RecallTrial:
    def __init__(self, probe: Probe, runner: Runner, undo: Callable[[State], State], recalled: Recalled) -> None:
        self._probe, self._runner, self._undo, self._recalled = probe, runner, undo, recalled
        self._use, self._moments = AgentUse(probe, runner), recalled.moments
        self._subject = f"recall of the workload {probe.name!r}"

    def run(self) -> None:
        if self._probe.offline:  # it looks for its own note, which the agent has never written
            if self._moments.written:
                self._try_a_new_write()
            return
        now, undone = self._use.recall(self._moments.now), self._use.recall(self._moments.undone)
        if now.succeeded and undone.succeeded:
            self._note_what_is_kept(now)
        elif now.succeeded:
            read = self._written_otherwise(self._use.read_among(self._moments.written, self._since(now)))
            self._refuse(read, "passes now and would fail after the undo", undone)
        elif not undone.succeeded:
            self._try_a_new_write()

    def _note_what_is_kept(self, now: Run) -> None:
        """The agent has really written what the recall looks for. That counts if it did so after the change."""
        if self._use.finds_nothing(self._moments.before):
            # A second write of the same may be skipped, so the first one is made again too.
            runs = (self._use.write(state).tracked for state in (self._moments.now, self._moments.after))
            self._recalled.passed.append(_PassedRecall(self._use, self._since(now), [r for r in runs if r.succeeded]))

    def _since(self, now: Run) -> WorkloadRun:
        """All that the agent has written since the change, as one run."""
        return WorkloadRun(since := Run(self._moments.after, now.before), since)

    def _try_a_new_write(self) -> None:
        """The workload's write stands for the later data that lies where it goes. Without such data it is no matter."""
        written = self._use.write(self._moments.now)
        if not written.tracked.succeeded:
            self._shows_nothing("the workload fails as things are", written.tracked)
            return
        later = {path: self._later_like(path) for path in written.paths}
        if not any(later.values()) or left_out_by(written.tracked):
            return
        if not (now := self._use.recall_after(written)).succeeded:
            self._shows_nothing("it fails as things are", now)
        elif (undone := self._use.recall_after(written, self._undo(written.tracked.after))).succeeded:
            self._recalled.passed.append(_PassedRecall(self._use, written, [written.tracked]))
        elif not (control := self._use.recall_after(self._use.write(self._moments.undone))).succeeded:
            self._shows_nothing("it fails without the change", control)
        elif read := self._use.read_among([path for path in later if later[path]], written):
            places = [p if later[p] == [p] else posixpath.dirname(p) or p for p in self._written_otherwise(read)]
            self._refuse(places, "finds what the workload writes now, and would not after the undo", undone)

    def _written_otherwise(self, paths: list[str]) -> list[str]:
        """Of several stores that the recall reads, those to which the old agent would not have written the same."""
        if len(paths) < 2:
            return paths
        moments = self._moments
        first, real, second = (self._use.write(one).tracked for one in (moments.undone, moments.now, moments.undone))
        sides = map(self._runner.loaded, (first.before, first.after, second.after, self._undo(real.after)))
        odd = {address.split(found.address)[0] for found in differences(*sides)}
        return [path for path in paths if path in odd] or paths

    def _later_like(self, own: str) -> list[str]:
        """A workload that makes a new file may do so for each note, so the later files beside it count too."""
        written = self._moments.written
        if own in self._moments.now:
            return [own] * (own in written) or [path for path in written if _same_series(own, path, self._moments)]
        return [path for path in written if _is_beside(own, path) or _same_series(own, path, self._moments)]

    def _refuse(self, paths: Sequence[str], how: str, undone: Run) -> None:
        if undone.stopped and self._probe.offline:
            return
        if note := not_tried(f"The {self._subject}", undone):
            self._recalled.warnings.append(note)
            return
        how += f" ({undone.stopped.message.removesuffix('.')})" if undone.stopped else ""
        reason = f"holds later data that the agent reads. The {self._subject} {how}."
        self._recalled.obstacles += [
            Obstacle(address.join(path), reason, now=last_lines(undone)) for path in dict.fromkeys(paths)
        ] or [Obstacle(self._probe.name, f"has a recall that {how}.", now=last_lines(undone))]

    def _shows_nothing(self, why: str, run: Run) -> None:
        if self._probe.is_optional:
            return
        note = not_tried(f"The workload {self._probe.name!r}", run)
        self._recalled.warnings.append(note or f"The {self._subject} shows nothing about this undo: {why}.")


def _same_series(own: str, other: str, moments: Moments) -> bool:
    """Whether the names differ only by a date or an id, or both are notes in a folder that came with the change."""
    if _NUMBERED.sub("0", own) == _NUMBERED.sub("0", other):
        return True
    return own not in moments.now and _is_beside(own, other) and posixpath.dirname(own) not in moments.before


def _is_beside(own: str, other: str) -> bool:
    folder = posixpath.dirname(own)
    return bool(folder) and folder == posixpath.dirname(other) and own.endswith(posixpath.splitext(other)[1])
