"""`restore`: after a disaster, and to an earlier moment."""

import json
import sqlite3
import subprocess
from contextlib import closing
from datetime import timedelta

import pytest
from driver import FEW_STATES, attach, probe

from evoundo.guard.disaster import disaster_of
from evoundo.guard.full import FullGuard
from evoundo.guard.made_anew import combined
from evoundo.model.content import Content
from evoundo.model.errors import InputError, MachineError
from evoundo.model.state import File

FILES = {
    "SOUL.md": "Ask first.\n",
    "MEMORY.md": "# Memory\n- likes tea\n",
    "config.yaml": "model: large\n",
    "skills/a/SKILL.md": "a\n",
    "skills/b/SKILL.md": "b\n",
    "tool.sh": "true\n",
    ".profile": "1\n",
}
NOTES = "create table notes(id integer primary key, t);"


@pytest.fixture
def guard(harness):
    harness.guard(FILES, "[verify]\nstates = 1\n")
    return FullGuard(harness.root)


def shell(harness, text):
    subprocess.run(["sh", "-ec", text], cwd=harness.root, check=True)


def seen(harness, guard, text):
    """Runs the command, and lets a scan see it."""
    shell(harness, text)
    return guard.log()[-1].id


def sql(path, script="", query="select 1"):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
        return db.execute(query).fetchall()


def is_disaster(guard, id):
    return disaster_of(guard.opened().store, id) is not None


def test_a_deletion_is_no_disaster(harness, guard):
    id = seen(harness, guard, "rm -r skills tool.sh")
    done = guard.bring_back(dry_run=False)
    assert not is_disaster(guard, id) and (done.id, done.outcome) == (None, "nothing")
    assert f"evoundo undo {id}" in done.warnings[0] and "tool.sh" not in harness.tree()


def test_scratch_files_that_came_and_went_are_no_disaster(harness, guard):
    seen(harness, guard, "for n in $(seq 30); do echo $n > t$n; done")
    assert not is_disaster(guard, seen(harness, guard, "rm t[0-9]*"))


def test_a_deletion_beside_the_policys_comes_back_only_when_asked(harness, guard):
    assert not is_disaster(guard, seen(harness, guard, "rm -r evoundo.toml skills/a"))
    assert len(guard.bring_back(dry_run=False).effects) == 2


def test_a_deletion_that_was_accepted_just_before_a_wipe_stays(harness, guard):
    guard.propose(after={"tool.sh": None})
    before = harness.tree()
    shell(harness, "rm -rf ./*")
    guard.bring_back(dry_run=False)
    assert harness.tree() == before


def test_moving_everything_is_no_disaster(harness, guard):
    assert not is_disaster(guard, seen(harness, guard, "mkdir old; mv *.md *.yaml *.sh skills old"))


def test_most_files_in_pieces_come_back_and_an_earlier_deletion_does_not(harness, guard):
    seen(harness, guard, "rm .profile")
    seen(harness, guard, "echo '- has a dog' >> MEMORY.md; chmod 700 skills/a; mkdir empty; ln -s tool.sh link")
    before = harness.tree()
    pieces = [seen(harness, guard, f"rm -r {names}") for names in ("*.md config.yaml", "empty link skills", "tool.sh")]
    assert [is_disaster(guard, id) for id in pieces] == [True] * 3
    seen(harness, guard, "echo later > new.md")
    wiped = harness.tree()

    assert "+Ask first." in guard.bring_back(dry_run=True).diff and harness.tree() == wiped
    done = guard.bring_back(dry_run=False)
    assert harness.tree() == before | wiped and done.undoes == tuple(reversed(pieces))
    assert guard.bring_back(dry_run=False).outcome == "nothing"
    guard.undo(done.id)
    assert harness.tree() == wiped


def test_the_whole_harness_is_put_as_it_was_and_that_can_be_undone(harness, guard):
    good = seen(harness, guard, "echo 'model: small' > config.yaml")
    then = harness.tree()
    seen(harness, guard, "rm -r skills/a; mv tool.sh skills/a; echo x > junk; chmod 600 SOUL.md")
    seen(harness, guard, "echo 'model: odd' > config.yaml")
    now, asked = harness.tree(), []

    assert guard.restore_with_consent(good, asked.append).id is None and harness.tree() == now
    assert len(asked[0].undoes) == 2
    done = guard.restore(good)
    assert harness.tree() == then and guard.restore(good).outcome == "nothing"
    guard.undo(done.id)
    assert harness.tree() == now


def test_rows_are_put_as_they_were(harness):
    sql(db := harness.root / "m.db", NOTES + "insert into notes(t) values ('tea')")
    guard = harness.guard({})
    for script in "insert into notes(t) values ('dog')", "delete from notes where t = 'tea'; create table more(x)":
        sql(db, script)
        good = guard.log()[0].id
    sql(db, "update notes set t = 'cat'")
    done = FullGuard(harness.root).restore(good)
    assert sql(db, query="select t from notes") == [("tea",), ("dog",)] and not done.warnings
    assert sql(db, query="select name from sqlite_master") == [("notes",)]
    guard.undo(done.id)
    assert sql(db, query="select t from notes") == [("cat",)]


