"""A wrapped agent keeps its terminal and writes its ignored files live, on every backend."""

import fcntl
import os
import select
import shlex
import signal
import sqlite3
import struct
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from sandboxes import changed, escapes, wait_until

GUARD = """
import fcntl, os, sys, termios
from pathlib import Path
from sandboxes import Bench, changed
if os.isatty(0):
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
with Bench(Path(sys.argv[1]), sys.argv[2]) as bench:
    run = bench.run(sys.argv[3], wrapped=True, timeout=0.01)
print("result", run.exit_code, changed(run), run.escapes, run.stopped)
"""


@contextmanager
def guard(backend, folder, text, **streams):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    arguments = [sys.executable, "-c", GUARD, folder, backend, text]
    with subprocess.Popen(arguments, env=environment, start_new_session=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def expect(descriptor, text):
    seen = b""
    while text.encode() not in seen:
        assert select.select([descriptor], [], [], 30)[0], seen
        byte = os.read(descriptor, 1)
        assert byte, seen
        seen += byte


def test_the_agent_has_the_keys_the_window_and_ctrl_c(backend, home_folder):
    keys, terminal = os.openpty()
    fcntl.ioctl(keys, termios.TIOCSWINSZ, struct.pack("4H", 11, 77, 0, 0))
    text = """stty size; read line < /dev/tty; printf $line > typed
    trap 'stty size' WINCH; trap 'printf yes > interrupted; exit 3' INT; echo waiting; while :; do sleep 0.05; done"""
    with guard(backend, home_folder, text, stdin=terminal, stdout=terminal, stderr=terminal):
        expect(keys, "11 77")
        os.write(keys, b"hello\r")
        expect(keys, "waiting")
        fcntl.ioctl(keys, termios.TIOCSWINSZ, struct.pack("4H", 22, 99, 0, 0))
        expect(keys, "22 99")
        os.write(keys, b"\x03")
        expect(keys, "result 3 {'interrupted': b'yes', 'typed': b'hello'} () None")
    assert termios.tcgetattr(terminal)[3] & termios.ICANON
    os.close(keys)
    os.close(terminal)


def test_pipes_stay_apart_and_a_signal_to_the_guard_goes_to_the_agent(backend, home_folder):
    agent = """cat > piped; echo err > /dev/stderr; exec 2> /dev/null
    trap 'printf yes > saved; exit 0' TERM; echo out; while :; do sleep 0.05; done"""
    text = shlex.join(["sh", "-c", agent])
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with guard(backend, home_folder, text, **pipes) as process:
        process.stdin.write(b"text")
        process.stdin.close()
        expect(process.stdout.fileno(), "out\n")
        process.send_signal(signal.SIGTERM)
        assert process.stdout.read() == b"result 0 {'piped': b'text', 'saved': b'yes'} () None\n"
        assert process.stderr.read() == b"err\n"


def test_ignored_files_are_written_live_and_tracked_ones_are_not(bench):
    files = {"logs/old": "", "token": "old", "old.pid": "", "notes": "one", "read": "as scanned"}
    bench.open(files, ignore=("logs/", "sessions/", "token", "*.pid"))
    text = """set -e; printf 2 >> notes; printf new > t; mv t token; mkdir sessions; printf s > sessions/1; : > new.pid
    printf line > logs/new; until [ -e logs/go ]; do sleep 0.02; done; cp read copy; rm old.pid new.pid logs/old"""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(bench.run, text, wrapped=True)
        try:
            wait_until(lambda: all((bench.root / name).exists() for name in ("logs/new", "sessions/1", "new.pid")))
            wait_until(lambda: bench.read("token") == "new")
        finally:
            bench.write({"read": "moved", "logs/go": ""})
    run = running.result()
    assert (run.exit_code, run.escapes, run.stopped, run.untracked) == (0, (), None, {})
    assert changed(run) == {"notes": b"one2", "copy": b"as scanned"} and bench.read("notes") == "one"
    assert {name for name in bench.tree() if name.endswith((".pid", "old"))} == set()


def test_an_ignored_file_keeps_what_other_processes_write_meanwhile(bench):
    files = {
        "a.log": "old\n",
        "emptied.log": "old\n",
        "opened.log": "old\n",
        "edited.log": "old" + " " * 5000,
        "sync/.keep": "",
    }
    bench.write(files)
    os.utime(bench.root / "opened.log", (0, 0))
    bench.open(ignore=("*.log", "sync/"))
    text = """exec 3>> a.log 4<> opened.log; echo one >&3; : > emptied.log; echo new >> emptied.log; echo one >> new.log
    echo one >> edited.log; sed -i s/old/new/ edited.log
    until [ -e sync/go ]; do sleep 0.02; done; echo two >&3; echo two >> new.log"""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(bench.run, text, wrapped=True)
        try:
            wait_until(lambda: (bench.root / "new.log").exists() and "one" in bench.read("a.log"))
            for name in ("a.log", "new.log", "opened.log"):
                with open(bench.root / name, "a") as log:
                    log.write("theirs\n")
        finally:
            bench.write({"sync/go": ""})
    assert (running.result().exit_code, running.result().untracked) == (0, {})
    logs = [bench.read(f"{name}.log").split() for name in ("a", "new", "opened", "emptied")]
    assert logs == [["old", "one", "theirs", "two"], ["one", "theirs", "two"], ["old", "theirs"], ["new"]]
    assert bench.read("edited.log").split() == ["new", "one"]


def test_an_ignored_database_is_shared_with_the_processes_outside(bench):
    with closing(sqlite3.connect(bench.root / "log.db", isolation_level=None)) as live:
        live.executescript("pragma journal_mode=wal; create table notes(text); insert into notes values ('theirs')")
        bench.open({"notes": "one"}, ignore=("log.db*",))
        source = (
            "import sqlite3; db = sqlite3.connect('log.db'); db.execute('insert into notes values (1)'); db.commit()"
        )
        run = bench.run(f'{bench.python(source)}; echo > "$(dirname "$(realpath log.db)")/notes"', wrapped=True)
        assert live.execute("select * from notes").fetchall() == [("theirs",), (1,)]
    assert (changed(run), run.untracked, bench.read("notes")) == ({}, {}, "one")
    assert [kind for kind, _ in escapes(run)] == ["outside-write"]
