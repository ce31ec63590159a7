import json
import os
import subprocess
import sys

import pytest
from driver import EVOUNDO, run_evoundo

from evoundo.cli.main import COMMANDS, cli


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_an_example(name):
    command = cli.get_command(None, name)
    assert command.help and f"{name}" in command.epilog and "Example" in command.epilog


def test_help_imports_nothing_heavy():
    script = "import sys\nfrom evoundo.cli.main import cli\ncli(['--help'], standalone_mode=False)\nprint(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"rich", "hypothesis", "duckdb", "dulwich", "yaml", "evoundo.model.state"}.intersection(loaded)


@pytest.mark.parametrize(
    "args, hint",
    [
        (["undoo"], "Did you mean 'undo'"),
        (["undo", "zzzz"], "zzzz"),
        (["propose"], "Give one change"),
        (["propose", "--file", "missing.json"], "missing.json"),
        (["propose", "--file", "a.md"], "not valid JSON"),
        (["propose", "--patch", "a.md"], "diff"),
        (["blame", "../a.md"], "not a path inside"),
        (["help", "undo"], "evoundo COMMAND --help"),
        (["status", "-C", "."], "evoundo -C DIR status"),
        (["propose", "--", ""], "is empty"),
        (["wrap", "--", " "], "is empty"),
        (["watch", "--settle", "nan"], "not a number"),
    ],
)
@pytest.mark.long
def test_a_mistake_gets_status_2_and_its_cause(harness, args, hint):
    harness.guard({"a.md": "one\n"})
    done = run_evoundo(*args, cwd=harness.root)
    assert (done.returncode, done.stdout) == (2, "") and hint in done.stderr


@pytest.mark.parametrize(
    "script, status, said",
    [
        ('"$@" propose touch b.md <&- >&- 2>&- && ls b.md >&2', 0, "b.md"),
        ('"$@" propose --patch - <&-', 2, "not a unified diff"),
        ('"$@" suite | head -1', 0, ""),
        ('"$@" --help > /dev/full', 3, "No space left"),
        ('mkdir ../gone && cd ../gone && rmdir ../gone && "$@" status', 2, "has been deleted"),
        ('mkdir gone && cd gone && rmdir ../gone && "$@" status >&2', 0, "Guarding"),
        ('mkdir gone && cd gone && rmdir ../gone && "$@" propose touch b.md', 2, "has been deleted"),
    ],
)
@pytest.mark.long
def test_a_missing_stream_or_folder_is_no_crash(harness, script, status, said):
    harness.guard({})
    done = subprocess.run(["sh", "-c", script, "sh", *EVOUNDO], cwd=harness.root, capture_output=True, text=True)
    assert done.returncode == status and said in done.stderr
    assert "Traceback" not in done.stderr and "This is a bug" not in done.stderr


@pytest.mark.parametrize("broken", ["closed", "full"])
@pytest.mark.long
def test_the_status_says_what_was_done_when_nothing_can_be_printed(harness, broken):
    guard = harness.guard({"c.yaml": "a: 1\n"})

    def status(*words, **options):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as pipe, open("/dev/full", "wb") as full:
            stream = pipe if broken == "closed" else full
            command = [*EVOUNDO, "-C", harness.root, *words]
            return subprocess.run(command, stdout=stream, stderr=stream, **options).returncode

    assert (status("propose", "echo noise; echo 'a: 2' > c.yaml"), harness.read("c.yaml")) == (0, "a: 2\n")
    assert (status("undo", guard.log()[-1].id, "--json"), harness.read("c.yaml")) == (0, "a: 1\n")
    assert [status("propose", "rm evoundo.toml"), status("undo", "nothing"), status("--no-such")] == [1, 2, 2]
    assert status("log") == (0 if broken == "closed" else 3)
    write = {"hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": {"file_path": ".evoundo/a"}}
    assert status("hook", "claude-code", input=json.dumps(write).encode(), cwd=harness.root) == 2


@pytest.mark.parametrize("pattern", ["!", "[z-a]"])
def test_a_bad_pattern_is_a_mistake_in_the_policy(harness, pattern):
    harness.guard({})
    harness.write({"evoundo.toml": f'[harness]\nignore = ["{pattern}"]\n'})
    done = harness.cli("status")
    assert done.returncode == 2 and "bad pattern" in done.stderr


