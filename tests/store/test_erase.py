import json
import os
import pty
import subprocess
from datetime import timedelta

import pytest
from driver import EVOUNDO
from stores import git, store_bytes

from evoundo import Conflict, InputError, MachineError
from evoundo.guard import erase
from evoundo.guard.harness import OpenHarness

SECRET = b"the launch code is 0451"
POLICY = '[verify]\nstates = 2\n[harness]\nprotect = ["locked.md"]\nreview = ["mcp.json"]\n'
MANY = {f"skills/{number}.md": f"skill {number}\n" for number in range(30)}  # enough to make a pack


def agree(erasure):
    return True


def forget(harness, name):
    return erase.forget(OpenHarness(harness.root), name, agree)


def ids(erasure):
    return [entry.id for entry in erasure.entries]


def accepted(guard, **after):
    verdict = guard.propose(after={name.replace("_", "."): text for name, text in after.items()})
    assert verdict.decision == "accepted"
    return verdict.id


def test_forgetting_a_path_erases_every_version_and_keeps_the_other_undos(harness):
    guard = harness.guard(MANY | {"notes.md": b"- " + SECRET + b"\n", "a.md": "a\n"}, POLICY)
    earlier = accepted(guard, a_md="b\n")
    edit = guard.propose(after={"notes.md": b"- " + SECRET + b"!\n"}, message=SECRET.decode()).id
    undo = guard.undo(edit).id
    harness.write({"notes.md": "- nothing\n"})
    later = accepted(guard, b_md="new\n")
    assert SECRET in store_bytes(harness.root)
    erasure = forget(harness, "notes.md")
    assert ids(erasure)[:2] == [edit, undo] and len(erasure.entries) == 3
    assert SECRET not in store_bytes(harness.root) and b"launch" not in store_bytes(harness.root)
    with pytest.raises(MachineError, match="erased"):
        guard.undo(erasure.entries[-1].id)
    guard.undo(earlier)
    guard.undo(later)
    assert (harness.read("a.md"), harness.read("notes.md")) == ("a\n", "- nothing\n")
    assert OpenHarness(harness.root).store.problems() == []
    git(harness.root, "fsck", "--strict")


def test_an_audit_database_in_the_store_goes_too(harness):
    accepted(harness.guard({"a.md": SECRET}, POLICY), a_md=None)
    (harness.root / ".evoundo/audit.duckdb").write_bytes(SECRET)
    assert erase.gc(OpenHarness(harness.root), agree).files == ()
    assert forget(harness, "a.md").files == (".evoundo/audit.duckdb",)
    assert SECRET not in store_bytes(harness.root)


def test_a_conflict_with_an_erased_entry_is_still_a_conflict(harness):
    guard = harness.guard({"a.json": '{"n": 1}'}, POLICY)
    first, second = accepted(guard, a_json='{"n": 2}'), accepted(guard, a_json='{"n": 3}')
    assert ids(forget(harness, second)) == [second]
    with pytest.raises(Conflict):
        guard.undo(first)


def test_an_accepted_write_to_an_ignored_file_is_not_stored(harness):
    guard = harness.guard({"a.md": "a"}, POLICY + 'ignore = ["token"]\n')
    assert guard.propose(after={"a.md": "b", "token": SECRET}).decision == "accepted"
    assert harness.read("token") == SECRET.decode() and SECRET not in store_bytes(harness.root)


def test_a_path_is_followed_through_its_moves(harness):
    guard = harness.guard({"private/notes.md": SECRET}, POLICY)
    os.rename(harness.root / "private", harness.root / "old")
    guard.log()
    harness.write({"old/notes.md": None})
    forget(harness, "private/notes.md")
    assert SECRET not in store_bytes(harness.root)


def test_a_file_that_is_ignored_now_can_be_forgotten(harness):
    harness.guard(MANY | {"token": SECRET}, POLICY)
    harness.write({"evoundo.toml": '[harness]\nignore = ["token"]\n'})
    assert ids(forget(harness, "token")) == []
    assert SECRET not in store_bytes(harness.root) and harness.read("token") == SECRET.decode()


