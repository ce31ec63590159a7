import ctypes
import json
import os
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from driver import Harness, attach
from stores import as_ordinary_user, in_child, store_bytes

import evoundo
from evoundo.guard.full import FullGuard
from evoundo.guard.harness import OpenHarness
from evoundo.guard.watch.follow import Watcher
from evoundo.live import Live
from evoundo.live.places import place_of
from evoundo.sandbox.inside import kernel

QUICK = "[verify]\nstates = 2\nreruns = 0\n"
OLD, NEW = "- Search first.\n", "- Search first.\n- Guess.\n"
BOTH = {"@skills/web.md": NEW, "c.yaml": "a: 2\n"}


def addresses(record):
    return [effect.address for effect in record.effects]


def kinds(guard):
    return [entry.kind for entry in guard.log()]


def status(guard):
    return FullGuard(guard.root).status()


@pytest.fixture
def skills(harness):
    folder = harness.outside / "skills"
    folder.mkdir()
    (folder / "web.md").write_text(OLD)
    return folder


@pytest.fixture
def guard(harness, skills):
    return harness.guard({"c.yaml": "a: 1\n"}, QUICK + attach("skills", skills))


def test_a_folder_is_changed_and_undone_with_the_harness_as_one_entry(harness, skills, guard):
    verdict = guard.propose(after=BOTH)
    (skills / "web.md").write_text("- Cite.\n" + (skills / "web.md").read_text())
    guard.undo(verdict.id)
    assert ((skills / "web.md").read_text(), harness.read("c.yaml")) == ("- Cite.\n" + OLD, "a: 1\n")
    assert kinds(guard) == ["mutation", "outside", "undo"]
    assert set(harness.tree()) == {"c.yaml"}


def test_a_patch_a_transaction_and_a_full_path_reach_it(harness, skills, guard):
    guard.propose(patch="--- a/@skills/web.md\n+++ b/@skills/web.md\n@@ -1 +1,2 @@\n - Search first.\n+- Guess.\n")
    with guard.transaction() as transaction:
        (transaction.path / "@skills/web.md").rename(transaction.path / "web.md")
    last = guard.propose(after={f"{skills}/deep/new.md": "new\n"})
    assert (harness.read("web.md"), os.listdir(skills), addresses(last)) == (NEW, ["deep"], ["@skills/deep/new.md"])
    assert FullGuard(harness.root).blame(f"{skills}/deep/new.md")[0].entry.id == last.id
    guard.undo(transaction.verdict.id)
    assert (skills / "web.md").read_text() == NEW


def test_a_file_is_read_in_the_format_of_its_own_name(harness):
    (file := harness.outside / "state.json").write_text('{"servers": {}}')
    guard = harness.guard({}, QUICK + attach("state", file))
    assert [found.kind for found in guard.propose(after={"@state": "{"}).findings] == ["syntax"]
    file.write_text('{"servers": {"notes": 1}}')
    assert addresses(guard.log()[-1]) == ["@state#/servers/notes"]


def test_rules_hold_there_and_its_repository_is_protected(harness, skills):
    (skills / ".git").mkdir()
    (skills / ".git/config").write_text("")
    guard = harness.guard({}, QUICK + '[harness]\nreview = ["@skills/web.md"]\n' + attach("skills", skills))
    for path in (".git/config", "evoundo.toml"):
        assert "protected" in {found.kind for found in guard.propose(after={f"@skills/{path}": "a = 1\n"}).findings}
    held = guard.propose(after={"@skills/web.md": NEW})
    assert (held.decision, (skills / "web.md").read_text()) == ("held", OLD)
    guard.approve(held.id)
    assert (skills / "web.md").read_text() == NEW


def test_only_the_named_files_of_a_folder_are_tracked(harness, skills):
    guard = harness.guard({}, QUICK + attach("skills", skills, only=["*.md"]))
    (skills / "cache.bin").write_text("1")
    assert guard.log() == []
    harness.write({"evoundo.toml": QUICK + attach("skills", skills)})
    assert [addresses(entry) for entry in guard.log()] == [["evoundo.toml#/attach/0/only"]]