@pytest.mark.long
def test_a_locale_that_is_not_utf8_changes_no_name(harness):
    harness.guard({"né.md": "one\n"})
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    verdict = json.loads(harness.cli("propose", "--json", "--", "mv né.md café.md", env=env).stdout)
    assert verdict["effects"] == [{"address": "café.md", "change": "moved", "source": "né.md"}]
    assert harness.cli("undo", verdict["id"], env=env).returncode == 0
    assert list(harness.tree()) == ["né.md"]
    record = json.dumps({"before": {"é": "a"}, "run": "echo b > é"})
    audit = harness.cli("audit", "-", "--states", "2", "--json", input=record, env=env)
    assert json.loads(audit.stdout)["recoverability"] == "recoverable"


@pytest.mark.parametrize("args", [[], ["propose"], ["report"]])
def test_help_fits_a_narrow_terminal(args):
    shown = run_evoundo(*args, "--help", env=os.environ | {"COLUMNS": "40"}).stdout
    # An example, or an option with its choices, is one piece.
    lines = [line for line in shown.partition("Example")[0].splitlines() if "|" not in line]
    assert max(map(len, lines)) <= 40


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.long
def test_a_proposal_reads_the_same_however_it_was_saved(harness, encoding):
    harness.guard({"a.md": "one\n"})
    text = json.dumps({"after": {"a.md": "café\n"}}, indent=1, ensure_ascii=False)
    (harness.outside / "p.json").write_bytes(f"\n{text}\n\n".replace("\n", "\r\n").encode(encoding))
    assert harness.cli("propose", "--file", harness.outside / "p.json").returncode == 0
    assert harness.read("a.md") == "café\n"


def test_from_a_subfolder_the_command_runs_there(harness):
    harness.guard({"skills/a.md": "one\n"})
    assert run_evoundo("propose", "touch", "-c", "a.md", cwd=harness.root / "skills").returncode == 0
    assert run_evoundo("propose", "--", "echo two > b.md", cwd=harness.root / "skills").returncode == 0
    assert harness.read("skills/b.md") == "two\n"


def test_a_conflict_says_what_stands_where_and_the_ways_on(harness):
    guard = harness.guard({"c.yaml": "x: 1\n"})
    first, second = (guard.propose(after={"c.yaml": f"x: {x}\n"}, message="raise x").id for x in (2, 3))
    done = harness.cli("undo", first)
    assert done.returncode == 1
    assert [" ".join(line.split()) for line in done.stderr.splitlines()[:4]] == [
        f'Cannot undo {first} "raise x": c.yaml#/x was changed again by {second}.',
        "before 1",
        "after 2",
        "now 3",
    ]
    assert f"--cascade to undo {second} too" in done.stderr


def test_an_id_may_be_shortened_and_is_completed(harness):
    id = harness.guard({}).propose(after={"a.md": "one\n"}).id
    assert id in harness.cli("show", id[:2]).stdout
    asking = {"_EVOUNDO_COMPLETE": "bash_complete", "COMP_WORDS": f"evoundo undo {id[0]}", "COMP_CWORD": "2"}
    assert run_evoundo(cwd=harness.root, env=os.environ | asking).stdout == f"plain,{id}\n"
    assert "_EVOUNDO_COMPLETE" in run_evoundo("completion", "zsh").stdout


@pytest.mark.long
def test_users_text_cannot_drive_the_terminal(harness):
    nasty = "[red]x\x1b]0;title\x07"
    id = harness.guard({}).propose(after={nasty: nasty}, message=nasty).id
    for args in (["log"], ["status"], ["show", id], ["propose", "--", "cat *x*"], ["undo", id]):
        done = harness.cli(*args)
        assert "\x1b" not in done.stdout + done.stderr and "[red]x" in done.stdout + done.stderr


@pytest.mark.long
def test_no_command_prints_a_secret(harness):
    old, mid, new = (f"Vx{n}9-plain-looking-value" for n in "abc")
    guard = harness.guard({".env": f"SERVICE={old}\n"})
    change = harness.cli("propose", "-m", f"drop {old}", "--", f"cat .env; echo SERVICE={mid} > .env")
    id = guard.log()[-1].id
    harness.write({".env": f"SERVICE={new}\n"})
    commands = [
        ["log"],
        ["status"],
        ["show", id],
        ["undo", id],
        ["undo", id, "--force", "--dry-run"],
        ["blame", "--all", ".env#/SERVICE"],
    ]
    outputs = [change, *(harness.cli(*args, *form) for args in commands for form in ([], ["--json"]))]
    assert [done.args for done in outputs if "plain-looking" in done.stdout + done.stderr] == []


def test_doctor_names_a_probe_that_fails_now(harness):
    harness.guard({}, '[[probes]]\nname = "boots"\nrun = "echo no model; false"\n')
    found = json.loads(harness.cli("doctor", "--json").stdout)
    assert (found["problems"], found["failing"]) == ([], ["boots: no model"])
    assert found["backend"] in [backend["name"] for backend in found["backends"] if backend["usable"]]
