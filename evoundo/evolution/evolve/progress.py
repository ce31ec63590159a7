"""What a run is for and what it has done, saved in the store before and after each step so that it can resume."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from filelock import FileLock, Timeout

from evoundo.evolution.client import Usage
from evoundo.evolution.evolve.orders import Order
from evoundo.guard.harness import OpenHarness
from evoundo.guard.results import RUN_FILE
from evoundo.model.errors import InputError
from evoundo.model.proposal import MAX_COMMAND
from evoundo.store import disk

FORMAT_VERSION = 1
_RESTART = "Add --restart to start a new run. The journal keeps what the old one changed."


@dataclass(frozen=True, slots=True)
class Task:
    goal: str
    evaluator: str
    worker: str | None = None  # shell text; None is the model
    controller: Literal["none", "rules", "model"] = "rules"
    protect: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, text in {"goal": self.goal, "evaluator": self.evaluator, "worker": self.worker}.items():
            if text is not None and not (text.strip() and len(text.encode(errors="replace")) <= MAX_COMMAND):
                raise InputError(f"The {name} is blank or longer than {MAX_COMMAND} bytes.", f"Give another --{name}.")

    @property
    def digest(self) -> str:
        """A command may hold a key, so only this is saved."""
        return hashlib.sha256(json.dumps(asdict(self)).encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Limits:
    """A run may resume with other limits."""

    rounds: int = 10
    packet_tokens: int = 2000
    timeout: float = 600


@dataclass(frozen=True, slots=True)
class Evaluation:
    """One run of the evaluator or of a check. The output is masked."""

    probe: str
    passed: bool
    score: float | None
    failing: tuple[str, ...]  # the lines that hold failing values, which are never cut
    output: str  # the other lines


@dataclass(frozen=True, slots=True)
class Measurement:
    id: str
    state: str | None  # the newest entry that had changed the harness by then
    evaluator: Evaluation
    checks: tuple[Evaluation, ...] = ()


@dataclass(frozen=True, slots=True)
class SavedRound:
    number: int
    order: Order
    outcome: str  # in the guard's words, never the worker's
    refused: bool = False
    entry: str | None = None  # what it added to the journal
    measurement: Measurement | None = None

    @property
    def action(self) -> str:
        return "refused" if self.refused else self.order.action


@dataclass(slots=True)
class Progress:
    task: str
    since: str | None  # the last entry before the run
    protected: list[str]  # the evaluator's files, found before the worker could move any
    id: str = field(default_factory=lambda: os.urandom(4).hex())
    steps: list[SavedRound] = field(default_factory=list)
    pending: Order | None = None  # decided, and perhaps carried out, but not yet a step
    claims_done: bool = False  # only a run without a controller looks at this
    usage: Usage = field(default_factory=Usage)
    ended: bool = False

    @property
    def session(self) -> str:
        return f"evolve-{self.id}"

    def count(self, action: str) -> int:
        return sum(step.action == action for step in self.steps)


@contextmanager
def only_run(harness: OpenHarness) -> Iterator[None]:
    lock = FileLock(path := harness.store.folder / "evolve.lock", timeout=0, mode=0o600)
    try:
        lock.acquire()
    except Timeout:
        raise InputError("Another `evoundo evolve` is at work on this harness.", "Wait for it, or end it.") from None
    try:
        disk.hand_over(path, harness.store.folder)
        yield
    finally:
        lock.release()


def save(harness: OpenHarness, progress: Progress) -> None:
    """Under the store's lock, since whoever takes that clears away unfinished drafts."""
    data = json.dumps({"version": FORMAT_VERSION, **asdict(progress)}).encode()
    with harness.live.locked(harness.scope):
        disk.replace_file(harness.store.folder / RUN_FILE, data)


def resumable(harness: OpenHarness, task: Task) -> Progress | None:
    """The saved run, if it is of this task. An unfinished run of another task is never dropped unasked."""
    path = harness.store.folder / RUN_FILE
    try:
        data = json.loads(path.read_bytes())
        if (version := data.pop("version")) != FORMAT_VERSION:
            message = f"The saved run has format version {version!r}; this release reads version {FORMAT_VERSION}."
            raise InputError(message, f"Upgrade EvoUndo. Or: {_RESTART}")
        nested = {
            "steps": [_step(step) for step in data["steps"]],
            "pending": data["pending"] and Order.from_json(data["pending"]),
            "usage": Usage(**data["usage"]),
        }
        progress = Progress(**data | nested)
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"The saved run in {path} is damaged.", _RESTART) from None
    if progress.task != task.digest and not progress.ended:
        message = "An unfinished run has another goal, evaluator, worker, controller or --protect."
        raise InputError(message, f"Give the same ones to resume it. Or: {_RESTART}")
    return progress if progress.task == task.digest else None


def _step(data: dict[str, Any]) -> SavedRound:
    if found := data["measurement"]:
        evaluator, *checks = (
            Evaluation(
                reading["probe"], reading["passed"], reading["score"], tuple(reading["failing"]), reading["output"]
            )
            for reading in (found["evaluator"], *found["checks"])
        )
        found = Measurement(found["id"], found["state"], evaluator, tuple(checks))
    nested: dict[str, Any] = {"order": Order.from_json(data["order"]), "measurement": found}
    return SavedRound(**data | nested)
