"""A user's machine for a real agent: a fresh home, a clean environment, and a network that has only loopback."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

# Hands a listening socket out of the new network, and keeps that network alive until the test lets go.
_HOLD_NETWORK = """\
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
test = socket.socket(fileno=0)
listener = socket.socket()
fcntl.ioctl(listener, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
listener.bind(("127.0.0.1", 0))
listener.listen()
socket.send_fds(test, [b"."], [listener.fileno()])
test.recv(1)
"""
_IS_ROOT = os.geteuid() == 0


class OfflineMachine:
    """Nothing listens in its network but `listener`, which the test serves."""

    def __init__(self, home, agents):
        self.home, self.project = home, home / "shop"
        self.project.mkdir()
        self.environment = {
            "HOME": str(home),
            "PATH": f"{agents / 'bin'}:{Path(sys.executable).parent}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "DOCKER_HOST": f"unix://{home}/no-engine",
        }
        # The agents run commands in a login shell, which would otherwise find the machine's own programs first.
        self.write({"~/.profile": f"export PATH={shlex.quote(self.environment['PATH'])}\n"})

    def __enter__(self):
        self._line, far_end = socket.socketpair()
        as_user = [] if _IS_ROOT else ["--map-current-user", "--keep-caps"]
        with far_end:
            command = ["unshare", "--net", *as_user, sys.executable, "-c", _HOLD_NETWORK]
            self._holder = subprocess.Popen(command, stdin=far_end)
        descriptors = socket.recv_fds(self._line, 1, 1)[1]
        assert descriptors, "This machine gives no network namespace, and no agent may run without one."
        self.listener = socket.socket(fileno=descriptors[0])
        return self

    def __exit__(self, *_):
        self.listener.close()
        self._line.close()
        self._holder.wait()

    def path(self, name):
        """The file that a shell in the project means by this name."""
        return self.home / name[2:] if name.startswith("~/") else self.project / name

    def write(self, files):
        for name, text in files.items():
            self.path(name).parent.mkdir(parents=True, exist_ok=True)
            self.path(name).write_text(text)

    def start(self, command, **options):
        """Starts shell text in the project. `timeout` ends all that it started, should it hang."""
        as_user = [] if _IS_ROOT else ["--user", "--preserve-credentials"]
        enter = ["nsenter", f"--target={self._holder.pid}", "--net", *as_user]
        words = [*enter, "timeout", "--kill-after=10", "1200", "bash", "-ec", command]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
        return subprocess.Popen(words, cwd=self.project, env=self.environment, errors="replace", **options)

    def run(self, command, statuses=(0,)):
        process = self.start(command)
        output = process.communicate()[0]
        assert process.returncode in statuses and "This is a bug" not in output, f"$ {command}\n{output}"
        return output
