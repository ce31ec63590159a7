"""On every backend, a command sees exactly the state that it is given, and the run tells exactly what it did."""

import os
import random
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from driver import Harness
from sandboxes import Bench, changed, escapes, traits

from evoundo.model.content import Content
from evoundo.model.run import Command
from evoundo.model.scope import Scope
from evoundo.model.state import File, Folder, Image, Link, State
from evoundo.resources.inodes import state_of, with_files
from evoundo.sandbox import open_sandbox, overlay_view
from evoundo.sandbox.folders import read_state, write_state
from evoundo.sandbox.table import BACKENDS

SKILL = {"skills/a/SKILL.md": "# A\n", "skills/a/references/r.md": "notes\n", "notes.md": "one\n"}
any_size = pytest.mark.parametrize("backend", [*BACKENDS, *(f"{name}, large" for name in BACKENDS)], indirect=True)


def test_a_run_reports_every_kind_of_change_and_leaves_the_harness_alone(bench):
    bench.open({**SKILL, "run.sh": "true\n", "same": "same"})
    tree, lines = bench.tree(), []
    text = "echo two >> notes.md; rm -r skills/a; chmod 750 run.sh; mkdir -m 700 e; ln -s ../x l; touch same; mkfifo p"
    run = bench.run(f"{text}; echo out; printf err >&2; exit 7", echo=lines.append)
    assert (run.exit_code, run.output, "".join(lines), run.escapes) == (7, "out\nerr", "out\nerr\n", ())
    assert run.before == bench.scan.state and bench.tree() == tree
    assert run.after == run.before.edit(
        {
            "notes.md": File(Content(b"one\ntwo\n"), run.before["notes.md"].mode),
            "skills/a": None,
            "run.sh": File(Content(b"true\n"), 0o750),
            "e": Folder(0o700),
            "l": Link("../x"),
        }
    )


START = {"a/a/a": "1", "a/b": "2", "b/a": "3", "c": "4"}


@pytest.fixture(scope="module")
def random_steps(tmp_path_factory):
    """Each command with the number of its first state, and what it prints and leaves in a plain folder."""
    start = Harness(tmp_path_factory.mktemp("plain"))
    start.write(START)
    choose, states = random.Random(1).choice, [read_state(start.root, State(), Scope())[0]]
    verbs = ["echo y >> {}", "echo x > {}", "rm -rf {}", "mkdir -p {}", "mv -T {} {}", "cp -a {} {}"]
    verbs += ["chmod 705 {}", "rm -rf {0}; mkdir {0}", "ln -sT missing {}"]

    def path():
        return "/".join(choose("abc") for _ in range(choose([1, 1, 2, 2, 3])))

    steps, first = [], 0
    for number in range(1, 26):
        text = "; ".join(choose(verbs).format(path(), path()) for _ in range(6)) + "; ls -R"
        write_state(states[first], plain := tmp_path_factory.mktemp("plain"))
        listing = subprocess.run(text, shell=True, cwd=plain, capture_output=True, text=True, env={"PATH": os.defpath})
        states.append(read_state(plain, State(), Scope())[0])
        steps.append((text, first, listing.stdout, states[-1]))
        first = choose([number, number, first, 0])
    return steps


@any_size
@pytest.mark.long
def test_random_commands_on_random_states_do_what_they_do_in_a_plain_folder(bench, random_steps):
    bench.open(START)
    states = [bench.scan.state]
    for text, first, output, after in random_steps:
        run = bench.run(f"exec 2>/dev/null; export LC_ALL=C; {text}", states[first])
        assert (run.output, run.after, run.escapes) == (output, after, ()), text
        states.append(run.after)


@any_size
def test_python_can_rename_a_folder_and_move_a_temporary_file_in(bench):
    bench.open(SKILL)
    source = """
import os, tempfile
log = open('skills/a/SKILL.md', 'a')
os.rename('skills/a', 'skills/b')
log.write('later\\n')
log.close()
with tempfile.NamedTemporaryFile('w', delete=False) as file:
    file.write('new\\n')
os.replace(file.name, 'notes.md')
for source, target in [('skills/b', 'skills'), ('skills', 'notes.md'), ('none', 'x')]:
    try: os.rename(source, target)
    except OSError as error: print(error.strerror)
"""
    run = bench.quiet(bench.python(source))
    assert run.output == "Directory not empty\nNot a directory\nNo such file or directory\n"
    files = {path: text for path, text in changed(run).items() if text}
    assert files == {"skills/b/SKILL.md": b"# A\nlater\n", "skills/b/references/r.md": b"notes\n", "notes.md": b"new\n"}
    assert "skills/a" not in run.after


