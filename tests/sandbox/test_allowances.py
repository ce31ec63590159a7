"""What goes through an allowance, and when, from the proposal to its undo. Each test runs on the backends it names."""

import json
import os
import signal
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from itertools import count

import pytest
from driver import probe
from injection import Injection
from sandboxes import shouting_server, traits, untouched_socket
from stores import in_child

import evoundo
from evoundo.model.outside import Outside

HOLDING = pytest.mark.parametrize("backend", ["namespaces", "docker"], indirect=True)
ONE = pytest.mark.parametrize("backend", ["namespaces"], indirect=True)
OLD = {"notes.md": "keep\n", "d/a": "a\n", "d/e/b": "b\n", "same": "1\n"}
EDITS = (
    "cd ../elsewhere; rm notes.md; mv d moved; mkdir d; echo new > d/c; ln -s d link; : >> same; touch t; rm t; cd -"
)
NEW = {"moved/a": "a\n", "moved/e/b": "b\n", "d/c": "new\n", "same": "1\n"}


def guarded(bench, policy="", hosts=()):
    for name, text in OLD.items():
        (bench.outside / name).parent.mkdir(parents=True, exist_ok=True)
        (bench.outside / name).write_text(text)
    settings = {
        "backend": bench.backend,
        "image": os.environ.get("EVOUNDO_TEST_IMAGE", ""),
        "allow_writes": ["../elsewhere"],
        "allow_hosts": [f"{host}:{port}" for host, port in hosts],
    }
    sandbox = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    head = '[verify]\nstates = 2\nreruns = 1\n[harness]\nreview = ["held.md"]\nprotect = ["fixed.md"]\n'
    return bench.guard({"SOUL.md": "x\n"}, f"{head}[sandbox]\n{sandbox}{policy}")


def files(bench):
    return {str(p.relative_to(bench.outside)): p.read_text() for p in bench.outside.rglob("*") if p.is_file()}


def writes(bench, *names):
    return tuple(Outside("write", f"{bench.outside}/{name}") for name in names)


def call(bench, address):
    return bench.python(f"import socket; socket.create_connection({address!r})")


def test_a_dry_run_lets_nothing_out(bench):
    with untouched_socket() as address:
        probes = "".join(
            probe(f"echo > ../elsewhere/p; {call(bench, address)}", role) for role in ("check", "workload")
        )
        guard = guarded(bench, probes, [address])
        writing = guard.propose(run=f"{EDITS}; echo y >> SOUL.md", dry_run=True)
        calling = guard.propose(run=f"{call(bench, address)}; echo y >> SOUL.md", dry_run=True)
        probing = guard.propose(after={"SOUL.md": "y\n"}, dry_run=True)
    assert (files(bench), writing.outside, calling.outside, probing.outside) == (OLD, (), (), ())
    if traits(bench.backend).own_path:
        assert writing.decision == "accepted" and f"{bench.outside}/notes.md" in writing.held_back
    else:
        assert writing.recoverability == "unknown" and "notes.md" in writing.findings[0].message
    assert calling.recoverability == "unknown" and str(address[1]) in calling.findings[0].message
    assert probing.decision == "accepted" and sum("a dry run keeps it" in note for note in probing.not_checked) == 2


def test_the_checks_of_a_dry_undo_let_nothing_out(bench):
    with untouched_socket() as address:
        guard = guarded(bench, probe(f"echo > ../elsewhere/p; {call(bench, address)}"), [address])
        bench.write({"SOUL.md": "y\n"})
        (warning,) = guard.undo(guard.log()[-1].id, dry_run=True).warnings
    assert files(bench) == OLD and "a dry run keeps it" in warning


def test_an_accepted_proposal_lists_each_file_and_so_does_its_undo(bench):
    guard = guarded(bench)
    verdict = guard.propose(run=f"{EDITS}; echo y >> SOUL.md")
    listed = writes(bench, "d/a", "d/c", "d/e/b", "link", "moved/a", "moved/e/b", "notes.md")
    assert (verdict.decision, files(bench), verdict.outside, verdict.held_back) == ("accepted", NEW, listed, ())
    assert os.readlink(bench.outside / "link") == "d" and not (bench.outside / "d/e").exists()
    assert guard.undo(verdict.id).outside == listed and files(bench) == NEW
    assert [entry.outside for entry in guard.log()] == [listed, listed]


