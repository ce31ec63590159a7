import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from evoundo.model.errors import MachineError
from evoundo.resources.daemon import Daemon

SERVER = ["sh", "-c", "env > variables; id -u > user; echo $$ > new; mv new pid; exec sleep 600"]
GUARD = f"""
import os, sys
from evoundo.resources.daemon import Daemon
daemon = Daemon("test")
daemon.start({SERVER}, stop=15, is_ready=(daemon.folder / "pid").exists)
if os.fork():
    print(daemon.folder, flush=True)
sys.stdin.read()
"""


def started():
    daemon = Daemon("test")
    daemon.start(SERVER, stop=signal.SIGTERM, is_ready=(daemon.folder / "pid").exists)
    return daemon


def process_in(folder):
    return Path("/proc", (folder / "pid").read_text().strip())


def test_it_outlives_its_thread_knows_no_secret_and_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("PGPASSWORD", "secret")
    (long := tmp_path / ("x" * 100)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    with ThreadPoolExecutor() as pool:
        daemon = pool.submit(started).result()
    process = process_in(daemon.folder)
    time.sleep(0.3)
    assert process.exists() and len(str(daemon.folder)) < 90 and daemon.folder.stat().st_mode & 0o077 == 0
    assert "secret" not in (daemon.folder / "variables").read_text()
    assert (daemon.folder / "user").read_text() != "0\n"
    daemon.close()
    assert not process.exists() and not daemon.folder.exists()


def test_it_goes_when_the_guard_is_killed_even_if_a_fork_lives_on():
    with subprocess.Popen([sys.executable, "-c", GUARD], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as guard:
        folder = Path(os.fsdecode(guard.stdout.readline().strip()))
        process = process_in(folder)
        guard.kill()
        deadline = time.monotonic() + 30
        while folder.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        assert not process.exists() and not folder.exists()


@pytest.mark.parametrize(("command", "cause"), [(["sh", "-c", "echo no luck >&2; false"], "no luck"), (["/no"], "/no")])
def test_a_failure_to_start_names_its_cause(command, cause):
    daemon = Daemon("test")
    with pytest.raises(MachineError, match=cause):
        daemon.run(command)
    with pytest.raises(MachineError, match=cause):
        daemon.start(command, stop=signal.SIGTERM, is_ready=lambda: False)
    daemon.close()
    assert not daemon.folder.exists()
