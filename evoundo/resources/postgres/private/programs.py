"""Finds the programs of Postgres on this machine."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from evoundo.model.errors import MachineError

OLDEST = 14  # the first that lists the references between its catalogs


class PostgresPrograms(NamedTuple):
    major: int
    folder: Path  # of `postgres` and `initdb`


def find(live_major: int) -> PostgresPrograms:
    """Of the live server's version, or else the nearest newer one, or else the newest."""
    found = []
    for folder in _folders():
        if os.access(folder / "initdb", os.X_OK) and (
            version := re.search(r" (\d+)", _said(folder / "postgres", "-V"))
        ):
            found.append(PostgresPrograms(int(version[1]), folder))
            if found[-1].major == live_major >= OLDEST:
                break
    if not (usable := [one for one in found if one.major >= OLDEST]):
        raise MachineError(
            f"A command runs on a private copy of an attached Postgres database. That needs `initdb` and `postgres` "
            f"of version {OLDEST} or later, and this machine has none.",
            "Install the Postgres server (on Debian: apt install postgresql), or put its programs on PATH.",
        )
    return min(usable, key=lambda one: (one.major < live_major, abs(one.major - live_major)))


def _folders() -> Iterator[Path]:
    if program := shutil.which("postgres"):
        yield Path(program).resolve().parent
    if (program := shutil.which("pg_config")) and (folder := _said(Path(program), "--bindir")):
        yield Path(folder)
    yield from sorted(Path("/usr").glob("lib/postgresql/*/bin"))
    yield from sorted(Path("/usr").glob("pgsql-*/bin"))


def _said(program: Path, option: str) -> str:
    try:
        return os.fsdecode(
            subprocess.run([program, option], capture_output=True, timeout=30, check=True).stdout
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return ""
