"""Runs a workload and its `recall`, which says whether the agent can read back what the workload wrote."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.policy import Probe
from evoundo.model.run import Reach, Run
from evoundo.model.state import Folder, State
from evoundo.probes.catalogue import command_for
from evoundo.verify.runner import Runner

_MOST_SUSPECTS = 6  # each costs one run of the recall


def recall_of(probe: Probe) -> str:
    return probe.recall


@dataclass(frozen=True, slots=True)
class WorkloadRun:
    """One run of a workload. The laws are about its `tracked` writes, but the agent reads back the others too."""

    tracked: Run
    whole: Run
    mutated: bool = True  # if not, it is a control, and sees none of the mutation's held writes

    @property
    def paths(self) -> list[str]:
        """The files and datasets that it wrote."""
        before, after = self.tracked.before, self.tracked.after
        return [path for path in before.differing(after) if not isinstance(after.get(path), Folder | None)]


class AgentUse:
    """The two commands of one workload, on private copies."""

    def __init__(self, probe: Probe, runner: Runner) -> None:
        self.recall_text, self._command, self._runner = recall_of(probe), command_for(probe), runner
        self._reach: Reach = "none" if probe.offline else "hold"

    def write(self, state: State, *, mutated: bool = True) -> WorkloadRun:
        run = self._runner.run_whole(self._command, state, reach=self._reach)
        return WorkloadRun(self._runner.tracked(run), run, mutated)

    def recall(self, state: State) -> Run:
        return self._runner.run(self.recall_text, state, reach=self._reach)

    def finds_nothing(self, state: State) -> bool:
        """Whether the recall fails there by its own word, and not for want of time."""
        run = self.recall(state)
        return not (run.succeeded or run.stopped)

    def recall_after(self, written: WorkloadRun, state: State | None = None) -> Run:
        """In the state that the workload left, or in one that an undo has made of it."""
        run, scope = written.whole, self._runner.scope
        if state is not None:  # no undo touches what is ignored
            run = replace(
                run, after=planner.with_ignored_from(state, run.after, run.before.differing(run.after), scope)
            )
        return self._runner.run_next(self.recall_text, run, mutated=written.mutated, reach=self._reach)

    def writes_beside(self, left: Iterable[Obstacle], state: State) -> bool:
        """A file or a table that an undo has left is in nobody's way. A column or a key may stop the old agent."""
        return not any("/" in address.split(one.address)[1] for one in left) or self.write(state).tracked.succeeded

    def read_among(self, paths: Sequence[str], written: WorkloadRun) -> list[str]:
        """Those of the written paths without which the recall fails. A log or a cache is not among them."""

        def needs(some: Iterable[str]) -> bool:
            unwritten = written.tracked.after.edit({path: written.tracked.before.get(path) for path in some})
            return not self.recall_after(written, unwritten).succeeded

        if not (paths and needs(paths)):
            return []
        return [path for path in paths[:_MOST_SUSPECTS] if len(paths) > 1 and needs([path])] or list(paths)


def may_stay(conflicts: Sequence[Obstacle], change: Change) -> bool:
    """Whether each conflict is a write to something that the change only added, such as a new log.

    An undo can leave that standing, if a recall shows that the agent still reads its data.
    """
    effects = planner.effects(change)
    created = [effect.address for effect in effects if effect.change == "created"]
    if not all(any(address.within(conflict.address, place) for place in created) for conflict in conflicts):
        return False
    # Where the change also removed a file of data, the new one may hold a copy, which the undo would double.
    gone = (address.split(e.source or e.address) for e in effects if e.change in ("deleted", "moved"))
    return all(place or address.is_code(path) for path, place in gone)