def test_locked_files_and_odd_names_come_back_and_can_be_shown_again(bench):
    run = bench.quiet("mkdir d; echo x > 'd/a,b:c é'; printf y > \"$(printf '\\377')\"; chmod 0 d/*; chmod 500 d")
    assert (run.after["d"], run.after["d/a,b:c é"]) == (Folder(0o500), File(Content(b"x\n"), 0))
    assert run.after.read(os.fsdecode(b"\xff")) == b"y"
    for _ in range(2):
        again = bench.quiet("stat -c %a d d/*", run.after)
        assert (again.output, again.after) == ("500\n0\n", run.after)
    assert bench.quiet("ls").output == ""


def test_the_harness_stands_at_its_own_path_or_a_write_there_is_an_escape(bench):
    bench.open(SKILL)
    run = bench.run(f"echo two >> '{bench.root}/notes.md'")
    assert bench.read("notes.md") == "one\n"
    if traits(bench.backend).own_path:
        assert (changed(run), run.escapes) == ({"notes.md": b"one\ntwo\n"}, ())
    else:
        assert escapes(run) == [("outside-write", f"{bench.root}/notes.md")]


def test_a_command_that_removes_the_whole_harness_empties_only_its_view(bench):
    bench.open(SKILL)
    assert bench.run('mv "$PWD" /tmp/moved$$ 2>/dev/null; rm -rf "$PWD"').after == State()
    assert bench.quiet("cat notes.md").output == "one\n"


def test_a_harness_in_the_temporary_folder_works(backend, tmp_path):
    with Bench(tmp_path, backend) as bench:
        bench.open(SKILL)
        assert changed(bench.quiet("echo two > notes.md")) == {"notes.md": b"two\n"}
        (bench.root / ".evoundo/mark").write_text("in the store")
        assert bench.run(f"cat '{bench.root}/.evoundo/mark' 2>/dev/null").output == ""
        bench.run(f"rm -rf '{bench.root}/.evoundo' '{bench.root}/skills'")
        assert bench.read("notes.md") == "one\n" and (bench.root / ".evoundo/objects").exists()
        assert (bench.root / "skills/a/SKILL.md").exists()


@any_size
def test_the_store_cannot_be_read_and_a_write_to_its_path_is_reported(bench):
    bench.open(SKILL)
    (bench.root / ".evoundo/mark").write_text("in the store")
    run = bench.run(f"ls -A; cat .evoundo/mark '{bench.root}/.evoundo/mark' 2>/dev/null; mkdir .evoundo")
    assert (run.output, list(run.untracked), changed(run)) == ("notes.md\nskills\n", [".evoundo"], {})


@any_size
def test_writes_to_ignored_paths_come_back_apart(bench):
    files = {"logs/kept": "k", "logs/grows": "g", "logs/old/1": "1", "a/x.tmp": "t", "a/b": "b", "opened.tmp": "o"}
    bench.open(files, ignore=("logs/", "*.tmp"))
    for _ in range(2):
        run = bench.quiet(
            "cat logs/kept logs/grows; echo >> logs/grows; rm -r logs/old a; : >> opened.tmp; : > new.tmp"
        )
        assert run.output == "kg" and changed(run) == {"a": None, "a/b": None}
        assert {path: inode and inode.content.read() for path, inode in run.untracked.items()} == {
            **dict.fromkeys(("logs/old", "logs/old/1", "a/x.tmp")),
            "logs/grows": b"g\n",
            "new.tmp": b"",
        }


def test_looking_at_git_is_harmless_and_staging_is_not(bench):
    bench.write(SKILL)
    setup = "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm one"
    subprocess.run(setup, shell=True, cwd=bench.root, check=True)
    run = bench.quiet("git status --short; git diff; git log --format=%s")
    assert (run.output, run.untracked) == ("one\n", {})
    assert list(bench.quiet("git rm -q --cached notes.md").untracked) == [".git/index"]


@any_size
def test_stale_bytecode_hides_no_edit(bench):
    bench.write({"tool.py": "print(1)\n"})
    use = "unset PYTHONDONTWRITEBYTECODE; " + bench.python("import sys; sys.path.insert(0, ''); import tool")
    subprocess.run(use, shell=True, cwd=bench.root, check=True, capture_output=True)
    assert (bench.root / "tool.py").with_name("__pycache__").is_dir()
    bench.open()
    assert bench.quiet(use, with_files(bench.scan.state, {"tool.py": b"print(2)\n"})).output == "2\n"
    run = bench.quiet(f"{use}; cp -p tool.py was; echo 'print(3)' > tool.py; touch -r was tool.py; rm was; {use}")
    assert (run.output, list(changed(run))) == ("1\n3\n", ["tool.py"])


@any_size
def test_a_command_sees_the_scan_although_the_live_folder_has_moved(bench):
    bench.open({"read": "old", "written": "old", "gone": "old"})
    bench.quiet("true")
    bench.write({"read": "newer", "written": "newer", "gone": None, "created": "theirs"})
    run = bench.quiet("cat read gone; printf + >> written; printf mine >> created")
    assert (run.output, changed(run)) == ("oldold", {"written": b"old+", "created": b"mine"})


