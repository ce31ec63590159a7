"""A command reaches a private copy of each attachment, on every backend."""

import os
import sqlite3
from contextlib import closing

import pytest
from sandboxes import changed, escapes, traits

from evoundo.model.content import Content
from evoundo.model.policy import Attachment
from evoundo.model.state import File, Image

SAVE = "f=~/state.json; mkdir $f.lock; printf new > $f.tmp.1; mv $f.tmp.1 $f; rmdir $f.lock"


@pytest.fixture
def home(bench, monkeypatch):
    """Holds the harness, with a folder and a file attached, and two things that do not exist yet."""
    home = bench.root.parent
    monkeypatch.setenv("HOME", str(home))
    (home / "skills").mkdir()
    for name in ("skills/web.md", "state.json", "other.txt"):
        (home / name).write_text("old")
    paths = {"skills": "~/skills", "state": "~/state.json", "later": "~/.agents/skills", "new": "~/.config/a/b.json"}
    bench.attached = [Attachment(name, path) for name, path in paths.items()]
    return home


def live(home):
    paths = (path for path in home.rglob("*") if ".evoundo" not in path.parts)
    return {str(path): path.is_dir() or path.read_bytes() for path in paths}


def test_each_kind_is_written_in_private_and_is_not_in_the_harness(bench, home):
    bench.open({"a": "a"})
    before = live(home)
    text = "mkdir -p ~/.agents/skills ~/.config/a; printf 1 > ~/.agents/skills/x; printf 2 > ~/.config/a/b.json"
    run = bench.quiet(f"{SAVE}; sed -i s/old/web/ ~/skills/web.md; {text}; ls")
    written = {"@state": b"new", "@skills/web.md": b"web", "@later": None, "@later/x": b"1", "@new": b"2"}
    assert (changed(run), run.output, live(home)) == (written, "a\n", before)
    again = bench.quiet("cat ~/state.json ~/skills/*; test ! -e ~/.agents && test ! -e ~/.config")
    assert (again.output, changed(again)) == ("oldold", {})


def test_a_drifted_state_shows_drifted_attachments(bench, home):
    bench.open()
    edits = {path: File(Content(path.encode())) for path in ("@skills/b", "@later/c/d", "@new")}
    drifted = bench.scan.state.edit({**edits, "@state": None, "@skills/web.md": None})
    run = bench.quiet("cat ~/skills/* ~/.agents/skills/c/d ~/.config/a/b.json; test ! -e ~/state.json", drifted)
    assert (run.output, changed(run)) == ("@skills/b@later/c/d@new", {})
    run = bench.quiet("rm -r ~/.agents/skills ~/.config/a/b.json ~/skills/b", drifted)
    assert set(run.after) == {"@skills"}


def test_a_file_is_saved_through_any_name_but_nothing_else_beside_it_is_written(bench, home):
    (home / "state.json.lock").mkdir()  # a live program holds it
    assert changed(bench.quiet(f"{SAVE}; sed -i s/new/sed/ ~/state.json; touch ~/state.json.tmp.2")) == {
        "@state": b"sed"
    }
    before = live(home)
    run = bench.run("echo x > ~/stray; cp ~/state.json ~/state.json.bak; rm ~/other.txt; touch @state; true")
    names = ["an agent/@state", "other.txt", "state.json.bak", "stray"]
    assert (sorted(escapes(run)), changed(run)) == ([("outside-write", f"{home}/{name}") for name in names], {})
    assert live(home) == before


def test_a_full_path_reaches_the_copy_or_is_blocked_with_the_way_on(bench, home, monkeypatch):
    monkeypatch.setenv("SKILLS", str(home / "skills"))
    assert changed(bench.quiet('printf 1 > "$SKILLS/a"; printf 2 > ../state.json')) == {
        "@skills/a": b"1",
        "@state": b"2",
    }
    run = bench.run(f"printf 1 > '{home}/skills/web.md'; printf 2 > '{home}/state.json'; true")
    if traits(bench.backend).own_path:
        assert (changed(run), escapes(run)) == ({"@skills/web.md": b"1", "@state": b"2"}, [])
    else:
        assert changed(run) == {} and ["`~`" in finding.hint for finding in run.escapes] == [True, True]
    assert (home / "state.json").read_text() == (home / "skills/web.md").read_text() == "old"


def test_a_link_in_the_harness_leads_to_the_copy(bench, home):
    (bench.root / "shared").symlink_to(home / "skills")
    run = bench.quiet("printf new > shared/web.md; cp -P shared again")
    assert changed(run) == {"@skills/web.md": b"new", "again": None} and run.after["again"] == run.before["shared"]


def test_a_quiet_write_is_blocked_and_listed_and_its_neighbour_is_an_escape(bench, home):
    bench.open(quiet_writes=("~/.local/apps", "~/other.txt"))
    run = bench.quiet("mkdir -p ~/.local/apps; echo > ~/.local/apps/a; echo > ~/other.txt; true", is_mutation=False)
    assert run.quiet == (f"{home}/.local/apps", f"{home}/other.txt")
    assert not (home / ".local").exists() and (home / "other.txt").read_text() == "old"
    assert escapes(bench.run("mkdir -p ~/.local/apps2", is_mutation=False)) == [
        ("outside-write", f"{home}/.local/apps2")
    ]


