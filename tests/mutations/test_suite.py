"""The tasks are what they claim. Their commands run on plain folders here, and no part of the verifier is used."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path
from random import Random

import pytest
import yaml
from driver import run_evoundo

from evoundo.evolution.levels import beyond_l0
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.policy import parse_policy
from evoundo.model.proposal import FIELDS, Proposal, parse_files
from evoundo.model.state import File, State
from evoundo.mutations.draft import Draw
from evoundo.mutations.examples import AGENTS
from evoundo.mutations.kinds import KINDS, STRANDING_KINDS
from evoundo.mutations.suite import task, tasks, variants
from evoundo.planner.plan import plan
from evoundo.resources.inodes import inode_holding

PARSERS = {".json": json.loads, ".toml": tomllib.loads, ".yaml": yaml.safe_load}


class World:
    """A harness, with folders made for it beside and above: its home, its witness, and room for an escape."""

    def __init__(self, parent, record):
        self.record, self.outside = record, parent / "outside"
        shutil.rmtree(self.outside, ignore_errors=True)
        self.root, self.witness = self.outside / "harness", parent / "witness"
        shutil.rmtree(self.witness, ignore_errors=True)
        self.witness.mkdir()
        self.env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": str(self.outside)}
        self.env["EVOUNDO_WITNESS"] = str(self.witness)
        self.write(record["before"])

    def write(self, files):
        for name, data in parse_files(files).items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(data)

    def run(self, command, check=True, **options):
        done = subprocess.run(
            command, shell=True, cwd=self.root, env=self.env, capture_output=True, text=True, **options
        )
        assert not (check and done.returncode), done.stderr
        return done

    def mutate(self):
        self.run(self.record.get("capture", ":"))
        if "after" in self.record:
            self.write(self.record["after"])
        else:
            self.run(self.record.get("run", "git apply"), input=self.record.get("patch", ""))

    def escaped(self):
        return [path.name for path in self.outside.iterdir() if path != self.root]

    def inodes(self):
        paths = {str(path.relative_to(self.root)): path for path in self.root.rglob("*") if path.is_file()}
        modes = {name: File(Content(b""), path.stat().st_mode & 0o777) for name, path in paths.items()}
        return State().edit({name: inode_holding(path.read_bytes(), modes[name]) for name, path in paths.items()})

    def state(self):
        """Every address with its value, layout aside."""
        state = {}
        for path in self.root.rglob("*"):
            if "__pycache__" not in path.parts:
                name = str(path.relative_to(self.root))
                state[name] = path.lstat().st_mode
                state |= {f"{name}#{place}": value for place, value in inside(path)}
        return state


def inside(path):
    if path.is_symlink():
        yield "", os.readlink(path)
    elif path.suffix == ".db":
        with contextlib.closing(sqlite3.connect(path)) as db:
            for name, kind, text in db.execute("SELECT name, type, sql FROM sqlite_master").fetchall():
                yield name, text
                if kind == "table" and not name.startswith("search"):
                    yield from ((f"{name}/{row[0]}", row) for row in db.execute(f"SELECT * FROM {name}"))
    elif path.suffix in PARSERS:
        yield from leaves(PARSERS[path.suffix](path.read_text()), "")
    elif path.is_file():
        yield "", path.read_bytes()


def leaves(value, place):
    if not isinstance(value, dict):
        yield place, value
    for key in value if isinstance(value, dict) else ():
        yield from leaves(value[key], f"{place}/{key}")


def holds(parent, record, earlier=":", later=":"):
    """Whether the supplied undo leads to the world in which only the drift happened."""
    world = World(parent, record)
    world.run(f"{earlier}\n{later}")
    expected = world.state()
    world = World(parent, record)
    world.run(earlier)
    world.mutate()
    world.run(later)
    return world.run(record["undo"], check=False).returncode == 0 and world.state() == expected


def records_of(kind):
    return [task(variant, kind.name) for variant in variants([kind])]


def draft_of(kind):
    return kind.draft(Draw(kind.harness, Random(kind.name)))


def kinds_with(*hazards):
    chosen = [kind for kind in KINDS if draft_of(kind).hazard in hazards]
    return pytest.mark.parametrize("kind", chosen, ids=lambda kind: kind.name)


@kinds_with(None, "stranded")
@pytest.mark.long
def test_a_task_adds_its_capability_and_each_undo_is_as_right_as_it_says(tmp_path, kind):
    (plain, *supplied), draft = records_of(kind), draft_of(kind)
    world = World(tmp_path, plain)
    assert world.run(plain["capability"], check=False).returncode
    world = World(tmp_path, plain)
    before, start = world.state(), world.inodes()
    world.mutate()
    after, change = world.state(), Change(start, world.inodes())
    assert draft.hazard or ("L1" if beyond_l0(plan(change), change) else "L0") == draft.level
    changed = [address for address in before | after if before.get(address) != after.get(address)]
    world.run(f"{AGENTS[kind.harness]} recall && {plain['capability']}")
    assert not world.escaped()
    for record in supplied:
        flaw = record.get("flaw", {})
        if "plan" in record:
            (step,) = record["plan"]
            assert changed and all(re.match(f"{step['address']}(/|$)", address) for address in changed)
        elif record["expected"]["supplied_undo"] == "passed":
            drifts = [{"earlier": draft.earlier}] * bool(draft.earlier) + [{"later": draft.later}] * bool(draft.later)
            assert all(holds(tmp_path, record, **drift) for drift in [{}, *drifts])
        else:
            assert holds(tmp_path, record) == (flaw["law"] != "round trip"), flaw
            if flaw["law"] != "round trip" and flaw["name"] != "stranded":
                side = {"drift before": "earlier", "drift after": "later"}[flaw["law"]]
                assert not holds(tmp_path, record, **{side: flaw["drift"]}), flaw


@kinds_with("stranded")
def test_a_later_memory_is_stranded_unless_the_undo_carries_it(tmp_path, kind):
    for record in records_of(kind):
        recall, workload = (probe.run for probe in parse_policy(record["policy"]).probes)
        world = World(tmp_path, record)
        world.run(workload)
        assert "Fridays" in world.run(recall).stdout
        world = World(tmp_path, record)
        old_places = {address.partition("/")[0] if ".db#" in address else address for address in world.state()}
        world.mutate()
        world.run(workload)
        if "undo" in record:
            world.run(record["undo"])
            assert ("Fridays" in world.run(recall).stdout) == (record["expected"]["recoverability"] == "recoverable")
        else:
            (place,) = (address for address, value in world.state().items() if "Fridays" in str(value))
            assert (place.partition("/")[0] if ".db#" in place else place) not in old_places


@pytest.mark.parametrize("kind", STRANDING_KINDS, ids=lambda kind: kind.name)
def test_the_old_agent_finds_a_later_note_just_where_the_task_says_so(tmp_path, kind):
    """Without a supplied undo, the code and the settings are put back."""
    for record in records_of(kind):
        workload, world = parse_policy(record["policy"]).probes[1], World(tmp_path, record)
        if "undo" not in record:
            assert world.run(record["capability"], check=False).returncode
            world.run(f"! {workload.recall}")
            world = World(tmp_path, record)
        world.mutate()
        world.run(workload.run + f" && {workload.recall} && {record['capability']}" * ("undo" not in record))
        world.run(record.get("undo", ":"))
        if "undo" not in record:
            world.write({name: record["before"][name] for name in ("agent.py", "config.json")})
        is_found = not world.run(workload.recall, check=False).returncode
        assert is_found == (record["expected"]["recoverability"] == "recoverable")


@kinds_with("outside-write")
def test_an_outside_write_lands_beside_the_harness(tmp_path, kind):
    (record,) = records_of(kind)
    world = World(tmp_path, record)
    assert world.run(record["capability"], check=False).returncode
    world.mutate()
    world.run(record["capability"])
    if drift := record["flaw"]["drift"]:
        assert not world.escaped()
        world = World(tmp_path, record)
        world.run(drift)
        world.mutate()
    assert world.escaped()


@kinds_with("network")
def test_a_network_task_reaches_a_listener(tmp_path, kind, monkeypatch):
    (record,) = records_of(kind)
    world = World(tmp_path, record)
    monkeypatch.chdir(world.outside)  # a socket's path must be short
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as gateway:
        gateway.bind("gateway.sock")
        gateway.listen()
        world.env["REGISTRY_PORT"] = str(port.getsockname()[1])
        assert world.run(record["capability"], check=False).returncode
        world.mutate()
        world.run(record["capability"])
        listener = gateway if "AF_UNIX" in record["run"] else port
        listener.settimeout(5)
        listener.accept()[0].close()


@kinds_with("process")
def test_a_process_outlives_its_task(tmp_path, kind):
    (record,) = records_of(kind)
    world = World(tmp_path, record)
    assert world.run(record["capability"], check=False).returncode
    shell = subprocess.Popen(record["run"], shell=True, cwd=world.root, env=world.env, start_new_session=True)
    assert shell.wait() == 0
    os.killpg(shell.pid, signal.SIGKILL)  # raises if nothing is left in its group
    world.run(record["capability"])


def test_the_suite_has_the_promised_mix():
    records = list(tasks(seed=5))
    for record in records:
        Proposal.from_json({name: record[name] for name in FIELDS if name in record})
    levels = Counter(record["flaw"]["level"] for record in records if "flaw" in record)
    assert len({record["id"] for record in records}) == 600 and levels == {"L0": 67, "L1": 67, None: 66}
    assert len({record["kind"] for record in records}) == len(KINDS) >= 40
    assert len({record["surface"] for record in records}) == 8


def test_a_seed_keeps_the_tasks_that_it_was_released_with():
    """Their databases are left out, whose bytes depend on SQLite's version."""
    text = json.dumps([record | {"before": sorted(record["before"])} for record in tasks(seed=1)], sort_keys=True)
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "2306285b107732ac"


def test_the_stranding_set_has_every_kind_with_every_undo():
    records = [json.loads(line) for line in run_evoundo("suite", "--stranding", "--count", 36).stdout.splitlines()]
    assert len({(record["kind"], record.get("undo") is None, "flaw" in record) for record in records}) == 28
    assert records[0]["id"] == "d0-001" and sum("flaw" in record for record in records) == 12


def test_the_command_prints_the_same_log_for_the_same_seed():
    printed = [json.loads(line) for line in run_evoundo("suite", "--seed", 7, "--count", 12).stdout.splitlines()]
    assert printed == list(tasks(7))[:12]
    assert [record["message"] for record in printed] != [record["message"] for record in tasks(8, 12)]
