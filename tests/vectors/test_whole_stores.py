"""Chroma, LanceDB and FAISS are never left half old and half new. The real libraries write and read each store."""

import json
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from driver import FEW_STATES, attach
from hooked import Session

import evoundo
from evoundo.live import pacing
from evoundo.live.walk import Walk

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not all(map(find_spec, ["chromadb", "lancedb", "faiss"])), reason="needs the group `vectors`"),
]
PROGRAM = [sys.executable, str(Path(__file__).with_name("memory.py"))]
ADDRESSES = {"chroma": "db", "lance": "db/notes.lance", "faiss": "db/index.faiss"}
HALF = "half old and half new"
both = pytest.mark.parametrize("kind", ["chroma", "lance"])


@pytest.fixture(scope="module")
def agent():
    """One process for all, since each library takes seconds to import."""
    with subprocess.Popen(PROGRAM, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


class Memory:
    def __init__(self, agent, harness, kind, folder="db", policy="", *, saved=True):
        self.agent, self.kind, self.folder = agent, kind, folder
        self.path = harness.root / folder
        self("add", "a", "b")
        if kind == "chroma" and saved:
            self("settle")
        self.guard = harness.guard({"prompt.md": "Be brief.\n"}, policy + FEW_STATES)

    def __call__(self, verb="read", *ids):
        print(json.dumps([self.kind, str(self.path), verb, *ids]), file=self.agent.stdin, flush=True)
        return json.loads(self.agent.stdout.readline())

    def entry(self, verb, *ids):
        self(verb, *ids)
        return self.guard.log()[-1]

    def propose(self, verb, *ids):
        return self.guard.propose(run=shlex.join([*PROGRAM, self.kind, str(self.folder), verb, *ids]))


def addresses(entry):
    return [effect.address for effect in entry.effects]


@both
def test_a_write_is_recoverable_and_a_read_since_is_not_in_the_way(agent, harness, kind):
    memory = Memory(agent, harness, kind)
    verdict = memory.propose("add", "c", "d")
    assert (verdict.decision, addresses(verdict)) == ("accepted", [ADDRESSES[kind]]), verdict.explain()
    assert "can only be taken back whole" in " ".join(verdict.not_checked)
    assert memory() == ["a", "b", "c", "d"] and len(memory.guard.log()) == 1
    undone = memory.guard.undo(verdict.id)
    assert "Restart any program" in " ".join(undone.warnings)
    assert memory() == ["a", "b"] and memory("add", "e") == ["a", "b", "e"]


@pytest.mark.parametrize("kind", ADDRESSES)
def test_a_later_write_is_a_conflict_and_each_way_on_leaves_a_whole_store(agent, harness, kind):
    memory = Memory(agent, harness, kind)
    guard, entry, later = memory.guard, memory.entry("add", "c"), memory.entry("add", "d", "e")
    with pytest.raises(evoundo.Conflict, match=HALF) as raised:
        guard.undo(entry.id)
    assert [(one.address, one.by) for one in raised.value.conflicts] == [(ADDRESSES[kind], later.id)]
    assert "with the change still in it" in raised.value.hint and "gives up all" in raised.value.hint
    assert "--use" not in raised.value.hint
    guard.undo(entry.id, keep_later=True)
    assert memory() == ["a", "b", "c", "d", "e"]
    for way in {"force": True}, {"restore": ADDRESSES[kind]}, {"cascade": True}:
        undone = guard.undo(entry.id, **way)
        assert memory() == ["a", "b"]
        guard.undo(undone.id)
        assert memory() == ["a", "b", "c", "d", "e"]


@both
def test_no_part_of_a_store_can_be_named_or_replaced(agent, harness, kind):
    memory = Memory(agent, harness, kind)
    entry = memory.entry("add", "c", "d")
    file = next(path for path in memory.path.rglob("*") if path.name in ("header.bin", "latest_version_hint.json"))
    file = str(file.relative_to(harness.root))
    part = "db/chroma.sqlite3#embeddings_queue" if kind == "chroma" else f"{file}#/version"
    for way in {"only": file}, {"only": part}, {"use": {file: b""}}:
        with pytest.raises(evoundo.InputError):
            memory.guard.undo(entry.id, **way)
    assert memory() == ["a", "b", "c", "d"]


def test_tables_are_apart_and_what_compaction_deleted_comes_back(agent, harness):
    memory = Memory(agent, harness, "lance")
    first, second = memory.entry("add", "c"), memory.entry("delete", "a")
    memory.entry("elsewhere", "x")
    memory.guard.undo(second.id)
    assert memory("settle") == ["a", "b", "c"]
    memory.guard.undo(first.id, force=True)
    assert memory() == ["a", "b"] and memory("elsewhere", "y") == ["x", "y"]


def test_collections_are_not_apart_and_a_dropped_one_comes_back(agent, harness):
    memory = Memory(agent, harness, "chroma")
    memory("add", "c", "d")
    memory.guard.log()
    entry = memory.entry("drop")
    memory("elsewhere", "x")
    with pytest.raises(evoundo.Conflict, match=HALF):
        memory.guard.undo(entry.id)
    memory.guard.undo(entry.id, force=True)
    assert memory() == ["a", "b", "c", "d"] and memory("elsewhere", "y") == ["y"]


@pytest.mark.parametrize("folder", [".", "db"])
def test_files_beside_a_store_stay_ordinary(agent, harness, folder):
    memory, notes = Memory(agent, harness, "chroma", folder), str(Path(folder, "notes.md"))
    harness.write({notes: "one\n"})
    memory.guard.log()
    harness.write({notes: "one\ntwo\n"})
    entry = memory.entry("add", "c", "d")
    assert set(addresses(entry)) == {f"{notes}#L2", "db" if folder == "db" else "chroma.sqlite3"}
    harness.write({notes: "zero\none\ntwo\n"})
    memory.guard.undo(entry.id)
    assert memory() == ["a", "b"] and harness.read(notes) == "zero\none\n"


@both
def test_an_attached_store_is_one_whole_too(agent, harness, kind):
    place = harness.outside / "db"
    attached = place / "notes.lance" if kind == "lance" else place
    memory = Memory(agent, harness, kind, place, attach("memory", attached))
    entry = memory.entry("add", "c", "d")
    memory("add", "e")
    assert addresses(entry) == ["@memory"]
    memory.guard.undo(entry.id, force=True)
    assert memory() == ["a", "b"]


@both
def test_ignore_does_not_cut_into_a_store(agent, harness, kind):
    ignore = '[harness]\nignore = ["*.bin", "data/", "*.json", "db/chroma.sqlite3#max_seq_id"]\n'
    memory = Memory(agent, harness, kind, policy=ignore)
    memory("add", "c", "d")
    memory.guard.log()
    memory("delete", "a")
    memory("add", "e", "f")
    memory.guard.undo(memory.entry("settle").id)
    assert memory() == ["a", "b", "c", "d"]


@both
def test_a_held_change_does_not_land_on_a_store_that_has_moved(agent, harness, kind):
    memory = Memory(agent, harness, kind, policy='[harness]\nreview = ["db/"]\n')
    held = memory.propose("add", "c", "d")
    assert held.decision == "held" and memory() == ["a", "b"]
    later = memory.entry("add", "e")
    with pytest.raises(evoundo.Conflict, match=HALF):
        memory.guard.approve(held.id)
    assert memory() == ["a", "b", "e"]
    memory.guard.undo(later.id)
    memory.guard.approve(held.id)
    assert memory() == ["a", "b", "c", "d"]


@both
def test_a_store_that_was_wiped_and_made_anew_comes_back_unmixed(agent, harness, kind):
    memory = Memory(agent, harness, kind)
    moment = memory.entry("add", "c", "d")
    shutil.rmtree(memory.path)
    harness.write({"prompt.md": None, "evoundo.toml": None})
    harness.cli("log")
    memory("add", "x")
    done = harness.cli("restore")
    assert memory() == ["a", "b", "c", "d"] and "only in the journal" in done.stdout + done.stderr, done
    memory("add", "y", "z")
    harness.cli("restore", moment.id, "--yes")
    assert memory() == ["a", "b", "c", "d"]


def test_reading_a_young_chroma_store_makes_no_entry(agent, harness):
    memory = Memory(agent, harness, "chroma", saved=False)
    entry = memory.entry("add", "c")
    next(memory.path.glob("*/length.bin")).write_bytes(b"what a query leaves there")
    assert memory() == ["a", "b", "c"] and memory.guard.log()[-1].id == entry.id
    memory.guard.undo(entry.id)
    assert memory() == ["a", "b"]


@both
def test_a_hook_takes_back_all_of_a_guarded_store_and_approve_brings_all_of_it(agent, harness, own_home, kind):
    memory = Memory(agent, harness, kind)
    review = "db/chroma.sqlite3#embeddings" if kind == "chroma" else "db/notes.lance/data/"
    session = Session(harness, whole_policy=FEW_STATES + f'[harness]\nreview = ["{review}"]\n')
    end = session.begin("sh remember.sh")
    memory("add", "c", "d")
    assert "is held for review" in end() and memory() == ["a", "b"]
    (held,) = session.guard.review()
    session.guard.approve(held.entry.id)
    assert memory() == ["a", "b", "c", "d"]


def test_a_hook_journals_the_rows_of_a_large_store_with_its_index(agent, harness, own_home, monkeypatch):
    monkeypatch.setattr(pacing, "SMALL", 0)
    memory, session = Memory(agent, harness, "chroma"), Session(harness)
    end = session.begin("sh remember.sh")
    memory("add", "c", "d")
    end()
    (entry,) = [entry for entry in session.guard.log() if "db" in addresses(entry)]
    session.guard.undo(entry.id)
    assert memory() == ["a", "b"]


@both
def test_a_moved_store_goes_back_with_its_later_writes_but_not_onto_another(agent, harness, kind):
    memory = Memory(agent, harness, kind)
    home, verdict = memory.path, memory.guard.propose(run="mv db moved")
    assert [effect.change for effect in verdict.effects] == ["moved"]
    memory.path = harness.root / "moved"
    memory("add", "c", "d")
    memory.path = home
    memory("add", "x")
    with pytest.raises(evoundo.Conflict, match=HALF):
        memory.guard.undo(verdict.id, force=True)
    assert memory() == ["x"]
    shutil.rmtree(home)
    memory.guard.undo(verdict.id)
    assert memory() == ["a", "b", "c", "d"]


@pytest.mark.parametrize("moment", ["pass", "real(self)"], ids=["before the rows", "after the rows"])
def test_after_a_crash_between_the_index_and_the_rows_the_store_is_whole(agent, harness, moment):
    memory = Memory(agent, harness, "chroma")
    entry = memory.entry("add", "c", "d")
    script = (
        "import os, sys, evoundo\nfrom evoundo.resources.sqlite.driver import _Transaction as T\n"
        f"def commit(self, real=T.commit): {moment}; os._exit(9)\n"
        "T.commit = commit; evoundo.Guard(sys.argv[1]).undo(sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", script, harness.root, entry.id]).returncode == 9
    is_undone = memory.guard.log()[-1].kind == "undo"
    assert memory() == (["a", "b"] if is_undone else ["a", "b", "c", "d"])