@pytest.mark.parametrize("path, made", [("a/b/skills", "@it/x.md"), ("a/b/state.json", "@it")])
def test_one_that_is_not_there_yet_is_made_and_taken_away_again(harness, path, made):
    guard = harness.guard({}, QUICK + attach("it", harness.outside / path))
    id = guard.propose(after={made: "{}\n"}).id
    assert (harness.outside / (path + made.removeprefix("@it"))).read_text() == "{}\n"
    undone = guard.undo(id)
    assert os.listdir(harness.outside / "a/b") == []
    guard.undo(undone.id)
    assert (harness.outside / path).exists() and kinds(guard) == ["mutation", "undo", "undo"]


def check_away(harness, guard, id):
    assert status(guard).attachments[0].away
    refused = guard.propose(after={"@skills/new.md": "new\n"})
    assert refused.decision == "rejected" and "away" in refused.findings[0].message
    guard.undo(guard.propose(after={"other.md": "fine\n"}).id)
    with pytest.raises(evoundo.Conflict, match="@skills is away"):
        guard.undo(id)
    guard.undo(id, force=True)
    assert harness.read("c.yaml") == "a: 1\n" and "outside" not in kinds(guard)


@pytest.mark.parametrize("moved", ["elsewhere", "elsewhere/skills"])
def test_one_that_is_away_blocks_only_what_touches_it(harness, skills, guard, moved):
    id, folder = guard.propose(after=BOTH).id, harness.root.parent / moved
    away = folder.rename(folder.with_name("away"))
    check_away(harness, guard, id)
    assert not folder.exists()
    away.rename(folder)
    guard.undo(id)
    assert (skills / "web.md").read_text() == OLD and "outside" not in kinds(guard)


@pytest.mark.parametrize("mounted", ["disk", "disk/skills"])
def test_one_that_is_unmounted_is_not_deleted(harness, mounted):
    skills, point = harness.outside / "disk/skills", harness.outside / mounted
    point.mkdir(parents=True)

    def unmount():
        uid, gid = os.geteuid(), os.getegid()
        kernel.call("unshare", 0x10000000 | 0x20000)
        for name, text in [("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")]:
            Path("/proc/self", name).write_text(text)
        kernel.call("mount", b"none", bytes(point), b"tmpfs", 0, None)
        skills.mkdir(exist_ok=True)
        (skills / "web.md").write_text(OLD)
        guard = harness.guard({"c.yaml": "a: 1\n"}, QUICK + attach("skills", skills))
        id = guard.propose(after=BOTH).id
        assert ctypes.CDLL(None).umount2(bytes(point), 2) == 0
        (point / "stray").touch()
        check_away(harness, guard, id)
        assert os.listdir(point) == ["stray"]

    failed, reason = in_child(unmount)
    assert not failed, reason


@pytest.mark.parametrize("deleted", ["elsewhere", "elsewhere/skills"])
def test_a_deleted_folder_comes_back_whole_before_anything_in_it_is_undone(harness, skills, guard, deleted):
    (skills / "other.md").write_text("other\n")
    id = guard.propose(after={"@skills/web.md": None}).id
    shutil.rmtree(harness.root.parent / deleted)
    deletion = guard.log()[-1]
    for how in ({}, {"force": True}):
        with pytest.raises(evoundo.Conflict, match="@skills is gone"):
            guard.undo(id, **how)
    guard.undo(deletion.id)
    guard.undo(id)
    assert sorted(os.listdir(skills)) == ["other.md", "web.md"]


def test_a_variable_that_is_not_set_makes_it_away(harness, skills, monkeypatch):
    monkeypatch.setenv("SKILLS", str(skills))
    guard = harness.guard({"c.yaml": "a: 1\n"}, QUICK + attach("skills", "$SKILLS"))
    id = guard.propose(after=BOTH).id
    monkeypatch.delenv("SKILLS")
    check_away(harness, guard, id)


