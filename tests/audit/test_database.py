import json
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from audit.logs import audit, edit, rows, write_log
from driver import run_evoundo

from evoundo.audit import database
from evoundo.model.errors import InputError

VERSION_1 = Path(__file__).with_name("version-1.sql")
COLUMNS = "SELECT table_name, column_name, data_type FROM information_schema.columns ORDER BY 1, ordinal_position"


@pytest.fixture
def file(tmp_path):
    """A database as the first release wrote it."""
    with duckdb.connect(tmp_path / "audit.duckdb") as db:
        db.execute(VERSION_1.read_text())
    return tmp_path / "audit.duckdb"


def test_schema_version_1_is_still_what_is_written_read_and_documented(tmp_path, file):
    with database.connect(tmp_path / "new.duckdb", write=True):
        pass
    assert rows(tmp_path / "new.duckdb", COLUMNS) == rows(file, COLUMNS)
    with database.connect(file) as db:
        (result,) = database.results(db)
        added_since = {"outside": [], "held_back": []}
        assert result.to_json() == added_since | json.loads(database.scalar(db, "SELECT verdict FROM verdicts"))
    manual = (Path(__file__).parents[2] / "docs/reference/audit.md").read_text()
    assert [name for row in rows(file, COLUMNS) for name in row[:2] if f"`{name}`" not in manual] == []


def test_the_tables_hold_each_part_of_a_verdict_and_no_secret(tmp_path, file):
    secret = {"config.yaml": "retries: 5\ntimeout: 30\napi_key: Zq81-hunter2\n"}
    record = edit("a", message="key Zq81-hunter2", after=secret, later={"config.yaml": "retries: 8\n"}, touches=["x"])
    audit(file, write_log(tmp_path / "log", [record]))
    own = "WHERE run = 2 AND address LIKE '%retries'"
    assert rows(file, "SELECT id, message, decision, later, tried, verdict->>'id' FROM verdicts WHERE run = 2") == [
        ("a", "key [masked]", "rejected", "conflict", 6, "a")
    ]
    assert rows(file, f"SELECT id, change FROM effects {own}") == [("a", "modified")]
    assert rows(file, f"SELECT kind FROM findings {own}") == [("undeclared",)]
    assert rows(file, f"SELECT before, after, now FROM conflicts {own}") == [("3", "5", "8")]
    assert "hunter2" not in str([rows(file, f"FROM {table}") for table in ("verdicts", *database.DETAILS)])


def make_sqlite(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE notes (text)")


def make_duckdb(sql):
    return lambda path: duckdb.connect(path).execute(sql).close()


@pytest.mark.parametrize("write", [False, True])
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: path.write_text("a,b\n1,2\n"), "not an audit database"),
        (make_sqlite, "not an audit database"),
        (make_duckdb("CREATE TABLE verdicts (id TEXT)"), "not an audit's"),
        (make_duckdb("CREATE TABLE evoundo AS SELECT 2 AS schema_version"), "schema version 2"),
    ],
)
def test_a_foreign_or_newer_database_is_refused_and_left_alone(tmp_path, make, words, write):
    make(path := tmp_path / "data.db")
    content = path.read_bytes()
    with pytest.raises(InputError, match=words), database.connect(path, write=write):
        pass
    assert path.read_bytes() == content


def test_a_locked_missing_or_damaged_database_is_explained(tmp_path, file):
    with database.connect(file, write=True):
        done = run_evoundo("report", "--db", file)
    assert done.returncode == 3 and "in use by another program (process" in done.stderr
    done = run_evoundo("report", cwd=tmp_path)
    assert done.returncode == 2 and "evoundo audit LOG" in done.stderr
    file.write_bytes(file.read_bytes()[:5000])
    done = run_evoundo("report", "--db", file)
    assert done.returncode == 3 and "Cannot use" in done.stderr


def test_an_empty_file_becomes_a_database(tmp_path):
    (path := tmp_path / "made-by-mktemp").touch()
    assert audit(path, write_log(tmp_path / "log", [])) == [] and rows(path, "SELECT run FROM runs") == [(1,)]


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM verdicts",
        "SELECT 1; DROP TABLE runs",
        "COPY runs TO '{}/out'",
        "FROM read_text('{}/private')",
        "SELEC",
        "",
    ],
)
def test_a_query_can_only_read_the_database(tmp_path, file, sql):
    (tmp_path / "private").write_text("x")
    with pytest.raises(InputError):
        rows(file, sql.format(tmp_path))
    assert not (tmp_path / "out").exists() and rows(file, "SELECT count(*) FROM verdicts") == [(1,)]


def test_parquet_holds_every_table(tmp_path, file):
    assert run_evoundo("report", "--db", file, "--parquet", tmp_path / "it's here").returncode == 0
    for table in ("runs", "verdicts", "replaced_verdicts", *database.DETAILS):
        exported = duckdb.read_parquet(str(tmp_path / f"it's here/{table}.parquet"))
        assert exported.fetchall() == rows(file, f"FROM {table}")
