"""Data that cannot be carried mechanically is converted by a script, which a model may propose."""

import json
import os
import pty
import subprocess
from pathlib import Path

import pytest
from driver import EVOUNDO, probe
from model_server import ModelServer

import evoundo

SECRET = "sk-ant-api03-" + "a1B2" * 12
OLD, LATER = "ann|tea\nbo|jam\n", f"cy\tfigs\ndi\t{SECRET}\n"
SCRIPT = "tr '\\t' '|' < \"$EVOUNDO_WITNESS/now/memory/second.txt\" >> memory/notes.txt\nrm memory/second.txt\n"
SETTINGS = "file: memory/notes.txt\nseparator: '|'\n"


@pytest.fixture
def stranding(harness):
    """The guard, and the id of a change under which the agent has written in another place and form."""
    policy = "[harness]\nignore = ['*.log']\n[verify]\nstates = 1\n" + probe("! grep -q broken memory/notes.txt")
    policy += probe("true", role="workload", recall="grep -q figs $(sed -n 's/file: //p' settings.yaml)")
    guard = harness.guard({"settings.yaml": SETTINGS, "memory/notes.txt": OLD}, policy)
    harness.write({"settings.yaml": "file: memory/second.txt\nseparator: tab\n"})
    id = guard.log()[-1].id
    harness.write({"memory/second.txt": LATER})
    return guard, id


def is_converted(harness):
    files = harness.read("settings.yaml"), harness.read("memory/notes.txt"), os.listdir(harness.root / "memory")
    return files == (SETTINGS, OLD + LATER.replace("\t", "|"), ["notes.txt"])


def test_a_conversion_is_one_entry_that_can_be_undone(harness, stranding):
    guard, id = stranding
    tree = harness.tree()
    faults = {
        "echo no; exit 3": "exited with status 3",
        "true": "changed nothing",
        SCRIPT + "echo 'x: 1' >> settings.yaml": "changed settings.yaml, and may write only to",
        SCRIPT + f"echo x > '{harness.outside}/x' || true": "tried to reach outside",
        "rm memory/second.txt": "only deleted",
        "rm memory/second.txt; echo 'ed|oats' >> memory/notes.txt": "recall",
        SCRIPT + "echo x > lost.log": "changed lost.log",
        SCRIPT + "echo broken >> memory/notes.txt": "check",
    }
    for script, fault in faults.items():
        with pytest.raises(evoundo.Conflict) as raised:
            guard.undo(id, convert=script)
        assert fault in f"{raised.value.message} {raised.value.hint}"
    assert harness.tree() == tree and not os.listdir(harness.outside)

    undone = guard.undo(id, convert="#!/bin/sh\n" + SCRIPT)

    assert is_converted(harness)
    assert undone.carried == ("Converted 2 notes of memory/second.txt.",) and not undone.warnings
    guard.undo(undone.id)
    assert harness.tree() == tree


def test_without_a_terminal_a_models_script_is_only_saved(harness, stranding, tmp_path):
    id, tree = stranding[1], harness.tree()
    with ModelServer({"script": "echo oops; false"}, {"script": SCRIPT}) as model:
        done = harness.cli(
            "undo", id, "--carry", "--json", *model.options, input="y\n", env=os.environ | {"TMPDIR": str(tmp_path)}
        )

    assert done.returncode == 1 and harness.tree() == tree
    assert "+separator: '|'" in model.said(0) and "ann|tea" in model.said(0) and "cy\tfigs" in model.said(0)
    assert "oops" in model.said(1)
    assert SECRET[:20] not in model.said(1) + done.stdout + done.stderr
    offered = json.loads(done.stdout)["conversion"]
    assert "+cy|figs" in offered["diff"] and Path(offered["file"]).read_text() == SCRIPT
    Path(offered["file"]).write_text(SCRIPT, encoding="utf-16", newline="\r\n")
    assert harness.cli("undo", id, "--convert", offered["file"]).returncode == 0
    assert is_converted(harness)


@pytest.mark.parametrize("answer", ["y", ""])
def test_on_a_terminal_a_person_sees_the_script_and_decides(harness, stranding, tmp_path, answer):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    with ModelServer({"script": SCRIPT}) as model:
        command = [*EVOUNDO, "-C", harness.root, "undo", stranding[1], "--carry", *model.options]
        environment = os.environ | {"TMPDIR": str(tmp_path), "NO_COLOR": "1", "COLUMNS": "200"}
        done = subprocess.run(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment, timeout=300)
    os.close(terminal)
    shown = b""
    while b"with this script?" not in shown:
        shown += os.read(keyboard, 1 << 16)
    os.close(keyboard)

    assert shown.index(b"rm memory/second.txt") < shown.index(b"+cy|figs") < shown.index(b"with this script?")
    assert (done.returncode, is_converted(harness)) == ((0, True) if answer else (1, False))