def assert_no_undo_changes(memory, entry, words):
    records = memory()
    for way in {}, {"force": True}:
        with pytest.raises(evoundo.Conflict, match=words):
            memory.guard.undo(entry.id, **way)
        assert memory() == records


@pytest.mark.parametrize("kind, gap", [("lance", "forgotten"), ("lance", "ignored"), ("chroma", "ignored")])
def test_no_undo_goes_past_a_write_that_the_journal_lacks(agent, harness, kind, gap):
    memory = Memory(agent, harness, kind)
    first, entry = memory.entry("add", "c", "d"), memory.entry("add", "e", "f")
    if gap == "forgotten":
        later = memory.entry("add", "g", "h")
        assert harness.cli("forget", later.id, "--yes").returncode == 0
    else:
        harness.write({"evoundo.toml": '[harness]\nignore = ["db/"]\n'})
        memory.entry("add", "g", "h")
        harness.write({"evoundo.toml": ""})
    assert_no_undo_changes(memory, entry, "the journal lacks")
    harness.cli("restore", first.id, "--yes")
    assert memory() == [*"abcdefgh"]
    memory.guard.undo(memory.entry("add", "i", "j").id)
    assert memory() == [*"abcdefgh"]


@both
def test_what_an_earlier_release_ignored_of_a_store_is_not_deleted(agent, harness, monkeypatch, kind):
    with monkeypatch.context() as earlier:
        earlier.setattr("evoundo.model.scope.deciding_paths", lambda *_: [])
        earlier.setattr("evoundo.store.snapshot._GAPS", "unknown then")
        memory = Memory(agent, harness, kind, policy='[harness]\nignore = ["*.bin", "data/"]\n')
        entry = memory.entry("add", "c", "d")
    memory.guard = evoundo.Guard(harness.root)
    harness.write({"prompt.md": "Be kind.\n"})
    upgrade = memory.entry("add", "e", "f")
    assert_no_undo_changes(memory, entry, "the journal lacks")
    memory.guard.undo(upgrade.id)
    assert memory() == [*"abcdef"] and harness.read("prompt.md") == "Be brief.\n"