def test_a_rejected_proposal_has_written_nothing_or_says_so(bench):
    verdict = guarded(bench).propose(run="rm ../elsewhere/notes.md; echo > fixed.md")
    holds = traits(bench.backend).own_path
    assert (verdict.decision, "notes.md" in files(bench)) == ("rejected", holds)
    assert verdict.outside == (() if holds else writes(bench, "notes.md"))
    assert ("Nothing was changed" in verdict.explain()) == holds


@pytest.mark.long
def test_wrap_writes_live_and_journals_it(bench):
    guarded(bench)
    done = bench.cli("wrap", "--", "echo live > ../elsewhere/new; exit 3", input="")
    assert files(bench)["new"] == "live\n" and "elsewhere/new" in done.stderr.splitlines()[0]
    bench.cli("wrap", "--", "rm ../elsewhere/new", input="")
    assert [entry.outside for entry in evoundo.Guard(bench.root).log()] == [writes(bench, "new")] * 2


@HOLDING
def test_a_folder_that_cannot_be_overlaid_is_refused_in_a_dry_run_and_else_written_live(bench, monkeypatch):
    guard = guarded(bench)
    monkeypatch.setenv("TMPDIR", str(bench.outside))
    monkeypatch.setattr(tempfile, "tempdir", None)
    text = "rm ../elsewhere/notes.md; echo > fixed.md"
    assert (guard.propose(run=text, dry_run=True).recoverability, files(bench)) == ("unknown", OLD)
    assert guard.propose(run=text).outside == writes(bench, "notes.md") and "notes.md" not in files(bench)


@ONE
def test_a_move_into_a_cache_there_is_a_loss(bench):
    verdict = guarded(bench).propose(run="mkdir ../elsewhere/__pycache__; mv SOUL.md ../elsewhere/__pycache__")
    assert [found.kind for found in verdict.findings] == ["outside-write"]


@HOLDING
def test_a_move_from_there_to_a_temporary_file_is_a_loss_and_one_through_it_is_none(bench):
    guard = guarded(bench)
    bench.write({"old.md": "tea at five\n"})
    (finding,) = guard.propose(run="mv ../elsewhere/notes.md $(mktemp)").findings
    assert finding.kind == "outside-write" and f"{bench.outside}/notes.md" in finding.message and files(bench) == OLD
    for command in (
        "gzip < old.md > $t; cp $t ../elsewhere/old.gz; rm old.md",
        "cp ../elsewhere/notes.md $t; mv ../elsewhere/notes.md .",
    ):
        assert guard.propose(run=f"t=$(mktemp); {command}").findings == ()


@HOLDING
def test_a_check_sees_the_held_writes_and_its_own_are_thrown_away(bench):
    check = "echo > ../elsewhere/p; test -e ../elsewhere/notes.md && { ! test -e uses || test -e ../elsewhere/d/new; }"
    guard = guarded(bench, probe(check))
    assert [found.kind for found in guard.propose(run="rm ../elsewhere/notes.md; touch a").findings] == ["check"]
    assert guard.propose(run="touch uses ../elsewhere/d/new").decision == "accepted"
    assert files(bench) == OLD | {"d/new": ""}


def test_a_check_that_rests_on_a_write_there_does_not_block_the_undo(bench):
    guard = guarded(bench, probe("test -e moved || test -e ../elsewhere/notes.md"))
    verdict = guard.propose(run="mv ../elsewhere/notes.md ../elsewhere/new.md; touch moved")
    assert verdict.decision == "accepted" and any("An undo makes the check" in note for note in verdict.not_checked)
    assert "fails without the change" in guard.undo(verdict.id).warnings[0] and not (bench.root / "moved").exists()


@ONE
def test_a_later_file_in_a_folder_that_is_to_become_a_file_is_a_conflict(bench):
    guard = guarded(bench)
    held = guard.propose(run="rm -r ../elsewhere/d; touch held.md ../elsewhere/d")
    (bench.outside / "d/e/later").write_text("mine")
    for way in ({}, {"overwrite": True}):
        with pytest.raises(evoundo.Conflict, match="elsewhere/d was changed since"):
            guard.approve(held.id, **way)
    assert files(bench) == OLD | {"d/e/later": "mine"}


