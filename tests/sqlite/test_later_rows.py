"""A migration is irreversible if every later row would block its undo."""

import pytest
from databases import PATH, query, run, undo
from driver import python

from evoundo.model.policy import parse_policy
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.state import Image, State
from evoundo.sandbox import open_sandbox
from evoundo.verify import verify

PEOPLE = """
    CREATE TABLE teams (id INTEGER PRIMARY KEY); INSERT INTO teams VALUES (1);
    CREATE TABLE people (
        id INTEGER PRIMARY KEY, first TEXT NOT NULL, last TEXT NOT NULL, mail TEXT NOT NULL UNIQUE, nick TEXT,
        state TEXT NOT NULL DEFAULT 'new' CHECK (state IN ('new', 'old')), team INTEGER NOT NULL REFERENCES teams,
        joined TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, rank INTEGER NOT NULL DEFAULT 0);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT %d)
    INSERT INTO people (first, last, mail, nick, team)
    SELECT 'Ana' || i, 'Li' || i, i || '@example.com', 'A' || i, 1 FROM n;"""
DROP = "ALTER TABLE people DROP COLUMN {};".format


def rebuilt(columns, values, name="people"):
    made = f"CREATE TABLE new (id INTEGER PRIMARY KEY, {columns}); INSERT INTO new SELECT id, {values} FROM people;"
    return f"{made} DROP TABLE people; ALTER TABLE new RENAME TO {name};"


BLOCKED = {
    "drop": DROP("last"),
    "merge": f"UPDATE people SET first = first || ' ' || last; {DROP('last')}",
    "merge into a new column": rebuilt("name TEXT NOT NULL", "first || ' ' || last"),
    "split": rebuilt("first, last, user TEXT NOT NULL, host TEXT NOT NULL", "first, last, id, 'example.com'"),
    "rebuild under another name": rebuilt("first TEXT NOT NULL", "first", "persons"),
    "drop and add": f"{DROP('last')} ALTER TABLE people ADD COLUMN age INTEGER",
}
FREE = {
    "drop a nullable column": DROP("nick"),
    "drop a column with a default": DROP("rank"),
    "drop a column that a clock fills": DROP("joined"),
    "rename a column": "ALTER TABLE people RENAME COLUMN last TO surname",
    "rename two columns": "ALTER TABLE people RENAME last TO surname; ALTER TABLE people RENAME mail TO address",
    "rename the table": "ALTER TABLE people RENAME TO persons",
    "rename the table and a column": "ALTER TABLE people RENAME TO persons; ALTER TABLE persons RENAME last TO surname",
    "rename one column and add another": "ALTER TABLE people RENAME last TO surname; ALTER TABLE people ADD age INT",
    "add a column": "ALTER TABLE people ADD COLUMN age INTEGER NOT NULL DEFAULT 0",
}


def judged(script, rows=2, schema=None, **keywords):
    policy, before = parse_policy("[verify]\nstates = 4\n"), run(schema or PEOPLE % rows)
    old, new = (State({PATH: Image("sqlite", content)}) for content in (before, run(script, before)))
    with open_sandbox(policy.sandbox, Scope(policy.harness)) as sandbox:
        return verify(Proposal(), old, policy=policy, sandbox=sandbox, observed=Run(old, new), **keywords).verdict


@pytest.mark.parametrize("rows", [0, 2])
@pytest.mark.parametrize("name", BLOCKED)
def test_a_required_column_cannot_come_back_to_later_rows(name, rows):
    verdict = judged(BLOCKED[name], rows)
    assert (verdict.recoverability, verdict.findings[0].drift[-11:]) == ("irreversible", "gains a row")


@pytest.mark.parametrize("rows", [0, 2])
@pytest.mark.parametrize("name", FREE)
def test_other_migrations_leave_room_for_later_rows(name, rows):
    verdict = judged(FREE[name], rows)
    assert verdict.recoverability == "recoverable", verdict.explain()
    before = run(PEOPLE % rows)
    after, table = run(FREE[name], before), "persons" if "persons" in FREE[name] else "people"
    required = query(after, f"SELECT name FROM pragma_table_info('{table}') WHERE \"notnull\" AND dflt_value IS NULL")
    later = run(f"INSERT INTO {table} ({', '.join(column for (column,) in required)}) VALUES (1, 1, 1, 1)", after)
    undone, conflicts = undo(before, after, later)
    assert (conflicts, query(undone, "SELECT count(last) FROM people")) == ([], [(rows + 1,)])


