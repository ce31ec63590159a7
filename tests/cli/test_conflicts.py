"""How a conflict is shown, and how a person finishes it: on a terminal, in an editor, or with a model's merge."""

import json
import os
import re
import select
import shlex
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from click.testing import CliRunner
from driver import EVOUNDO, FEW_STATES, attach, probe
from model_server import ModelServer, Raw

from evoundo.cli.conflict_words import word_differences
from evoundo.cli.main import cli
from evoundo.guard.full import FullGuard
from evoundo.model.errors import Conflict

KEY = "sk-live0123456789abcdefXYZ"
TAKE_OLD = "sed -i -e '/^<<<<<<</,/^=======/d' -e '/^>>>>>>>/d'"
FOUR = "sed -i -e '/^<<<<<<</,/^>>>>>>>/c retries: 4'"


def config(retries=3, timeout=30, model="small"):
    return f"retries: {retries}\nname: a\ntimeout: {timeout}\nsize: b\nmodel: {model}\n"


@pytest.fixture(autouse=True)
def own_settings(harness, monkeypatch):
    for name in ("GIT_EDITOR", "VISUAL", "EDITOR", "EVOUNDO_MODEL_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(harness.outside / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (folder := harness.outside / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))


def conflict(harness, before, after, now, policy=FEW_STATES):
    """The id of the change. A text stands for c.yaml."""
    before, after, now = ({"c.yaml": one} if isinstance(one, str) else one for one in (before, after, now))
    guard = harness.guard(before, policy + "[mirror]\nenabled = false\n")
    harness.write(after)
    id = guard.log()[-1].id
    harness.write(now)
    return id


def one_place(harness, **more):
    return conflict(harness, config(), config(5, model="large"), config(7, model="large"), **more)


def undo(harness, *args, **environment):
    done = CliRunner().invoke(cli, ["-C", str(harness.root), "undo", *map(str, args)], env=environment)
    assert isinstance(done.exception, SystemExit | None) and "This is a bug" not in done.output, done.output
    return done


def script(harness, text):
    (file := harness.outside / "my editor").write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)
    return shlex.quote(str(file))


def left_behind(harness):
    return [path for path in (harness.outside / "tmp").rglob("*") if path.is_file()]


def rows(*values):
    found = word_differences(*values).values()
    return ["".join(part if isinstance(part, str) else part[0] for part in parts) for parts in found]


def test_words_are_marked_without_colour_and_long_values_are_cut():
    assert rows("3", "5", None) == ["3", "5", "(nothing)"]
    assert rows("", "two words", "\n") == ["(blank)", "two words", "(blank)"]
    long = " ".join(f"w{n}" for n in range(500))
    assert rows(*(long.replace("w200 ", f"{words} ") for words in ("never", "at times", "at all times"))) == [
        "… w194 w195 w196 w197 w198 w199 [-never-] w201 w202 w203 w204 w205 w206 …",
        "… w194 w195 w196 w197 w198 w199 {+at times+} w201 w202 w203 w204 w205 w206 …",
        "… w194 w195 w196 w197 w198 w199 at {+all+} times w201 w202 w203 w204 w205 w206 …",
    ]
    assert rows("a b", "a c d e", "a c\nd e f")[2] == "a c d e {+f+}"
    assert rows("请用中文回答", "请用英文回答", "请用法文回答")[2] == "请用[-英-]{+法+}文回答"


def test_a_place_names_the_entry_in_its_way_and_flags_that_can_be_pasted(harness):
    name = "it's $HOME.yaml"
    id = conflict(harness, {name: config()}, {name: config(5), "new.md": "one\n"}, {})
    later = FullGuard(harness.root).propose(
        after={name: config(7), "new.md": "one\ntwo\n"}, message="tune it", actor="codex", session="monday"
    )
    shown = undo(harness, id).stderr
    assert re.search(rf'by      {later.id}, codex, session monday, \d+-\d+-\d+ \d+:\d+: "tune it"', shown)
    assert "     one\n    +two\n" in shown
    flags = re.search(r"answer  (.*) or", shown)[1], re.search(r"To delete it anyway: (.*)", shown)[1]
    done = undo(harness, id, *shlex.split(" ".join(flags)))
    assert f"Kept as it is now: {name}#/retries\nRestored: new.md" in done.stdout
    assert harness.read(name) == config(7) and "new.md" not in harness.tree()


