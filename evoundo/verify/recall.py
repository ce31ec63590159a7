"""Runs a workload and its `recall`, which says whether the agent can read back what the workload wrote."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.policy import Probe
from evoundo.model.run import Reach, Run
from evoundo.model.state import Folder, Image, State
from evoundo.probes.catalogue import command_for
from evoundo.resources.table import DATASETS
from evoundo.verify.gains import gains
from evoundo.verify.runner import Runner
from evoundo.verify.workload_places import places_written

_MOST_SUSPECTS = 6  # each costs one run of the recall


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
        self.recall_text, self._command, self._runner = probe.recall, command_for(probe), runner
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

    def needs(self, places: Iterable[str], written: WorkloadRun) -> bool:
        """Whether the recall fails without what was written to these files and tables. A log is not needed."""
        before, state = written.tracked.before, written.tracked.after
        for path, inner in map(address.split, places):
            inode = before.get(path)
            if inner and isinstance(new := state.get(path), Image):
                old = self._runner.loaded(before).get(path)
                earlier, table = old.content if isinstance(old, Image) else None, inner.partition("/")[0]
                content, _ = DATASETS[new.kind].merger.without_later_rows(path, earlier, new.content, [table])
                inode = replace(new, content=content)
            state = state.edit({path: inode})
        return state != written.tracked.after and not self.recall_after(written, state).succeeded

    def read_among(self, paths: Sequence[str], written: WorkloadRun) -> list[str]:
        """Those of the written paths that the recall needs."""
        if not self.needs(map(address.join, paths), written):
            return []
        suspects = paths[:_MOST_SUSPECTS] if len(paths) > 1 else ()
        return [path for path in suspects if self.needs([address.join(path)], written)] or list(paths)

    def may_leave(
        self, conflicts: Sequence[Obstacle], change: Change, undone: State, is_needed: Callable[[str], bool]
    ) -> bool:
        """Whether the old agent can work beside what an undo leaves standing, and uses nothing of the change in it.

        The gate and the undo both ask this. `is_needed` says whether the recall reads the later writes at a place.
        """
        if not may_stay(conflicts, change):
            return False
        filled = [place for place, _ in gains(change.before, change.after)]
        with_content = [one.address for one in conflicts if any(address.within(p, one.address) for p in filled)]
        # A file or a table is in nobody's way. A column or a key may stop the old agent.
        if not (with_content or any("/" in address.split(one.address)[1] for one in conflicts)):
            return True
        run = self.write(undone).tracked
        used = list(places_written(self._runner.loaded(run.before), run.after)) if with_content else []
        return run.succeeded and not any(
            any(address.within(own, place) for own in used) or is_needed(place) for place in with_content
        )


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
