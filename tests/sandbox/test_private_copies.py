"""A file outside may be opened for writing. Only a write to it is an escape."""

import sqlite3
from contextlib import closing

import pytest
from sandboxes import ON_THIS_MACHINE, escapes

JOURNALS = ["delete", "wal", "wal, held open"]


@pytest.fixture(params=JOURNALS)
def database(request, bench):
    with closing(sqlite3.connect(path := bench.outside / "crm.db", isolation_level=None)) as db:
        db.executescript(f"PRAGMA journal_mode = {request.param.partition(',')[0]}; CREATE TABLE t (a)")
        db.execute("INSERT INTO t VALUES ('kettle')")
        if "open" not in request.param:
            db.close()
        before = stamps(bench.outside)
        yield path
        assert stamps(bench.outside) == before


def stamps(folder):
    return {path: (path.stat().st_size, path.stat().st_ctime_ns) for path in (folder, *folder.iterdir())}


def sql(bench, name, script):
    source = f"""import sqlite3
db = sqlite3.connect({name!r}, uri=True, isolation_level=None)
try: db.executescript({script!r})
except sqlite3.Error: pass
print(*db.execute('SELECT * FROM t').fetchone())
db.close()"""
    return bench.python(source)


def test_a_query_is_no_escape(bench, database):
    reads = [(str(database), ""), (f"file:{database}?mode=ro", ""), (str(database), "BEGIN EXCLUSIVE; COMMIT")]
    assert bench.quiet("; ".join(sql(bench, *read) for read in reads)).output == "kettle\n" * 3


def test_a_write_is_blocked_and_named_although_its_error_is_hidden(bench, database):
    insert = "INSERT INTO t VALUES (1)"
    for script in (insert, f"PRAGMA journal_mode = OFF; {insert}", f"{insert}; PRAGMA wal_checkpoint(TRUNCATE)"):
        assert escapes(bench.run(sql(bench, str(database), script))) == [("outside-write", str(database))], script


def test_the_log_of_a_database_that_was_read_may_not_be_removed(bench, database):
    run = bench.run(f"{sql(bench, str(database), '')}; touch {database}-wal; rm {database}-wal")
    assert run.escapes and {address.removesuffix("-wal") for _, address in escapes(run)} == {str(database)}


def test_opening_and_locking_are_no_escape(bench):
    (bench.outside / "data").write_text("old")
    (bench.outside / "lock").touch()
    source = """import fcntl
fcntl.flock(open('../elsewhere/lock', 'w'), fcntl.LOCK_EX)
with open('../elsewhere/data', 'r+') as file: fcntl.lockf(file, fcntl.LOCK_EX); print(file.read())"""
    run = bench.quiet(f"set -e; : >> ../elsewhere/data; exec 3<> ../elsewhere/data; cat <&3; {bench.python(source)}")
    assert run.output == "oldold\n"


@pytest.mark.parametrize("backend", ON_THIS_MACHINE, indirect=True)
def test_a_later_open_sees_what_others_have_written_since(bench):
    (data := bench.outside / "data").write_text("old\n")
    text = f"cat <> {data}; until grep -q newer {data}; do sleep 0.01; done; cat <> {data}"
    assert bench.quiet(text, echo=lambda line: line == "old\n" and data.write_text("newer\n")).output == "old\nnewer\n"


def test_the_store_is_not_read_through_a_copy(bench):
    bench.open()
    assert "bare" not in bench.run(f"cat <> '{bench.root}/.evoundo/config'").output
