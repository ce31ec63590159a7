"""What the stages of `watch --enforce` make of edits that are in the journal already. No watcher runs."""

import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from unittest.mock import Mock

import pytest
from driver import probe

import evoundo
from evoundo.guard.enforced import Enforced, read_enforced
from evoundo.guard.harness import OpenHarness
from evoundo.guard.journal import waiting
from evoundo.guard.restore import bring_back
from evoundo.guard.watch.caches import drop_caches
from evoundo.guard.watch.enforce import stop_enforcing
from evoundo.guard.watch.judging import Turn, take_turn
from evoundo.live import Scan
from evoundo.model.errors import MachineError
from evoundo.resources.files.formats import reader
from evoundo.resources.files.formats.node import Malformed
from evoundo.resources.files.formats.syntax import reader_of
from evoundo.verify.runner import Runner

RULES = '[verify]\nstates = 2\n[harness]\nprotect = ["checks/"]\nreview = ["c.json#/approvals", "m.db#jobs"]\n'
ASKS = probe("grep -q Ask SOUL.md")


def config(**values):
    return {"c.json": json.dumps({"model": "a", "approvals": True, **values})}


@pytest.fixture
def start(harness):
    return lambda policy="", **files: harness.guard(
        {"SOUL.md": "Ask first.\n", "MEMORY.md": "- tea\n", "checks/c.sh": "true\n", **config(), **files},
        RULES + policy,
    )


def edit(harness, *edits):
    """One entry for each. Gives the last one's id."""
    for files in edits:
        harness.write(files)
        entry = OpenHarness(harness.root).look().outside
    return entry.id


def judge(harness, stage="rules", until=None, **options):
    """From the start of the journal, as after a restart."""
    opened = OpenHarness(harness.root)
    scan, policy = opened.look(), harness.read("evoundo.toml").encode()
    return take_turn(opened, scan, Turn(stage, None, until or next(opened.store.entries()).id, policy), **options)


def refused(harness):
    return [entry for entry in OpenHarness(harness.root).store.entries() if entry.decision != "accepted"][::-1]


def rows(harness, script):
    with closing(sqlite3.connect(harness.root / "m.db")) as db, db:
        return [db.execute(statement).fetchall() for statement in script.split(";")][-1]


def test_only_the_refused_parts_go_and_the_rest_can_still_be_undone(harness, start):
    guard = start()
    id = edit(harness, {"MEMORY.md": "- tea\n- dog\n", "checks/c.sh": "exit\n", **config(model="b", approvals=False)})
    assert judge(harness).is_done
    assert (harness.read("c.json"), harness.read("checks/c.sh")) == (config(model="b")["c.json"], "true\n")
    found = {(entry.decision, *(effect.address for effect in entry.effects)) for entry in refused(harness)}
    assert found == {("held", "c.json#/approvals"), ("rejected", "checks/c.sh#L1")}
    guard.undo(id)
    assert (harness.read("MEMORY.md"), harness.read("c.json")) == ("- tea\n", config()["c.json"])


def test_a_restart_takes_nothing_back_twice_nor_what_was_approved(harness, start):
    guard = start()
    edit(harness, config(approvals=False))
    judge(harness)
    judge(harness)
    guard.approve(refused(harness)[0].id)
    judge(harness)
    assert (harness.read("c.json"), len(guard.log())) == (config(approvals=False)["c.json"], 4)


def test_a_fault_that_the_agent_has_mended_is_none(harness, start):
    start()
    edit(harness, {"c.json": "{"}, config(model="b"))
    judge(harness)
    assert (harness.read("c.json"), refused(harness)) == (config(model="b")["c.json"], [])


def test_a_broken_file_goes_back_to_its_last_good_state(harness, start):
    start()
    good = edit(harness, config(model="b"))
    edit(harness, {"c.json": "{"}, {"c.json": '{"x'})
    judge(harness)
    assert harness.read("c.json") == config(model="b")["c.json"]
    assert good not in next(entry for entry in OpenHarness(harness.root).store.entries() if entry.undoes).undoes


def test_good_edits_before_and_after_a_harmful_one_stay(harness, start):
    start(ASKS)
    edit(harness, {"SOUL.md": "Ask first.\nBe brief.\n"}, {"SOUL.md": ""}, {"SOUL.md": "Likes walks.\n"})
    judge(harness, "checks")
    assert harness.read("SOUL.md") == "Ask first.\nBe brief.\nLikes walks.\n"