# Tables that make it hard to add a row, or to see that they require `a`.
STRICT = {
    "one to one": "(k INTEGER NOT NULL UNIQUE REFERENCES p, a TEXT NOT NULL, %s CHECK (json_valid(j))) STRICT",
    "keyed by its parent": "(k INTEGER PRIMARY KEY REFERENCES p, a TEXT NOT NULL, %s)",
    "required by a check": "(k TEXT PRIMARY KEY, a CHECK (a IS NOT NULL), %s CHECK (json_valid(j))) WITHOUT ROWID",
    "a default that is refused": "(k INTEGER PRIMARY KEY, a DEFAULT '' CHECK (a <> ''), %s)",
    "a checked key": "(k TEXT PRIMARY KEY CHECK (length(k) = 1), a TEXT NOT NULL, %s)",
    "one row": "(k INTEGER PRIMARY KEY CHECK (k = 1), a TEXT NOT NULL, %s)",
}
ORDINARY = (
    "ALTER TABLE n ADD extra TEXT",
    "ALTER TABLE n RENAME a TO b",
    "ALTER TABLE n RENAME TO m",
    "ALTER TABLE n DROP free",
    "ALTER TABLE n DROP filled",
    "ALTER TABLE n DROP free; ALTER TABLE n ADD extra INTEGER",
    "CREATE INDEX by_a ON n (a)",
)
OTHERS = "free TEXT CHECK (free <> ''), filled INTEGER NOT NULL DEFAULT 1 CHECK (filled > 0), j TEXT NOT NULL"


def strict(definition, rows):
    parent = "CREATE TABLE p (id INTEGER PRIMARY KEY); INSERT INTO p VALUES (1);"
    return f"{parent} CREATE TABLE n {definition % OTHERS};" + "INSERT INTO n VALUES (1, 'a', 'f', 2, '{}');" * rows


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("name", STRICT)
def test_a_required_column_is_found_whatever_else_the_table_asks_of_a_row(name, rows):
    verdict = judged("ALTER TABLE n DROP a", schema=strict(STRICT[name], rows))
    assert verdict.recoverability == "irreversible"
    assert "Keep the old column, or give it a default" in verdict.findings[0].hint


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("name", STRICT)
@pytest.mark.long
def test_ordinary_migrations_of_such_tables_are_recoverable(name, rows):
    verdicts = {script: judged(script, schema=strict(STRICT[name], rows)) for script in ORDINARY}
    assert {script: v.explain() for script, v in verdicts.items() if v.recoverability != "recoverable"} == {}


@pytest.mark.parametrize("name", ["one to one", "required by a check", "a checked key"])
@pytest.mark.parametrize("rows", [0, 1])
def test_a_made_up_row_meets_the_checks_that_a_rebuilt_table_runs(name, rows):
    verdict = judged("ALTER TABLE n RENAME a TO b; ALTER TABLE n DROP free", schema=strict(STRICT[name], rows))
    assert verdict.recoverability == "recoverable", verdict.explain()


def test_the_verdict_says_where_no_row_could_be_added():
    schema = strict("(k INTEGER PRIMARY KEY, a NOT NULL, %s)", 1) + "CREATE UNIQUE INDEX one_row ON n (k * 0);"
    dropped = judged("ALTER TABLE n DROP a", schema=schema)
    (finding,) = dropped.findings
    assert dropped.recoverability == "unknown" and finding.message.startswith(f"No row could be made up for {PATH}#n,")
    assert judged("ALTER TABLE n DROP a", schema=schema, replay=finding.replay).findings == (finding,)
    for script in ("ALTER TABLE n RENAME a TO b", "ALTER TABLE n DROP free", "ALTER TABLE n ADD extra"):
        verdict = judged(script, schema=schema)
        assert verdict.recoverability == "recoverable" and finding.message in verdict.not_checked


def test_a_large_database_is_judged_alike_on_its_sample():
    verdicts = [judged(script, 4000) for script in (BLOCKED["drop"], FREE["rename a column"])]
    assert [verdict.recoverability for verdict in verdicts] == ["irreversible", "recoverable"]


def test_the_finding_can_be_replayed():
    (finding,) = judged(BLOCKED["drop"]).findings
    assert judged(BLOCKED["drop"], replay=finding.replay).findings == (finding,)


def test_a_supplied_undo_that_would_be_refused_before_it_runs_is_no_way_back():
    policy, before = parse_policy("[verify]\nstates = 4\n"), run("CREATE TABLE t (a, b NOT NULL)")
    drop, add = (
        python(f"import sqlite3; sqlite3.connect({PATH!r}).execute('ALTER TABLE t {action}')")
        for action in ("DROP b", "ADD b NOT NULL")
    )
    with open_sandbox(policy.sandbox, Scope(policy.harness)) as sandbox:
        state = State({PATH: Image("sqlite", before)})
        verdict = verify(Proposal(run=drop, undo=add), state, policy=policy, sandbox=sandbox).verdict
    assert (verdict.recoverability, verdict.supplied_undo) == ("irreversible", "failed")
    assert verdict.findings[-1].message.startswith("The supplied undo cannot go ahead")