@pytest.mark.parametrize("way", ["policy", "link", "removed"])
def test_no_undo_or_approval_writes_to_another_place(harness, skills, way):
    (link := harness.outside / "link").symlink_to(skills)
    rules = QUICK + '[harness]\nreview = ["held.md"]\n'
    guard = harness.guard({"c.yaml": "a: 1\n"}, rules + attach("skills", link))
    id, held = guard.propose(after=BOTH).id, guard.propose(after={"@skills/new.md": "", "held.md": ""}).id
    other = shutil.copytree(skills, harness.outside / "other")
    if way == "link":
        link.unlink()
        link.symlink_to(other)
        assert f"leads to {other}" in guard.log()[-1].message
    else:
        harness.write({"evoundo.toml": rules + attach("skills", other) * (way == "policy")})
    for refused in (lambda: guard.undo(id), lambda: guard.undo(id, cascade=True), lambda: guard.approve(held)):
        with pytest.raises(evoundo.Conflict, match=f"@skills was {skills}"):
            refused()
    guard.undo(id, force=True)
    assert (other / "web.md").read_text() == (skills / "web.md").read_text() == NEW
    assert not any("@" in place for entry in guard.log()[2:] for place in addresses(entry))
    harness.write({"evoundo.toml": rules + attach("skills", skills)})
    guard.undo(id)
    assert ((skills / "web.md").read_text(), harness.tree().keys()) == (OLD, {"c.yaml"})


def test_it_is_followed_when_a_dotfile_manager_takes_it_over(harness, skills, guard):
    id = guard.propose(after=BOTH).id
    skills.symlink_to(skills.rename(harness.outside / "dotfiles"))
    guard.undo(id)
    assert skills.is_symlink() and (skills / "web.md").read_text() == OLD and kinds(guard) == ["mutation", "undo"]


def test_a_linked_file_stays_a_link_unless_its_program_saves_over_it(harness):
    (real := harness.outside / "dotfile").write_text('{"a": 1}')
    (link := harness.outside / "state.json").symlink_to(real)
    guard = harness.guard({}, QUICK + attach("state", link))
    id = guard.propose(after={"@state": '{"a": 2}'}).id
    assert link.is_symlink() and real.read_text() == '{"a": 2}'
    link.unlink()
    link.write_text('{"a": 2, "b": 1}')
    guard.undo(id)
    assert (link.read_text(), real.read_text()) == ('{"a": 1, "b": 1}', '{"a": 2}')


def test_a_change_may_not_put_a_link_in_its_place(skills, guard):
    with guard.transaction() as transaction:
        shutil.rmtree(transaction.path / "@skills")
        (transaction.path / "@skills").symlink_to("other")
    assert transaction.verdict.decision == "rejected" and not skills.is_symlink()


def test_an_overlap_is_an_error_unless_it_is_optional(harness, skills):
    for extra in (attach("all", harness.outside), attach("own", "sub"), attach("up", "..")):
        with pytest.raises(evoundo.InputError, match="overlaps"):
            harness.guard({}, attach("skills", skills) + extra)
    guard = harness.guard({}, attach("all", harness.outside, optional=True) + attach("skills", skills))
    assert [one.address for one in status(guard).attachments] == ["@skills"]
    assert "@all is not attached" in status(guard).warnings[0]


def test_the_harness_may_not_have_a_file_of_the_same_name(harness, skills):
    with pytest.raises(evoundo.InputError, match="of its own"):
        harness.guard({"@skills": "mine\n", "@other": "1\n"}, QUICK + attach("skills", skills))
    guard = harness.guard({"@skills": None}, QUICK + attach("skills", skills))
    harness.write({"@skills/web.md": "mine\n"})
    guard.propose(after={"@skills/web.md": NEW, "@other": "2\n"})
    assert (harness.read("@skills/web.md"), harness.read("@other")) == ("mine\n", "2\n")
    assert (skills / "web.md").read_text() == NEW and "@skills is not guarded" in status(guard).warnings[0]


def test_two_harnesses_share_a_folder(harness, skills, guard, tmp_path):
    second = Harness(tmp_path).guard({}, QUICK + attach("shared", skills))
    id = guard.propose(after=BOTH).id
    second.propose(after={"@shared/web.md": "- Cite.\n" + NEW})
    guard.undo(id)
    assert (skills / "web.md").read_text() == "- Cite.\n" + OLD
    assert kinds(second) == ["outside", "mutation", "outside"]


def test_forget_erases_a_file_of_it_by_its_full_path(harness, skills, guard):
    guard.undo(guard.propose(after={"@skills/note.md": "private words\n"}).id)
    kept = guard.propose(after=BOTH).id
    assert FullGuard(harness.root).forget(f"{skills}/note.md", lambda _: True).erased
    assert b"private words" not in store_bytes(harness.root)
    guard.undo(kept)
    assert (skills / "web.md").read_text() == OLD


