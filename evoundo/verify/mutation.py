"""Makes the mutation happen, away from the live harness: once on the real state, then again in a few others."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping

from evoundo import planner
from evoundo.git.paths import set_aside
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.errors import Conflict
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.scope import Scope, is_noise
from evoundo.model.state import Folder, State, parents
from evoundo.model.verdict import Finding
from evoundo.resources.inodes import with_files
from evoundo.verify.runner import Runner


def first_run(
    proposal: Proposal, state: State, scope: Scope, runner: Runner, echo: Callable[[str], None] | None
) -> Run:
    if proposal.run is not None:
        return runner.mutate(proposal.run, state, "hold", echo)
    if obstacle := next(_not_folders(proposal.after or {}, state), None):
        return Run(state, state, stopped=obstacle)
    try:
        after = with_files(state, proposal.after or {})
        after = after if proposal.patch is None else planner.apply_patch(state, proposal.patch)
    except Conflict as conflict:
        first = conflict.conflicts[0]
        message, hint = f"The patch does not apply: it {first.reason}.", "Make it again from the harness as it is now."
        return Run(state, state, stopped=Finding("stale", first.address, message, first.before, first.now, hint))
    named = [*Change(state, after).paths, *(proposal.after or ())]
    above = scope.above_nested(path for path in named if path in after)
    named = [path for path in named if path not in above]
    untracked = {p: after.get(p) for p in named if not scope.tracked(p, isinstance(after.get(p), Folder))}
    after = after.edit({path: state.get(path) for path in untracked})
    after, untracked = set_aside(state, after, untracked)
    return Run(state, after, untracked={path: inode for path, inode in untracked.items() if not is_noise(path)})


def _not_folders(files: Mapping[str, bytes | None], state: State) -> Iterator[Finding]:
    """A path below a link or a file would put a folder in its place, which nobody asked for."""
    for path in files:
        for folder in parents(path):
            if folder not in files and not isinstance(state.get(folder), Folder | None):
                message = f"{address.join(folder)} is a link or a file, so nothing can be written below it."
                yield Finding("failed", address.join(path), message, hint="Give the file's real path in the harness.")


class Reruns:
    """The budget for running the command again. A state is run at most once, however many undos are tried in it."""

    def __init__(self, command: str | None, budget: int, runner: Runner) -> None:
        self._command, self._runner = command or "", runner
        self._left = budget if command else 0
        self._runs: dict[Hashable, Run] = {}
        self.cut_short: Finding | None = None

    def available(self, name: Hashable) -> bool:
        return name in self._runs or self._left > 0

    def run(self, name: Hashable, state: State) -> Run:
        if name not in self._runs:
            # The state is made up, so nothing may leave it. A command that hangs would hang each time.
            run = self._runs[name] = self._runner.tracked(self._runner.mutate(self._command, state, "none"))
            self.cut_short = None if run.unserved else run.stopped
            self._left = 0 if run.allowances or self.cut_short else self._left - 1
        return self._runs[name]
