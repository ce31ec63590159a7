import json
import os
import shlex
import stat
import subprocess
from pathlib import Path

import pytest
from audit.logs import audit, edit, write_log
from click.testing import CliRunner

from evoundo.audit import database
from evoundo.audit.readers.foreign.calls import Act, ToolCall, Transcript
from evoundo.audit.readers.foreign.judging.session import records_of
from evoundo.audit.readers.sources import Source, git_source
from evoundo.audit.record import Context, Original, Record
from evoundo.audit.salvage import LostFile, LostFiles, write
from evoundo.cli.main import cli


def lost(path, content=b"old", id="a", time=""):
    return LostFile(id, Context(time), path, Original(content))


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("path", "written"),
    [
        ("skills/a%23b.md", "skills/a#b.md"),
        ("../../x", "x"),
        ("/etc/x", "etc/x"),
        ("C:\\Users\\..\\x", "C:/Users/x"),
        ("~/.hermes/SOUL.md", "home/.hermes/SOUL.md"),
        (".GIT/config", "_git/config"),
        ("a\0\n\udcff", "a___"),
        ("..", "unnamed"),
        ("é" * 300 + ".md", "é" * 98 + ".md"),
    ],
)
def test_any_path_lands_inside_and_only_its_owner_can_read_it(tmp_path, path, written):
    out = tmp_path / "out"
    assert write(lost(path, id="../a"), out) == (out / "a" / written, True)
    assert files(tmp_path) == {f"out/a/{written}": b"old", "out/.gitignore": b"*\n"}
    assert {stat.S_IMODE(one.stat().st_mode) for one in tmp_path.rglob("*")} == {0o600, 0o700}


def test_versions_stay_apart_and_nothing_is_overwritten(tmp_path):
    versions = [lost("x", b"1"), lost("x", b"2"), lost("x/y", b"3"), lost("x", b"4", "b", "2026-03-04T12:30:00+00:00")]
    assert all(write(one, tmp_path)[1] for one in versions) and not any(write(one, tmp_path)[1] for one in versions)
    assert files(tmp_path) == {"a/x": b"1", "a-2/x": b"2", "a-3/x/y": b"3", "2026-03-04_123000_b/x": b"4"}


def test_no_link_in_the_folder_is_followed(tmp_path):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    for folder in (out / "a-2", out / "a-3", elsewhere):
        folder.mkdir(parents=True)
    (out / "a").symlink_to(elsewhere)
    (out / "a-2/x").symlink_to(elsewhere / "x")
    os.mkfifo(out / "a-3/x")
    assert write(lost("x"), out)[0] == out / "a-4/x" and not files(elsewhere)


def test_each_file_comes_with_its_doubt_and_an_id_picks_one_change():
    records = [Record(id, "", originals={"x": Original(id.encode(), "It is older.")}) for id in ("a", "ab")]
    sources = [Source("log", lambda: [*records, Record("bare", "")])]
    assert [one.original for one in LostFiles(sources)] == [record.originals["x"] for record in records]
    found = LostFiles(sources, ["a", "bare"])
    assert [one.id for one in found] == ["a"] and found.problems[0].startswith("bare: The log holds no")


def test_a_transcript_gives_what_it_read_of_a_folder_that_it_then_deleted():
    calls = [
        ToolCall(
            "1", "line 1", "read", (Act("read", "skills/a/SKILL.md", old="Be brief.\n", exact=True),), ending="done"
        ),
        ToolCall("2", "line 2", "rm", (Act("delete", "skills/a", exact=True),), ending="done"),
    ]
    (found,) = LostFiles([Source("log", lambda: records_of(Transcript("x", "s", "/work", calls)))])
    assert (found.address, found.original.content, found.folder) == ("skills/a/SKILL.md", b"Be brief.\n", "skills/a")


def test_a_copy_that_is_gone_since_the_audit_is_named(tmp_path):
    log = write_log(tmp_path / "log", [{"id": "a", "run": "true"}])
    audit(tmp_path / "db", log)
    with database.connect(tmp_path / "db", write=True) as db:
        db.execute("""UPDATE verdicts SET verdict = json_merge_patch(verdict, '{"salvage": ["x"]}')""")
    found = LostFiles.of_audit(tmp_path / "db", [])
    assert not list(found) and found.problems == ["a: The copy of x that the audit found is no longer there."]


def test_a_commit_gives_what_it_deleted_and_by_its_id_what_it_changed(tmp_path):
    commit = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm x"
    script = f"git init -q && echo 1 > a && echo 2 > b && {commit} && rm a && echo 3 > b && {commit}"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    (gone,) = LostFiles([git_source(tmp_path)])
    assert (gone.address, gone.original) == ("a", Original(b"1\n"))
    assert [one.original.content for one in LostFiles([git_source(tmp_path)], [gone.id[:7]])] == [b"1\n", b"2\n"]


def test_the_command_reads_the_audited_logs_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = {".env": "TOKEN=sk-0123456789abcdefghijklmn\n"}
    log = write_log(tmp_path / "log", [edit("rm", before=before, after={".env": None}), edit("set")])
    audit(tmp_path / "evoundo-audit.duckdb", log)

    def salvage(line, status=0):
        done = CliRunner().invoke(cli, ["salvage", *shlex.split(line)])
        assert done.exit_code == status and "sk-0123" not in done.output, done.output
        return done.output

    assert "The whole file. Exactly" in salvage("") and Path("salvaged/rm/.env").read_text() == before[".env"]
    assert "(already there)" in salvage("log")
    (row,) = json.loads(salvage("--id set -o more --json"))["files"]
    assert row["is_exact"] and Path(row["file"]).read_text().startswith("retries: 3")
    assert "'nope'" in salvage("--id nope", 2)
    (tmp_path / ".evoundo").mkdir()
    assert "lies in the harness" in salvage("log -o inside")
    (tmp_path / ".evoundo").rmdir()
    log.unlink()
    assert "give it as an argument" in salvage("--id rm", 1)
