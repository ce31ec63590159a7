"""Standard streams whose writes cannot fail, so that a closed pipe or a full disk interrupts no command."""

from __future__ import annotations

import io
import os
import sys
from typing import Any


class _Output(io.FileIO):
    """After a write has failed, it drops the rest: output with a hole in it would be worse than none."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            while not self.error:
                if (written := super().write(data)) is not None:
                    return written
                from select import select

                select([], [self], [])  # another program has made the descriptor non-blocking
        except OSError as error:
            self.error = error
        return len(data)


def open_streams() -> None:
    # A service may be started with one closed. In this order, each gets its own descriptor, which no other file may.
    for name, mode in {"stdin": "r", "stdout": "w", "stderr": "w"}.items():
        if getattr(sys, name) is None:
            setattr(sys, name, null := open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(null.fileno(), True)
            setattr(sys, f"__{name}__", null)  # or it would be closed once it is replaced
    for name in ("stdout", "stderr"):
        if (old := getattr(sys, name)) is getattr(sys, f"__{name}__"):
            output = io.BufferedWriter(_Output(old.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(output, old.encoding, "backslashreplace", line_buffering=True))


def stdout_error() -> OSError | None:
    """Why some of what was printed did not arrive."""
    sys.stdout.flush()
    output = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return output.error if isinstance(output, _Output) else None