def test_many_conflicts_fill_one_screen(harness):
    id = conflict(harness, *("".join(f"key{n}: {value}\n" for n in range(200)) for value in "abc"))
    shown = undo(harness, id).stderr
    assert "and 195 more conflicts in c.yaml (195)" in shown and shown.count("\n") < 40


def test_use_takes_names_with_equals_signs_and_refuses_a_slip(harness):
    id = conflict(harness, *({"a=b.yaml": config(n)} for n in (3, 5, 7)))
    (file := harness.outside / "x=y").write_text(config(4))
    for slip in ("a.yaml", "a.yaml=", f"a.yaml={file}.not"):
        assert undo(harness, id, "--use", slip).exit_code == 2
    assert undo(harness, id, "--use", f"a=b.yaml={file}").exit_code == 0
    assert harness.read("a=b.yaml") == config(4)


def test_a_file_in_another_encoding_is_used_with_a_note(harness):
    id, file = one_place(harness), harness.outside / "own"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        file.write_text(config(4, model="é"), encoding)
        assert ("another encoding" in undo(harness, id, f"--use=c.yaml={file}", "--dry-run").stdout) == (
            encoding != "utf-8"
        )


def test_a_path_is_taken_as_the_shell_completes_it_and_no_argument_is_dropped(harness, monkeypatch):
    def run(*words):
        return CliRunner().invoke(cli, words)

    id = conflict(harness, *({"d/c.yaml": config(n)} for n in (3, 5, 7)))
    monkeypatch.chdir(harness.root / "d")
    for path in ("d/c.yaml", "c.yaml", "../d/c.yaml", f"{harness.root}/d/c.yaml"):
        assert "+retries: 5" in run("diff", id, path).stdout
        assert "+retries: 3" in run("undo", id, "--dry-run", f"--restore={path}#/retries").stdout
    assert "one id" in run("diff", id, FullGuard(harness.root).log()[-1].id).stderr
    assert "only once" in run("undo", "--since=1h", "--since=2h").stderr


def test_the_editor_gets_only_the_open_places_in_a_private_file(harness):
    texts = (config(*values) + f"api_key: {KEY}\n" for values in ((), (5, 90, "large"), (7, 120, "large")))
    id, seen = conflict(harness, *texts), harness.outside / "seen"
    editor = script(harness, f'(echo "$1" "${{2##*/}}"; stat -c %a "$2" "${{2%/*}}"; cat "$2") > {seen}; {FOUR} "$2"')
    done = undo(harness, id, "--edit", "--keep", "c.yaml#/timeout", VISUAL=f"{editor} --wait", EDITOR="false")
    markers = (
        "<<<<<<< keep: as it is now\nretries: 7\n=======\nretries: 3\n>>>>>>> restore: as it was before the change"
    )
    merged = config(4, 120) + f"api_key: {KEY}\n"
    assert seen.read_text() == "--wait c.yaml\n600\n700\n" + merged.replace("retries: 4", markers)
    assert harness.read("c.yaml") == merged and KEY not in done.output and not left_behind(harness)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\n"), ("utf-8", "\r")]
)
def test_an_edit_is_saved_as_the_file_was(harness, encoding, newline):
    def saved(retries):
        return {"notes.txt": f"café\nretries: {retries}\nend".replace("\n", newline).encode(encoding)}

    id = conflict(harness, saved(3), saved(5), saved(7))
    assert undo(harness, id, "--edit", EDITOR=FOUR).exit_code == 0
    assert (harness.root / "notes.txt").read_bytes() == saved(4)["notes.txt"]


def test_an_edit_that_cannot_be_used_changes_nothing_and_is_kept(harness):
    id = one_place(harness)
    faults = {
        "true": ("the editor left it as it was", None),
        "sed -i d": ("It is empty", ""),
        "sed -i s/7/8/": ("Conflict markers are still in it", "retries: 8"),
        FOUR.replace("4", "["): ("It does not parse", "retries: ["),
        script(harness, f'{FOUR} "$1"; exit 3'): ("exited with status 3", "retries: 4"),
    }
    for editor, (why, typed) in faults.items():
        done = undo(harness, id, "--edit", "--force", EDITOR=editor)
        assert done.exit_code == 1 and why in done.stderr and harness.read("c.yaml") == config(7, model="large")
        kept = re.search(r"When it is right, add --use (c.yaml=(.*))", done.stderr)
        assert typed in Path(kept[2]).read_text() if typed is not None else not (kept or left_behind(harness))
        assert not typed or (undo(harness, id, "--use", kept[1]).exit_code == 0) == (typed == "retries: 4")
    assert harness.read("c.yaml") == config(4)


