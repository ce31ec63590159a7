"""Every way to undo asks whether it strands data. What counts as evidence is tested in tests/stranding."""

import asyncio
import json
import sqlite3
import threading
from contextlib import closing

import pytest
from driver import attach, probe
from hooked import Session

import evoundo
from evoundo.guard import later_rows, undo
from evoundo.guard.harness import OpenHarness
from evoundo.guard.watch.follow import Watcher
from evoundo.guard.watch.judging import Turn, take_turn
from evoundo.guard.watch.lines import Reporter
from evoundo.live import pacing
from evoundo.resources.sqlite import driver

POLICY = "[verify]\nstates = 1\n"
OLD, NEW = "memory/notes.md", "memory/n2.md"
FILES = {"config.yaml": f"memory: {OLD}\nretries: 3\n", OLD: "- likes tea\n"}
MOVE = {"config.yaml": f"memory: {NEW}\nretries: 3\n"}
NOTES = "- owns a cat\n- lives in Oslo\n"


def edit(harness, files):
    """The id of an outside edit, which costs no verification."""
    harness.write(files)
    return evoundo.Guard(harness.root).log()[-1].id


@pytest.fixture
def moved(harness):
    """A guard, and the id of a change since which two notes were written to the new place."""
    guard = harness.guard(FILES, POLICY)
    id = edit(harness, MOVE)
    edit(harness, {NEW: NOTES})
    return guard, id


def conflict(guard, id, **how):
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(id, **how)
    return raised.value


def found(result):
    return [(one.address, one.count) for one in result.stranded if one.is_sure]


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def add_rows(harness, table, *texts):
    sql(harness.root / "m.db", "".join(f"INSERT INTO {table} (text) VALUES ('{text}');" for text in texts))


def with_database(harness):
    """A guard, and the id of a change that has the agent use another table."""
    tables = "".join(f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, text);" for name in ("facts", "facts_v2"))
    sql(harness.root / "m.db", tables + "INSERT INTO facts VALUES (1, 'likes tea')")
    guard = harness.guard({"config.yaml": "database: m.db\ntable: facts\n"}, POLICY)
    return guard, edit(harness, {"config.yaml": "database: m.db\ntable: facts_v2\n"})


def test_the_command_names_the_data_and_the_ways_on(harness, moved):
    _, id = moved
    tree, refused = harness.tree(), harness.cli("undo", id)
    assert (refused.returncode, harness.tree()) == (1, tree)
    assert f"2 notes were written to {NEW} since this change." in refused.stderr
    assert "--carry" in refused.stderr and "--leave-data" in refused.stderr and "--force" not in refused.stderr
    answer = json.loads(harness.cli("undo", id, "--json").stdout)
    assert [one["address"] for one in answer["conflicts"]] == [NEW]
    assert [(one["address"], one["count"], one["is_sure"]) for one in answer["stranded"]] == [(NEW, 2, True)]


def test_the_ways_past_a_merge_do_not_strand(moved):
    assert found(conflict(*moved, keep_later=True)) == found(conflict(*moved, cascade=True)) == [(NEW, 2)]


@pytest.mark.parametrize("way", ["force", "leave_data"])
def test_going_ahead_says_what_is_left_behind(harness, moved, way):
    guard, id = moved
    undone = guard.undo(id, **{way: True})
    assert undone.warnings[0].startswith(f"Left behind: 2 notes were written to {NEW}") and found(undone) == [(NEW, 2)]
    assert (harness.read("config.yaml"), harness.read(NEW)) == (FILES["config.yaml"], NOTES)


def test_a_carry_is_one_entry_and_can_be_undone_after_more_writes(harness, moved):
    guard, id = moved
    tree = harness.tree()
    assert "+- owns a cat" in guard.undo(id, carry=True, dry_run=True).diff and harness.tree() == tree
    carried = guard.undo(id, carry=True)
    assert (harness.read(OLD), carried.stranded, guard.log()[-1].id) == (FILES[OLD] + NOTES, (), carried.id)
    harness.write({OLD: harness.read(OLD) + "- plays chess\n"})
    assert found(conflict(guard, carried.id)) == [(OLD, 1)]
    guard.undo(carried.id, carry=True)
    assert (harness.read(OLD), harness.read(NEW)) == (FILES[OLD], NOTES + "- plays chess\n")


def test_a_carry_settles_the_conflict_over_a_renamed_section(harness):
    page = "# Diary\n\n## {}\n\n- called the bank\n"
    code = f"HEADING = '## {{}}'\nopen({OLD!r}, 'a').write(HEADING)\nprint(open({OLD!r}).read().partition(HEADING))\n"
    guard = harness.guard({"diary.py": code.format("Events"), OLD: page.format("Events")}, POLICY)
    id = edit(harness, {"diary.py": code.format("Timeline"), OLD: page.format("Timeline")})
    harness.write({OLD: page.format("Timeline") + NOTES})
    guard.undo(id, carry=True)
    assert harness.read(OLD) == page.format("Events") + NOTES