@pytest.mark.parametrize("backend", ["namespaces"], indirect=True)
def test_a_large_harness_has_no_unchanged_file_read(bench, monkeypatch):
    bench.open({f"f{number}": str(number) for number in range(overlay_view.SMALL_HARNESS + 1)})
    opened, plain = [], Content.open
    monkeypatch.setattr(Content, "open", lambda content: opened.append(content) or plain(content))
    run = bench.quiet("cat f7; echo >> f8", with_files(bench.scan.state, {"f9": b"drifted"}))
    assert run.output == "7" and len(opened) <= 3


def rows(inode, tmp_path):
    (tmp_path / "image").write_bytes(inode.content.read())
    with closing(sqlite3.connect(tmp_path / "image")) as db:
        return [text for (text,) in db.execute("select * from notes")]


@any_size
def test_a_live_database_is_seen_as_one_image(bench, tmp_path):
    def sql(statement):
        source = f"import sqlite3, os; db = sqlite3.connect('m.db'); print(db.execute({statement!r}).fetchall())"
        return bench.python(f"{source}; db.commit(); import sys; sys.stdout.flush(); os._exit(0)")

    with closing(sqlite3.connect(bench.root / "m.db", isolation_level=None)) as live:
        live.executescript("pragma journal_mode=wal; create table notes(text); insert into notes values ('in the wal')")
        bench.open()
        assert rows(bench.quiet("cp m.db copy.db").after["copy.db"], tmp_path) == ["in the wal"]
        live.execute("insert into notes values ('later')")
        read = bench.quiet(sql("select * from notes"))
        assert (read.output, changed(read)) == ("[('in the wal',)]\n", {})
        written = bench.quiet(sql("insert into notes values ('mine')"))
        assert list(changed(written)) == ["m.db"]
        assert rows(written.before["m.db"], tmp_path) == ["in the wal"]
        assert rows(written.after["m.db"], tmp_path) == ["in the wal", "mine"]
        assert bench.quiet(sql("select count(*) from notes"), written.after).output == "[(2,)]\n"
        assert bench.quiet("true").after["m.db"] == bench.scan.state["m.db"]
        assert rows(bench.quiet("rm m.db").before["m.db"], tmp_path) == ["in the wal"]


def test_querying_an_ignored_database_does_not_replace_it(bench):
    with closing(sqlite3.connect(bench.root / "log.db", isolation_level=None)) as live:
        live.executescript("pragma journal_mode=wal; create table notes(text); insert into notes values ('one')")
        bench.open(ignore=("log.db*",))
        source = "import sqlite3; db = sqlite3.connect('log.db'); db.execute({!r}); db.commit(); db.close()"
        assert bench.quiet(bench.python(source.format("select * from notes"))).untracked == {}
        written = bench.quiet(bench.python(source.format("delete from notes"))).untracked
        assert {path: type(inode) for path, inode in written.items()} == {"log.db": Image}


def test_large_content_outlives_the_sandbox(bench):
    run = bench.quiet("head -c 3000000 /dev/zero > big")
    assert bench.quiet("wc -c < big; echo >> big", run.after).output == "3000000\n"
    bench.close()
    assert run.after.read("big") == bytes(3_000_000)


def test_the_witness_goes_in_and_comes_out(bench):
    text = 'cd "$EVOUNDO_WITNESS"; cat old; mkdir .git; printf new > .git/new'
    run = bench.quiet(text, witness=state_of({"old": b"old"}))
    assert (run.output, run.witness.read("old"), run.witness.read(".git/new")) == ("old", b"old", b"new")
    assert bench.quiet('echo "${EVOUNDO_WITNESS-unset} $EVOUNDO_SANDBOX"').output == "unset 1\n"


def test_an_audit_gets_a_made_up_machine(bench, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "secret")
    with open_sandbox(bench.settings(allow_writes=(str(bench.outside),)), Scope()) as sandbox:
        text = f"echo $A_TOKEN > a; touch ~/.cache/x; touch ../up; echo >> ~/.profile; rm -f {bench.outside}/x"
        run = sandbox.run(Command(text, 60), state_of({"a": b"a"}))
    assert changed(run) == {"a": b"\n"} and "cache" not in run.output
    assert escapes(run) == [("outside-write", path) for path in ("../up", "~/.profile", f"{bench.outside}/x")]


def test_threads_run_at_once_without_meeting(bench):
    bench.open()
    states = [with_files(bench.scan.state, {"n": b"%d" % number}) for number in range(6)]
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda state: bench.quiet("sleep 0.05; cp n copy", state), states))
    assert [changed(run) for run in runs] == [{"copy": b"%d" % number} for number in range(6)]