def test_a_saved_edit_overwrites_nothing_that_is_written_before_it_is_used(harness):
    id = one_place(harness)
    saved = re.search("add --use (.*)", undo(harness, id, "--edit", EDITOR=f"! {FOUR}").stderr)[1]
    harness.write({"c.yaml": config(9, model="large")})
    done = undo(harness, id, "--use", saved, "--force")
    assert done.exit_code == 1 and "since your file was saved" in done.stderr
    assert harness.read("c.yaml") == config(9, model="large")
    harness.write({"c.yaml": config(7, 60, "large") + "later: work\n"})
    assert undo(harness, id, "--use", saved).exit_code == 0
    assert harness.read("c.yaml") == config(4, 60) + "later: work\n"


def test_markers_that_a_file_has_of_its_own_are_no_fault(harness):
    id = conflict(harness, *({"git.md": f"Title\n=======\n\n<<<<<<< HEAD\n\nretries: {n}\n"} for n in (3, 5, 7)))
    editor = "sed -i -e '/^<<<<<<< keep/,/^>>>>>>>/c retries: 4'"
    assert undo(harness, id, "--edit", EDITOR=editor).exit_code == 0
    assert harness.read("git.md") == "Title\n=======\n\n<<<<<<< HEAD\n\nretries: 4\n"


def test_an_edit_follows_several_entries_and_a_move_and_keeps_mixed_line_ends(harness):
    text = "one two three\r\nfour five six\nseven eight nine\r\nten eleven\ntwelve thirteen\n"
    first = conflict(harness, {"a.txt": text + "last 3"}, {"a.txt": text + "last 5\n"}, {})
    harness.write({"a.txt": None, "b.txt": text + "last 5\n"})
    second = FullGuard(harness.root).log()[-1].id
    harness.write({"b.txt": text + "last 7\n"})
    assert undo(harness, first, second, "--edit", EDITOR=TAKE_OLD).exit_code == 0
    assert list(harness.tree()) == ["a.txt"] and harness.read("a.txt") == text + "last 3"


def test_code_that_the_undo_would_break_can_be_edited(harness):
    tools = "def old():\n    pass\n"
    before, after = {"tools.py": tools, "main.py": "import tools\n"}, {"tools.py": tools + "\n\ndef new():\n    pass\n"}
    id = conflict(harness, before, after, {"main.py": "import tools\n\ntools.new()\n"})
    assert undo(harness, id, "--edit", EDITOR="sed -i 's/new()/new(1)/'").exit_code == 1
    done = undo(harness, id, "--edit", EDITOR="sed -i s/new/old/")
    assert "main.py" in done.stderr and "new" in done.stderr
    assert (harness.read("tools.py"), harness.read("main.py")) == (tools, "import tools\n\ntools.old()\n")


def test_a_part_of_an_attached_file_is_edited_while_its_rest_changes(harness):
    def write(retries, count):
        file.write_text(json.dumps({"count": count, "mcp": {"retries": retries}}, indent=1))

    file, name = harness.outside / "settings.json", harness.outside / "name"
    write(3, 10)
    guard = harness.guard({}, attach("mcp", file, only=["/mcp"]))
    write(5, 11)
    id = guard.log()[-1].id
    write(7, 12)
    editor = script(harness, f'echo "$1" > {name}; {TAKE_OLD} "$1"; sed -i s/3/4/ "$1"; sed -i s/12/19/ {file}')
    assert undo(harness, id, "--edit", EDITOR=editor).exit_code == 0
    assert json.loads(file.read_text()) == {"count": 19, "mcp": {"retries": 4}}
    assert name.read_text().endswith("/settings.json\n")


def test_a_created_file_that_is_emptied_in_the_editor_goes(harness):
    id = conflict(harness, {"a": "a\n"}, {"new.md": "one\n"}, {"new.md": "one\ntwo\n"})
    assert undo(harness, id, "--edit", EDITOR=TAKE_OLD).exit_code == 0
    assert "new.md" not in harness.tree()


@pytest.mark.parametrize(
    ("written", "result"),
    [("s/size: b/size: c/", config(4).replace("size: b", "size: c")), ("s/retries: 7/retries: 9/", None)],
)
def test_what_the_agent_writes_while_the_editor_is_open_stays(harness, written, result):
    id = one_place(harness)
    editor = script(harness, f'{FOUR} "$1"; sed -i "{written}" "{harness.root}/c.yaml"')
    done = undo(harness, id, "--edit", "--force", EDITOR=editor)
    assert harness.read("c.yaml") == (result or config(9, model="large"))
    assert [path.read_text() for path in left_behind(harness) if str(path) in done.stderr] == [config(4)] * (not result)