def test_a_watch_sees_one_appear_and_change(harness):
    harness.guard({}, QUICK + attach("it", harness.outside / "it"))
    events = Watcher(OpenHarness(harness.root), undo_broken=True, settle=0).events(stop := threading.Event())
    (timer := threading.Timer(60, stop.set)).start()
    next(events)
    (harness.outside / "it/deep").mkdir(parents=True)
    (file := harness.outside / "it/deep/a.json").write_text("{}")
    assert addresses(next(events).entry) == ["@it/deep/a.json"]
    threading.Timer(0.4, file.write_text, ["{"]).start()
    assert [next(events).entry.kind for _ in range(2)] == ["outside", "undo"] and file.read_text() == "{}"
    timer.cancel()


def test_a_folder_on_the_way_need_not_be_listable():
    def check(folder):
        (folder / "closed/open").mkdir(parents=True)
        (folder / "closed").chmod(0o100)
        with place_of(Path(), f"{folder}/closed/open/file") as place:
            assert place.stat() is None

    as_ordinary_user(check)


def test_a_commit_waits_for_claude_codes_lock(harness, monkeypatch):
    (file := harness.outside / ".claude.json").write_text('{"starts": 1, "model": "a"}')
    guard = harness.guard({}, QUICK + attach("state", file))
    id, lock = guard.propose(after={"@state": '{"starts": 1, "model": "b"}'}).id, Path(f"{file}.lock")
    lock.mkdir()
    read = json.loads(file.read_text())

    def save(_):
        """The other program goes on once the guard waits for it."""
        monkeypatch.undo()
        file.with_name("draft").write_text(json.dumps(read | {"starts": 2}))
        file.with_name("draft").rename(file)
        lock.rmdir()

    monkeypatch.setattr(time, "sleep", save)
    undone = guard.undo(id)
    assert json.loads(file.read_text()) == {"starts": 2, "model": "a"}
    lock.mkdir()
    os.utime(lock, (0, 0))
    guard.undo(undone.id)
    assert os.listdir(harness.outside) == [".claude.json"]


PARTS = {
    "json": '{"who": "%s", "n": 1, "servers": {"a": %d}}',
    "yaml": "who: %s\nn: 1\nservers:\n  a: %d\n",
    "toml": 'who = "%s"\nn = 1\n[servers]\na = %d\n',
}


@pytest.mark.parametrize("format", PARTS)
@pytest.mark.long
def test_the_rest_of_a_file_is_neither_tracked_nor_shown(harness, format):
    file, text = harness.outside / f"state.{format}", PARTS[format]
    guard = harness.guard({}, QUICK + attach("state", file, only=["/servers"]))
    for version in (("Ann", 1), ("Ann Two", 1), ("Ann Two", 2), ("Ann Three", 2)):
        file.write_text(text % version)
        log = guard.log()
    assert [addresses(entry) for entry in log] == [["@state#/servers/a"]] * 2
    shown = [guard.undo(log[1].id, dry_run=True).diff]
    assert "2" in shown[0].rpartition("@@")[2]
    guard.undo(log[1].id)
    assert file.read_text() == text % ("Ann Three", 1)
    for broken in ('"Ann Four', '"Ann Five'):
        file.write_text(text % (broken, 1))
        guard.log()
    with pytest.raises(evoundo.Conflict) as conflict:
        guard.undo(guard.log()[-2].id)
    file.unlink()
    shown += [str(conflict.value.conflicts), *(str(guard.show(entry.id).to_json()) for entry in guard.log())]
    assert not [text for text in shown if "Ann" in text]


def test_a_change_that_wipes_the_rest_of_a_file_is_held(harness):
    (file := harness.outside / "state.json").write_text(PARTS["json"] % ("Ann", 1))
    guard = harness.guard({}, QUICK + attach("state", file, only=["/servers"]))
    assert guard.propose(after={"@state": '{"servers": {"a": 2}}'}).decision == "held"
    assert guard.propose(after={"@state": '{"who": "Ann", "servers": {"a": 2}}'}).decision == "accepted"
    deletion = guard.propose(after={"@state": None})
    assert deletion.decision == "held"
    guard.undo(guard.approve(deletion.id).id)
    assert json.loads(file.read_text()) == {"who": "Ann", "servers": {"a": 2}}


