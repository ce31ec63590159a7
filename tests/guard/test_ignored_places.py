"""`ignore` with a key or a table inside a file."""

import json
import random
import sqlite3
import tomllib
from contextlib import closing

import pytest
import yaml
from driver import FEW_STATES, attach, probe, python

import evoundo
from evoundo.guard.full import FullGuard
from evoundo.model.policy import HarnessSettings
from evoundo.model.scope import Scope
from evoundo.resources.files.merge.ignoring import with_ignored_from

STAMPS = ["jobs.json#/updated_at", "jobs.json#/jobs/*/last_*", "jobs.json#/jobs/*/repeat/completed"]
ONLY_SERVERS = ["s.json#/*", "!s.json#/servers", "!s.json#/projects/*/servers"]


def policy(ignore, more=""):
    return f"[harness]\nignore = {json.dumps(ignore)}\n{more}\n{FEW_STATES}"


def pretty(value):
    return json.dumps(value, indent=2) + "\n"


def job(name, runs=0, **more):
    return {"id": name, "repeat": {"completed": runs}, **({"last_run": runs} if runs else {}), **more}


def jobs(minute, *items):
    return {"jobs.json": pretty({"jobs": list(items), "updated_at": minute})}


def happened(harness, guard, files):
    harness.write(files)
    return guard.log()[-1]


def addresses(entry):
    return [effect.address for effect in entry.effects]


def test_a_change_of_stamps_alone_is_no_entry(harness):
    guard = harness.guard(jobs(1, job("a")), policy(STAMPS))
    harness.write({"jobs.json": json.dumps({"updated_at": 2, "jobs": [job("a", 1)]})})
    assert guard.log() == []
    entry = happened(harness, guard, jobs(3, job("a", 2, prompt="new")))
    assert addresses(entry) == ["jobs.json#/jobs/0/prompt"]


def test_a_job_that_has_run_can_be_undone_and_the_undo_undone(harness):
    guard = harness.guard(jobs(1, job("a")), policy(STAMPS))
    verdict = guard.propose(after=jobs(2, job("b"), job("a")))
    assert addresses(verdict) == ["jobs.json#/jobs/0"] and "jobs.json#/updated_at" in " ".join(verdict.not_checked)
    assert harness.read("jobs.json") == jobs(2, job("b"), job("a"))["jobs.json"]
    harness.write(jobs(3, job("b", 4), job("a", 7)))
    undone = guard.undo(verdict.id)
    assert harness.read("jobs.json") == jobs(3, job("a", 7))["jobs.json"]
    harness.write(jobs(4, job("a", 8)))
    guard.undo(undone.id)
    assert harness.read("jobs.json") == jobs(4, job("b", 4), job("a", 8))["jobs.json"]


def test_a_real_edit_of_that_job_is_still_a_conflict(harness):
    guard = harness.guard(jobs(1), policy(STAMPS))
    entry = happened(harness, guard, jobs(2, job("b")))
    later = happened(harness, guard, jobs(3, job("b", 1, prompt="mine")))
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(entry.id)
    assert [obstacle.by for obstacle in raised.value.conflicts] == [later.id]


def test_a_created_file_goes_though_its_stamps_have_moved(harness):
    guard = harness.guard({}, policy(STAMPS))
    entry = happened(harness, guard, jobs(1, job("a")))
    harness.write(jobs(2, job("a", 1)))
    guard.undo(entry.id)
    assert not (harness.root / "jobs.json").exists()


