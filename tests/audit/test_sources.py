import gzip
import os
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from audit.logs import QUICK, edit, judged, lines
from click.testing import CliRunner

from evoundo import Guard
from evoundo.audit import database
from evoundo.audit.pool import Pool
from evoundo.audit.readers.log import Log, LogReader
from evoundo.audit.readers.own_logs import own_sources
from evoundo.audit.readers.sources import Source, find_sources, read_records, records_in
from evoundo.audit.record import Context, Record, UnreadFile
from evoundo.audit.run import Audit
from evoundo.cli.main import cli
from evoundo.model.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

NOON, RANDOM = "2026-01-01T12:00:00Z", "toolu_01Xq3vB7nLk9PzR2mWc5TfYh"
TALK = '{"type": "user", "message": {"role": "user", "content": "hello"}}\n'


@pytest.mark.parametrize("beside", [(), ("-wal",), ("-wal", "-shm"), "live"])
def test_a_database_is_read_with_its_last_writes_and_left_as_it_is(tmp_path, beside):
    live, copy = tmp_path / "live", tmp_path / "a ?copy"
    live.mkdir(), copy.mkdir()
    with closing(sqlite3.connect(live / "db", isolation_level=None)) as agent:
        agent.executescript("PRAGMA journal_mode = WAL; CREATE TABLE said (what); INSERT INTO said VALUES ('hi')")
        if not beside:
            agent.execute("PRAGMA wal_checkpoint")
        folder = live if beside == "live" else copy
        for end in ("", *beside) if folder == copy else ():
            shutil.copy(live / f"db{end}", copy)
        before = {file: file.read_bytes() for file in folder.iterdir() if folder == copy}
        with closing(Log(folder / "db")) as log:
            assert (log.tables, log.head) == ({"said": {"what"}}, [])
            assert log.database.execute("SELECT what FROM said").fetchall() == [("hi",)]
        assert {file: file.read_bytes() for file in copy.iterdir()} == before


def test_an_empty_write_ahead_log_is_left_too(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE said (what)")
    (tmp_path / "db-wal").touch()
    with closing(Log(tmp_path / "db")) as log:
        assert "said" in log.tables
    assert sorted(os.listdir(tmp_path)) == ["db", "db-wal"]


def session(*ids, cwd="/work"):
    """A Claude Code transcript, each of whose calls deletes a file."""
    found = []
    for id in ids:
        call = {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "rm notes.md"}}
        result = {"type": "tool_result", "tool_use_id": id, "content": ""}
        for role, part in [("assistant", call), ("user", result)]:
            message = {"role": role, "content": [part]}
            found.append({"type": role, "message": message, "sessionId": id, "cwd": str(cwd)})
    return lines(found).encode()