def test_content_that_a_kept_undo_or_the_harness_needs_stays_and_is_named(harness):
    guard = harness.guard({"a.md": SECRET, "b.md": SECRET, "c.md": SECRET}, POLICY)
    first, second = accepted(guard, a_md=None), accepted(guard, b_md=None)
    erasure = forget(harness, "a.md")
    assert ids(erasure) == [first]
    assert erasure.stays == (erase.RemainingCopy("c.md", "the harness"), erase.RemainingCopy("b.md", second))
    guard.undo(second)
    assert harness.read("b.md") == SECRET.decode()


def test_forgetting_an_entry_erases_what_it_wrote_and_spares_the_entries_before(harness):
    guard = harness.guard({"notes.md": "one\n"}, POLICY)
    first = accepted(guard, notes_md="one\ntwo\n")
    leak = accepted(guard, notes_md=b"one\ntwo\n" + SECRET + b"\n")
    mend = accepted(guard, notes_md="one\ntwo\nthree\n")
    assert ids(forget(harness, leak[:6])) == [leak, mend]
    assert SECRET not in store_bytes(harness.root)
    guard.undo(first)
    assert harness.read("notes.md") == "one\nthree\n"


def test_gc_takes_rejected_changes_only_on_request_and_never_a_waiting_one(harness):
    guard = harness.guard(MANY | {"a.md": "a\n"}, POLICY)
    change = accepted(guard, a_md="b\n")
    rejected = guard.propose(after={"locked.md": SECRET}).id
    held = guard.propose(after={"mcp.json": "{}"}).id
    plain = erase.gc(OpenHarness(harness.root), agree)
    assert ids(plain) == [] and plain.freed > 0 and SECRET.decode() in guard.show(rejected).diff
    assert ids(erase.gc(OpenHarness(harness.root), agree, rejected=True)) == [rejected]
    assert SECRET not in store_bytes(harness.root)
    assert [entry.id for entry in guard.log()] == [change, rejected, held]
    assert [line.endswith("(erased)") for line in harness.cli("log").stdout.splitlines()] == [False, True, False]
    with pytest.raises(MachineError, match="erased"):
        guard.approve(rejected, force=True)
    guard.approve(held)
    assert ids(erase.gc(OpenHarness(harness.root), agree, rejected=True)) == []
    guard.undo(change)
    assert (harness.read("a.md"), harness.read("mcp.json")) == ("a\n", "{}")


def test_gc_gives_up_only_undos_that_are_old_enough(harness, monkeypatch):
    guard = harness.guard({"a.md": SECRET, "b.md": "b\n"}, POLICY)
    with monkeypatch.context() as patch:
        patch.setattr("evoundo.guard.commit.timestamp", lambda: "2020-01-01T00:00:00Z")
        old = accepted(guard, a_md=None)
    new = accepted(guard, b_md=None)
    assert ids(erase.gc(OpenHarness(harness.root), agree, timedelta(days=30))) == [old]
    assert SECRET not in store_bytes(harness.root)
    guard.undo(new)
    assert harness.read("b.md") == "b\n"


@pytest.mark.parametrize("name", ["typo.md", "", ".", "../elsewhere"])
def test_a_name_that_means_nothing_erases_nothing(harness, name):
    accepted(harness.guard({"a.md": SECRET}, POLICY), a_md=None)
    with pytest.raises(InputError):
        forget(harness, name)
    assert SECRET in store_bytes(harness.root)


def test_the_commands_list_first_and_need_no_terminal(harness):
    id = accepted(harness.guard({"a.md": SECRET}, POLICY), a_md=None)
    listed = json.loads(harness.cli("gc", "--older-than", "0", "--dry-run", "--json").stdout)
    assert (listed["erased"], listed["undos_given_up"]) == (False, [id])
    assert harness.cli("gc", "--older-than", "soon").returncode == 2
    assert SECRET in store_bytes(harness.root)
    done = harness.cli("forget", "a.md", stdin=subprocess.DEVNULL)
    assert done.returncode == 0 and done.stdout.index(id) < done.stdout.index("Erased")
    assert SECRET not in store_bytes(harness.root)
    assert harness.cli("undo", id).returncode == 3


def test_a_person_at_a_terminal_can_say_no(harness):
    accepted(harness.guard({"a.md": SECRET}, POLICY), a_md=None)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    command = [*EVOUNDO, "forget", "a.md"]
    done = subprocess.run(
        command, cwd=harness.root, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE, timeout=60
    )
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == 1 and SECRET in store_bytes(harness.root)
