"""The loop. An order is saved before it is carried out, and carrying it out again finds what it has already done."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

from evoundo.evolution.client import KEY_VARIABLE, BudgetSpent, Client, Endpoint
from evoundo.evolution.environment import secret_variables
from evoundo.evolution.evolve import workers
from evoundo.evolution.evolve.controllers import Controller, by_model, by_rules, uncontrolled
from evoundo.evolution.evolve.evaluator import measure
from evoundo.evolution.evolve.orders import Order
from evoundo.evolution.evolve.packet import Packet, outcome_of, result_of
from evoundo.evolution.evolve.progress import (
    Evaluation,
    Limits,
    Measurement,
    Progress,
    SavedRound,
    Task,
    only_run,
    resumable,
    save,
)
from evoundo.evolution.evolve.protection import evaluator_files
from evoundo.guard.commit import commit_or_record
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import judge
from evoundo.guard.selection import Selection
from evoundo.guard.undo import undo
from evoundo.model.author import Author
from evoundo.model.errors import Conflict, InputError
from evoundo.model.policy import NotifySettings
from evoundo.model.scope import Scope
from evoundo.model.text import plural

Ending = Literal["stopped", "worker quit", "out of rounds", "out of budget", "stalled"]

_PATIENCE = 8  # orders in a row that give the worker no round
_WAYS_ON = {
    "stopped": "Add --restart for a new run.",
    "worker quit": "Add --restart for a new run.",
    "out of rounds": "Raise --rounds to go on.",
    "out of budget": "Raise --max-calls or --max-tokens to go on.",
    "stalled": "Give the command again to go on, or --restart with another controller.",
}


@dataclass(frozen=True, slots=True)
class Result:
    reading: Evaluation  # of the evaluator, on the harness as the run left it
    ending: Ending
    progress: Progress
    advice: str = ""

    @property
    def success(self) -> bool:
        return self.reading.passed

    @property
    def cost(self) -> dict[str, int]:
        progress = self.progress
        evaluations = sum(step.measurement is not None for step in progress.steps)
        counts = {"rounds": progress.count("advance"), "evaluations": evaluations, "undos": progress.count("undo")}
        return counts | {"refused": progress.count("refused"), **asdict(progress.usage)}

    @property
    def summary(self) -> str:
        costs = ", ".join(plural(self.cost[f"{noun}s"], noun) for noun in ("round", "evaluation", "undo", "token"))
        if self.success:
            return f"The goal is met: {self.ending} after {costs}."
        return f"The goal is not met: {self.ending} after {costs}. {_WAYS_ON[self.ending]} {self.advice}".rstrip()

    def to_json(self) -> dict[str, Any]:
        steps = [{"action": step.action, **asdict(step)} for step in self.progress.steps]
        names = {"id": self.progress.id, "session": self.progress.session}
        return {**names, "success": self.success, "ending": self.ending, **self.cost, "steps": steps}


def evolve(
    harness: OpenHarness,
    task: Task,
    limits: Limits,
    *,
    endpoint: Endpoint | None = None,
    restart: bool = False,
    on_step: Callable[[SavedRound], None] = lambda step: None,
    controller: Controller | None = None,
) -> Result:
    """Starts the task, or resumes it. `controller` takes the place of the one that the task names."""
    with only_run(harness), ExitStack() as stack:
        progress = (None if restart else resumable(harness, task)) or _begin(harness, task)
        client = stack.enter_context(Client(endpoint, progress.usage)) if endpoint else None
        if controller is None and client and task.controller == "model":
            controller = by_model(client)
        controller = controller or {"none": uncontrolled, "rules": by_rules}[task.controller]
        return _Loop(harness, task, limits, progress, controller, client, on_step).run()


def _begin(harness: OpenHarness, task: Task) -> Progress:
    protected = [*evaluator_files(task.evaluator, harness.root), *task.protect]
    with harness.live.locked(harness.scope):
        return Progress(task.digest, harness.store.newest_id(), protected)


@dataclass
class _Loop:
    harness: OpenHarness
    task: Task
    limits: Limits
    progress: Progress
    controller: Controller
    client: Client | None
    on_step: Callable[[SavedRound], None]

    def run(self) -> Result:
        inherited = len(self.progress.steps)
        try:
            ending = self._steer()
        except BudgetSpent:
            ending = "out of budget"
        finally:
            if self.client and self.client.usage != self.progress.usage:
                self._save()
        if not (fresh := self._packet().fresh):
            # An order that could not be paid for stays pending, for the run that resumes.
            step = self._measured(Order("verify", "The run ends."), fresh := self._measure())
            self._record(step, pending=self.progress.pending)
        elif not any(step.measurement is fresh for step in self.progress.steps[inherited:]):
            # Since it was saved, a dataset, an ignored file or an evaluator outside may have moved with no entry.
            fresh = self._measure()
        return Result(fresh.evaluator, ending, self.progress, self.client.advice if self.client else "")

    def _steer(self) -> Ending:
        progress, idle = self.progress, 0
        while not progress.ended:
            packet = self._packet()
            if not progress.pending:
                if idle >= _PATIENCE:
                    return "stalled"
                order = packet.secrets.masked(self.controller(packet))
                if objection := packet.objection(order):
                    self._record(SavedRound(self._number, order, objection, refused=True))
                    idle += 1
                    continue
                if order.action == "advance" and not packet.rounds_left:
                    return "out of rounds"
                progress.pending = order
                self._save()
            idle = 0 if progress.pending.action == "advance" else idle + 1
            self._record(self._execute(progress.pending, packet))
        return "worker quit" if self.task.controller == "none" else "stopped"

    def _execute(self, order: Order, packet: Packet) -> SavedRound:
        if order.action == "advance":
            return self._advance(order, packet)
        return {"verify": self._verify, "undo": self._undo, "stop": self._stop}[order.action](order)

    def _advance(self, order: Order, packet: Packet) -> SavedRound:
        tag = f"evolve {self.progress.id} round {self.progress.count('advance') + 1}"
        landed = next((entry for entry in packet.entries if entry.message.partition(":")[0] == tag), None)
        if landed:
            findings = landed.verdict.findings if landed.verdict else ()
            return SavedRound(self._number, order, outcome_of(landed, findings), entry=landed.id)
        harness, brief = self.harness, packet.for_worker(order.instruction)
        scan = harness.look()
        if self.task.worker is not None:
            round = self.progress.count("advance") + 1
            work = workers.run_command(harness, scan, self.task.worker, brief, round, self.limits.timeout)
        else:
            assert self.client, "a task without a worker's command needs an endpoint"
            work = workers.ask_model(harness, scan, self.client, brief, packet, self._withheld)
        self.progress.claims_done = work.claims_done
        if work.proposal is None:
            outcome = (
                f"The worker's answer cannot be used. {work.fault}" if work.fault else "The harness was not changed."
            )
            return SavedRound(self._number, order, outcome)
        self._save()
        proposal = replace(work.proposal, message=f"{tag}: {work.proposal.message}".removesuffix(": "))
        verification = judge(harness, scan, proposal, observed=work.observed)
        if verification.verdict.decision == "rejected":  # an everyday part of the search, which the run reports itself
            harness.policy = replace(harness.policy, notify=NotifySettings())
        verdict = commit_or_record(harness, scan, proposal, [verification])[0]
        return SavedRound(self._number, order, outcome_of(verdict, verdict.findings), entry=verdict.id)

    def _verify(self, order: Order) -> SavedRound:
        return self._measured(order, self._measure())

    def _measure(self) -> Measurement:
        secrets = self._packet().secrets
        return measure(self.harness, f"v{self._number}", self.task.evaluator, self.limits.timeout, secrets)

    def _measured(self, order: Order, measurement: Measurement) -> SavedRound:
        return SavedRound(
            self._number, order, f"{result_of(measurement.evaluator).capitalize()}.", measurement=measurement
        )

    def _undo(self, order: Order) -> SavedRound:
        """Undoing an entry again changes nothing, and names the undo that there is."""
        try:
            undone = undo(self.harness, Selection([order.entry]))
        except (Conflict, InputError) as error:
            obstacles = "; ".join(map(str, error.conflicts[:3])) if isinstance(error, Conflict) else error.message
            return SavedRound(self._number, order, f"{order.entry} cannot be undone: {obstacles}.", refused=True)
        doubts = "".join(f" {one.as_warning()}" for one in undone.stranded[:3])
        return SavedRound(self._number, order, f"{order.entry} is undone.{doubts}", entry=undone.id)

    def _stop(self, order: Order) -> SavedRound:
        """The pass must repeat: the evaluator may be flaky, and datasets and ignored files move with no entry."""
        step = self._verify(order)
        if step.measurement and step.measurement.evaluator.passed and step.measurement.state == self._packet().state:
            return step
        return replace(step, outcome="The pass did not hold when the evaluator was run again.", refused=True)

    def _record(self, step: SavedRound, pending: Order | None = None) -> None:
        progress = self.progress
        progress.steps.append(step)
        progress.pending = pending
        progress.ended |= step.action == "stop" or (self.task.controller == "none" and progress.claims_done)
        self._save()
        self.on_step(step)

    def _save(self) -> None:
        if self.client:
            self.progress.usage = self.client.usage
        save(self.harness, self.progress)

    def _packet(self) -> Packet:
        """Reads the policy afresh, since a run is long, and adds the evaluator's files to what it protects."""
        author = Author("evolve", self.progress.session)
        self.harness = harness = OpenHarness(self.harness.root, self.harness.live, author=author)
        settings = harness.policy.harness
        settings = replace(settings, protect=(*settings.protect, *self.progress.protected))
        harness.policy, harness.scope = replace(harness.policy, harness=settings), Scope(settings)
        return Packet.gather(harness, self.task.goal, self.limits, self.progress, self._withheld)

    @cached_property
    def _withheld(self) -> dict[str, str]:
        return secret_variables(self.client.endpoint.key_variable if self.client else KEY_VARIABLE)

    @property
    def _number(self) -> int:
        return len(self.progress.steps) + 1
