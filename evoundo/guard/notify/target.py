"""One place that messages go to: the command under `run`, or one of the `urls`."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from threading import Thread
from typing import IO, Any

from evoundo.guard.notify.message import one_line
from evoundo.guard.notify.reach import AgentReach, expanded, unset_in
from evoundo.model.errors import install_hint

_MOVE_IT = (
    "Keep the notifier's files outside the harness, its attachments, the allowed folders and the agent's projects."
)
_NO_APPRISE = f"It needs the extra `notify`, which is missing. {install_hint('notify')}"
_KEPT_OUTPUT = 1 << 16


@dataclass(frozen=True, slots=True)
class Target:
    name: str  # "run", or "url 2": a URL is a secret
    text: str  # as the policy has it
    timeout: float
    places: Sequence[str]  # what the agent can change; the harness is the first

    def fault(self, folder: str = "/") -> str | None:
        """Why it cannot be used, as far as that shows without running anything."""
        if self.name != "run":
            if unset := unset_in(self.text, os.environ):
                return f"The variable {unset[0]} is not set. Set it for each command, hook and service of EvoUndo's."
            return None if find_spec("apprise") else _NO_APPRISE
        reach = AgentReach(self.places)
        path = reach.named_by(self.text, reach.cleaned(os.environ), folder)
        return path and f"It names {path}, which the agent can change, so it is not run. {_MOVE_IT}"

    def doubt(self) -> str | None:
        """A fault, or why it is likely to fail. Nothing is sent."""
        if fault := self.fault():
            return fault
        if self.name != "run":
            return self._through_apprise(None)
        path = AgentReach(self.places).left_behind(self.text, os.environ)
        return path and f"It seems to mean {path}, which the agent can change, and will not find it. {_MOVE_IT}"

    def deliver(self, message: Mapping[str, Any], folder: str) -> str | None:
        """Returns what went wrong, if anything did. `folder` is where a command starts."""
        if fault := self.fault(folder):
            return fault
        if self.name != "run":
            return self._through_apprise(message)
        failure = self._run(["/bin/sh", "-c", self.text], message, folder)
        return failure and (self.doubt() or failure)

    def _through_apprise(self, message: Mapping[str, Any] | None) -> str | None:
        job = {"url": expanded(self.text, os.environ), "message": message}
        return self._run(python_module("through_apprise"), job, "/")

    def _run(self, command: Sequence[str], data: object, folder: str) -> str | None:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=AgentReach(self.places).cleaned(os.environ),
                start_new_session=True,
            )
        except OSError as error:
            return f"It could not be started: {error.strerror}."
        output = bytearray()
        # It may read nothing, print without end, or leave a child that keeps the pipes.
        Thread(target=_write, args=(process.stdin, json.dumps(data).encode() + b"\n"), daemon=True).start()
        (reader := Thread(target=_read_last, args=(process.stdout, output), daemon=True)).start()
        try:
            status = process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            return f"It did not end within {self.timeout:g} seconds, and was stopped."
        finally:
            if process.returncode is None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if not status:
            return None
        reader.join(0.5)
        said = one_line(self._masked(output.decode(errors="replace")).strip().rpartition("\n")[2], 200)
        return said if said and self.name != "run" else f"It exited with status {status}{f': {said}' if said else '.'}"

    def _masked(self, output: str) -> str:
        from evoundo.model.secrets import Secrets

        return Secrets().learn_variables(os.environ).learn_urls([self.text]).mask(output)


def python_module(name: str) -> list[str]:
    return [sys.executable, "-P", "-X", "utf8", "-m", f"{__package__}.{name}"]


def _write(pipe: IO[bytes], data: bytes) -> None:
    with suppress(OSError), pipe:
        pipe.write(data)


def _read_last(pipe: IO[bytes], output: bytearray) -> None:
    with pipe:
        while chunk := os.read(pipe.fileno(), _KEPT_OUTPUT):
            output[:] = (output + chunk)[-_KEPT_OUTPUT:]
