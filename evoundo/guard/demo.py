"""A short tour: real proposals to a small working agent, each judged as any other would be."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evoundo.guard.guard import Guard
from evoundo.model.errors import MachineError
from evoundo.model.policy import POLICY_FILE, SandboxSettings
from evoundo.model.verdict import Undone, Verdict
from evoundo.mutations.examples import files_of, workload_policy
from evoundo.sandbox import chosen

_AGENT, _CONFIG = "operator", "config.yaml"
_POLICY = "[mirror]\nenabled = false\n\n[verify]\nstates = 20\nreruns = 6\n\n"
_REVIEW = f'[harness]\nreview = ["{_CONFIG}#/notes"]\n'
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
    (
        "It changes one setting, so that new notes go to another file.",
        "rejected",
        {"message": "start fresh notes", "run": f"sed -i 's/notes.txt/diary.txt/' {_CONFIG} && touch diary.txt"},
    ),
]

# For a machine with no sandbox. The agent hands in its config, in which it has replaced one text by another.
_EDITS: list[tuple[str, str, str, tuple[str, str]]] = [
    ("The agent raises its retries from 3 to 5.", "accepted", "raise retries", ("retries: 3", "retries: 5")),
    ("It renames its author, and breaks the file.", "rejected", "rename", ("author: ", "author: [")),
    ("It sends new notes to another file, which is under review.", "held", "fresh notes", ("notes.txt", "diary.txt")),
]


@dataclass(frozen=True, slots=True)
class DemoStep:
    caption: str
    result: Verdict | Undone
    settings: tuple[str, ...] = ()  # after the undo: the lines of the config that the tour touched


def has_sandbox() -> bool:
    return chosen(SandboxSettings()) is not None


def demo_steps(*, run_commands: bool) -> Generator[DemoStep, None, None]:
    """Each comes as soon as it has happened. The agent's folder is removed when the iterator ends or is closed."""
    with TemporaryDirectory(prefix="evoundo-demo-") as folder:
        root = Path(folder)
        policy = _POLICY + (workload_policy(_AGENT) if run_commands else _REVIEW)
        for name, data in {**files_of(_AGENT), POLICY_FILE: policy.encode()}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(data)
        guard, ids = Guard.init(root), []
        for caption, decision, proposal in _PROPOSALS if run_commands else _file_proposals(root):
            verdict = guard.propose(**proposal)
            yield DemoStep(caption, verdict)
            if verdict.decision != decision:
                raise MachineError(
                    f"The demo cannot go on: this change should have been {decision}.",
                    "Run `evoundo doctor` to see what this machine's sandbox lacks.",
                )
            ids.append(verdict.id)
        config = root / _CONFIG
        config.write_bytes(config.read_bytes().replace(b"author: operator", b"author: night-shift"))
        undone = guard.undo(ids[0])
        lines = config.read_text("utf-8").splitlines()
        settings = tuple(line for line in lines if line.startswith(("retries", "timeout", "author")))
        yield DemoStep("You edit the same file by hand, then take back the first change alone.", undone, settings)


def _file_proposals(root: Path) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for caption, decision, message, (old, new) in _EDITS:
        text = (root / _CONFIG).read_text("utf-8")
        yield caption, decision, {"message": message, "after": {_CONFIG: text.replace(old, new)}}
