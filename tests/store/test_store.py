import os
from dataclasses import replace

import pytest
from dulwich.repo import Repo
from stores import Guarded, files_opened, git, in_child

from evoundo.live import Live
from evoundo.model.change import Change, Effect
from evoundo.model.content import Content
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError, MachineError
from evoundo.model.plan import Step
from evoundo.model.proposal import Proposal
from evoundo.model.state import File, State
from evoundo.model.verdict import Finding, Score, States, Verdict
from evoundo.resources.inodes import state_of, with_files
from evoundo.store import Store, Stored, sweep

MANY = {f"skills/{number}.md": f"skill {number}\n" for number in range(40)}


def loose(guarded, data):
    id = Content(data).id
    return guarded.store.folder / "objects" / id[:2] / id[2:]


def test_an_entry_comes_back_whole(tmp_path):
    guarded = Guarded(tmp_path, {"a.md": "a"})
    effects = (Effect("b\udcff.md", "moved", "a.md"),)
    plan = (Step("set", "a.json#/x", {"y": [1, None]}), Step("move", "b.md", to="a.md"))
    findings, scores = (Finding("check", "a.md", "line\nbreak\r\u2028"),), (Score("p", None, 0.5),)
    verdict = Verdict("k3f9", "held", "unknown", "m", effects, findings, States(1, 1, 0, {"x": 1}), scores=scores)
    proposal = Proposal(run="true", touches=("a.md",), plan=plan)
    entry = Entry("k3f9", "mutation", "now", "held", "é\n\nx", effects, verdict, proposal, plan, ("c",), ("u",), "r")
    with guarded.live.locked(guarded.scope) as scan:
        change = Change(scan.state, with_files(scan.state, {"a.md": None, "b\udcff.md": b"a"}))
        stored = Stored(entry, change, state_of({"old/a": b"w"}), {"x.log": File(Content(b"log")), "y.log": None})
        guarded.live.commit(scan, [stored])
    assert Store(guarded.store.folder).load("k3") == stored


def test_every_entry_loads_with_the_whole_harness_of_its_time(tmp_path, monkeypatch):
    monkeypatch.setattr("evoundo.store.snapshot._MAX_EDITS", 3)
    guarded = Guarded(tmp_path, MANY)
    states, ids = [dict(guarded.scan().state)], []
    for number in range(8):
        guarded.commit({"skills/0.md": b"refused"}, decision="rejected")
        ids.append(guarded.commit({f"skills/{number}.md": None, f"new/{number % 3}.md": b"%d" % number}))
        states.append(dict(guarded.scan().state))
    store = Store(guarded.store.folder)
    changes = [store.load(id).change for id in ids]
    assert [dict(change.before) for change in changes] == states[:-1]
    assert [dict(change.after) for change in changes] == states[1:]
    assert [dict(state) for state in store.history(store.snapshot().state, 3)] == states[-2:-5:-1]


def test_the_history_brings_back_nothing_that_is_ignored_now(tmp_path):
    guarded = Guarded(tmp_path, {"a.md": "1", "run.log": "1"})
    guarded.commit({"a.md": b"2", "run.log": b"2"})
    guarded.ignore("*.log")
    assert guarded.store.history(guarded.scan().state, 5) == [state_of({"a.md": b"1"})]


def test_a_commit_reads_no_more_of_a_long_journal_than_of_a_short_one(tmp_path):
    guarded = Guarded(tmp_path, {"a.md": ""})

    def propose():
        guarded.live = Live(guarded.root)
        guarded.live.store.history(guarded.scan().state, 3)
        guarded.commit({"a.md": os.urandom(8)})

    counts = []
    for _ in range(2):
        for _ in range(15):
            guarded.commit({"a.md": os.urandom(8)})
        names = in_child(lambda: files_opened(propose))[1]
        counts.append(sum(len(os.path.basename(name)) == 38 for name in set(names)))
    assert 0 < counts[1] <= counts[0] + 1


def test_an_id_may_be_shortened_while_it_is_unique(tmp_path):
    guarded = Guarded(tmp_path)
    with guarded.live.locked(guarded.scope) as scan:
        record = guarded.record(Change(scan.state, scan.state))
        guarded.live.commit(scan, [replace(record, entry=replace(record.entry, id=id)) for id in ("abc1", "abd2")])
    assert guarded.store.entry("abd").id == "abd2"
    for id, words in (("ab", "abd2, abc1"), ("x", "no entry"), ("", "no entry")):
        with pytest.raises(InputError, match=words):
            guarded.store.entry(id)


