"""A real guarded folder with a sandbox on it, and sockets of the test's own to aim at."""

import os
import shlex
import socket
import socketserver
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from driver import Harness

from evoundo.guard.attaching import with_attachments
from evoundo.live import Live
from evoundo.model.policy import HarnessSettings, Policy, SandboxSettings
from evoundo.model.run import Command
from evoundo.model.scope import Scope
from evoundo.sandbox import open_sandbox
from evoundo.sandbox.table import BACKENDS


class Traits(NamedTuple):
    """The only ways in which a command may tell one backend from another."""

    own_path: bool  # the harness stands at its own path, and temporary folders are copy-on-write
    own_machine: bool  # the command sees this machine's programs and files, and not an image's


@cache
def traits(name):
    """What the backend's layout claims. The suite holds it to that."""
    with tempfile.TemporaryDirectory() as workspace:
        layout = BACKENDS[name].layout(workspace, Path("/harness"), SandboxSettings(), HarnessSettings())
        return Traits(layout.harness == layout.root, not layout.is_foreign)


ON_THIS_MACHINE = [name for name in BACKENDS if traits(name).own_machine]


class Bench(Harness, ExitStack):
    def __init__(self, parent, backend):
        Harness.__init__(self, parent)
        ExitStack.__init__(self)
        self.backend, self.sandbox, self.attached = backend, None, []

    def settings(self, **settings):
        return SandboxSettings(self.backend, os.environ.get("EVOUNDO_TEST_IMAGE", ""), **settings)

    def open(self, files=None, ignore=(), **settings):
        self.write(files or {})
        policy = Policy(HarnessSettings(ignore=ignore, attachments=tuple(self.attached)))
        scope = Scope(with_attachments(policy, str(self.root)).harness)
        with Live.create(self.root, scope).locked(scope) as self.scan:
            self.sandbox = self.enter_context(open_sandbox(self.settings(**settings), scope, self.scan))

    def run(self, text, state=None, timeout=60, **options):
        if not self.sandbox:
            self.open()
        return self.sandbox.run(Command(text, timeout, **options), self.scan.state if state is None else state)

    def quiet(self, text, state=None, **options):
        """A run that must end well, without a finding."""
        run = self.run(text, state, **options)
        assert (run.exit_code, run.escapes, run.stopped) == (0, (), None), run.output
        return run

    def python(self, source):
        return shlex.join([sys.executable if traits(self.backend).own_machine else "python3", "-S", "-c", source])


def changed(run):
    """What each changed file now holds; None for anything else."""
    return {path: run.after.read(path) for path in run.before.differing(run.after)}


def escapes(run):
    return [(finding.kind, finding.address) for finding in run.escapes]


def is_running(mark):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if mark.encode() in path.read_bytes():
                return True
    return False


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def untouched_socket(family=socket.AF_INET, kind=socket.SOCK_STREAM, address=("127.0.0.1", 0)):
    """Yields its address, and fails if anything reached it."""
    with socket.socket(family, kind | socket.SOCK_NONBLOCK) as server:
        server.bind(address)
        if kind == socket.SOCK_STREAM:
            server.listen()
        yield server.getsockname()
        with suppress(BlockingIOError):
            raise AssertionError(f"reached by {server.accept() if kind == socket.SOCK_STREAM else server.recv(9)}")


@contextmanager
def shouting_server():
    """Yields the port of a server that reads to the end, and answers with the same in capitals."""

    class Shout(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(self.rfile.read().upper())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Shout) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