def test_only_the_named_tables_of_a_database_are_undone(harness):
    def run(path, script):
        with closing(sqlite3.connect(path)) as db:
            return db.executescript(script).execute("SELECT * FROM notes UNION ALL SELECT * FROM runs").fetchall()

    file = harness.outside / "m.db"
    run(file, "PRAGMA journal_mode = WAL; CREATE TABLE notes (id INTEGER PRIMARY KEY); CREATE TABLE runs (n)")
    guard = harness.guard({}, QUICK + attach("memory", file, only=["notes"]))
    with guard.transaction() as transaction:
        run(transaction.path / "@memory", "INSERT INTO notes VALUES (1); INSERT INTO runs VALUES (9)")
    assert addresses(transaction.verdict) == ["@memory#notes/1"]
    assert run(file, "INSERT INTO notes VALUES (2)") == [(1,), (2,), (9,)]
    guard.undo(transaction.verdict.id)
    assert run(file, "") == [(2,), (9,)]


@pytest.mark.parametrize("name, key, said", [("notes.md", "/a", "All of @it"), ("c.json", "a.b", "write /a/b")])
def test_an_only_that_misses_its_aim_is_warned_of(harness, name, key, said):
    (harness.outside / name).write_text('{"a": {"b": 1}}')
    guard = harness.guard({}, attach("it", harness.outside / name, only=[key]))
    assert any(said in warning for warning in status(guard).warnings)


def test_a_program_that_writes_its_own_keys_before_every_commit_stops_none(harness, monkeypatch):
    (file := harness.outside / "state.json").write_text(PARTS["json"] % (0, 1))
    guard = harness.guard({}, QUICK + attach("state", file, only=["/servers"]))
    locked, writes = Live.locked, []

    def after_a_write(*args, **options):
        writes.append(str(len(writes)))
        file.write_text(json.dumps(json.loads(file.read_text()) | {"who": writes[-1]}))
        return locked(*args, **options)

    monkeypatch.setattr(Live, "locked", after_a_write)
    id = guard.propose(after={"@state": PARTS["json"] % (0, 2)}).id
    assert file.read_text() == PARTS["json"] % (writes[-1], 2)
    guard.undo(id)
    assert file.read_text() == PARTS["json"] % (writes[-1], 1) and kinds(guard) == ["mutation", "undo"]


def test_an_audit_leaves_a_records_attachments_alone(harness, skills):
    policy = QUICK + attach("skills", skills) + '[[attach]]\nname = "db"\nurl = "$DATABASE_URL"\n'
    record = {"id": "r", "before": {}, "after": {"@skills/web.md": NEW}, "policy": policy}
    (log := harness.root / "log.jsonl").write_text(json.dumps(record))
    verdict = json.loads(harness.cli("audit", log, "--db", harness.root / "a.duckdb", "--json").stdout)
    assert ([effect["change"] for effect in verdict["effects"]], verdict["findings"]) == (["created"], [])
    assert (skills / "web.md").read_text() == OLD


def test_the_first_item_of_a_map_is_undone_beside_a_later_one(harness):
    (file := harness.outside / "state.json").write_text('{"n": 1}')
    guard = harness.guard({}, QUICK + attach("state", file, only=["/servers/*"]))
    file.write_text('{"n": 2, "servers": {"a": 1}}')
    (first,) = guard.log()
    file.write_text('{"n": 3, "servers": {"a": 1, "b": 2}}')
    guard.undo(first.id)
    assert (addresses(first), file.read_text()) == (["@state#/servers/a"], '{"n": 3, "servers": {"b": 2}}')


def test_a_rule_may_name_it_by_its_full_path(harness, skills):
    guard = harness.guard({}, f'{QUICK}[harness]\nprotect = ["{skills}/web.md"]\n{attach("skills", skills)}')
    assert guard.propose(after={"@skills/web.md": NEW}).decision == "rejected" and not status(guard).warnings


def test_a_database_that_is_away_is_not_lost_and_stops_no_transaction(harness):
    with closing(sqlite3.connect(harness.outside / "m.db")) as db:
        db.execute("CREATE TABLE notes (n)")
    guard = harness.guard({}, QUICK + attach("memory", harness.outside / "m.db"))
    harness.outside.rename(harness.outside.with_name("away"))
    with guard.transaction() as transaction:
        (transaction.path / "a.md").write_text("a\n")
    assert [(entry.decision, addresses(entry)) for entry in guard.log()] == [("accepted", ["a.md"])]