@HOLDING
def test_a_held_proposal_writes_when_it_is_approved(bench):
    guard = guarded(bench)
    held = guard.propose(run=f"{EDITS}; touch held.md")
    assert (held.decision, held.outside, files(bench)) == ("held", (), OLD)
    assert bench.cli("gc").returncode == 0
    assert writes(bench, "notes.md")[0] in guard.approve(held.id).outside and files(bench) == NEW


@ONE
@pytest.mark.parametrize("later", ["edited\n", None])
@pytest.mark.parametrize("way", ["keep_later", "overwrite"])
def test_later_work_in_the_folder_stops_an_approval(bench, later, way):
    guard = guarded(bench)
    held = guard.propose(run="echo ours | tee held.md ../elsewhere/notes.md ../elsewhere/new")
    (bench.outside / "notes.md").write_text(later) if later else (bench.outside / "notes.md").unlink()
    with pytest.raises(evoundo.Conflict, match=r"notes\.md"):
        guard.approve(held.id, force=True)
    assert "new" not in files(bench) and not (bench.root / "held.md").exists()
    approved = guard.approve(held.id, **{way: True})
    assert files(bench).get("notes.md") == ("ours\n" if way == "overwrite" else later)
    assert approved.outside == writes(bench, "new", *["notes.md"] * (way == "overwrite"))


@ONE
@pytest.mark.parametrize("target", ["../elsewhere/new.md", "new.md"])
def test_an_approval_of_a_part_removes_no_file_whose_new_place_is_taken(bench, target):
    guard = guarded(bench)
    held = guard.propose(run=f"mv ../elsewhere/notes.md {target}; touch held.md")
    (bench.root / target).write_text("later\n")
    approved = guard.approve(held.id, keep_later=True)
    assert files(bench)["notes.md"] == OLD["notes.md"] and (bench.root / target).read_text() == "later\n"
    assert approved.outside == () and f"{bench.outside}/notes.md" in approved.held_back


@ONE
def test_an_approval_needs_the_allowance_still(bench):
    guard = guarded(bench)
    held = guard.propose(run="touch held.md ../elsewhere/hunter2hunter2")
    bench.write({"evoundo.toml": "", ".env": "PASSWORD=hunter2hunter2\n"})
    with pytest.raises(evoundo.InputError, match=r"elsewhere/\[masked\], which allow_writes no longer covers"):
        guard.approve(held.id)
    assert files(bench) == OLD


@ONE
def test_a_write_by_another_program_during_the_run_makes_it_stale(bench):
    text = "echo ours >> ../elsewhere/notes.md; echo y >> SOUL.md; echo now; sleep 0.1"
    verdict = guarded(bench).propose(run=text, echo=lambda _: (bench.outside / "notes.md").write_text("theirs\n"))
    assert (verdict.decision, verdict.findings[0].kind, verdict.outside) == ("rejected", "stale", ())
    assert (files(bench)["notes.md"], bench.read("SOUL.md")) == ("theirs\n", "x\n")


@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.long
def test_a_database_there_is_queried_unlisted_and_edited_in_place(bench, journal):
    guard = guarded(bench)

    def sql(script):
        return bench.python(f"import sqlite3; sqlite3.connect('../elsewhere/m.db').executescript({script!r})")

    with closing(sqlite3.connect(bench.outside / "m.db", isolation_level=None)) as db:
        db.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE t (a); INSERT INTO t VALUES (1)")
        for dry_run in (True, False):
            read = guard.propose(run=sql("SELECT * FROM t"), dry_run=dry_run)
            assert (read.decision, read.outside, read.held_back) == ("accepted", (), ())
        guard.propose(run=sql("INSERT INTO t VALUES (2)"), dry_run=True)
        assert guard.propose(run=sql("INSERT INTO t VALUES (3)")).outside == writes(bench, "m.db")
        assert db.execute("SELECT * FROM t").fetchall() == [(1,), (3,)]