def test_a_mutation_is_excused_a_quiet_attempt_only_if_it_starts_the_agent(bench, home):
    bench.open(quiet_writes=("~/other.txt",), quiet_hosts=("a.example.invalid",))
    look_up = bench.python("import socket; socket.getaddrinfo('a.example.invalid', 443)")
    tries = f"echo > ~/other.txt; {look_up}; true"
    assert escapes(bench.run(tries)) == [("network", "a.example.invalid"), ("outside-write", f"{home}/other.txt")]
    (bench.outside / "codex").write_text(tries)
    assert bench.quiet("sh ../elsewhere/codex").quiet == ("a.example.invalid", f"{home}/other.txt")


def test_real_paths_are_left_in_an_allowed_folder(bench, home):
    bench.open(allow_writes=("../elsewhere",))
    bench.quiet(f"cd {bench.outside}; mkdir a; printf ~/skills | tee a/path > moved; mv a b; ln -s ~/skills link")
    written = [(bench.outside / name).read_text() for name in ("b/path", "moved")]
    assert [*written, os.readlink(bench.outside / "link")] == [f"{home}/skills"] * 3


def test_an_attached_database_is_an_image(bench, home):
    with closing(sqlite3.connect(home / "memory.db")) as database:
        database.executescript("pragma journal_mode = wal; create table notes(body); insert into notes values (1)")
        bench.attached.append(Attachment("memory", "~/memory.db"))
        edit = "import os, sqlite3; d = sqlite3.connect(os.path.expanduser('~/memory.db'))\n"
        edit += "print(d.execute('update notes set body = 2').rowcount); d.commit(); os._exit(0)"
        run = bench.quiet(bench.python(edit).replace(" -S ", " -uS "))
        assert (run.output, list(changed(run)), type(run.after["@memory"])) == ("1\n", ["@memory"], Image)
        assert database.execute("select * from notes").fetchall() == [(1,)]


def test_an_allowance_never_lets_a_proposal_past_an_attachment(bench, home):
    (bench.outside / "shared").mkdir()
    (bench.outside / "a.json").write_text("old")
    bench.attached = [Attachment("shared", "../elsewhere/shared"), Attachment("a", "../elsewhere/a.json")]
    bench.open(allow_writes=("../elsewhere", "../elsewhere/shared"))
    run = bench.run(f"echo new > '{bench.outside}/a.json'; echo new > '{bench.outside}/shared/b'; true")
    assert ("outside-write", f"{bench.outside}/a.json") in escapes(run) and run.outside == ()
    assert ((bench.outside / "a.json").read_text(), os.listdir(bench.outside / "shared")) == ("old", [])


def test_a_wrapped_agent_writes_what_only_leaves_out_live(bench, home):
    (home / "skills/logs").mkdir()
    bench.attached = [Attachment("skills", "~/skills", ("/*.md",))]
    run = bench.quiet("cd ~/skills; printf new | tee web.md logs/a b.txt > /dev/null", wrapped=True)
    assert changed(run) == {"@skills/web.md": b"new"}
    assert [(home / "skills" / name).read_text() for name in ("web.md", "logs/a", "b.txt")] == ["old", "new", "new"]


def test_the_agent_finds_its_home_and_writes_down_the_real_path(bench, home):
    (home / ".agent").symlink_to(bench.root)
    bench.open(home_variable="AGENT_HOME")
    run = bench.quiet('printf %s "$AGENT_HOME" > ~/.agent/a; printf %s ~/skills > "$AGENT_HOME/b"')
    assert changed(run) == {"a": bytes(bench.root), "b": bytes(home / "skills")}


@pytest.mark.parametrize("path", ["${AGENT_HOME:-~}/state.json", "~/state.json"])
def test_a_variable_that_would_move_an_attached_file_stays_unset(bench, home, path):
    (home / "state").symlink_to(bench.root)
    bench.attached = [Attachment("state", path)]
    bench.open(home_variable="AGENT_HOME")
    assert changed(bench.quiet('printf new > "${AGENT_HOME:-$HOME}/state.json"')) == {"@state": b"new"}


def test_a_wrapped_agent_leaves_real_paths_in_its_databases_and_settings(bench):
    (bench.root / "live").mkdir()
    names = ["tracked.db", "ignored.db", "live/index.db", "new.db"]
    for name in names[:3]:
        with closing(sqlite3.connect(bench.root / name)) as database:
            database.executescript("pragma journal_mode = wal; create table chats(path)")
    bench.open(ignore=("live/", "ignored.db", "new.db"))
    note = f"""import os, sqlite3
for name in {names}:
    with sqlite3.connect(name) as database:
        database.execute('create table if not exists chats(path)')
        database.execute('insert into chats values (?)', [os.path.abspath('a')])"""
    run = bench.quiet(f'{bench.python(note)}; printf %s "$PWD" > live/index.json; ln -s "$PWD/a" link', wrapped=True)
    (bench.root / "tracked.db").write_bytes(run.after["tracked.db"].content.read())
    for name in names:
        with closing(sqlite3.connect(bench.root / name)) as database:
            assert database.execute("select * from chats").fetchall() == [(f"{bench.root}/a",)], name
    assert (bench.read("live/index.json"), run.after["link"].target) == (str(bench.root), f"{bench.root}/a")


def test_a_full_path_in_a_wrapped_agents_settings_leads_to_the_copy(bench):
    settings = f'{{"workspace": "{bench.root}/work", "other": "{bench.root}2", "starts": 1}}'
    bench.open({"config.json": settings, "unread.json": settings, "work/a": "old"})
    edit = "import json; open(json.load(open('config.json'))['workspace'] + '/a', 'w').write('new')"
    run = bench.quiet(f"{bench.python(edit)}; sed -i 's/: 1/: 2/' config.json; touch unread.json", wrapped=True)
    assert changed(run) == {"work/a": b"new", "config.json": settings.replace(": 1", ": 2").encode()}