def test_a_flag_restores_nothing_that_is_written_while_the_editor_is_open(harness):
    id = conflict(harness, *({"c.yaml": config(n), "d.yaml": config(n)} for n in (3, 5, 7)))
    editor = script(harness, f'{FOUR} "$1"; sed -i s/7/9/ "{harness.root}/d.yaml"')
    assert "d.yaml#/retries" in undo(harness, id, "--edit", "--restore=d.yaml", EDITOR=editor).stderr
    assert (harness.read("c.yaml"), harness.read("d.yaml")) == (config(7), config(9))


def test_an_answer_lapses_when_its_place_is_written_to(harness):
    files = [{"c.yaml": config(n, n), "a.bin": bytes([0, n])} for n in (3, 5, 7)]
    conflict(harness, *files)
    guard = FullGuard(harness.root)
    way = dict.fromkeys(("cascade", "keep_later", "force", "carry", "leave_data"), False) | {"convert": None}
    questions = guard.questions(guard.log()[-2].id, {}, dry_run=False, keep=(), restore=(), use=None, **way)

    def open_places():
        with pytest.raises(Conflict) as raised:
            questions.undo(dry_run=False)
        return set(raised.value.answerable)

    for place in open_places():
        questions.answer(place, "keep" if "timeout" in place else "restore")
    harness.write({"c.yaml": config(8, 8), "a.bin": bytes([0, 8])})
    assert open_places() == {"a.bin", "c.yaml#/retries"}
    for place in ("a.bin", "c.yaml#/retries"):
        questions.answer(place, "restore")
    assert "a.bin" in questions.undo(dry_run=True).diff
    harness.write({"a.bin": files[0]["a.bin"]})
    assert open_places() == set()  # the result is no longer the one that was shown
    questions.undo(dry_run=True)
    harness.write({"c.yaml": config(8, 9, "other")})
    assert questions.undo(dry_run=False).restored and harness.read("c.yaml") == config(3, 9, "other")


@pytest.mark.long
def test_a_time_does_not_take_in_what_is_written_while_the_editor_is_open(harness):
    guard = harness.guard({"c.yaml": config()})
    entry = guard.propose(after={"c.yaml": config(5)}, session="one")
    harness.write({"c.yaml": config(7)})
    more = shlex.join([*EVOUNDO, "-C", str(harness.root), "propose", "--session=one", "--file=-"])
    editor = script(harness, f"""{FOUR} "$1"; echo '{{"after": {{"new.md": "x"}}}}' | {more}""")
    done = undo(harness, "--session=one", "--edit", "--json", EDITOR=editor)
    assert json.loads(done.stdout)["undoes"] == [entry.id] and harness.read("new.md") == "x"


@pytest.mark.long
def test_rows_and_binary_files_are_answered_by_flags(harness):
    def set_row(value):
        with closing(sqlite3.connect(harness.root / "m.db")) as db, db:
            db.execute("create table if not exists t(id integer primary key, v)")
            db.execute("replace into t values(1, ?)", [value])

    set_row(3)
    guard = harness.guard({"a.bin": b"PNG\0a", "c.yaml": config()})
    set_row(5)
    harness.write({"a.bin": b"PNG\0b", "c.yaml": config(5)})
    id = guard.log()[-1].id
    set_row(7)
    harness.write({"a.bin": b"PNG\0c", "c.yaml": config(7)})
    done = undo(harness, id, "--edit", EDITOR=FOUR)
    assert done.exit_code == 1 and "a.bin, m.db" in done.stderr and "--keep or --restore" in done.stderr
    assert undo(harness, id, "--edit", "--keep=m.db", "--restore=a.bin", EDITOR=FOUR).exit_code == 0
    assert (harness.read("a.bin"), harness.read("c.yaml")) == ("PNG\0a", config(4))


