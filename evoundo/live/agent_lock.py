"""The lock under which Claude Code rewrites its state file: a folder beside the file, with `.lock` after its name.

It reads the file under that lock and renames a new one over it. A commit in between would be lost.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from evoundo.model.attachments import Attachments
from evoundo.model.errors import MachineError

_LOCKED_FILE = re.compile(r".*/\.claude(-[\w-]+)?\.json")
_ABANDONED = 10  # seconds; its holder touches it more often
_PATIENCE = 20


@contextmanager
def holding_those_of(root: Path, attachments: Attachments, paths: Iterable[str]) -> Iterator[None]:
    """The lock stands beside the file as the agent spells it, also if that is a link."""
    tops = {one.top: one.path for one in attachments}
    files = {tops.get(path) or attachments.real_path(root, path) for path in paths}
    with ExitStack() as stack:
        for file in sorted(filter(_LOCKED_FILE.fullmatch, files)):
            if _take(lock := f"{file}.lock"):
                stack.callback(_release, lock)
        yield


def _take(lock: str) -> bool:
    """False if no lock can be made there, which then holds for the agent too."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        try:
            os.mkdir(lock)
        except FileExistsError:
            with suppress(OSError):
                if os.lstat(lock).st_mtime < time.time() - _ABANDONED:
                    os.rmdir(lock)
            time.sleep(0.002)
        except OSError:
            return False
        else:
            return True
    raise MachineError(f"Another program holds {lock}. Nothing was changed.", "Try again, or remove it if none does.")


def _release(lock: str) -> None:
    with suppress(OSError):
        os.rmdir(lock)
