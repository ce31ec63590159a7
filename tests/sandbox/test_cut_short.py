"""A wrapped run whose guard is killed waits for `approve`, on every backend."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest
from driver import EVOUNDO, attach, probe
from sandboxes import is_running, wait_until

from evoundo import Conflict, Guard
from evoundo.guard.run_folders import run_folders
from evoundo.live.identity import Identity

FAST = "[verify]\nstates = 1\n"
FILES = {"MEMORY.md": "- likes tea\n", "old/a.md": "a\n", "other.md": "one\n", "logs/run": ""}


@contextmanager
def wrapped(harness, text):
    """Yields the guard once the agent has done this. It is killed at the end."""
    agent = f"{text}; echo ready; exec sh -c 'sleep 100; true' '{harness.root}-agent'"
    with subprocess.Popen([*EVOUNDO, "-C", harness.root, "wrap", "--", agent], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


def runs_of(harness):
    return run_folders(Identity.read(harness.root).id)


def notes(path, script=""):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
        return [text for (text,) in db.execute("select t from notes")]


@pytest.mark.long
def test_files_rows_and_attachments_wait_and_the_agent_ends(bench):
    notes(db := bench.root / "m.db", "pragma journal_mode = wal; create table notes(t); insert into notes values ('a')")
    (folder := bench.outside / "skills").mkdir()
    (file := bench.outside / "mcp.json").write_text("{}\n")
    image = json.dumps(os.environ.get("EVOUNDO_TEST_IMAGE", ""))
    policy = f'{FAST}[harness]\nignore = ["logs/"]\n[sandbox]\nbackend = "{bench.backend}"\nimage = {image}\n'
    guard = bench.guard(FILES, policy + attach("skills", folder) + attach("mcp", file))
    # It does not close the database, so the row is only in the log.
    row = (
        "import os, sqlite3; c = sqlite3.connect('m.db'); c.executescript('insert into notes values (2)'); os._exit(0)"
    )
    text = "echo '- has a dog' >> MEMORY.md; rm -r old; echo ran >> logs/run; cd ../elsewhere"
    text = f"{bench.python(row)}; {text}; echo s > skills/s.md; echo '[]' > mcp.json"

    with wrapped(bench, text):
        bench.write({"other.md": "two\n"})
        notes(db, "insert into notes values ('b')")
        assert guard.review() == []
    (held,) = guard.review()

    assert not is_running(f"{bench.root}-agent") and not runs_of(bench)
    assert (
        "+- has a dog" in held.diff and "other.md" not in held.diff and held.entry.verdict.recoverability == "unknown"
    )
    assert (bench.read("MEMORY.md"), bench.read("logs/run"), notes(db)) == ("- likes tea\n", "ran\n", ["a", "b"])
    assert [one.entry.id for one in guard.review()] == [held.entry.id]
    approval = guard.approve(held.entry.id)
    assert approval.states.passed and "dog" in bench.read("MEMORY.md") and not (bench.root / "old").exists()
    assert (notes(db), bench.read("other.md")) == (["a", "b", 2], "two\n")
    assert ((folder / "s.md").read_text(), file.read_text()) == ("s\n", "[]\n")


def test_a_kill_while_it_is_judged_keeps_it_and_approve_still_refuses_a_protected_edit(harness):
    mark = f"{harness.root}-check"
    guard = harness.guard(FILES, FAST + probe(f"test ! -e slow || exec sh -c 'sleep 100; true' '{mark}'"))
    command = [*EVOUNDO, "-C", harness.root, "wrap", "--", "touch slow; echo '# mine' >> evoundo.toml"]
    with subprocess.Popen(command) as process:
        wait_until(lambda: is_running(mark))
        process.send_signal(signal.SIGKILL)
    (held,) = guard.review()
    harness.write({"evoundo.toml": harness.read("evoundo.toml").replace("-e slow", "-e none")})
    with pytest.raises(Conflict, match="--force"):
        guard.approve(held.entry.id)
    guard.approve(held.entry.id, force=True)
    assert "# mine" in harness.read("evoundo.toml")


def test_a_run_whose_files_are_gone_is_named_as_lost(harness):
    guard = harness.guard(FILES, FAST)
    with wrapped(harness, "echo y > new.md"):
        (workspace,) = (link.readlink() for link in runs_of(harness)[0].glob("link-*"))
    wait_until(lambda: not is_running(str(workspace)))
    shutil.rmtree(workspace)
    assert "are lost" in guard.log()[-1].verdict.findings[0].message


def test_a_run_goes_to_its_own_journal_alone_and_not_in_a_dry_run(harness):
    guard = harness.guard(FILES, FAST)
    with wrapped(harness, "echo y > new.md"):
        pass
    wait_until(lambda: not is_running(f"{harness.root}-agent"))
    guard.propose(after={"other.md": "two\n"}, dry_run=True)
    assert runs_of(harness)
    shutil.copytree(harness.root, copy := harness.outside / "copy")
    assert Guard(copy).log() == []
    moved = harness.root.rename(harness.outside / "moved")
    harness.root.mkdir()
    assert harness.guard({}, FAST).log() == []
    (held,) = Guard(moved).review()
    assert "+y" in held.diff