def test_gits_merge_tool_is_used_and_no_command_comes_from_the_harness(harness, monkeypatch):
    id, ran = one_place(harness), harness.outside / "ran"
    subprocess.run(["git", "init", "-q", harness.root], check=True)
    own = f"[core]\neditor = touch {ran}\n[merge]\ntool = own\n[mergetool.own]\ncmd = touch {ran}\n"
    harness.write({".git/config": own, "gitconfig": own})
    monkeypatch.chdir(harness.root)
    for settings in ({"GIT_DIR": str(harness.root / ".git")}, {"GIT_CONFIG_GLOBAL": str(harness.root / "gitconfig")}):
        assert "+retries: 4" in undo(harness, id, "--edit", "--dry-run", EDITOR=FOUR, **settings).stdout

    def configure(name, value):
        subprocess.run(["git", "config", "--global", name, value], check=True)

    configure("core.editor", TAKE_OLD)
    assert "+retries: 3" in undo(harness, id, "--edit", "--dry-run", VISUAL=FOUR, GIT_DIR=f"{harness.root}/.git").stdout
    assert "+retries: 4" in undo(harness, id, "--edit", "--dry-run", GIT_EDITOR=FOUR).stdout
    configure("merge.tool", "own")
    sides = 'sed -n "s/retries: //p" "$BASE" "$LOCAL" "$REMOTE" | tr -d "\\n"'
    configure("mergetool.own.cmd", f'sed "s/7/$({sides})/" "$LOCAL" > "$MERGED"')
    assert undo(harness, id, "--edit", EDITOR="false").exit_code == 0
    assert harness.read("c.yaml") == config(573) and not ran.exists()


def test_a_models_merge_is_only_saved_and_never_writes_a_masked_value(harness):
    def files(retries):
        return {"c.yaml": f"far: away\na: 1\nb: 2\nc: 3\nrun: go --retries {retries} {KEY}\nretries: {retries}\n"}

    id = conflict(harness, files(3), files(5), files(7))
    invented, copied = (f"run: go --retries {n} [masked]\nretries: 4" for n in (4, 3))
    with ModelServer({"parts": [invented]}, {"parts": [copied]}) as server:
        done = undo(harness, id, *server.options, "--json")
    assert KEY not in server.said() + done.output and "far: away" not in server.said() and "c: 3" in server.said()
    assert "cannot be put back" in server.said()
    assert done.exit_code == 1 and harness.read("c.yaml") == files(7)["c.yaml"]
    (merge,) = json.loads(done.stdout)["merges"]
    assert "+retries: 4" in merge["diff"] and f"--use c.yaml={merge['file']}" in done.stderr
    assert undo(harness, id, "--use", f"c.yaml={merge['file']}").exit_code == 0
    assert harness.read("c.yaml") == files(3)["c.yaml"].replace("retries: 3", "retries: 4")


def test_a_model_that_fails_leaves_a_conflict_and_gets_no_secret_file(harness):
    id = conflict(harness, *({"c.yaml": config(n), ".env": f"A=hunter2hunter{n}\n"} for n in (3, 5, 7)))
    with ModelServer(Raw("{}", 401)) as server:
        assert undo(harness, id, *server.options).exit_code == 1
        shown = undo(harness, id, "--edit", "--dry-run", EDITOR=TAKE_OLD).output
    assert len(server.requests) == 1 and ".env" not in server.said()
    assert "+A=[masked]" in shown and "hunter" not in shown


def test_neither_a_person_nor_a_model_sees_a_keys_middle_or_a_rotated_secret(harness):
    def files(n):
        key = "".join(f"MIIEvQIBADANhunter{n}{line}hkiG9w0BAQEFAASC\n" for line in range(3))
        pem = f"-----BEGIN PRIVATE KEY-----\n{key}-----END PRIVATE KEY-----\n"
        return {"key.md": pem, "notes.md": f"Log in with hunter-of-old and wait {n}.\n" * (n < 7) or "Wait 7.\n"}

    guard = harness.guard(files(3) | {".env": "A=hunter-of-old\n"})
    harness.write({".env": None})
    guard.log()
    harness.write(files(5))
    id = guard.log()[-1].id
    harness.write(files(7))
    with ModelServer({"parts": []}) as server:
        shown = undo(harness, id, *server.options).output + str(guard.show(id))
    assert len(server.requests) == 2 and "Log in with [masked]" in shown and "hunter" not in shown + server.said()


class Terminal:
    def __init__(self, keys, process):
        self.keys, self.process, self.screen = keys, process, ""

    def read(self, until=r"Your choice \[.*\]: $"):
        """What is printed up to the next question, or up to the end."""
        text = b""
        with suppress(OSError):  # the program has ended
            while not re.search(until, text.decode(errors="ignore")):
                assert select.select([self.keys], [], [], 120)[0], text
                text += os.read(self.keys, 1 << 16)
        self.screen = re.sub(r"\x1b\[[\d;]*m|\r", "", text.decode())
        return self.screen

    def type(self, keys):
        # Python misses a Ctrl-C that comes between its prompt and its read, so wait until it sleeps in that read.
        while keys == "\x03" and Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(") ")[2][0] in "RD":
            os.sched_yield()
        os.write(self.keys, keys.encode() + b"\n" * keys.isprintable())
        return self.read()


