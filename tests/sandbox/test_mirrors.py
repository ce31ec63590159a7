"""No command can read or write a mirror, wherever the state folder lies."""

import os

import pytest
from driver import Harness, attach
from mirrors import QUICK, mirror_of, picture

from evoundo.guard.harness import OpenHarness
from evoundo.model.policy import SandboxSettings
from evoundo.model.run import Command
from evoundo.model.scope import Scope
from evoundo.model.state import State
from evoundo.sandbox import open_sandbox

IMAGE = os.environ.get("EVOUNDO_TEST_IMAGE", "")
PLACES = {
    "beside the harness": ("elsewhere", ""),
    "an allowed folder": ("elsewhere", 'allow_writes = ["../elsewhere"]\n'),
    "an attachment": ("elsewhere", attach("more", "../elsewhere")),
    "the harness": ("an agent", ""),
    "an ignored folder": ("an agent", '[harness]\nignore = ["state/"]\n'),
    "where the policy says": ("an agent", '[mirror]\npath = "../elsewhere"\n'),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.long
def test_a_mirror_is_neither_seen_nor_scanned(backend, harness, monkeypatch, place):
    holder, policy = PLACES[place]
    monkeypatch.setenv("XDG_STATE_HOME", str(harness.root.parent / holder / "state"))
    guard = harness.guard({"a.md": "one\n"}, f'{QUICK}[sandbox]\nbackend = "{backend}"\nimage = "{IMAGE}"\n{policy}')
    mirror, opened = mirror_of(harness.root), OpenHarness(harness.root)
    scan, before = opened.look(), picture(mirror)
    paths = f'"{mirror}" "{os.path.relpath(mirror, harness.root)}"'
    text = f'for at in {paths}; do cat "$at/label.json" "$at/last-policy"; rm -f "$at/HEAD"; done; cat a.md'
    with opened.sandbox(scan) as sandbox:
        output = sandbox.run(Command(text, 60, reach="live"), scan.state).output
    assert "one" in output and "version" not in output and "states" not in output
    assert picture(mirror) == before
    assert guard.log() == [] and not [path for path in scan.state if "evoundo/" in path]


def test_an_audited_command_sees_no_harnesss_mirror(backend, home_folder, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(home_folder / "state"))
    (harness := Harness(home_folder)).guard({}, QUICK)
    with open_sandbox(SandboxSettings(backend, IMAGE), Scope()) as sandbox:
        output = sandbox.run(Command(f"cat {mirror_of(harness.root)}/last-policy; echo ran", 60), State()).output
    assert "ran" in output and "states" not in output
