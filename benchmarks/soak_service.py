"""Keeps the watcher of soak.py running, as a service manager would."""

import json
import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

RESTART_SECONDS = 1


@dataclass
class Life:
    """One process of the watcher. A moment that has not come is infinitely late."""

    process: subprocess.Popen
    ready: float = float("inf")
    end: float = float("inf")
    killed: bool = False


class Service(threading.Thread):
    def __init__(self, command, folder, environment):
        super().__init__(daemon=True)
        self.command, self.folder, self.environment = command, folder, environment
        self.lives, self.entries = [], []
        self._stopping, self._lock = threading.Event(), threading.Lock()

    def run(self):
        with (self.folder / "watcher.log").open("a", buffering=1) as log:
            options = {"stdout": subprocess.PIPE, "stderr": log, "text": True, "start_new_session": True}
            while True:
                with self._lock:
                    if self._stopping.is_set():
                        return
                    life = Life(subprocess.Popen(self.command, cwd=self.folder, env=self.environment, **options))
                    self.lives.append(life)
                with life.process:
                    self._follow(life, log)
                life.end = min(life.end, time.time())
                log.write(f"{life.end:.1f} ended with status {life.process.returncode}\n")
                self._stopping.wait(RESTART_SECONDS)

    def is_ready(self):
        return bool(self.lives) and self.lives[-1].ready < time.time() < self.lives[-1].end

    def kill(self):
        """Sends SIGKILL to the watcher and to all that it started, and says whether there was one."""
        with self._lock:
            life = self.lives[-1]
            if life.killed or life.process.returncode is not None:
                return False
            life.killed, life.end = True, time.time()
            with suppress(ProcessLookupError):
                os.killpg(life.process.pid, signal.SIGKILL)
            return True

    def stop(self):
        self._stopping.set()
        self.kill()
        self.join()

    def longest_look(self, start, end):
        """The most seconds between two moments for which one watcher was ready."""
        return max(min(end, life.end) - max(start, life.ready) for life in self.lives)

    def megabytes(self):
        """The resident memory of the watcher and of the processes that it keeps."""
        waiting, pages = [self.lives[-1].process.pid], 0
        for pid in waiting:
            with suppress(OSError):
                pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
                for children in Path(f"/proc/{pid}/task").glob("*/children"):
                    waiting += children.read_text().split()
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def _follow(self, life, log):
        for line in life.process.stdout:
            log.write(f"{time.time():.1f} {line}")
            said = json.loads(line) if line.endswith("\n") else {}  # a kill may cut the last line short
            if "watching" in said:
                life.ready = time.time()
            elif "effects" in said:
                self.entries.append(said)