def make(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def ids(sources):
    return [record.id for _, record in records_in(sources)]


def unread(sources, folder):
    files = (file for source in sources for file in source.unread)
    return {os.path.relpath(file.path, folder): (file.reason, file.may_be_log) for file in files}


def database_with(table):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE {table} (a)")
        return db.serialize()


NOT_READ = {
    "other.jsonl": ('{"happened": "something"}\n', "JSON Lines of an unknown kind", True),
    "export.txt": ('{"a": 1}\n{"a": 2}\n', "JSON Lines of an unknown kind", True),
    "predictions.jsonl": ('{"id": 1, "patch": "x", "model": "m", "cost": 1}', "JSON Lines of an unknown kind", True),
    "chat.json": ('{"turns": [{"role": "assistant"}]}', "messages or calls in an unknown format", True),
    "torn.json": ('{"turns": [{"role": "assistant"}, {"ro', "messages or calls in damaged JSON", True),
    "late.json": (
        '{"prompt": "' + "a" * 5000 + '", "turns": [{"role": "tool", "c',
        "messages or calls in damaged JSON",
        True,
    ),
    "run.log": ('Warning: no terminal\n{"tool_name": "rm"}', "messages or calls in damaged JSON", True),
    "long.log": ('{"level": 1}\n' * 60 + '{"tool_name": "rm"}', "messages or calls in an unknown format", True),
    "settings.json": ("{\n  // a comment\n}", "not a JSON object that can be read", False),
    "cut.jsonl.gz": (gzip.compress(session("a"))[:30], "cut short or damaged", True),
    "old.tar.gz": (gzip.compress(b"a.jsonl\0"), "an archive; unpack it to audit what it holds", True),
    "home": (
        b"a.jsonl".ljust(257, b"\0") + b"ustar\n" + session("a"),
        "an archive; unpack it to audit what it holds",
        True,
    ),
    "big.db": (
        "version https://git-lfs.github.com/spec/v1\n",
        "a Git LFS pointer; `git lfs pull` gets its content",
        True,
    ),
    "chat.db": (database_with("messages"), "a SQLite file of an unknown kind", True),
    "index.db": (database_with("chunks"), "a SQLite file of an unknown kind", False),
    "broken.db": (
        database_with("a")[:100] + b"\xff" * 8092,
        "a SQLite file that is damaged, locked or compressed",
        True,
    ),
    "skills/a/data.jsonl": ("{}\n{}", "data of a skill or a plugin", False),
    "models.json": ('{"small": {"tool_call": true}}', "JSON that holds no messages or calls", False),
    "empty.jsonl": ("", "empty", False),
    "package.json": (
        '{"name": "x", "run": "make", "id": 1, "a": 1, "b": 2}',
        "JSON that holds no messages or calls",
        False,
    ),
    "history.jsonl": (
        '{"session_id": "s", "ts": 1, "text": "go"}',
        "an agent's bookkeeping, which holds no calls",
        False,
    ),
    "format.md": (b"# An example\n" + session("a"), "not JSON", False),
    "output.txt": ("diff --git a/x b/x\n", "not JSON", False),
}


def test_each_file_beneath_a_folder_is_read_or_named_with_its_reason(tmp_path):
    logs = {"a.jsonl.deleted.2026-01-01": session("a"), "b": session("b"), "c.zst": zstd.compress(session("c"))}
    folder = make(tmp_path / "top/in", logs | {name: content for name, (content, *_) in NOT_READ.items()})
    make(tmp_path, {"away/d.jsonl": session("d"), "skill/SKILL.md": "", "top/in/node_modules/e.jsonl": session("e")})
    for name, target in {"logs": "../../away", "skill": "../../skill", "loop": "..", "gone.jsonl": "nowhere"}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    sources = find_sources([folder.parent])
    assert ids(sources) == ["a", "b", "c"]
    assert unread(sources, folder) == {name: tuple(rest) for name, (_, *rest) in NOT_READ.items()} | {
        "logs": ("a link to a folder", True),
        "skill": ("a link to a folder", False),
        "loop": ("a link to a folder", False),
        "gone.jsonl": ("a link to nothing", True),
        "pipe": ("a pipe, a socket or a device", False),
        "node_modules": ("installed packages", False),
    }


@pytest.mark.parametrize("name", [name for name in NOT_READ if NOT_READ[name][2]])
def test_a_named_file_of_no_known_kind_is_refused_with_the_reason(tmp_path, name):
    content, reason, _ = NOT_READ[name]
    with pytest.raises(InputError, match=f"{name}: {reason}"):
        find_sources([make(tmp_path, {name: content}) / name])


@pytest.mark.parametrize("own", [".git/HEAD", ".evoundo/x", "1.patch"])
def test_a_folder_that_a_reader_claims_hides_no_log(tmp_path, own):
    folder = make(tmp_path, {own: "", "sessions/a.jsonl": session("a"), "x.jsonl": "{}\n{}", "fixes/x.patch": "--- a"})
    sources = find_sources([folder])
    assert [source.name for source in sources] == [str(folder), str(folder / "sessions/a.jsonl")]
    assert unread(sources, folder).keys() == {"x.jsonl", "fixes/x.patch"}


@pytest.mark.parametrize(
    ("covers", "read"),
    [
        ({"a": "b"}, "ac"),
        ({"b": "a"}, "bc"),
        ({"a": "b", "b": "a"}, "ac"),
        ({"a": "b", "c": "a"}, "ac"),
        ({"c": "."}, "c"),
    ],
)
def test_a_file_is_left_out_only_for_a_log_that_covers_it_and_is_read(tmp_path, monkeypatch, covers, read):
    reader = LogReader(
        "any file",
        lambda log: not log.is_folder,
        lambda log: [Record(log.name, "")],
        lambda log: [tmp_path / name for name in covers.get(log.name, "")],
    )
    monkeypatch.setattr("evoundo.audit.readers.sources.READERS", [reader])
    make(tmp_path, dict.fromkeys("abc", "{}"))
    assert ids(find_sources([tmp_path])) == ids(find_sources(sorted(tmp_path.iterdir()))) == list(read)


def call(id, session="s", time="", recoverability="irreversible"):
    return replace(Record.static(id, "", [], recoverability=recoverability), context=Context(time, session, "agent"))


@pytest.mark.parametrize(("first", "second", "rows"), [
    ([call("1")], [call("1"), call("2")], ["1", "2"]),
    ([call("1", time=NOON)], [call("1", "fork", NOON)], ["1"]),
    ([call(RANDOM)], [call(RANDOM, "fork")], [RANDOM]),
    ([call("call_7kq2mzx81pva_1")], [call("call_7kq2mzx81pva_1", "fork")], ["call_7kq2mzx81pva_1"]),
    ([call("call_1")], [call("call_1", "another")], ["call_1", "call_1"]),
    ([call("call_1a2b3c4d5e6f")], [call("call_1a2b3c4d5e6f", "another")], ["call_1a2b3c4d5e6f"] * 2),
    ([call("task:1", "task")], [call("task:1", "task")], ["task:1", "task:1"]),
    ([call("1"), call("1")], [call("1")], ["1", "1"]),
    ([call("1", recoverability="unknown")], [call("1")], ["1", "1"]),
    ([call("1")], [call("1", recoverability="unknown")], ["1"]),
], ids=[
    "resumed", "forked", "restamped", "short random", "counted", "hashed", "two runs", "one file", "cut", "cut last",
])  # fmt: skip
def test_a_call_in_two_files_is_one_row_unless_that_would_hide_a_loss(first, second, rows):
    assert ids([Source("a", first.copy), Source("b", second.copy)]) == rows


def test_a_password_that_a_session_names_anywhere_is_masked_where_it_stands_bare(tmp_path):
    log = session("a", "b").replace(b"rm notes.md", b"./enter q7Vx2mPz9Lk4; rm web-app2.yaml", 1)
    log = b'"content": "DB_PASSWORD=q7Vx2mPz9Lk4\\nsecret: web-app2"'.join(log.rsplit(b'"content": ""', 1))
    result = judged(next(read_records(make(tmp_path, {"a.jsonl": log}) / "a.jsonl")))
    assert "./enter [masked]; rm web-app2.yaml" in result.diff and "q7Vx" not in repr(result)


def test_the_data_of_a_repository_with_no_sessions_is_no_possible_log(tmp_path):
    files = {".git/HEAD": "", "facts.jsonl": "{}\n{}", "art.zip": "PK", "chat.json": NOT_READ["chat.json"][0]}
    found = unread(find_sources([make(tmp_path, files)]), tmp_path)
    assert {name: may for name, (_, may) in found.items()} == {
        "facts.jsonl": False,
        "art.zip": False,
        "chat.json": True,
    }


def test_the_same_call_in_another_session_does_not_replace_a_stored_one():
    assert call("call_0", "a").fingerprint() != call("call_0", "b").fingerprint()


def test_an_empty_file_that_is_named_is_not_passed_in_silence(tmp_path):
    sources = find_sources([make(tmp_path, {"export.jsonl": "\n"}) / "export.jsonl"])
    assert (ids(sources), unread(sources, tmp_path)) == ([], {"export.jsonl": ("empty", False)})


def test_zstd_is_read_from_a_pipe_and_a_cut_is_named():
    frames = b"\x50\x2a\x4d\x18\0\0\0\0" + b"".join(zstd.compress(lines([edit(id)]).encode()) for id in "abc")
    reading, writing = os.pipe()
    os.write(writing, frames[:-9]), os.close(writing)
    *whole, cut = read_records(f"/dev/fd/{reading}")
    os.close(reading)
    assert [record.id for record in whole] == ["a", "b"]
    assert "the zstd stream is cut short" in cut.verdict.findings[0].message


def test_unread_files_are_kept_until_a_later_run_looks_again(tmp_path):
    folder = make(tmp_path / "logs", {"a.jsonl": "[]", "b.jsonl": "{}\n{}", "c.jsonl": "x"})
    with database.connect(tmp_path / "audit.duckdb", write=True) as db:
        for sources in (
            [Source(str(folder), unread=(UnreadFile(str(folder / "gone"), "why", True),))],
            [Source(str(folder), unread=tuple(UnreadFile(str(file), "why", True) for file in folder.iterdir()))],
            [Source(str(folder / "c.jsonl"))],
        ):
            list(Audit(db, sources, QUICK).results(Pool(None, 1)))
        assert [os.path.basename(file.path) for file in database.unread(db)] == ["a.jsonl", "b.jsonl"]
        assert [os.path.basename(file.path) for file in database.unread(db, 1)] == ["gone"]


def test_a_possible_log_fails_the_gate_until_it_is_skipped(harness):
    folder = make(harness.outside / "logs", {"a.jsonl": TALK, "b.jsonl": "{}\n{}"})
    command = "audit", folder, "--db", harness.outside / "a.duckdb", "--fail-on", "irreversible", "--json"
    failed = harness.cli(*command)
    assert (failed.returncode, failed.stdout) == (1, "") and "could not look at 1 possible log" in failed.stderr
    assert harness.cli(*command, "--skip", "b.*").returncode == 0


def test_a_cut_stream_fails_the_gate_and_a_torn_line_is_named(tmp_path):
    make(tmp_path, {"cut.gz": gzip.compress(TALK.encode())[:-4], "torn.jsonl": TALK + '{"ty'})
    for name, status in {"cut.gz": 1, "torn.jsonl": 0}.items():
        command = ["audit", f"{tmp_path / name}", "--db", f"{tmp_path}/a.duckdb", "--fail-on", "irreversible"]
        done = CliRunner().invoke(cli, command)
        assert done.exit_code == status and f"Read in part: {tmp_path / name}, line 2" in done.stdout


def test_an_agents_own_logs_are_found_from_its_home_its_workspace_and_its_project(tmp_path, monkeypatch):
    project, slug = tmp_path / "my.app", re.sub(r"\W|_", "-", str(tmp_path / "my.app"))
    rollouts = {
        f"codex/sessions/2026/{name}.jsonl": lines([{"type": "session_meta", "payload": {"id": name, "cwd": str(cwd)}}])
        for name, cwd in {"here": project / "src", "elsewhere": tmp_path}.items()
    }
    transcripts = {
        f".claude/projects/{slug}/here.jsonl": session("a", cwd=project),
        f".claude/projects/{slug}2/elsewhere.jsonl": session("b", cwd=f"{project}2"),
        ".claude/skills/example.jsonl": session("c"),
    }
    make(tmp_path, rollouts | transcripts | {"my.app/README.md": "", "unused/README.md": ""})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)

    def found(folder):
        return [os.path.relpath(s.name, tmp_path) for s in own_sources(tmp_path / folder) if s.name.endswith("jsonl")]

    assert found("my.app") == [*transcripts][:1] + [*rollouts][:1]
    assert found(".claude") == found(".claude/skills") == [*transcripts][:2]
    assert found("codex") == sorted(rollouts)
    with pytest.raises(InputError, match="No agent's log was found"):
        found("unused")
    Guard.init(project)
    assert found("my.app") == [*transcripts][:1] + [*rollouts][:1]
    (project / ".codex").mkdir()
    assert found("my.app") == [*rollouts][:1] and own_sources(project)[0].name == str(project)
    (project / "evoundo.toml").write_text('preset = "claude-code"')
    Guard.init(make(tmp_path / "unused", {"evoundo.toml": 'preset = "hermes"'}))
    assert "no session" in unread(own_sources(tmp_path / "unused"), tmp_path)["unused"][0]
    assert found("my.app") == [*transcripts][:1]
