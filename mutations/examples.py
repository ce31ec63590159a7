"""The example harnesses: small agents that really run, with everything but a model."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from functools import cache
from pathlib import Path

from evoundo.model.scope import is_noise

# How each is started. All of them have the commands `remember TEXT` and `recall`.
AGENTS = {**dict.fromkeys(("assistant", "librarian", "archivist"), "python3 -S agent.py"), "operator": "sh agent.sh"}
_NOTE = "'backups run on Fridays'"


@cache
def files_of(harness: str) -> Mapping[str, bytes]:
    """A file `NAME.db.sql` is the script that makes the database `NAME.db`."""
    root = Path(__file__).parent / "harnesses" / harness
    files = {}
    for path in sorted(root.rglob("*")):
        name = path.relative_to(root).as_posix()
        if name.endswith(".db.sql"):
            with closing(sqlite3.connect(":memory:")) as db:
                db.executescript(path.read_text("utf-8"))
                files[name.removesuffix(".sql")] = db.serialize()
        elif path.is_file() and not is_noise(name):
            files[name] = path.read_bytes()
    return files


def workload_policy(harness: str) -> str:
    """A policy under which the agent's memory must still load, and is written to after each mutation."""
    probes = {"check": ("recalls", "recall"), "workload": ("remember", f"remember {_NOTE}")}
    policy = "\n".join(
        f'[[probes]]\nname = "{name}"\nrole = "{role}"\nrun = {json.dumps(f"{AGENTS[harness]} {command}")}\n'
        for role, (name, command) in probes.items()
    )
    return policy + f'recall = "{AGENTS[harness]} find {_NOTE}"\n' * (harness == "archivist")