@pytest.mark.parametrize("hidden", ["*.pkl", "*.faiss", "an index", "all but the attached database"])
def test_a_store_of_which_the_policy_hides_a_part_is_left_alone(agent, harness, hidden):
    kind, place = "faiss" if "*" in hidden else "chroma", harness.outside / "db" if "attached" in hidden else "db"
    memory = Memory(agent, harness, kind, place)
    pattern = next(memory.path.glob("*/header.bin")).parent.name if hidden == "an index" else hidden
    policy = f'[harness]\nignore = ["{pattern}"]\n' if place == "db" else attach("memory", place / "chroma.sqlite3")
    harness.write({"evoundo.toml": policy})
    memory.guard.log()
    assert_no_undo_changes(memory, memory.entry("add", "c", "d"), HALF)


@pytest.mark.parametrize("hidden", ["*.pkl", "*.faiss"])
def test_a_write_to_such_a_store_is_not_recoverable(agent, harness, hidden):
    verdict = Memory(agent, harness, "faiss", policy=f'[harness]\nignore = ["{hidden}"]\n').propose("add", "c")
    assert verdict.recoverability != "recoverable" and HALF in verdict.explain(), verdict.explain()


def test_ignore_does_not_cut_into_an_attached_table(agent, harness):
    place = harness.outside / "db"
    policy = '[harness]\nignore = ["data/"]\n' + attach("memory", place / "notes.lance")
    memory = Memory(agent, harness, "lance", place, policy)
    memory.entry("add", "c")
    memory("delete", "a")
    memory.guard.undo(memory.entry("settle").id)
    assert memory() == ["a", "b", "c"]


