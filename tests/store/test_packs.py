"""A store that git has packed, with deltas, is as sound as before."""

import random
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from stores import Guarded, git, store_bytes

from evoundo import MachineError
from evoundo.model.content import Content
from evoundo.store import Store, sweep

POLICY = "[verify]\nstates = 2\n"
SECRET = "the launch code is 0451\n"
AGGRESSIVE = "gc --aggressive --prune=now"
PACKINGS = [AGGRESSIVE, "gc --prune=now", "repack -ad", "-c repack.useDeltaBaseOffset=false repack -adf --window=10"]


def notes(count):
    return "".join(f"note {line}\n" for line in range(300 + count))


def delta_bases(root):
    """Of each object that git keeps as a delta."""
    rows = git(root, "cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(deltabase)").decode()
    return {id: base for id, base in map(str.split, rows.splitlines()) if base.strip("0")}


def packed_versions(tmp_path):
    guarded = Guarded(tmp_path)
    for count in range(6):
        guarded.commit({"notes.txt": notes(count).encode()})
    git(guarded.root, *AGGRESSIVE.split())
    versions = {Content(data).id: data for data in (notes(count).encode() for count in range(6))}
    assert versions.keys() & delta_bases(guarded.root).keys()
    return guarded, versions


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.long
def test_every_command_works_after_git_has_packed_the_store(harness, packing):
    guard = harness.guard({"notes.txt": notes(0)}, POLICY)
    ids = [guard.propose(after={"notes.txt": notes(count)}).id for count in (1, 2, 3)]
    git(harness.root, *packing.split())
    assert Content(notes(2).encode()).id not in Store(harness.root / ".evoundo").objects.loose()
    assert [entry.id for entry in guard.log()] == ids and "+note 301" in guard.show(ids[1]).diff
    guard.undo(ids.pop())
    assert guard.propose(after={"notes.txt": notes(3)}).decision == "accepted"
    guard.undo(guard.log()[-1].id)
    assert Store(harness.root / ".evoundo").problems() == []
    assert harness.cli("gc").returncode == 0
    guard.undo(ids.pop())
    assert harness.read("notes.txt") == notes(1)
    git(harness.root, "fsck", "--strict")


def test_forgetting_erases_a_base_of_deltas_and_keeps_what_was_built_on_it(harness):
    secret, kept = notes(1) + SECRET, notes(1)  # git picks the base by these contents' ids
    guard = harness.guard({"secret.txt": secret, "kept.txt": kept}, POLICY)
    guard.propose(after={"secret.txt": None})
    deletion = guard.propose(after={"kept.txt": None}).id
    git(harness.root, *AGGRESSIVE.split())
    assert delta_bases(harness.root)[Content(kept.encode()).id] == Content(secret.encode()).id
    assert harness.cli("forget", "secret.txt", "--yes", cwd=harness.root).returncode == 0
    assert SECRET.encode() not in store_bytes(harness.root)
    git(harness.root, "fsck", "--strict")
    guard.undo(deletion)
    assert harness.read("kept.txt") == kept


def test_damage_anywhere_in_a_pack_with_deltas_is_reported_or_harmless(tmp_path):
    guarded, versions = packed_versions(tmp_path)
    [pack] = guarded.store.folder.glob("objects/pack/*.pack")
    pack.chmod(0o600)
    sound, noticed = pack.read_bytes(), 0
    for at in range(0, len(sound), 11):
        for harmed in (sound[:at], sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :]):
            pack.write_bytes(harmed)
            store = Store(guarded.store.folder)
            try:
                assert {id: store.objects.read(id)[1] for id in versions} == versions
            except MachineError as error:
                noticed += 1
                assert "damaged" in error.message and store.problems()
    assert noticed > len(sound) // 11


def test_threads_read_deltas_from_a_pack_that_has_been_removed(tmp_path):
    guarded, versions = packed_versions(tmp_path)
    reader = Store(guarded.store.folder).objects
    [index] = reader.packs()
    index.with_suffix(".pack").unlink()
    with ThreadPoolExecutor(4) as pool:
        assert [body for _, body in pool.map(reader.read, [*versions] * 50)] == [*versions.values()] * 50


def test_a_large_object_that_git_packed_is_never_held_whole(tmp_path):
    data = random.Random(0).randbytes(24 << 20)
    guarded = Guarded(tmp_path, {"weights": data})
    git(guarded.root, "repack", "-ad")
    tracemalloc.start()
    try:
        assert guarded.store.problems() == []
        sweep.erase(guarded.store, {})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(data) // 2
    assert Store(guarded.store.folder).snapshot().state.read("weights") == data


def test_a_store_without_a_pack_does_not_pay_for_the_pack_reader(harness):
    harness.guard({"a.md": "one\n"})
    source = "import sys, evoundo; evoundo.Guard('.').log(); print('dulwich.pack' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", source], cwd=harness.root) == b"False\n"
