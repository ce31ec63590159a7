"""A store that is gone comes back, to the harness whose it is and to no other."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from mirrors import QUICK, edit, empty, ids_in, mirror_of, picture

from evoundo import Guard, InputError, MachineError
from evoundo.guard import mirrors
from evoundo.guard.full import FullGuard
from evoundo.guard.harness import OpenHarness
from evoundo.integrations.hook.agents import AGENTS
from evoundo.integrations.hook.answer import answer
from evoundo.integrations.hook.install import set_hook

POLICY = QUICK + '[harness]\nprotect = ["safe.md"]\nreview = ["held.md"]\n'


@pytest.fixture
def first(harness):
    harness.guard({"a.md": "one\n", "safe.md": "safe\n"}, POLICY)
    return edit(harness.root, "a.md", "two\n")


def ids(root):
    return [entry.id for entry in Guard(root).log()]


def test_one_command_brings_back_a_folder_that_is_gone(harness, first):
    before = harness.tree()
    harness.root.chmod(0o750)
    ids(harness.root)
    shutil.rmtree(harness.root)
    log = harness.cli("log", "--json")
    assert json.loads(log.stdout.splitlines()[0])["id"] == first
    assert "brought back from its mirror" in log.stderr and "restore` brings back the files" in log.stderr
    shutil.rmtree(harness.root)
    assert harness.cli("restore").returncode == 0
    assert (harness.tree(), harness.read("evoundo.toml")) == (before, POLICY)
    assert harness.root.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("name", ["", "HEAD", "version", "objects"])
def test_a_half_deleted_store_comes_back_under_a_long_lived_guard(harness, first, name):
    guard, gone = Guard(harness.root), harness.root / ".evoundo" / name
    shutil.rmtree(gone) if gone.is_dir() else gone.unlink()
    guard.undo(first)
    assert harness.read("a.md") == "one\n" and len(ids_in(harness.root / ".evoundo")) == 2
    assert len(mirrors.summaries()) == 1


def test_so_does_one_in_whose_objects_the_removal_was_stopped(harness, first):
    for folder in sorted(harness.root.glob(".evoundo/objects/??"))[1:]:
        shutil.rmtree(folder)
    assert ids(harness.root) == ids_in(harness.root / ".evoundo") == [first]


def test_a_harness_whose_disk_is_not_mounted_is_not_taken_for_wiped(harness, monkeypatch):
    with monkeypatch.context() as mounted:
        mounted.setattr(os.path, "ismount", lambda path: path == harness.root.parent)
        harness.guard({}, QUICK)
    shutil.rmtree(harness.root)
    with pytest.raises(MachineError, match="not mounted"):
        FullGuard(harness.root, reviving=True)
    assert not harness.root.exists() and not mirrors.summaries()[0].gone


def test_what_is_left_of_a_store_is_not_replaced_by_an_older_mirror(harness, first):
    second = edit(harness.root, "evoundo.toml", QUICK + "[mirror]\nenabled = false\n")
    (harness.root / ".evoundo/version").unlink()
    assert ids(harness.root) == [first, second]


def test_commands_that_come_together_bring_it_back_once(harness, first, caplog):
    shutil.rmtree(harness.root)
    with ThreadPoolExecutor(6) as pool:
        logs = list(pool.map(ids, [harness.root] * 6))
    assert logs == [logs[0]] * 6 and len(logs[0]) == 2 and caplog.text.count("was gone") == 1


def test_a_commit_stands_and_warns_if_the_store_goes_just_after_it(harness, first, caplog):
    opened = OpenHarness(harness.root)
    harness.write({"a.md": "three\n"})
    with opened.live.locked(opened.scope):
        shutil.rmtree(harness.root / ".evoundo")
    assert "was removed just now" in caplog.text and len(ids(harness.root)) == 2


def test_a_hook_brings_it_back_and_tells_the_user(harness, first, own_home):
    empty(harness.root)
    edit = {"file_path": str(harness.root / "safe.md"), "content": "x"}
    event = {"hook_event_name": "PreToolUse", "cwd": str(harness.root), "tool_name": "Write", "tool_input": edit}
    reply = answer(AGENTS["claude-code"], str(harness.root), json.dumps(event).encode())
    assert "brought back" in reply["systemMessage"] and reply["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_a_mirror_that_the_policy_moved_is_found_without_the_policy(harness):
    harness.guard({"a.md": "one\n"}, QUICK + '[mirror]\npath = "../elsewhere"\n')
    first = edit(harness.root, "a.md", "two\n")
    shutil.rmtree(harness.root)
    assert ids(harness.root)[0] == first and mirror_of(harness.root).is_relative_to(harness.outside)


def test_the_last_policy_holds_while_the_file_is_gone_even_after_gc(harness, first, caplog):
    held = Guard(harness.root).propose(after={"held.md": "x\n"}).id
    harness.write({"evoundo.toml": None})
    guard = FullGuard(harness.root)
    guard.undo(first)
    assert [one.entry.id for one in guard.review()] == [held] and guard.approve(held).decision == "accepted"
    guard.forget("evoundo.toml", lambda erasure: True)
    assert OpenHarness(harness.root).policy.harness.protect == ("safe.md",) and "the last one holds" in caplog.text


def test_undo_mends_an_invalid_policy(harness, first):
    harness.write({"evoundo.toml": "[harness]\nprotcet = []\n"})
    with pytest.raises(InputError, match=r"(?s)protcet.*evoundo undo"):
        Guard(harness.root).propose(after={"safe.md": ""})
    Guard(harness.root).undo(ids(harness.root)[-1])
    assert harness.read("evoundo.toml") == POLICY


@pytest.mark.parametrize("used", [True, False])
def test_a_moved_harness_keeps_its_mirror(harness, first, used):
    mirror, moved = mirror_of(harness.root), harness.root.rename(harness.root.with_name("moved"))
    if used:
        assert mirror_of(moved) == mirror
    with pytest.raises(InputError, match="not a folder" if used else "has been moved"):
        Guard(harness.root)
    empty(moved)
    assert ids(moved)[0] == first and mirror_of(moved) == mirror and not harness.root.exists()


@pytest.mark.parametrize("wiped", [True, False])
def test_a_copy_gets_its_own_mirror_even_if_the_original_is_gone(harness, first, wiped):
    before = picture(mirror := mirror_of(harness.root))
    shutil.copytree(harness.root, harness.outside / "staged")
    if wiped:
        shutil.rmtree(harness.root)
    shutil.copytree(harness.outside / "staged", copy := harness.outside / "copy")  # it may get the freed inodes
    second = edit(copy, "a.md", "three\n")
    assert ids_in(mirror_of(copy)) == [first, second] and picture(mirror) == before


def test_another_folder_at_the_old_path_gets_the_journal_only_on_request(harness, first):
    shutil.rmtree(harness.root)
    harness.write({"other.md": "x\n"})
    with pytest.raises(InputError, match=r"(?s)not guarded.*restore"):
        Guard(harness.root)
    assert FullGuard(harness.root, reviving=True).log()[0].id == first


def test_a_new_init_revives_nothing_and_says_how_to_have_it_back(harness, first, caplog):
    old = mirror_of(harness.root)
    empty(harness.root)
    assert harness.guard({"b.md": "b\n"}, QUICK).log() == [] and f"mirror restore {old.name}" in caplog.text
    new = edit(harness.root, "b.md", "c\n")
    shutil.rmtree(harness.root / ".evoundo")
    assert ids(harness.root) == [new]
    replaced = mirrors.restore(old.name[:5], None)[1]
    assert ids(harness.root)[0] == first and ids_in(old.with_name(replaced)) == [new]


def test_after_deinit_nothing_comes_back_unasked(harness, first, own_home):
    guard, mirror = Guard(harness.root), mirror_of(harness.root)
    set_hook(AGENTS["claude-code"], OpenHarness(harness.root), installed=True)
    assert json.loads(harness.cli("deinit", "--json").stdout)["kept"] == [mirror.name]
    assert "evoundo" not in harness.read(".claude/settings.local.json")
    for call in guard.log, lambda: FullGuard(harness.root, reviving=True):
        with pytest.raises(InputError, match="not guarded"):
            call()
    mirrors.restore(mirror.name, other := harness.outside / "new")
    FullGuard(other).bring_back(dry_run=False)
    assert (other / "a.md").read_text() == "two\n" and mirror_of(other) != mirror
    assert mirrors.stop_guarding(other, erasing=True) == ([], []) and len(mirrors.summaries()) == 1


def test_deinit_keeps_a_journal_that_no_mirror_has_unless_it_is_to_be_erased(harness, first):
    second = edit(harness.root, "evoundo.toml", QUICK + "[mirror]\nenabled = false\n")
    with pytest.raises(InputError, match="would be lost"):
        mirrors.stop_guarding(harness.root, erasing=False)
    assert ids(harness.root) == [first, second]
    assert mirrors.stop_guarding(harness.root, erasing=True) == ([], []) and not mirrors.summaries()


def test_only_mirrors_of_harnesses_that_are_gone_are_erased(harness, first):
    for name in "gone", "wiped", "renamed":
        shutil.copytree(harness.root, harness.outside / name)
        mirror_of(harness.outside / name)
    shutil.rmtree(harness.outside / "gone")
    empty(harness.outside / "wiped")
    (harness.outside / "renamed").rename(harness.outside / "new name")
    listed = json.loads(harness.cli("mirror", "--json").stdout)["mirrors"]
    assert [one["root"] for one in listed if one["gone"]] == [str(harness.outside / "gone")]
    assert all(one["bytes"] and one["changed"] for one in listed)
    assert not mirrors.erase([], lambda chosen: False)[1] and len(mirrors.summaries()) == 4
    assert "Erased 1 mirror" in harness.cli("mirror", "erase").stdout
    assert [one.gone for one in mirrors.summaries()] == [False] * 3


@pytest.mark.parametrize("damaged", ["store", "mirror"])
def test_damage_is_mended_from_the_other_side_only_on_request(harness, first, damaged):
    mirror, store = mirror_of(harness.root), harness.root / ".evoundo"
    FullGuard(harness.root).gc(lambda erasure: True)
    second = edit(harness.root, "a.md", "three\n")
    for path in (store if damaged == "store" else mirror).rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    if damaged == "store":
        with pytest.raises(MachineError, match="evoundo mirror mend"):
            ids(harness.root)
    else:
        assert "evoundo mirror mend" in FullGuard(harness.root).status().mirror.problem
    found, left = mirrors.mend_both(harness.root)
    assert found and not left and ids_in(store) == ids_in(mirror) == [first, second]
    assert mirror_of(harness.root) == mirror