def test_data_in_a_file_that_the_change_made_is_no_plain_conflict(harness):
    guard = harness.guard(FILES, POLICY)
    id = edit(harness, MOVE | {NEW: ""})
    writer = edit(harness, {NEW: NOTES})
    for how in {}, {"cascade": True}:
        refused = conflict(guard, id, **how)
        assert [(one.address, one.by) for one in refused.conflicts] == [(NEW, writer)] and "2 notes" in refused.message
    assert guard.undo(id, force=True, dry_run=True).warnings[0].startswith("Overwritten by --force: 2 notes")
    for how in {}, {"force": True}:
        effects = guard.undo(id, leave_data=True, dry_run=True, **how).effects
        assert [effect.address for effect in effects] == ["config.yaml#/memory"]
    assert guard.undo(id, carry=True).conflicts == () and harness.read(OLD) == FILES[OLD] + NOTES


def test_another_conflict_beside_the_data_needs_a_way_of_its_own(harness):
    guard = harness.guard(FILES, POLICY)
    id = edit(harness, {"config.yaml": f"memory: {NEW}\nretries: 5\n"})
    edit(harness, {"config.yaml": f"memory: {NEW}\nretries: 8\n"})
    edit(harness, {NEW: NOTES})
    refused = conflict(guard, id)
    assert [one.address for one in refused.conflicts] == [NEW, "config.yaml#/retries"]
    assert "--keep-later" in refused.hint and "Also add one of these:\n  --carry" in refused.hint
    assert [one.address for one in conflict(guard, id, carry=True).conflicts] == ["config.yaml#/retries"]
    guard.undo(id, keep_later=True, carry=True)
    assert (harness.read("config.yaml"), harness.read(OLD)) == (f"memory: {OLD}\nretries: 8\n", FILES[OLD] + NOTES)


def test_a_cascade_carries_the_data_of_each_entry(harness, moved):
    guard, id = moved
    edit(harness, {"config.yaml": "memory: memory/n3.md\nretries: 3\n"})
    edit(harness, {"memory/n3.md": "- plays chess\n"})
    assert "A cascade would strand data" in conflict(guard, id).hint
    assert sorted(found(conflict(guard, id, cascade=True))) == [(NEW, 2), ("memory/n3.md", 1)]
    guard.undo(id, cascade=True, carry=True)
    assert harness.read(OLD) == FILES[OLD] + NOTES + "- plays chess\n"


def test_a_change_that_was_brought_back_still_has_the_data_of_its_first_time(harness, moved):
    guard, id = moved
    for _ in range(2):
        id = guard.undo(guard.undo(id, leave_data=True).id).id
        assert found(conflict(guard, id)) == [(NEW, 2)]
    carried = guard.undo(id, carry=True)
    guard.undo(guard.undo(carried.id).id)
    assert harness.read(OLD) == FILES[OLD] + NOTES


def test_the_first_notes_may_be_in_the_same_outside_edit(harness):
    guard = harness.guard(FILES, POLICY)
    id = edit(harness, MOVE | {NEW: NOTES})
    assert found(conflict(guard, id)) == [(NEW, 2)]
    harness.write({NEW: NOTES + "- plays chess\n"})
    guard.undo(id, carry=True)
    assert harness.read(OLD) == FILES[OLD] + NOTES + "- plays chess\n"


@pytest.mark.parametrize(
    "files",
    [
        MOVE | {NEW: FILES[OLD]},
        MOVE | {NEW: NOTES, OLD: None},
        {"agent.yaml": "prompt: b.txt\n", "b.txt": "Be brief.\nAsk first.\n"},
    ],
    ids=["copy", "replacement", "prompt"],
)
def test_another_new_file_goes_with_its_outside_edit(harness, files):
    guard = harness.guard(FILES | {"agent.yaml": "prompt: a.txt\n", "a.txt": "Help.\nSmile.\n"}, POLICY)
    tree = harness.tree()
    assert guard.undo(edit(harness, files)).warnings == () and harness.tree() == tree


def test_a_file_that_was_moved_since_brings_no_later_data(harness):
    guard = harness.guard(FILES | {"old/diary.md": NOTES}, POLICY)
    id = edit(harness, MOVE)
    edit(harness, {"old/diary.md": None, NEW: NOTES})
    edit(harness, {NEW: NOTES + "- plays chess\n"})
    assert found(conflict(guard, id)) == [(NEW, 1)]


def test_data_counts_though_its_entry_was_erased(harness, moved):
    guard, id = moved
    assert harness.cli("forget", guard.log()[-1].id, "--yes").returncode == 0
    assert found(conflict(guard, id)) == [(NEW, 2)]