def test_a_folder_that_is_only_named_like_a_part_of_a_store_is_ordinary(agent, harness):
    memory = Memory(agent, harness, "chroma", ".")
    names = "3f2b8a9e-1c4d-4e5f-8a7b-9c0d1e2f3a4b/notes.md", "saved.json", "saved.faiss/notes.md", "a.lance/notes.md"
    harness.write(dict.fromkeys(names, "1\n"))
    memory.guard.log()
    harness.write(dict.fromkeys(names, "2\n"))
    entry = memory.guard.log()[-1]
    assert all("#" in place for place in addresses(entry) if "notes" in place) and len(entry.effects) == 4
    assert not {"chroma.sqlite3", "saved.faiss"} & {*addresses(entry)}
    memory("add", "c", "d")
    memory.guard.undo(entry.id)
    assert memory() == ["a", "b", "c", "d"] and {*map(harness.read, names)} == {"1\n"}


@both
@pytest.mark.parametrize("times", [1, 99], ids=["once", "at each look"])
def test_a_write_in_the_middle_of_a_scan_is_not_journalled_in_halves(agent, harness, monkeypatch, kind, times):
    memory, enter, written = Memory(agent, harness, kind), Walk._enter, []
    memory.entry("add", "c", "d")

    def enter_and_write(walk, root, folder):
        enter(walk, root, folder)
        if folder.endswith("/data") if kind == "lance" else folder.startswith("db/"):
            if len(written) < times:
                written.append(memory("add", f"x{len(written)}", f"y{len(written)}"))
            walk._folders += ["db/notes.lance/_versions"] * (kind == "lance")  # so the manifest is seen after its data

    with monkeypatch.context() as patch:
        patch.setattr(Walk, "_enter", enter_and_write)
        memory.guard.log()
    memory.guard.undo(memory.guard.log()[-1].id)
    assert memory() == ["a", "b", "c", "d"] and memory("add", "e") == ["a", "b", "c", "d", "e"]


def test_no_undo_changes_a_chroma_store_under_a_running_program(agent, harness):
    memory = Memory(agent, harness, "chroma")
    first, entry = memory.entry("add", "c"), memory.entry("add", "d")
    memory("open")
    try:
        with pytest.raises(evoundo.MachineError, match="A running program has the Chroma store db open"):
            memory.guard.undo(entry.id, force=True)
        assert "A running program" in harness.cli("restore", first.id, "--yes").stderr
    finally:
        memory("close")
    memory.guard.undo(entry.id)
    assert memory() == ["a", "b", "c"]