def test_a_held_change_is_approved_over_later_stamps(harness):
    guard = harness.guard(jobs(1, job("a")), policy(STAMPS, 'review = ["jobs.json"]'))
    assert guard.propose(after=jobs(2, job("a"))).decision == "accepted"
    held = guard.propose(after=jobs(3, job("a", 1), job("b")))
    harness.write(jobs(4, job("a")))
    assert addresses(FullGuard(harness.root).approve(held.id)) == ["jobs.json#/jobs/1"]
    assert json.loads(harness.read("jobs.json")) == {"jobs": [job("a", 1), job("b")], "updated_at": 4}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("meta: {key: 1}\n", "meta: {key: 2}\n"),
        ("meta: &m {at: 1}\nmodel: *m\n", "meta: &m {at: 2}\nmodel: *m\n"),
        ("meta: {at: 1}\nmodel: a\n", "meta: {at: 1\nmodel: b\n"),
    ],
)
def test_nothing_guarded_changes_behind_an_ignored_key(harness, before, after):
    rules = 'protect = ["c.yaml#/meta/key", "c.yaml#/model"]'
    guard = harness.guard({"c.yaml": before}, policy(["c.yaml#/meta"], rules))
    assert "protected" in [finding.kind for finding in guard.propose(after={"c.yaml": after}).findings]


def test_an_entry_from_before_the_key_was_ignored(harness):
    guard = harness.guard(jobs(1), policy([]))
    stamp, both = (happened(harness, guard, files) for files in (jobs(2), jobs(3, job("a"))))
    harness.write({"evoundo.toml": policy(STAMPS), **jobs(4, job("a", 1))})
    guard = evoundo.Guard(harness.root)
    assert "jobs.json#/updated_at is ignored now" in guard.undo(both.id).warnings[0]
    assert harness.read("jobs.json") == jobs(4)["jobs.json"]
    with pytest.raises(evoundo.Conflict, match="is ignored now"):
        guard.undo(stamp.id)


def test_only_the_keys_that_are_tracked_again_count(harness):
    guard = harness.guard({}, policy(ONLY_SERVERS))
    harness.write({"s.json": pretty({"starts": 1, "servers": {}, "projects": {"/a": {"cost": 1, "servers": {}}}})})
    assert guard.log() == []
    projects = {"/b": {"token": "private", "servers": {"notes": 1}}}
    entry = happened(harness, guard, {"s.json": pretty({"starts": 2, "projects": projects})})
    assert addresses(entry) == ["s.json#/projects/~1b/servers/notes"]
    harness.write({"s.json": pretty({"starts": 3, "projects": {"/b": {"cost": 5, "servers": {"notes": 1, "web": 2}}}})})
    guard.undo(entry.id)
    assert json.loads(harness.read("s.json")) == {"starts": 3, "projects": {"/b": {"cost": 5, "servers": {"web": 2}}}}


def test_a_file_whose_rest_is_ignored_outlives_the_undo_of_its_creation(harness):
    guard = harness.guard({}, policy(ONLY_SERVERS))
    verdict = guard.propose(after={"s.json": pretty({"login": "me", "servers": {"notes": 1}})})
    guard.undo(verdict.id)
    assert json.loads(harness.read("s.json")) == {"login": "me", "servers": {}}


STAMP = "import json, time; d = json.load(open('jobs.json')); d['updated_at'] = time.time(); "
SAVE = "; json.dump(d, open('jobs.json', 'w'), indent=2)"


def test_a_workload_and_a_supplied_undo_may_stamp(harness):
    tick = probe(python(STAMP + "[j.update(last_run=1) for j in d['jobs']]" + SAVE), "workload")
    guard = harness.guard(jobs(1, job("a")), policy(STAMPS) + tick)
    add = python(STAMP + "d['jobs'].append({'id': 'b'})" + SAVE)
    remove = "del d['jobs'][max(i for i, j in enumerate(d['jobs']) if j.get('id') == 'b')]"
    verdict = guard.propose(run=add, undo=python(STAMP + remove + SAVE))
    assert (verdict.decision, verdict.supplied_undo) == ("accepted", "passed"), verdict.findings
    harness.write(jobs(9, job("a", 1), {"id": "b", "last_run": 1}))
    guard.undo(verdict.id)
    assert json.loads(harness.read("jobs.json")) == {"jobs": [job("a", 1)], "updated_at": 9}