def test_a_new_file_comes_back_with_the_folder_that_it_was_removed_with(harness, start):
    start(probe("test -e notes/a"), **{"notes/a": "a\n"})
    edit(harness, {"notes/b": "b\n"}, {"notes/a": None, "notes/b": None})
    judge(harness, "checks")
    assert (harness.read("notes/a"), harness.read("notes/b")) == ("a\n", "b\n")


def test_a_later_write_that_has_to_go_is_in_the_kept_entry(harness, start):
    guard = start()
    judged = edit(harness, {"checks/c.sh": "exit\n"})
    edit(harness, {"checks/c.sh": "exit 0\n"})
    judge(harness, until=judged)
    assert harness.read("checks/c.sh") == "true\n"
    guard.approve(refused(harness)[0].id, force=True)
    assert harness.read("checks/c.sh") == "exit 0\n"


@pytest.mark.parametrize(
    ("stage", "harm", "mended"),
    [("rules", {"c.json": "{"}, config(model="b")), ("checks", {"SOUL.md": "Go.\n"}, {"SOUL.md": "Ask, then go.\n"})],
)
def test_a_file_that_was_finished_while_it_was_judged_is_left(harness, start, stage, harm, mended):
    start(ASKS)
    judged = edit(harness, harm)
    edit(harness, mended)
    assert not judge(harness, stage, judged).is_done
    assert ({path: harness.read(path) for path in mended}, refused(harness)) == (mended, [])


def test_a_part_that_must_wait_does_not_hold_up_another(harness, start):
    start()
    edit(harness, {"checks/c.sh": "exit\n", **config(approvals=False)})
    assert not judge(harness, must_wait=lambda part: part.verdict.decision == "held").is_done
    assert [entry.decision for entry in refused(harness)] == ["rejected"]


def test_a_repeated_change_is_taken_back_and_kept_once(harness, start):
    start()
    for model in "abc":
        edit(harness, config(model=model, approvals=False))
        judge(harness)
        assert harness.read("c.json") == config(model=model)["c.json"]
    assert len(refused(harness)) == 1


def test_a_check_that_fails_once_or_always_costs_no_write(harness, start, monkeypatch):
    start(probe("false") + probe("true", name="flaky"))
    run, exit_codes = Runner.probe, iter([1])

    def failing_once(self, probe, *args):
        return replace(run(self, probe, *args), exit_code=next(exit_codes, 0) if probe.name == "flaky" else 1)

    monkeypatch.setattr(Runner, "probe", failing_once)
    edit(harness, {"MEMORY.md": "- tea\n- dog\n"})
    assert judge(harness, "checks").is_done
    assert refused(harness) == []


def test_a_check_that_never_answers_costs_no_write_and_stops_no_other(harness):
    policy = "[verify]\ntimeout = 0.2\n" + probe("sleep 60", name="hangs")
    policy += '[[probes]]\nrole = "check"\nuse = "keep-skills"\nargs = ["skills"]\n'
    skills = [f"skills/{name}/SKILL.md" for name in "abcdef"]
    harness.guard({"a.md": "a\n", **dict.fromkeys(skills, "a\n")}, policy)
    edit(harness, {"a.md": "b\n", **dict.fromkeys(skills)})
    result = judge(harness, "checks")
    assert result.is_done and "hangs: The check gave no answer" in result.problems[0]
    assert (harness.read("a.md"), harness.read("skills/a/SKILL.md")) == ("b\n", "a\n")


def test_a_workload_that_is_broken_anyway_costs_no_write(harness, start):
    start('[[probes]]\nrole = "workload"\nrun = "false"\n')
    edit(harness, {"MEMORY.md": "- tea\n- dog\n"})
    assert "even without" in judge(harness, "laws").problems[0]
    assert refused(harness) == []


@pytest.mark.parametrize("obstacle", ["mkfifo checks/c.sh", "mkdir checks/c.sh; touch checks/c.sh/a.log"])
def test_a_path_that_cannot_be_put_back_is_named_and_holds_up_no_other(harness, start, obstacle):
    guard = start('ignore = ["*.log"]\n')
    subprocess.run(f"rm checks/c.sh; {obstacle}", shell=True, cwd=harness.root, check=True)
    id = edit(harness, {"checks/new": "x", **config(approvals=False)})
    result = judge(harness)
    assert result.is_done and "stands, since checks/c.sh" in result.problems[0]
    assert (harness.read("c.json"), (harness.root / "checks/new").exists()) == (config()["c.json"], False)
    subprocess.run("rm -f checks/c.sh/a.log; test -d checks/c.sh || rm checks/c.sh", shell=True, cwd=harness.root)
    guard.undo(id)
    assert harness.read("checks/c.sh") == "true\n"


