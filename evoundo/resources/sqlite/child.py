"""The process that opens a live database for `driver.py`: JOB DATABASE BUSY_SECONDS FILE...

It is run as a script, and each job imports only what it needs, so that it starts fast.
"""

from __future__ import annotations

import errno
import json
import os
import sqlite3
import sys
import time
from contextlib import closing, suppress

from evoundo.model.errors import MachineError
from evoundo.resources.sqlite.pages.header import MalformedFile
from evoundo.resources.sqlite.pages.snapshot import Unsteady, copy_and_recover, write_image


def _answer(**fields: object) -> None:
    with suppress(BrokenPipeError):
        sys.stdout.write(json.dumps(fields) + "\n")
        sys.stdout.flush()


def _uri(live: str, query: str) -> str:
    return "file:" + "".join("/" if byte == 47 else f"%{byte:02X}" for byte in os.fsencode(live)) + f"?{query}"


def image(live: str, timeout: float, copy: str) -> None:
    try:
        write_image(os.path.realpath(live), copy, wait=timeout)
    except MalformedFile:
        copy_and_recover(live, copy)
    _answer()


def write(job: str, live: str, timeout: float, *files: str) -> None:
    from dataclasses import asdict

    from evoundo.resources.spool import content_at
    from evoundo.resources.sqlite.merge.edit import begin, edit
    from evoundo.resources.sqlite.merge.images import connect

    before, after = map(content_at, files)
    with closing(connect(_uri(live, "mode=rw"), timeout=timeout)) as db:
        db.execute("PRAGMA synchronous = FULL")
        begin(db)
        edited = edit(db, os.path.basename(live), before, after, exact=job == "prepare")
        # A commit is all or nothing, so where most of the edit is there, it landed, and the rest was changed since.
        landed = job == "replay" and edited.found >= max(edited.made, 1)
        _answer(conflicts=[] if landed else [asdict(obstacle) for obstacle in edited.obstacles])
        if sys.stdin.readline() == "commit\n":
            db.execute("ROLLBACK" if landed else "COMMIT")
            _answer()


def compare(live: str, timeout: float, copy: str, update: str, ignored: str, *halves: str) -> None:
    from evoundo.resources.sqlite.pages import job

    _answer(**job.compare(live, copy, update, halves, json.loads(ignored), wait=timeout))


def locked(live: str, timeout: float) -> None:
    from evoundo.resources.sqlite.pages.locks import has_writer

    end = time.monotonic() + timeout
    while (is_locked := has_writer(live)) and time.monotonic() < end:
        time.sleep(0.002)
    _answer(locked=is_locked)


def main(job: str, live: str, timeout: str, *files: str) -> None:
    try:
        if job == "image":
            image(live, float(timeout), *files)
        elif job == "locked":
            locked(os.path.realpath(live), float(timeout))
        elif job == "compare":
            compare(live, float(timeout), *files)
        else:
            write(job, live, float(timeout), *files)
    except Unsteady as error:
        _answer(error=str(error), code="SQLITE_BUSY")
    except MachineError as error:
        _answer(error=error.message.rstrip("."), hint=error.hint)
    except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
        code = getattr(error, "sqlite_errorname", None) or errno.errorcode.get(getattr(error, "errno", 0), "")
        _answer(error=getattr(error, "strerror", None) or str(error), code="_".join(code.split("_")[:2]))


if __name__ == "__main__":
    main(*sys.argv[1:])
