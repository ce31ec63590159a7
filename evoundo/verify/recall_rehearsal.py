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
from evoundo.verify.recall import AgentUse, WorkloadRun, may_stay, recall_of
from evoundo.verify.runner import Runner, last_lines, needs_sandbox, not_tried
from evoundo.verify.workload_places import places_written

if TYPE_CHECKING:
    from evoundo.model.stranded import Stranded
    from evoundo.sandbox import Sandbox
    from evoundo.stranding import Moments

_NUMBERED = re.compile(r"[0-9a-f]*\d[0-9a-f]*")


@dataclass
class Recalled:
    """What the recalls show about one undo."""

    moments: Moments
    obstacles: list[Obstacle] = field(default_factory=list)  # later data that the agent would no longer read
    warnings: list[str] = field(default_factory=list)
    readable: list[tuple[AgentUse, Run]] = field(default_factory=list)  # writes that are read after the undo

    def clears(self, stranded: Stranded) -> bool:
        """Whether the agent has shown that it does not need this data, or still finds it."""
        return all(map(self._is_shown, [*map(address.join, stranded.files)] or [stranded.address]))

    def keeps(self, conflicts: Sequence[Obstacle]) -> bool:
        """Whether the undo may go ahead and leave what stands at these conflicts, as it did when it was verified."""
        is_shown = all(self._is_shown(conflict.address) for conflict in conflicts)
        change, uses = Change(self.moments.before, self.moments.after), {use for use, _ in self.readable}
        can_write = (use.writes_beside(conflicts, self.moments.undone) for use in uses)
        return is_shown and may_stay(conflicts, change) and all(can_write)

    def _is_shown(self, place: str) -> bool:
        """A recall speaks only for the places to which its own workload writes."""
        path = address.split(place)[0]
        for _, run in self.readable:
            if any(address.within(place, own) for own in places_written(run.before, run.after) if own[-1] != "/"):
                return True
            new = (own for own in run.before.differing(run.after) if run.after.read(own) is not None)
            if any(own != path and _same_series(own, path, self.moments) for own in new):
                return True
        return False


def rehearse_recall(moments: Moments, undo: Callable[[State], State], *, policy: Policy, sandbox: Sandbox) -> Recalled:
    """`undo` makes of any state what it makes of `moments.now`. Nothing is run unless the policy has a recall."""
    recalled, runner = Recalled(moments), Runner(sandbox, policy)
    for probe in policy.probes:
        if recall_of(probe) and is_due(probe, Change(moments.now, moments.undone)):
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
            self._note_what_is_kept()
        elif now.succeeded:
            self._refuse(self._later_paths_read(now), "passes now and would fail after the undo", undone)
        elif not undone.succeeded:
            self._try_a_new_write()

    def _note_what_is_kept(self) -> None:
        """The agent has really written what the recall looks for. That counts if it did so after the change."""
        if self._use.finds_nothing(self._moments.before):
            # A second write of the same may be skipped, so the first one is made again too.
            runs = (self._use.write(state).tracked for state in (self._moments.now, self._moments.after))
            self._recalled.readable += [(self._use, run) for run in runs if run.succeeded]

    def _later_paths_read(self, now: Run) -> list[str]:
        since = Run(self._moments.after, now.before)
        return self._written_otherwise(self._use.read_among(self._moments.written, WorkloadRun(since, since)))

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
            self._recalled.readable.append((self._use, written.tracked))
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