def test_data_in_an_attachment_counts(harness):
    (harness.outside / "notes.md").write_text("- likes tea\n")
    guard = harness.guard({"c.yaml": f"memory: {harness.outside}/notes.md\n"}, POLICY + attach("mem", harness.outside))
    id = edit(harness, {"c.yaml": f"memory: {harness.outside}/n2.md\n"})
    (harness.outside / "n2.md").write_text(NOTES)
    assert found(conflict(guard, id)) == [("@mem/n2.md", 2)]


def test_a_large_database_is_sampled_and_never_copied(harness, monkeypatch):
    guard, id = with_database(harness)
    prose = edit(harness, {"SOUL.md": "Be brief.\n"})
    add_rows(harness, "facts_v2", *(f"fact {word}" for word in "abcdefgh"))
    monkeypatch.setattr(pacing, "SMALL", 0)
    monkeypatch.setattr(later_rows, "SAMPLE", 3)
    with monkeypatch.context() as patch:
        patch.setattr(driver, "read", None)
        refused = conflict(guard, id)
        assert found(refused) == [("m.db#facts_v2", 6)] and "there may be more" in refused.message
        assert "--carry" in refused.hint
        patch.setattr(later_rows, "_sample_of_the_copy", None)
        assert guard.undo(prose).warnings == ()
    guard.undo(id, carry=True)
    with closing(sqlite3.connect(harness.root / "m.db")) as db:
        assert db.execute("SELECT count(*) FROM facts").fetchone() == (9,)


def once_before_the_lock(monkeypatch, write):
    writes, check_reach = [write], undo.check_reach
    monkeypatch.setattr(undo, "check_reach", lambda *args: (check_reach(*args), writes and writes.pop()()))


def test_a_first_row_that_comes_before_the_lock_stops_the_undo(harness, monkeypatch):
    guard, id = with_database(harness)
    once_before_the_lock(monkeypatch, lambda: add_rows(harness, "facts_v2", "owns a cat"))
    assert found(conflict(guard, id)) == [("m.db#facts_v2", 1)]


def test_rows_count_over_several_entries_and_one_that_comes_before_the_lock_is_carried_too(harness, monkeypatch):
    guard, id = with_database(harness)
    for text in "owns a cat", "is shy":
        add_rows(harness, "facts_v2", text)
        guard.log()
    assert found(conflict(guard, id)) == [("m.db#facts_v2", 2)]
    once_before_the_lock(monkeypatch, lambda: add_rows(harness, "facts_v2", "lives in Oslo"))
    guard.undo(id, carry=True)
    with closing(sqlite3.connect(harness.root / "m.db")) as db:
        assert db.execute("SELECT count(*) FROM facts").fetchone() == (4,)


def test_a_carry_gives_up_on_an_agent_that_never_pauses(harness, moved, monkeypatch):
    monkeypatch.setattr(undo, "check_reach", lambda *_: harness.write({NEW: harness.read(NEW) + "- more\n"}))
    with pytest.raises(evoundo.MachineError, match="Stop the agent"):
        moved[0].undo(moved[1], carry=True)
    assert (harness.read(OLD), harness.read(NEW)) == (FILES[OLD], NOTES + "- more\n" * 8)


WRITE = "echo '- a test' >> $(sed -n 's/memory: //p' config.yaml)"


def test_a_failing_recall_is_a_conflict_and_a_passing_one_clears_its_own_place(harness):
    recall = "grep -q 'a test' $(sed -n 's/memory: //p' config.yaml)"
    guard = harness.guard(FILES, POLICY + probe(WRITE, "workload", recall=recall))
    id = edit(harness, MOVE)
    edit(harness, {NEW: NOTES})
    refused = conflict(guard, id)
    assert found(refused) == [(NEW, 2)] and "recall" in refused.conflicts[1].reason
    assert guard.undo(id, carry=True, dry_run=True).warnings == ()
    harness.write({"evoundo.toml": POLICY + probe(WRITE, "workload", recall="grep -rq 'a test' memory")})
    assert guard.undo(id, dry_run=True).stranded == ()


@pytest.mark.parametrize("converts", [True, False])
def test_a_supplied_undo_excuses_only_what_it_converts(harness, converts):
    write = "echo '{\"'$(cut -c6- c.yaml)'\": \"a test\"}' >> notes.jsonl"
    files = {"c.yaml": "key: text\n", "notes.jsonl": '{"text": "likes tea"}\n{"text": "is tall"}\n'}
    guard = harness.guard(files, POLICY + probe(write, "workload"))
    back = "sed -i s/body/text/ c.yaml" + " notes.jsonl" * converts
    verdict = guard.propose(after={"c.yaml": "key: body\n"}, undo=back)
    assert (verdict.decision, verdict.supplied_undo) == ("accepted", "passed")
    harness.write({"notes.jsonl": files["notes.jsonl"] + '{"body": "owns a cat"}\n{"body": "is shy"}\n'})
    if converts:
        assert guard.undo(verdict.id).warnings == () and "body" not in harness.read("notes.jsonl")
    else:
        assert found(conflict(guard, verdict.id)) == [("notes.jsonl", 2)]


