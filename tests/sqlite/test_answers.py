"""Rows and parts of a schema are answered one by one."""

from random import Random

import pytest
from cases import CONFLICTS
from databases import KEEPERS, NOTES, PATH, SEARCH, assert_sound, query, run

from evoundo.model.answers import Answers
from evoundo.resources.sqlite import merge as database


def undoing(start, mutation, later):
    before = run(start)
    after = run(mutation, before)
    now = run(later, after)
    return lambda rest="raise", **answers: database.merge(
        PATH, after, before, now, rest, forward=False, answers=Answers(**answers)
    )


@pytest.mark.parametrize("case", CONFLICTS.values(), ids=CONFLICTS)
def test_all_kept_is_keep_later_and_all_restored_is_force(case):
    undo, place = undoing(*case[:3]), (f"{PATH}#{case[3]}",)
    assert database.same(undo("force", keep=place)[0], undo("keep-later")[0])
    restored, conflicts = undo(restore=place)
    assert database.same(restored, undo("force")[0])
    assert [one.can_restore for one in conflicts] != [True] or not database.same(restored, undo()[0])


@pytest.mark.parametrize("seed", range(15))
def test_in_any_mix_each_row_is_as_its_answer_says(seed):
    random = Random(seed)

    def writes(by):
        choices = (
            "REPLACE INTO t VALUES ({0}, '{1}')",
            "REPLACE INTO t VALUES ({0}, '{1}')",
            "DELETE FROM t WHERE id = {0}",
        )
        return ";".join(random.choice(choices).format(id, by) for id in random.sample(range(12), 8))

    scripts = "CREATE TABLE t (id INTEGER PRIMARY KEY, v);" + writes("old"), writes("change"), writes("later")
    undo = undoing(*scripts)
    old, new, now = (dict(query(run(";".join(scripts[:count])), "SELECT * FROM t")) for count in (1, 2, 3))
    asked = {int(one.address.rpartition("/")[2]) for one in undo()[1]}
    kept = set(random.sample(sorted(asked), len(asked) // 2))
    result, _ = undo(keep=tuple(f"{PATH}#t/{id}" for id in kept), restore=(f"{PATH}#t",))
    wanted = {id: (now if id in kept or old.get(id) == new.get(id) else old).get(id) for id in range(12)}
    assert asked and dict(query(result, "SELECT * FROM t")) == {id: v for id, v in wanted.items() if v}


REUSE = "DELETE FROM notes", "INSERT INTO notes (body) VALUES ('new');"
LINKS = "CREATE TABLE links (note REFERENCES notes); INSERT INTO links VALUES (1);"


def test_carry_keeps_a_row_and_the_later_one_that_took_its_number():
    undo = undoing(NOTES + SEARCH + KEEPERS + LINKS, f"{REUSE[0]}; DELETE FROM links", REUSE[1])
    result, _ = undo(carry=True)
    assert query(result, "SELECT id, body FROM notes") == [(1, "tea"), (2, "cat"), (3, "new")]
    assert query(result, "SELECT rowid FROM search('new')") == [(3,)] and query(result, "SELECT * FROM links") == [(1,)]
    assert_sound(result)
    assert query(undo(carry=True, keep=(PATH,))[0], "SELECT body FROM notes") == [("new",), ("cat",)]


@pytest.mark.parametrize(
    "start, later",
    [
        ("", LINKS),
        ("CREATE TABLE c (n); CREATE TRIGGER i AFTER INSERT ON notes BEGIN INSERT INTO c VALUES (new.id); END;", ""),
        ("", "CREATE TABLE c (n); CREATE TRIGGER i AFTER UPDATE ON notes BEGIN INSERT INTO c VALUES (new.id); END;"),
        ("CREATE UNIQUE INDEX u ON notes (n);", "UPDATE notes SET n = 1"),
    ],
)
def test_a_later_row_that_is_known_by_its_number_or_is_the_old_one_keeps_it(start, later):
    result, (conflict,) = undoing(NOTES + start, REUSE[0], REUSE[1] + later)(carry=True)
    assert conflict.reason == "is the key of another row now" and query(result, "SELECT body FROM notes")[0] == ("new",)
