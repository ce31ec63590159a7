"""The files of an empty cluster. `initdb` is slow, so what it makes is kept in the state folder. It holds no secret."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from evoundo.model.errors import MachineError
from evoundo.model.state_folder import state_folder
from evoundo.resources.daemon import Daemon
from evoundo.resources.postgres.private.programs import PostgresPrograms

FIRST_ROLE = "evoundo_private_setup"  # a superuser with no password
_OPTIONS = ("-U", FIRST_ROLE, "-A", "trust", "-E", "UTF8", "--locale", "C", "--wal-segsize", "1", "--no-sync")
_LOCALES = (Path("/usr/lib/locale"), Path("/usr/lib/locale/locale-archive"))  # which `initdb` lists in a catalog


def archive_for(programs: PostgresPrograms) -> Path | None:
    sources = [path for path in (programs.folder / "postgres", *_LOCALES) if path.exists()]
    key = repr([_OPTIONS, *((path, path.stat().st_size, path.stat().st_mtime_ns) for path in sources)])
    name = f"{programs.major}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.tar"
    return (folder := state_folder()) and folder / "postgres" / name


def make_files(daemon: Daemon, programs: PostgresPrograms) -> None:
    """In the daemon's folder `data`. It works without the archive, and without `tar`."""
    if archive := archive_for(programs):
        with suppress(OSError, MachineError), archive.open("rb") as kept:
            daemon.run(["tar", "-xmf", "-"], stdin=kept)
            if (daemon.folder / "data/PG_VERSION").exists():
                return
    shutil.rmtree(daemon.folder / "data", ignore_errors=True)
    daemon.run([str(programs.folder / "initdb"), "-D", "data", *_OPTIONS])
    if archive:
        with suppress(OSError, MachineError):
            _keep(daemon, archive, prefix=f"{programs.major}-")


def _keep(daemon: Daemon, archive: Path, *, prefix: str) -> None:
    archive.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
    archive.parent.mkdir(0o700, exist_ok=True)
    for older in archive.parent.glob(f"{prefix}*"):
        older.unlink()
    with tempfile.NamedTemporaryFile(dir=archive.parent, prefix=prefix) as draft:
        daemon.run(["tar", "-cf", "-", "data"], stdout=draft)
        os.fsync(draft.fileno())
        os.link(draft.name, archive)
