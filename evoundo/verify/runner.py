"""Runs the commands of one verification in the sandbox, and says why a run is no good."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from evoundo import planner
from evoundo.model.errors import MachineError
from evoundo.model.outside import HeldWrite, Outside, some_of
from evoundo.model.policy import Policy, Probe
from evoundo.model.run import Command, Reach, Run
from evoundo.model.scope import Scope
from evoundo.model.secrets import Secrets
from evoundo.model.state import Inode, State
from evoundo.model.verdict import Finding
from evoundo.probes.catalogue import command_for, run_in_process

if TYPE_CHECKING:
    from evoundo.sandbox import Sandbox

_SHOWN_LINES = 12


class Runner:
    def __init__(self, sandbox: Sandbox, policy: Policy) -> None:
        self._sandbox, self._timeout = sandbox, policy.verify.timeout
        self.scope = Scope(policy.harness)
        self.outside: list[Outside] = []  # what its runs have let out
        self.unserved: list[Finding] = []  # one for each run that could get no copy of a server
        self._images: dict[str, Inode | None] = {}
        self._held: Mapping[str, HeldWrite] = {}
        self._without_them: State | None = None

    def mutate(self, text: str, state: State, reach: Reach, echo: Callable[[str], None] | None = None) -> Run:
        """Runs the mutation. Kept from what it may use, it does something else, so that run is no evidence."""
        run = self._run(Command(text, self._timeout, echo=echo, reach=reach), state)
        if not run.withheld:
            return run
        message = f"The command was kept from {some_of(run.withheld)}, so what it would really do is not known."
        hint = "A dry run lets nothing out. To get a verdict, propose it for real."
        return replace(run, stopped=Finding("missing-evidence", "", message, hint=hint))

    def show(self, held: Mapping[str, HeldWrite], before: State) -> None:
        """From now on a probe or an undo sees the mutation's held writes, except in the state `before` it."""
        self._held, self._without_them = held, before

    def run(self, text: str, state: State, *, witness: State | None = None, reach: Reach = "hold") -> Run:
        """Runs a probe, a capture or an undo. What is held of its writes is thrown away."""
        return self.tracked(self.run_whole(text, state, witness=witness, reach=reach))

    def run_whole(self, text: str, state: State, *, witness: State | None = None, reach: Reach = "hold") -> Run:
        """As `run`, with its writes to ignored keys and tables."""
        held = {} if state is self._without_them else self._held
        return self._run(Command(text, self._timeout, witness, reach=reach, held=held, is_mutation=False), state)

    def run_next(self, text: str, earlier: Run, *, mutated: bool, reach: Reach = "hold") -> Run:
        """Runs a probe that sees all that an earlier one wrote: to ignored files and allowed folders too."""
        ignored = {
            path: inode
            for path, inode in earlier.untracked.items()
            if not (path.startswith("/") or ".git" in path.split("/") or self.scope.reserved(path))
        }
        held = {**(self._held if mutated else {}), **earlier.held}
        command = Command(text, self._timeout, reach=reach, held=held, is_mutation=False)
        return self._run(command, earlier.after.edit(ignored))

    def tracked(self, run: Run) -> Run:
        """The run without its writes to ignored keys and tables, which no law is about."""
        paths = run.before.differing(run.after)
        return replace(run, after=planner.with_ignored_from(run.after, run.before, paths, self.scope))

    def probe(self, probe: Probe, state: State, witness: State | None = None) -> Run:
        """One that only reads files needs a sandbox to see held writes. A log, which is a stranger's, gets one for
        its timeout and its own environment, where this machine has any."""
        if not (self._held or self.scope.settings.location.root):
            with suppress(MachineError):
                return self._check(probe, state, witness)
        run = None if self._held else run_in_process(probe, state, self.scope, witness)
        return run or self._check(probe, state, witness)

    def run_as_undone(self, probe: Probe) -> Run | None:
        """Runs a probe on the old harness with the held writes, which no undo takes back. None if there are none."""
        if not self._held or self._without_them is None:
            return None
        return self._run(self._check_command(probe, None, self._held), self._without_them)

    def loaded(self, state: State) -> State:
        """The state with an image of each live dataset that some command has opened, so that two states compare."""
        return state.load(self._images, self._images.get)

    def _check(self, probe: Probe, state: State, witness: State | None) -> Run:
        held = {} if state is self._without_them else self._held
        return self.tracked(self._run(self._check_command(probe, witness, held), state))

    def _check_command(self, probe: Probe, witness: State | None, held: Mapping[str, HeldWrite]) -> Command:
        text = command_for(probe)
        return Command(text, self._timeout, witness, reach="hold", held=held, is_mutation=False, is_check=True)

    def _run(self, command: Command, state: State) -> Run:
        run = self._sandbox.run(command, state)
        self.outside += run.outside
        self.unserved += [run.stopped] if run.stopped and run.unserved else []
        self._images |= {path: run.before.get(path) for path in state.differing(run.before)}
        return run


def not_tried(subject: str, *runs: Run) -> str | None:
    """A note for a probe that failed where a dry run kept it from an allowance. That says nothing about the change."""
    withheld = next((run.withheld for run in runs if run.withheld and not run.succeeded), None)
    return f"{subject} needs {some_of(withheld)}, which a dry run keeps it from." if withheld else None


def needs_sandbox(probe: Probe) -> str:
    return f"The {probe.role} {probe.name!r} was not run, since no sandbox works here. `evoundo doctor` says why."


def failure(run: Run, subject: str, hint: str = "") -> Finding | None:
    """Why the run did not end well, if it did not. `subject` starts a sentence: "The undo"."""
    if run.stopped or not run.exit_code:
        return run.stopped
    return Finding("failed", "", f"{subject} exited with status {run.exit_code}.", actual=last_lines(run), hint=hint)


def last_lines(run: Run) -> str | None:
    """Masked before the cut, since half of a private key would no longer be recognised."""
    return "\n".join(Secrets().mask(run.output).strip().splitlines()[-_SHOWN_LINES:]) or None