@pytest.mark.parametrize("is_seen_empty", [False, True])
def test_what_a_restarted_agent_wrote_is_added_or_kept_beside(harness, is_seen_empty):
    def start(*notes):
        sql(harness.root / "m.db", NOTES + "create table version(n); insert into version values (1)")
        sql(harness.root / "m.db", "".join(f"insert into notes(t) values ('{note}');" for note in notes))

    start("tea", "dog")
    old = FILES | {"RULES.md": "- ask\n", "auth.json": "{}", "log.jsonl": "\ufeff1\r\n"}
    harness.guard(old, '[harness]\nreview = ["RULES.md"]\n')
    guard = FullGuard(harness.root)
    shell(harness, "rm -rf ./*")
    assert not is_seen_empty or guard.log()
    start("later")
    new = {"SOUL.md": "Hello.\n", "MEMORY.md": "# Memory\n- new\n", "config.yaml": "", "RULES.md": "- never ask\n"}
    harness.write(new | {"auth.json": "[]", "log.jsonl": "2\n", "skills": "a file\n", "tool.sh/inner": "x\n"})

    assert guard.bring_back(dry_run=False).id and (harness.root / "evoundo.toml").exists()
    expected = old | {"MEMORY.md": "# Memory\n- likes tea\n- new\n", "log.jsonl": "\ufeff1\r\n2\r\n"}
    expected |= {f"{name}.written-since": new[name] for name in ("SOUL.md", "RULES.md")}
    expected |= {"skills.written-since": "a file\n", "tool.sh.written-since/inner": "x\n"}
    files = {name: data for name, (_, data) in harness.tree().items() if data is not True and name != "m.db"}
    assert files == {name: text.encode() for name, text in expected.items()}
    assert sql(harness.root / "m.db", query="select * from notes, version") == [
        (1, "tea", 1),
        (2, "dog", 1),
        (3, "later", 1),
    ]


@pytest.mark.parametrize(
    "path, old, new, appends",
    [
        ("bin/notes", "#!/bin/sh\nls\n", "#!/bin/sh\nrm x\n", False),
        ("skills/memory/SKILL.md", "---\nname: a\n---\n", "---\nname: b\n---\n", False),
        ("a.csv", "who,age\nal,3\n", "age,who\n4,bo\n", False),
        ("a.csv", "who,age\nal,3\n", "who,age\nbo,4\n", True),
        ("memory/today.md", "Tea.\n", "A dog.\n", True),
    ],
)
def test_lines_are_appended_only_where_they_keep_their_meaning(path, old, new, appends):
    result, has_all = combined(path, *(File(Content(text.encode())) for text in (old, new)))
    assert (result.content.read().decode(), has_all) == (old + new.splitlines(True)[-1] * appends, appends)


def test_a_later_deletion_stays_and_is_named(harness, guard):
    seen(harness, guard, "rm -rf ./*")
    seen(harness, guard, "echo 1 > one; echo 2 > two")
    later = seen(harness, guard, "rm one")
    assert later in guard.bring_back(dry_run=False).warnings[0] and "one" not in harness.tree()


def test_git_clean_is_a_disaster_and_an_edit_of_a_file_that_it_spared_stays(harness, guard):
    shell(harness, "git init -q; git add -A; git rm -q --cached MEMORY.md config.yaml")
    guard.log()
    shell(harness, "echo edited > SOUL.md; git clean -fdxq; echo 'model: default' > config.yaml")
    assert guard.bring_back(dry_run=False).id
    names = "SOUL.md", "MEMORY.md", "config.yaml"
    assert [harness.read(name) for name in names] == ["edited\n", FILES["MEMORY.md"], FILES["config.yaml"]]


def test_a_wipe_that_goes_on_after_a_restore_is_the_same_disaster_and_a_later_deletion_is_not(harness, guard):
    before = harness.tree()
    shell(harness, "rm evoundo.toml *.md")
    guard.bring_back(dry_run=False)
    assert is_disaster(guard, seen(harness, guard, "rm -r config.yaml skills tool.sh"))
    guard.bring_back(dry_run=False)
    assert harness.tree() == before and not is_disaster(guard, seen(harness, guard, "rm tool.sh"))


def test_a_second_wipe_does_not_hide_the_first(harness, guard):
    seen(harness, guard, "rm -rf ./*")
    seen(harness, guard, "echo '- new' > MEMORY.md")
    shell(harness, 'rm -rf "$PWD"')
    FullGuard(harness.root, reviving=True).bring_back(dry_run=False)
    assert (harness.read("MEMORY.md"), harness.read("SOUL.md")) == (FILES["MEMORY.md"] + "- new\n", FILES["SOUL.md"])