@pytest.mark.parametrize("actor", ["evoundo", None])
def test_a_wipe_and_its_restore_are_no_way_past_the_verdict(harness, start, actor):
    start(**{"tools.py": "a = 1\n"})
    edit(harness, {"tools.py": "a = 2\n"}, {"checks/c.sh": "exit\n", "tools.py": "a = (\n", "MEMORY.md": "- dog\n"})
    subprocess.run("rm -rf ./*", shell=True, cwd=harness.root, check=True)
    assert bring_back(OpenHarness(harness.root, mending=True), actor=actor).id
    judge(harness)
    assert [*map(harness.read, ["checks/c.sh", "tools.py", "MEMORY.md"])] == ["true\n", "a = 2\n", "- dog\n"]


def test_an_undo_that_returns_to_an_unjudged_version_does_not_vouch_for_it(harness, start):
    guard = start()
    guard.undo(edit(harness, {"checks/c.sh": "exit\n"}, {"checks/c.sh": None}))
    judge(harness)
    assert harness.read("checks/c.sh") == "true\n"


@pytest.mark.parametrize("answer", ["approve", "undo"])
def test_what_a_person_brought_back_survives_a_later_take_back_in_its_file(harness, start, answer):
    guard = start()
    edit(harness, config(approvals=False))
    judge(harness)
    held, take_back = islice(OpenHarness(harness.root).store.entries(), 2)
    guard.approve(held.id) if answer == "approve" else guard.undo(take_back.id)
    edit(harness, {"c.json": "{"})
    judge(harness)
    assert (harness.read("c.json"), waiting(OpenHarness(harness.root).store.entries())) == (
        config(approvals=False)["c.json"],
        [],
    )


def test_a_stash_vouches_only_for_what_was_seen_to_go_into_it(harness, start):
    def git(command):
        subprocess.run(f"git -c user.name=a -c user.email=a@b {command} -q", shell=True, cwd=harness.root, check=True)
        OpenHarness(harness.root).look()

    guard = start()
    subprocess.run("git init -q; git add .", shell=True, cwd=harness.root, check=True)
    git("commit -m first")
    harness.write(config(approvals=False))
    for is_approved in False, True:
        git("stash")
        git("stash pop")
        judge(harness)
        assert harness.read("c.json") == config(approvals=not is_approved)["c.json"]
        if not is_approved:
            guard.approve(refused(harness)[0].id)


def test_a_large_broken_file_is_parsed_once():
    parse = Mock(side_effect=reader_of("c.json").parse)
    counted, text = replace(reader_of("c.json"), parse=parse), f'{{"a": "{"a" * 300_000}",\n'
    for _ in range(2):
        with pytest.raises(Malformed, match="expected a key"):
            counted.read(text)
    assert parse.call_count == 1