def test_a_wrapped_run_that_only_stamps_is_applied_without_an_entry(harness):
    guard = harness.guard(jobs(1), policy(STAMPS))
    full = FullGuard(harness.root)
    full.wrap(python(STAMP + "d['updated_at'] = 2" + SAVE))
    assert guard.log() == [] and json.loads(harness.read("jobs.json"))["updated_at"] == 2
    full.wrap(python(STAMP + "d['updated_at'] = 3" + SAVE) + "; echo a > a.md; echo b > b.md")
    assert [addresses(entry) for entry in guard.log()] == [["a.md"], ["b.md"]]
    assert json.loads(harness.read("jobs.json"))["updated_at"] == 3


def sql(harness, script, query="select 1"):
    with closing(sqlite3.connect(harness.root / "state.db")) as db:
        db.executescript(script)
        return [value for (value,) in db.execute(query)]


def in_sqlite(script):
    return python(f"import sqlite3; sqlite3.connect('state.db').executescript({script!r})")


@pytest.fixture
def tables(harness):
    sql(harness, "create table notes(id integer primary key, body); create table sessions(id integer primary key, at)")
    sql(harness, "insert into notes values (1, 'a'); insert into sessions values (1, 1)")
    return harness.guard({}, policy(["state.db#session*"]))


@pytest.mark.long
def test_an_ignored_table_is_written_and_never_undone(harness, tables):
    new_table = "create table session_log(at); create index by_time on session_log(at)"
    verdict = tables.propose(run=in_sqlite(f"update notes set body = 'b'; update sessions set at = 2; {new_table}"))
    assert addresses(verdict) == ["state.db#notes/1"] and sql(harness, "", "select at from sessions") == [2]
    assert "state.db#sessions" in " ".join(verdict.not_checked) and "sessions/1" not in " ".join(verdict.not_checked)
    sql(harness, "update sessions set at = 3")
    tables.undo(verdict.id)
    assert sql(harness, "", "select body from notes union all select at from sessions") == ["a", 3]
    FullGuard(harness.root).wrap(in_sqlite("update sessions set at = 4"))
    assert len(tables.log()) == 2 and sql(harness, "", "select at from sessions") == [4]


def test_a_dropped_table_comes_back_though_it_is_ignored(harness, tables):
    tables.undo(tables.propose(run=in_sqlite("drop table sessions")).id)
    assert sql(harness, "", "select at from sessions") == [1]


def test_a_wiped_rest_comes_back_though_it_is_ignored(harness):
    whole = pretty({"login": "me", "starts": 1, "servers": {}})
    guard = harness.guard({"s.json": whole}, policy(ONLY_SERVERS))
    guard.undo(happened(harness, guard, {"s.json": pretty({"servers": {"notes": 1}})}).id)
    assert harness.read("s.json") == whole


def test_a_job_comes_back_without_the_stamps_of_its_look_alike(harness):
    old, new = (job(name, runs, prompt="Water the plants by the window.", daily=True) for name, runs in ["a1", "b2"])
    guard = harness.guard(jobs(1, old), policy(STAMPS))
    guard.undo(happened(harness, guard, jobs(2, new)).id)
    assert json.loads(harness.read("jobs.json"))["jobs"] == [old]


def test_a_table_does_not_vanish_under_an_ignored_name(harness, tables):
    tables.undo(tables.propose(run=in_sqlite("alter table notes rename to session_notes")).id)
    assert sql(harness, "", "select body from notes") == ["a"]


@pytest.mark.parametrize("pattern", ["*#*", ".#*", "\\#*#", "#*#", "*.#*", "# a comment.json#/a"])
def test_patterns_for_an_editors_files_name_no_place(pattern):
    assert not Scope(HarnessSettings(ignore=(pattern,))).ignored_in("c.json")


def as_toml(value, top=()):
    def inline(one):
        if isinstance(one, dict):
            return "{" + ", ".join(f"{key} = {inline(inner)}" for key, inner in one.items()) + "}"
        return "[" + ", ".join(map(inline, one)) + "]" if isinstance(one, list) else json.dumps(one)

    tables = {k: v for k, v in value.items() if isinstance(v, dict) or (k == "jobs" and v)}
    text = "".join(f"{key} = {inline(one)}\n" for key, one in value.items() if key not in tables)
    for key, one in tables.items():
        name = ".".join((*top, key))
        for item in one if isinstance(one, list) else [one]:
            text += (f"\n[[{name}]]\n" if isinstance(one, list) else f"\n[{name}]\n") + as_toml(item, (*top, key))
    return text