def test_what_a_new_policy_ignores_comes_back_with_the_old_policy(harness, guard):
    seen(harness, guard, "rm -rf ./*")
    harness.write({"evoundo.toml": '[harness]\nignore = ["*.md"]\n'})
    assert "run `evoundo restore` again" in " ".join(guard.bring_back(dry_run=False).warnings)
    assert guard.bring_back(dry_run=False).id and harness.read("SOUL.md") == FILES["SOUL.md"]
    assert guard.bring_back(dry_run=False).outcome == "nothing"


def test_an_ignored_key_keeps_its_value_and_a_failing_check_is_told(harness):
    policy = '[harness]\nignore = ["s.json#/n"]\n' + FEW_STATES + probe("grep -q new s.json")
    harness.guard({"s.json": '{"n": 1, "v": "old"}'}, policy)
    harness.write({"s.json": '{"n": 2, "v": "new"}'})
    done = FullGuard(harness.root).restore(at="2000-01-01")
    assert json.loads(harness.read("s.json")) == {"n": 2, "v": "old"} and "check" in done.warnings[-1]


def test_no_restore_goes_past_an_erased_entry(harness, guard):
    first = seen(harness, guard, "echo 1 > SOUL.md")
    erased = seen(harness, guard, "echo 2 > other.md")
    guard.forget(erased, lambda _: True)
    with pytest.raises(MachineError, match=f"restore {erased}"):
        guard.restore(first)


def test_a_wipe_is_not_erased_before_it_is_restored(harness, guard):
    before = harness.tree()
    shell(harness, "rm -rf ./*")
    for erase in lambda: guard.gc(bool, timedelta(0)), lambda: guard.forget("tool.sh", bool):
        with pytest.raises(InputError, match="only copy"):
            erase()
    assert guard.gc(bool).erased and guard.bring_back(dry_run=False).id
    assert guard.gc(bool, timedelta(0)).erased and harness.tree() == before


def test_an_erased_removal_is_named_and_only_the_policy_comes_back(harness, guard):
    policy, wipe = harness.read("evoundo.toml"), seen(harness, guard, "rm evoundo.toml tool.sh")
    guard.gc(lambda _: True, timedelta(0))
    assert f"{wipe} was erased" in guard.bring_back(dry_run=False).warnings[0]
    assert harness.read("evoundo.toml") == policy


def test_the_command(harness, guard):
    assert "nothing to bring back" in harness.cli("restore").stdout
    good = seen(harness, guard, "echo 1 > SOUL.md")
    shell(harness, "echo 2 > SOUL.md")
    assert harness.cli("restore", good, "--at", "2h").returncode == 2
    done = harness.cli("restore", good, "--json")
    assert "gives up 1 later entry" in done.stderr and json.loads(done.stdout)["outcome"] == "restored"


def test_a_restore_past_a_change_of_the_policy_can_be_undone(harness):
    files = {"s.json": '{"n": 1, "v": 1}', "logs/a": "1", "a.md": "1"}
    guard = harness.guard(files, FEW_STATES + '[harness]\nignore = ["logs/", "s.json#/n"]\n')
    good = seen(harness, guard, "echo 2 > a.md")
    harness.write({"evoundo.toml": FEW_STATES + attach("notes", harness.outside)})
    guard.log()
    harness.write({"s.json": '{"n": 2, "v": 2}', "logs/a": "2", "logs/new/b": "2", "a.md": "3"})
    (harness.outside / "n.md").write_text("kept")
    now, done = harness.tree(), guard.restore(good)
    assert {effect.address.partition("#")[0] for effect in done.effects} == {"a.md", "evoundo.toml", "s.json"}
    assert harness.read("s.json") == '{"n": 2, "v": 1}' and "policy goes back" in done.warnings[0]
    guard.undo(done.id)
    assert harness.tree() == now and (harness.outside / "n.md").read_text() == "kept"


def test_the_question_is_asked_again_if_more_files_would_go(harness, guard):
    good, asked = seen(harness, guard, "echo 1 > SOUL.md"), []

    def consent(planned):
        asked.append([effect.address for effect in planned.effects])
        harness.write({"new.md": "written while the person thinks"})
        return len(asked) == 1

    harness.write({"junk": "x"})
    assert guard.restore_with_consent(good, consent).id is None and asked == [["junk"], ["junk", "new.md"]]


def test_what_a_restore_says_of_refused_and_forgotten_entries(harness, guard):
    refused = guard.propose(after={"evoundo.toml": ""}).id
    deletion = seen(harness, guard, "rm tool.sh")
    assert "was rejected" in guard.restore(refused, dry_run=True).warnings[0]
    assert deletion in guard.bring_back(dry_run=True).warnings[0]
    guard.forget(deletion, lambda _: True)
    assert not guard.bring_back(dry_run=True).warnings
    for call in {}, {"id": deletion, "at": "2h"}:
        with pytest.raises(InputError, match="either"):
            guard.restore(**call)