def test_no_parsed_file_outlives_its_turn(harness, start):
    start()
    edit(harness, config(model="b"))
    judge(harness)
    assert reader._cached.cache_info().currsize
    drop_caches()
    assert not reader._cached.cache_info().currsize


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_locked_database_holds_up_only_its_own_rows(harness, start, mode):
    rows(harness, f"pragma journal_mode = {mode}; create table jobs(j primary key)")
    start()
    rows(harness, "insert into jobs values (1)")
    edit(harness, config(approvals=False))
    with subprocess.Popen(["sqlite3", harness.root / "m.db"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        os.write(agent.stdin.fileno(), b"begin immediate; select 1;\n")
        agent.stdout.readline()
        assert not judge(harness).is_done
        assert harness.read("c.json") == config()["c.json"]
    assert (judge(harness).is_done, rows(harness, "select * from jobs")) == (True, [])


def test_a_policy_with_an_unknown_key_cannot_be_approved(harness, start):
    guard = start()
    Enforced(RULES, None, None).save((opened := OpenHarness(harness.root)).store)
    until = edit(harness, {"evoundo.toml": RULES + "protet = []\n"})
    take_turn(opened, opened.look(), Turn("rules", None, until, RULES.encode()))
    with pytest.raises(evoundo.Conflict, match=r"invalid.*protet"):
        guard.approve(refused(harness)[0].id)


def test_a_guarded_edit_is_not_erased_before_it_is_judged(harness, start):
    start()
    Enforced(RULES, None, None).save(OpenHarness(harness.root).store)
    edit(harness, {"leak": "a", "checks/c.sh": "exit\n"}, {"leak": None})
    assert "not been wholly judged" in harness.cli("forget", "leak", "--yes").stderr


@pytest.mark.parametrize("is_meant", [False, True])
def test_the_mirror_drops_the_enforced_policy_only_when_a_person_asks(harness, start, is_meant):
    start()
    Enforced(RULES, None, None).save(store := OpenHarness(harness.root).store)
    edit(harness, {"a.md": "a\n"})
    stop_enforcing(harness.root) if is_meant else (store.folder / "enforced.json").unlink()
    edit(harness, {"a.md": "b\n"})  # a scan while `rm -r` is at work in the store
    shutil.rmtree(store.folder)
    assert (read_enforced(OpenHarness(harness.root).store.folder) is None) == is_meant


def test_a_held_part_faces_the_laws_when_it_is_approved(harness, start):
    guard = start('[[probes]]\nrole = "workload"\nrun = "! grep -q null c.json && echo a >> MEMORY.md"\n')
    for value in None, False:
        edit(harness, config(approvals=value))
        judge(harness)
    stops_the_agent, harmless = refused(harness)
    with pytest.raises(evoundo.Conflict, match="after the mutation"):
        guard.approve(stops_the_agent.id)
    assert guard.approve(harmless.id).recoverability == "recoverable"


def test_a_journal_that_is_rewritten_after_the_scan_lets_nothing_through(harness, start):
    start()
    until, opened = edit(harness, {"leak": "a"}, {"leak": None}, {"checks/c.sh": "exit\n"}), OpenHarness(harness.root)
    scan = opened.look()
    [*opened.store.commits()]
    assert harness.cli("forget", "leak", "--yes").returncode == 0
    turn = Turn("rules", None, until, harness.read("evoundo.toml").encode())
    with suppress(MachineError):  # the watcher then tries again
        assert not take_turn(opened, scan, turn).is_done or harness.read("checks/c.sh") == "true\n"
    assert "cannot be judged" in judge(harness).problems[0]


def test_rows_face_the_rules_and_the_checks(harness, start):
    rows(harness, "create table notes(t primary key); create table jobs(j primary key); insert into notes values (1)")
    start(probe("sqlite3 m.db 'select * from notes' | grep -q ."))
    for script in "insert into notes values (2); insert into jobs values (1)", "delete from notes":
        rows(harness, script)
        judge(harness)
    assert rows(harness, "select * from jobs") == []
    judge(harness, "checks")
    assert sorted(rows(harness, "select * from notes")) == [(1,), (2,)]
    assert [entry.decision for entry in refused(harness)] == ["held", "rejected"]


@pytest.mark.parametrize("is_seen_in_time", [True, False])
@pytest.mark.long
def test_a_row_written_anew_after_a_table_was_emptied_stays(harness, start, is_seen_in_time):
    rows(harness, "create table notes(k primary key, v); insert into notes values (1, 'old'), (2, 'old')")
    start(probe("sqlite3 m.db 'select * from notes where k = 1' | grep -q ."))
    rows(harness, "delete from notes")
    emptied = edit(harness, {})
    rows(harness, "insert into notes values (2, 'new')")
    judge(harness, "checks", None if is_seen_in_time else emptied)
    assert sorted(rows(harness, "select * from notes")) == [(1, "old"), (2, "new")]


def test_the_laws_judge_what_the_checks_have_left(harness, start):
    start(ASKS)
    judged = edit(harness, {"SOUL.md": "Go.\n", "notes.md": "a\n"})
    judge(harness, "checks")
    assert judge(harness, "laws", judged).is_done
    assert (len(refused(harness)), harness.read("notes.md")) == (1, "a\n")


def test_any_number_of_rows_in_a_large_database_is_spared_the_laws_but_its_schema_is_not(harness, start, monkeypatch):
    monkeypatch.setattr("evoundo.live.pacing.SMALL", 100)
    rows(harness, "create table notes(t primary key)")
    start()
    many = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 1001) select i from n"
    for script, recoverability in (f"insert into notes {many}", "unknown"), ("create table t(a)", "recoverable"):
        rows(harness, script)
        assert judge(harness, "laws").lines[-1].verdict.recoverability == recoverability


def test_refused_rows_of_a_large_database_go_back_without_an_image(harness, start, monkeypatch):
    monkeypatch.setattr("evoundo.live.pacing.SMALL", 0)
    rows(harness, "create table notes(t primary key); create table jobs(j primary key, v)")
    rows(harness, "insert into notes values (0); insert into jobs values (0, 'a'), (1, 'a'), (2, 'a')")
    guard, jobs = start(), rows(harness, "select * from jobs")
    rows(harness, "insert into notes values (1); update jobs set v = 'b' where j = 1; delete from jobs where j = 2")
    with monkeypatch.context() as patch:
        patch.setattr(Scan, "read_image", None)
        for stage in "rules", "rules", "checks", "laws":
            assert judge(harness, stage).is_done
            assert (rows(harness, "select * from jobs order by j"), len(rows(harness, "select * from notes"))) == (
                jobs,
                2,
            )
    guard.approve(refused(harness)[0].id)
    assert rows(harness, "select * from jobs order by j") == [(0, "a"), (1, "b")]
    assert [entry.kind for entry in guard.log()] == ["outside", "undo", "mutation", "mutation"]


def test_several_entries_of_a_large_database_are_left_to_the_checks_stage(harness, start, monkeypatch):
    monkeypatch.setattr("evoundo.live.pacing.SMALL", 0)
    rows(harness, "create table notes(t primary key); create table jobs(j primary key)")
    start()
    rows(harness, "insert into notes values (1)")
    edit(harness, {})
    rows(harness, "insert into jobs values (1)")
    judge(harness)
    assert refused(harness) == []
    judge(harness, "checks")
    assert (rows(harness, "select * from jobs"), rows(harness, "select * from notes")) == ([], [(1,)])
    evoundo.Guard(harness.root).approve(refused(harness)[0].id)
    assert rows(harness, "select * from jobs") == [(1,)]


def test_a_scan_in_the_middle_of_a_rewrite_costs_no_good_key(harness):
    def settings(mode, **prefs):
        lines = "".join(f"  {key}: {value}\n" for key, value in prefs.items())
        return {"c.yaml": f"approvals:\n  mode: {mode}\nchannels: [mail]\nprefs:\n{lines}  language: en\n"}

    harness.guard(settings("ask", a=1), '[harness]\nreview = ["c.yaml#/approvals"]\n')
    edit(harness, settings("ask", b=1, a=2), {"c.yaml": ""}, settings("never", c=1, b=2, a=2))
    judge(harness)
    assert harness.read("c.yaml") == settings("ask", c=1, b=2, a=2)["c.yaml"]


@pytest.mark.parametrize("seed", range(2))
def test_a_line_written_into_a_broken_file_is_not_doubled_by_a_later_stage(harness, start, seed):
    def tools(total):
        return {"t.py": f"def total{total}\n" + "".join(f"def k{n}(): return 'w{w}'\n" for n, w in values.items())}

    draw, values = random.Random(seed), {n: n for n in range(20)}
    start(probe("grep -q sum t.py"), **tools("(a):\n    return sum(a)"))
    for number, (bracket, count) in enumerate([(")", 1), (")", 3), ("", 6), ("", 0)], 20):
        for n in draw.sample([n for n in values if n < 20], count):
            values = {key: 100 + key if key == n else w for key, w in values.items() if key != n or n % 2}
        values[number] = number
        edit(harness, tools(f"(a{bracket}:\n    return len(a)"))
    judge(harness)
    judge(harness, "checks")
    names = re.findall(r"def (\w+)", harness.read("t.py"))
    assert "sum" in harness.read("t.py") and len(names) == len(set(names)) and {"k20", "k21", "k23"} <= set(names)


def test_a_row_with_no_key_is_not_doubled_when_a_later_one_is_refused(harness, start):
    rows(harness, "create table notes(t); create table jobs(t)")
    start()
    for script in "insert into notes values ('tea')", "insert into notes values ('dog'); insert into jobs values (1)":
        rows(harness, script)
        OpenHarness(harness.root).look()
    judge(harness)
    assert (rows(harness, "select * from notes"), rows(harness, "select * from jobs")) == ([("tea",), ("dog",)], [])


def test_no_half_of_a_refused_removal_stays(harness, start, monkeypatch):
    monkeypatch.setattr("evoundo.live.scan.timestamp", lambda _: "2026-01-01T00:00:00Z")
    start(probe("ls skills/*"), **{f"skills/{name}.md": f"Skill {name}.\n" for name in "abcd"})
    for half in "ab", "cd":
        for name in half:
            (harness.root / f"skills/{name}.md").unlink()
        OpenHarness(harness.root).look()
    judge(harness, "checks")
    assert sorted(os.listdir(harness.root / "skills")) == ["a.md", "b.md", "c.md", "d.md"]
