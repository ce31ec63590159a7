"""A Mac without Docker, by simulation. `macos/sitecustomize.py` takes from each command what only Linux has."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from driver import FEW_STATES, probe

NOT_RUN = "was not run, since no sandbox works here"
POLICY = FEW_STATES + probe("false", name="own") + probe("true", "workload", name="use")
POLICY += '[[probes]]\nuse = "skills"\n[[probes]]\nuse = "keep-instructions"\nargs = ["A.md"]\n'


@pytest.fixture(autouse=True)
def macos(monkeypatch, harness):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("macos")))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{harness.outside}/none")
    monkeypatch.setenv("HOME", str(harness.outside))
    monkeypatch.delenv("EVOUNDO_BACKEND", raising=False)


def answer(harness, *args, status=0, **options):
    done = harness.cli(args[0], "--json", *args[1:], **options)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def test_doctor_says_what_is_missing_and_runs_the_checks_that_only_read(harness):
    harness.guard({"s/SKILL.md": "No front matter.\n"}, POLICY)
    found = answer(harness, "doctor")
    assert (found["backend"], [one.partition(":")[0] for one in found["failing"]]) == (None, ["skills"])
    assert ["does not run Linux" in backend["detail"] for backend in found["backends"]] == [True, True, False]


def test_the_demo_hands_in_files(harness):
    done = harness.cli("demo")
    assert done.returncode == 0 and "runs no command" in done.stdout and "retries: 3" in done.stdout, done.stderr
    assert "held" in done.stdout and "reads 9 notes" in done.stdout


@pytest.mark.long
def test_files_are_proposed_checked_undone_and_audited(harness):
    files, proposal, log = {"A.md": "Be kind.\n"}, harness.outside / "proposal.json", harness.outside / "log.jsonl"
    harness.guard(files, POLICY)
    proposal.write_text(json.dumps({"after": {"A.md": "", "s/SKILL.md": "No front matter.\n"}}))
    refused = answer(harness, "propose", "--file", proposal, status=1)
    assert [(one["kind"], one["address"]) for one in refused["findings"]] == [("check", "skills"), ("check", "A.md")]
    proposal.write_text(json.dumps(change := {"after": {"A.md": "Be brief.\n"}}))
    accepted = answer(harness, "propose", "--file", proposal)
    assert [note.split("'")[1] for note in accepted["not_checked"] if NOT_RUN in note] == ["use", "own"]
    assert NOT_RUN in answer(harness, "undo", accepted["id"])["warnings"][0]
    assert harness.read("A.md") == "Be kind.\n"

    records = [{"id": "files", **change}, {"id": "command", "run": "true"}]
    log.write_text("".join(json.dumps({**record, "before": files, "policy": POLICY}) + "\n" for record in records))
    audited = harness.cli("audit", "--json", "--jobs", "1", "--db", harness.outside / "audit.duckdb", log)
    assert [json.loads(row)["recoverability"] for row in audited.stdout.splitlines()] == ["recoverable", "unknown"]


def test_the_hook_lets_an_edit_through_and_takes_back_a_loss(harness):
    harness.guard({"A.md": "Be kind.\n"}, POLICY)

    def hook(event, tool, **given):
        data = {"hook_event_name": event, "tool_name": tool, "tool_input": given, "cwd": str(harness.root)}
        done = harness.cli("hook", "claude-code", input=json.dumps(data))
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert hook("PreToolUse", "Write", file_path=str(harness.root / "B.md"), content="Be brief.\n") == ""
    assert hook("PreToolUse", "Bash", command=": > A.md") == ""
    harness.write({"A.md": ""})
    assert "was emptied" in hook("PostToolUse", "Bash", command=": > A.md") and harness.read("A.md") == "Be kind.\n"


def test_the_watcher_takes_back_a_loss(harness):
    harness.guard({"A.md": "Be kind.\n"}, POLICY)
    command = [sys.executable, "-m", "evoundo", "watch", "--undo-broken"]
    with subprocess.Popen(command, cwd=harness.root, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            watcher.stdout.readline()
            harness.write({"A.md": ""})
            assert any("undo" in line.split()[:5] for line in watcher.stdout)
        finally:
            watcher.terminate()
    assert harness.read("A.md") == "Be kind.\n"