FORMATS = {
    "json": (pretty, json.loads),
    "json5": (json.dumps, json.loads),
    "yaml": (lambda value: yaml.safe_dump(value, sort_keys=False), yaml.safe_load),
    "toml": (as_toml, tomllib.loads),
}


def drawn(draw):
    def some(**values):
        return {key: value for key, value in values.items() if draw.random() < 0.6}

    def number():
        return draw.randrange(3)

    names = draw.sample("abcd", draw.randrange(4))
    items = [{"id": name, **some(at=number(), text=number(), state=some(at=number()))} for name in names]
    return {"name": "x", **some(at=number(), jobs=items, meta=some(at=number(), own=number()), model=number())}


def without(value, key):
    """Also without the maps that this leaves empty."""
    if isinstance(value, list):
        return [without(item, key) for item in value]
    if not isinstance(value, dict):
        return value
    inner = {name: without(one, key) for name, one in value.items() if name != key}
    return {name: one for name, one in inner.items() if one != {}}


@pytest.mark.parametrize("places", [["/at", "/meta/at", "/jobs/*/at", "/jobs/*/state/at"], ["/**/at"]])
@pytest.mark.parametrize("suffix", FORMATS)
def test_only_ignored_keys_are_copied_and_all_of_them(suffix, places):
    (write, read), path, draw = FORMATS[suffix], f"c.{suffix}", random.Random(suffix)
    ignored = Scope(HarnessSettings(ignore=tuple(f"{path}#{place}" for place in places))).ignored_in(path)
    for _ in range(80):
        own, source = drawn(draw), drawn(draw)
        data = with_ignored_from(path, write(own).encode(), write(source).encode(), ignored)
        result = read(data.decode())
        assert without(result, "at") == without(own, "at")
        assert with_ignored_from(path, data, write(source).encode(), ignored) == data
        assert result.get("at") == source.get("at")
        assert result.get("meta", {}).get("at") == source.get("meta", {}).get("at") or ("meta" in own) != (
            "meta" in source
        )
        theirs = {item["id"]: item for item in source.get("jobs", ())}
        for item in result.get("jobs", ()):
            assert item["id"] not in theirs or item.get("at") == theirs[item["id"]].get("at")


@pytest.mark.parametrize(
    ("before", "after"),
    [("[[jobs]]\nid = 1\n", "jobs = []\n"), ("more = {jobs = 1, at = 1}\n", "[more.inner]\nat = 2\n")],
)
def test_present_values_stay_where_toml_is_spelled_another_way(harness, before, after):
    guard = harness.guard({"c.toml": "at = 1\n" + before}, policy(["c.toml#/*", "!c.toml#/**/jobs"]))
    entry = happened(harness, guard, {"c.toml": "at = 1\n" + after})
    harness.write({"c.toml": "at = 3\n" + after})
    guard.undo(entry.id)
    assert tomllib.loads(harness.read("c.toml"))["at"] == 3 and "jobs" in harness.read("c.toml")


def test_verification_ends_where_drift_can_strike_only_the_effect_itself(harness):
    (file := harness.outside / "state.json").write_text('{"login": 1}')
    guard = harness.guard({}, policy(["/*"]).replace(FEW_STATES, "") + attach("state", file, only=["/servers"]))
    assert guard.propose(run=f"rm {file}").states.passed >= 50


@pytest.mark.parametrize(("pattern", "is_dead"), [("m.db#jobs/*/last_run", False), ("m.db#jobs/7", True)])
def test_an_ignored_column_is_no_dead_pattern_but_a_row_is(harness, pattern, is_dead):
    with closing(sqlite3.connect(harness.root / "m.db")) as db:
        db.execute("create table jobs(id integer primary key, last_run)")
    harness.guard({}, policy([pattern]))
    assert bool(FullGuard(harness.root).status().warnings) == is_dead