def test_git_and_dulwich_read_the_store(tmp_path):
    guarded = Guarded(tmp_path, MANY | {"large": os.urandom(2 << 20), "medium": os.urandom(300_000)})
    id = guarded.commit({"skills/1.md": b"new\n"})
    git(guarded.root, "fsck", "--strict")
    assert git(guarded.root, "log", "--format=%s").decode().splitlines() == ["snapshot", f"mutation {id}"]
    with Repo(guarded.store.folder, bare=True) as repo:
        assert repo[Content(b"skill 1\n").id.encode()].data == b"skill 1\n"


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 9), lambda path: path.write_bytes(b"")])
def test_lost_content_is_an_error_and_never_an_absent_file(tmp_path, harm):
    guarded = Guarded(tmp_path, {"a.md": "the original"})
    id = guarded.commit({"a.md": None})
    harm(loose(guarded, b"the original"))
    before = guarded.store.load(id).change.before
    with pytest.raises(MachineError, match="damaged"):
        before.read("a.md")
    with pytest.raises(MachineError, match="damaged"):
        guarded.commit(lambda _: before)
    assert guarded.tree() == {}
    assert [f"entry {id}: a.md is missing" in problem for problem in guarded.store.problems()] == [True]


def test_damage_to_any_file_of_the_store_is_reported_or_harmless(tmp_path):
    guarded = Guarded(tmp_path, MANY | {"large": b"x" * (3 << 20)})
    tree = dict(guarded.scan().state)
    id = guarded.commit({"skills": None, "large": None})
    noticed = set()
    for path in [path for path in guarded.store.folder.rglob("*") if path.is_file()]:
        data = path.read_bytes()
        middle = len(data) // 4
        for harmed in (data[:middle], data[:middle] + bytes(byte ^ 1 for byte in data[middle:])):
            path.write_bytes(harmed)
            store = Store(guarded.store.folder)
            try:
                before = store.load(id).change.before
                assert before.read("large") == b"x" * (3 << 20) and dict(before) == tree
                assert all(before.read(name) == text.encode() for name, text in MANY.items())
            except MachineError:
                noticed.add(path.suffix or path.name)
                assert store.problems(), path
        path.write_bytes(data)
    assert noticed >= {"version", "HEAD", ".pack", ".idx", loose(guarded, b"x" * (3 << 20)).name}
    assert guarded.store.problems() == []


def test_a_change_is_refused_if_its_way_back_is_damaged_and_a_full_scan_mends_that(tmp_path):
    guarded = Guarded(tmp_path, {"a.md": "the original"})
    loose(guarded, b"the original").write_bytes(b"junk")
    with guarded.live.locked(guarded.scope, reread=True) as scan:
        assert guarded.store.problems() == []
        loose(guarded, b"the original").write_bytes(b"junk")
        with pytest.raises(MachineError, match="damaged"):
            guarded.live.commit(scan, [guarded.record(Change(scan.state, State()))])
    assert guarded.read("a.md") == "the original"


def test_a_sweep_keeps_a_pack_whose_index_is_damaged(tmp_path):
    guarded = Guarded(tmp_path, MANY)
    guarded.commit({"skills": None})
    [pack] = guarded.store.objects.packs()
    guarded.commit({f"more/{number}": b"" for number in range(201)})  # a new listing, outside that pack
    pack.write_bytes(b"junk")
    with pytest.raises(MachineError, match="cannot be read"):
        sweep.erase(Store(guarded.store.folder), {})
    assert pack.with_suffix(".pack").exists()


def test_a_reader_of_the_journal_outlasts_a_rewrite(tmp_path):
    guarded = Guarded(tmp_path)
    ids = [guarded.commit({"a.md": b"%d" % number}) for number in range(4)]
    reader = Store(guarded.store.folder).entries()
    first = next(reader)
    sweep.erase(guarded.store, {ids[0]: guarded.store.entry(ids[0])})
    assert [entry.id for entry in (first, *reader)] == ids[::-1]


def test_a_missing_head_is_damage_and_not_a_new_store(tmp_path):
    guarded = Guarded(tmp_path, {"a.md": "a"})
    (guarded.store.folder / "HEAD").unlink()
    with pytest.raises(MachineError, match="HEAD"), Live.create(guarded.root, guarded.scope).locked(guarded.scope):
        pass


def test_a_later_format_is_refused(tmp_path):
    guarded = Guarded(tmp_path)
    (guarded.store.folder / "version").write_text("6\n")
    with pytest.raises(MachineError, match="format version 6"):
        guarded.scan()


def test_a_store_of_version_1_becomes_the_present_version_only_when_it_is_written(harness):
    guard = harness.guard({"a.md": "a\n"})
    (version := harness.root / ".evoundo/version").write_text("1\n")
    assert guard.log() == [] and version.read_text() == "1\n"
    harness.write({"a.md": "b\n"})
    assert len(guard.log()) == 1 and version.read_text() == "5\n"