@contextmanager
def terminal(harness, *args, **environment):
    keys, screen = os.openpty()
    command = [sys.executable, "-c", "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"]
    command += [*EVOUNDO, "-C", harness.root, "undo", *args]
    with subprocess.Popen(command, stdin=screen, env=os.environ | {"COLUMNS": "200"} | environment) as process:
        os.close(screen)
        try:
            yield Terminal(keys, process)
        finally:
            os.close(keys)


def test_a_terminal_is_asked_place_by_place_while_the_agent_writes(harness):
    id = conflict(harness, config(), config(5, 90, "large"), config(7, 120, "huge"))
    with terminal(harness, id) as person:
        assert "(1 of 3) c.yaml#/retries was changed again" in person.read()
        assert "(2 of 3)" not in person.type("")
        assert "(2 of 3) c.yaml#/timeout" in person.type("k")
        assert "-timeout: 120\n+timeout: 30\n" in person.type("R")
        assert harness.read("c.yaml") == config(7, 120, "huge")
        assert FullGuard(harness.root).propose(after={"c.yaml": config(7, 150, "huge")}).decision == "accepted"
        assert "(1 of 1) c.yaml#/timeout" in person.type("y") and "now     150" in person.screen
        person.type("keep")
        assert "undone" in person.type("y")
        assert person.process.wait() == 0 and harness.read("c.yaml") == config(7, 150)


@pytest.mark.long
@pytest.mark.parametrize("keys", ["\x03", "\x04", "q"])
def test_leaving_the_questions_changes_nothing(harness, keys):
    id = one_place(harness)
    with terminal(harness, id) as person:
        person.read()
        person.type("r")
        assert "Nothing was changed." in person.type(keys)
        assert "Your answers were --restore 'c.yaml#/retries'" in person.screen
        assert person.process.wait() == 1 and harness.read("c.yaml") == config(7, model="large")


@pytest.mark.long
@pytest.mark.parametrize("flag", ["--json", "--dry-run"])
def test_a_terminal_is_not_always_asked(harness, flag):
    with terminal(harness, one_place(harness), flag) as person:
        assert "Your choice" not in person.read() and person.process.wait() == 1


@pytest.mark.long
def test_a_check_that_fails_asks_again_with_what_was_typed(harness):
    id = one_place(harness, policy=FEW_STATES + probe("! grep 'retries: 4$' c.yaml", name="not four"))
    editor = script(harness, f"""sed -i 's/retries: 4/&2/' "$1"; {FOUR} "$1" """)
    with terminal(harness, id, EDITOR=editor) as person:
        person.read()
        assert "not four" in person.type("e") and "edit your version again" in person.screen
        assert "+retries: 42" in person.type("e")
        person.type("y")
        assert person.process.wait() == 0 and harness.read("c.yaml") == config(42) and not left_behind(harness)


@pytest.mark.long
def test_the_later_lines_of_a_created_file_can_stay(harness):
    made = {"a.md": "- bad\r\n", "b.json": "[\n1\n]\n"}
    id = conflict(harness, {"c": ""}, made, {"a.md": "- bad\r\n- good\r\n", "b.json": "[\n0,\n1\n]\n"})
    with terminal(harness, id) as person:
        assert "later lines only" in person.read() and "-- bad" in person.type("l")
        assert "(2 of 2) b.json" in person.type("y") and "later lines only" not in person.screen
        person.type("r")
        person.type("y")
        assert person.process.wait() == 0 and harness.read("a.md") == "- good\r\n" and "b.json" not in harness.tree()


@pytest.mark.long
def test_a_models_merge_is_shown_and_confirmed(harness):
    id = one_place(harness)
    with ModelServer({"parts": ["retries: 4"]}) as server, terminal(harness, id, *server.options) as person:
        assert "model's merge" in person.read() and not server.requests
        assert "+retries: 4" in person.type("m") and "keep it as it is now" in person.type("n")
        person.type("m")
        assert "This is the result" in person.type("y") and harness.read("c.yaml") == config(7, model="large")
        person.type("y")
        assert person.process.wait() == 0 and harness.read("c.yaml") == config(4)
