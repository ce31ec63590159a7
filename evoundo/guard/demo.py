"""A short tour: real proposals to a small working agent, each judged as any other would be."""

from __future__ import annotations

import shlex
import subprocess
import sys
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evoundo.guard.guard import Guard
from evoundo.model.errors import Conflict, MachineError
from evoundo.model.policy import POLICY_FILE, SandboxSettings
from evoundo.model.verdict import Undone, Verdict
from evoundo.mutations.examples import files_of
from evoundo.sandbox import chosen

_AGENT, _CONFIG = "operator", "config.yaml"
_POLICY = f'[harness]\nreview = ["{_CONFIG}#/model"]\n[mirror]\nenabled = false\n[verify]\nstates = 20\nreruns = 6\n'
_PYTHON = f'"$(command -v {shlex.quote(sys.executable)} || echo python3)"'
_CALL = f"""{_PYTHON} -S -c 'import socket; socket.socket().connect(("127.0.0.1", 47613))' 2>/dev/null"""

# What is said about each proposal, the decision that this takes for granted, and the proposal.
_PROPOSALS: list[tuple[str, str, dict[str, Any]]] = [
    (
        "The agent raises its retries from 3 to 5.",
        "accepted",
        {"message": "raise retries", "run": f"sed -i 's/^retries: [0-9]*$/retries: 5/' {_CONFIG}"},
    ),
    (
        "It raises its timeout, and brings its own undo: put a copy of the file back.",
        "accepted",
        {
            "message": "wait longer",
            "run": f"sed -i 's/^timeout: [0-9]*$/timeout: 90/' {_CONFIG}",
            "capture": f'cp {_CONFIG} "$EVOUNDO_WITNESS/"',
            "undo": f'cp "$EVOUNDO_WITNESS/{_CONFIG}" .',
        },
    ),
    (
        "It adds a tool, announces it to a server, and hides the error.",
        "rejected",
        {"message": "add a tool", "run": f"echo uptime > tools/uptime.sh; {_CALL} || true"},
    ),
]

# For a machine with no sandbox. The agent hands in its config, in which it has replaced one text by another.
_EDITS: list[tuple[str, str, str, tuple[str, str]]] = [
    ("The agent raises its retries from 3 to 5.", "accepted", "raise retries", ("retries: 3", "retries: 5")),
    ("It renames its author, and breaks the file.", "rejected", "rename", ("author: ", "author: [")),
    ("It changes its model, which is under review.", "held", "a larger model", ("name: small", "name: large")),
]


_WEEK = [
    "Monday: the queue backed up at nine",
    "Tuesday: renewed the gateway's certificate",
    "Wednesday: the disk alert was a false alarm",
    "Thursday: rolled back the search release",
    "Friday: backups now take forty minutes",
    "Saturday: no pages",
    "Sunday: rotated the logs",
]


@dataclass(frozen=True, slots=True)
class DemoStep:
    caption: str
    result: Verdict | Undone | Conflict
    remark: str = ""  # what the agent's folder shows afterwards
    goes_on: bool = False  # it belongs to the step before it


def has_sandbox() -> bool:
    return chosen(SandboxSettings()) is not None


def demo_steps(*, run_commands: bool) -> Generator[DemoStep, None, None]:
    """Each comes as soon as it has happened. The agent's folder is removed when the iterator ends or is closed."""
    with TemporaryDirectory(prefix="evoundo-demo-") as folder:
        root = Path(folder)
        for name, data in {**files_of(_AGENT), POLICY_FILE: _POLICY.encode()}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(data)
        guard, ids = Guard.init(root), []
        for caption, decision, proposal in _PROPOSALS if run_commands else _file_proposals(root):
            verdict = guard.propose(**proposal)
            yield DemoStep(caption, verdict)
            _expect(verdict.decision == decision, f"this change should have been {decision}")
            ids.append(verdict.id)
        config = root / _CONFIG
        config.write_bytes(config.read_bytes().replace(b"author: operator", b"author: night-shift"))
        undone = guard.undo(ids[0])
        lines = config.read_text("utf-8").splitlines()
        settings = ", ".join(line for line in lines if line.startswith(("retries", "timeout", "author")))
        caption = "You edit the same file by hand, then take back the first change alone."
        yield DemoStep(caption, undone, f"{_CONFIG} now has {settings}")
        yield from _a_week_of_notes(guard, root)


def _a_week_of_notes(guard: Guard, root: Path) -> Iterator[DemoStep]:
    """The policy has no workload: the guard works it all out from the journal and the agent's files."""
    verdict = guard.propose(**_edit(root, "start fresh notes", "notes.txt", "diary.txt"))
    yield DemoStep("The agent changes one setting, so that new notes go to another file.", verdict)
    _expect(verdict.decision == "accepted", "this change should have been accepted")
    for note in _WEEK:
        _agent(root, "remember", note)
    try:
        refusal: Conflict | Undone = guard.undo(verdict.id)
    except Conflict as conflict:
        refusal = conflict
    yield DemoStep("It writes a week of notes. Then you take that change back.", refusal, goes_on=True)
    _expect(isinstance(refusal, Conflict), "this undo should have been refused")
    carried = guard.undo(verdict.id, carry=True)
    notes = _agent(root, "recall").splitlines()
    later = sum(note.endswith(tuple(_WEEK)) for note in notes)
    remark = f"The old agent reads {len(notes)} notes: its {len(notes) - later} old ones, and the {later} of that week."
    caption = "A snapshot would lose those notes, and `git revert` would leave them unread. You add --carry."
    yield DemoStep(caption, carried, remark, goes_on=True)


def _agent(root: Path, *words: str) -> str:
    """Uses the agent as its owner would, outside the guard."""
    done = subprocess.run(["sh", "agent.sh", *words], cwd=root, capture_output=True, encoding="utf-8", check=False)
    _expect(not done.returncode, f"its agent failed ({done.stderr.strip()})")
    return done.stdout


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        hint = "Run `evoundo doctor` to see what this machine lacks."
        raise MachineError(f"The demo cannot go on: {otherwise}.", hint)


def _file_proposals(root: Path) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for caption, decision, message, texts in _EDITS:
        yield caption, decision, _edit(root, message, *texts)


def _edit(root: Path, message: str, old: str, new: str) -> dict[str, Any]:
    return {"message": message, "after": {_CONFIG: (root / _CONFIG).read_text("utf-8").replace(old, new)}}