@ONE
@pytest.mark.long
def test_after_a_kill_at_any_point_the_folder_and_the_harness_are_both_old_or_both_new(bench):
    guard = guarded(bench)
    held = guard.propose(run="touch held.md; cd ../elsewhere; rm -r d; echo new | tee notes.md new")

    def approve(point):
        Injection(bench.root.parent, "kill", point)
        guard.approve(held.id)

    for point in count(1):
        assert in_child(partial(approve, point)) == (-signal.SIGKILL, None)
        if guard.log()[-1].decision == "accepted":
            break
        assert files(bench) == OLD and not (bench.root / "held.md").exists()
    assert point > 20 and files(bench) == {"notes.md": "new\n", "new": "new\n", "same": "1\n"}
    assert (bench.root / "held.md").exists() and guard.log()[-1].outside


def test_a_supplied_undo_gets_no_allowance(bench):
    with untouched_socket() as address:
        undo = f"rm ../elsewhere/notes.md; {call(bench, address)}; echo x > SOUL.md"
        verdict = guarded(bench, hosts=[address]).propose(after={"SOUL.md": "y\n"}, undo=undo)
    assert (verdict.supplied_undo, verdict.outside, files(bench)) == ("failed", (), OLD)


@ONE
@pytest.mark.long
def test_no_message_says_that_nothing_was_changed_once_a_host_was_reached(bench):
    with shouting_server() as port:
        guard = guarded(bench, hosts=[address := ("127.0.0.1", port)])
        ids = [guard.propose(run=f"{call(bench, address)}; {then}").id for then in ("touch held.md", "true", "touch a")]
        bench.write({"a": "later"})
        commands = [("propose", "--", f"{call(bench, address)}; false"), ("reject", ids[0]), ("undo", ids[1])]
        for words in [
            *commands,
            ("undo", ids[2]),
            ("undo", ids[2], "--force", "--dry-run"),
            ("show", ids[2]),
            ("log",),
        ]:
            said = (done := bench.cli(*words)).stdout + done.stderr
            assert f":{port}" in (done.stdout.splitlines() or [said])[0], said
            assert "Nothing was changed" not in said and "put back already" not in said
    for command in ("undo", "show"):
        assert json.loads(bench.cli(command, ids[2], "--json").stdout)["outside"] == [
            {"kind": "host", "address": f"127.0.0.1:{port}"}
        ]


@ONE
def test_a_deletion_there_is_called_one_before_and_after_and_is_never_shown_as_undone(bench):
    guard, gone = guarded(bench), f"{bench.outside}/notes.md"
    assert f"deletes {gone} for good" in bench.cli("propose", "--dry-run", "--", "rm ../elsewhere/notes.md").stdout
    verdict = guard.propose(run="rm ../elsewhere/notes.md")
    assert verdict.to_json()["outside"] == [{"kind": "write", "address": gone}]
    assert not any("if it is applied" in note for note in verdict.not_checked)
    undone = bench.cli("undo", verdict.id)
    assert undone.returncode == 0 and "nothing was undone" in undone.stdout and undone.stdout.count(gone) == 1
    (line,) = bench.cli("log").stdout.splitlines()
    assert f"deleted {gone}" in line and "undone" not in line
    assert "deleted " in bench.cli("wrap", "--", "rm ../elsewhere/same", input="").stderr.splitlines()[0]


@pytest.mark.parametrize("reach", ["live", "hold"])
def test_no_allowance_opens_the_store_or_the_policy_of_another_harness(bench, reach):
    kept = [f"../elsewhere/{top}{name}" for top in ("", "sub/") for name in (".evoundo/HEAD", "evoundo.toml")]
    bench.open(dict.fromkeys([*kept, "../elsewhere/example/evoundo.toml"], "old"), allow_writes=("../elsewhere",))
    own = "cp -r sub copy; echo > copy/evoundo.toml; rm -r copy; echo > example/evoundo.toml"
    bench.quiet(f"cd {bench.outside}; set -e; {own}", reach=reach)
    tries = "echo > evoundo.toml; mv .evoundo x; rm -rf .evoundo sub"
    run = bench.run(f"ls {bench.outside}/.evoundo; cd {bench.outside}; exec 2> /dev/null; {tries}", reach=reach)
    assert [bench.read(path) for path in kept] == ["old"] * 4 and not run.held
    assert {"evoundo.toml", ".evoundo", "sub/evoundo.toml", "sub/.evoundo/HEAD"} <= {
        finding.address.removeprefix(f"{bench.outside}/")
        for finding in run.escapes
        if "another harness" in finding.message
    }
    assert (run.output == "") == traits(bench.backend).own_path