def test_an_agent_may_carry_within_the_policy_but_not_leave_data(harness, moved):
    mcp = pytest.importorskip("mcp")
    from evoundo.integrations.mcp import server_for

    async def ask(**how):
        async with mcp.Client(server_for(harness.root)) as client:
            return await client.call_tool("undo", {"id": moved[1], "dry_run": True, **how})

    refusal = asyncio.run(ask(leave_data=True)).content[0].text
    assert "2 notes" in refusal and "Try `carry`." in refusal and "--" not in refusal
    assert asyncio.run(ask(carry=True)).structured_content["carried"]
    harness.write({"evoundo.toml": f'{POLICY}[harness]\nprotect = ["{OLD}"]\n'})
    assert "Only a person" in asyncio.run(ask(carry=True)).content[0].text


def test_a_hook_names_what_the_call_wrote_under_a_refused_change(harness):
    session = Session(
        harness, files=FILES | {NEW: "- is tall\n"}, whole_policy=POLICY + '[harness]\nreview = ["config.yaml"]\n'
    )
    told = session.bash(f"sed -i s/notes/n2/ config.yaml; printf -- '{NOTES}' >> {NEW}")
    assert f"Left behind: 2 notes were written to {NEW}" in told and harness.read("config.yaml") == FILES["config.yaml"]


def test_an_enforcing_watcher_names_it_in_its_line_and_its_notice(harness, monkeypatch):
    guard = harness.guard(FILES, POLICY + '[harness]\nreview = ["config.yaml"]\n')
    edit(harness, MOVE)
    last = edit(harness, {NEW: NOTES})
    opened, told = OpenHarness(harness.root), []
    monkeypatch.setattr(type(opened.notifier()), "tell", lambda _, event, text, command: told.append(text))
    take_turn(opened, scan := opened.look(), Turn("rules", None, last, opened.policy.source))
    (line,) = (line for line in Reporter(None).new_lines(opened, scan) if line.entry.is_take_back)
    assert line.notice.startswith(f"Left behind: 2 notes were written to {NEW}") and "2 notes" in told[0]
    assert (harness.read("config.yaml"), harness.read(NEW)) == (FILES["config.yaml"], NOTES)
    (held,) = guard.review()
    guard.approve(held.entry.id)
    assert found(conflict(guard, held.entry.id)) == [(NEW, 2)]


def test_undo_broken_leaves_a_change_whose_undo_would_strand_data(harness):
    harness.guard(FILES, POLICY + probe("! grep -q n2 config.yaml"))
    events = Watcher(OpenHarness(harness.root), undo_broken=True, settle=0).events(stop := threading.Event())
    edit(harness, MOVE)
    edit(harness, {NEW: NOTES})
    assert next(events) is None
    stop.set()
    (refused,) = (event for event in events if isinstance(event, evoundo.Conflict))
    assert "2 notes" in refused.message and harness.read("config.yaml") == MOVE["config.yaml"]


def test_a_store_that_the_recall_does_not_read_is_named_and_still_guarded(harness):
    policy = POLICY + probe(f"{WRITE}; echo x >> other.md", "workload", recall="grep -q x other.md")
    verdict = (guard := harness.guard(FILES, policy)).propose(after=MOVE)
    assert (verdict.decision, {one.address.partition("#")[0] for one in verdict.findings if one.kind == "residue"}) == (
        "accepted",
        {OLD, NEW},
    )
    harness.write({NEW: NOTES})
    assert found(conflict(guard, verdict.id)) == [(NEW, 2)]


def test_a_fault_in_the_analysis_is_told_and_stops_only_a_carry(harness, moved, monkeypatch):
    guard, id = moved
    with monkeypatch.context() as patch:
        patch.setattr("evoundo.stranding.carry.carry", None)
        assert "TypeError" in conflict(guard, id, carry=True).hint and "--leave-data" in conflict(guard, id).hint
    monkeypatch.setattr("evoundo.stranding.stranded", None)
    with pytest.raises(evoundo.MachineError, match="TypeError"):
        guard.undo(id, carry=True)
    assert "TypeError" in guard.undo(id, dry_run=True).warnings[0]
    harness.write({"evoundo.toml": POLICY + probe("true", "workload", recall="true")})
    monkeypatch.setattr("evoundo.stranding.Moments", None)
    assert guard.undo(id, force=True).warnings and harness.read("config.yaml") == FILES["config.yaml"]
