"""The parent of the server of `daemon.py`: FOLDER JOB. Once the guard has gone, it removes server and folder.

The kernel's signal for a parent's death comes when the thread that started a process ends, and the guard may run in
any thread of an agent. This script has one thread, and imports only the standard library.
"""

from __future__ import annotations

import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from typing import Any

_PR_SET_PDEATHSIG = 1


def keep(folder: str, command: list[str], stop: int, user: dict[str, Any], guard: int) -> None:
    prctl = ctypes.CDLL(None).prctl
    os.environ.pop("LD_LIBRARY_PATH", None)  # which only this interpreter may need
    try:
        server = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(stop)),
            **user,
        )
    except OSError as error:
        sys.exit(str(error))
    # A fork of the guard may hold the pipe open, so the end of the input is not the only sign.
    while os.getppid() == guard and not select.select([0], [], [], 0.2)[0]:
        if server.poll() is not None:
            return  # the guard reads the log
    server.send_signal(stop)
    try:
        server.wait(10)
    except subprocess.TimeoutExpired:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    keep(sys.argv[1], **json.loads(sys.argv[2]))
