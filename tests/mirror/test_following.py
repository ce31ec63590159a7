"""The mirror follows the store, never gets in a command's way, and loses what is erased."""

import os
import pwd
import shutil
import stat

import pytest
from mirrors import QUICK, bytes_in, edit, ids_in, mirror_of, picture
from stores import as_ordinary_user, git, import_all

from evoundo import Guard
from evoundo.guard import mirrors
from evoundo.guard.demo import demo_steps
from evoundo.guard.full import FullGuard
from evoundo.guard.notify.message import OwnerNotice
from evoundo.guard.notify.outbox import Outbox, notices_folder
from evoundo.model.policy import parse_policy
from evoundo.model.state_folder import mirror_holders, state_folder
from evoundo.store import Store
from evoundo.store.objects import Objects

SECRET = "the pin is 73914"
OFF = QUICK + "[mirror]\nenabled = false\n"


def forget(root, name):
    return FullGuard(root).forget(name, lambda erasure: True)


def with_secret(harness, policy=QUICK):
    harness.guard({"a.md": "one\n"}, policy)
    edit(harness.root, "a.md", SECRET)
    edit(harness.root, "a.md", "two\n")
    mirror = mirror_of(harness.root)
    assert SECRET.encode() in bytes_in(mirror)
    return mirror


def test_it_has_each_entry_as_soon_as_the_command_ends_in_files_of_its_own(harness, state_home):
    guard = harness.guard({"a.md": "one\n", "large": os.urandom(1 << 20) * 2}, QUICK)
    mirror = mirror_of(harness.root)
    first = guard.propose(after={"a.md": "two\n"}).id
    assert ids_in(mirror) == [first]
    refused = guard.propose(after={"evoundo.toml": ""}).id
    harness.write({f"many/{number}": str(number) for number in range(210)})
    undone = guard.undo(first).id
    assert [ids_in(mirror)[index] for index in (0, 1, 3)] == [first, refused, undone]
    assert Store(mirror).head() == Store(harness.root / ".evoundo").head()
    for path in state_home.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 and (path.is_dir() or path.stat().st_nlink == 1)


def test_following_reads_no_more_after_many_entries(harness, monkeypatch):
    harness.guard({f"{number}.md": str(number) for number in range(30)}, QUICK)
    real, reads = Objects._checked, []
    monkeypatch.setattr(Objects, "_checked", lambda self, id: reads.append(id) or real(self, id))

    def cost(number):
        harness.write({"0.md": f"version {number}"})
        reads.clear()
        mirror_of(harness.root)
        return len(reads)

    costs = [cost(number) for number in range(12)]
    assert costs[-1] <= costs[2] < 30


def test_it_catches_up_after_being_away_and_after_git_has_repacked_the_store(harness, state_home, caplog):
    guard = harness.guard({"a.md": "one\n"}, QUICK)
    mirror = mirror_of(harness.root)
    (state_home / "evoundo").rename(away := state_home / "away")
    (state_home / "evoundo").touch()
    ids = [guard.propose(after={"a.md": "line\n" * 200 + str(number)}).id for number in range(2)]
    assert caplog.text.count("is not up to date") == 1 and "evoundo" in FullGuard(harness.root).status().mirror.problem
    git(harness.root, "gc", "--aggressive", "--prune=now", "--quiet")
    (state_home / "evoundo").unlink()
    away.rename(state_home / "evoundo")
    assert ids_in(mirror_of(harness.root)) == ids_in(mirror) == ids


def test_an_old_store_gets_its_mirror_at_first_use_but_not_from_a_dry_run(harness, state_home):
    shutil.unpack_archive(f"{os.path.dirname(__file__)}/../store/format-1.tar.gz", harness.outside)
    root = next(harness.outside.rglob(".evoundo")).parent
    assert harness.cli("-C", root, "gc", "--dry-run").returncode == 0
    Guard(root).propose(after={"new.md": "x"}, dry_run=True)
    assert picture(state_home) == {}
    ids = [entry.id for entry in Guard(root).log()]
    assert ids and ids_in(next(state_home.glob("evoundo/mirrors/*"))) == ids


def test_a_store_that_was_rolled_back_does_not_destroy_what_the_mirror_knows(harness, caplog):
    harness.guard({"a.md": "one\n"}, QUICK)
    shutil.copytree(store := harness.root / ".evoundo", harness.outside / "backup")
    lost, mirror = edit(harness.root, "a.md", "two\n"), mirror_of(harness.root)
    shutil.rmtree(store)
    (harness.outside / "backup").rename(store)
    assert mirror_of(harness.root) != mirror and ids_in(mirror) == [lost]
    assert f"evoundo mirror restore {mirror.name}" in caplog.text
    mirrors.restore(mirror.name, None)
    assert [entry.id for entry in Guard(harness.root).log()] == [lost]


def test_forget_erases_in_both(harness):
    mirror = with_secret(harness)
    assert forget(harness.root, "a.md").warnings == ()
    assert SECRET.encode() not in bytes_in(mirror) and len(ids_in(mirror)) == 2


@pytest.mark.parametrize("then", ["", "[mirror]\nenabled = false\n"])
def test_a_mirror_that_was_away_loses_the_secret_once_it_is_back(harness, then):
    mirror = with_secret(harness, QUICK + '[mirror]\npath = "../elsewhere/disk"\n')
    (disk := harness.outside / "disk").rename(harness.outside / "unmounted")
    disk.mkdir()
    assert str(mirror) in forget(harness.root, "a.md").warnings[0] and not os.listdir(disk)
    (harness.outside / "unmounted").rename(disk)
    if then:
        harness.write({"evoundo.toml": QUICK + then})
    Guard(harness.root).log()
    assert not mirror.exists() if then else SECRET.encode() not in bytes_in(mirror)


@pytest.mark.parametrize("setting", ["enabled = false", 'path = "../elsewhere"'])
def test_an_edit_of_the_policy_leaves_the_mirror_and_forget_removes_it(harness, setting):
    mirror = with_secret(harness)
    before = picture(mirror)
    edit(harness.root, "evoundo.toml", f"{QUICK}[mirror]\n{setting}\n")
    assert FullGuard(harness.root).status().mirror.earlier == (str(mirror),) and picture(mirror) == before
    erasure = forget(harness.root, "a.md")
    assert (erasure.mirrors, erasure.warnings, mirror.exists()) == ((str(mirror),), (), False)


def test_forget_names_another_stores_mirror_that_has_the_content(harness):
    mirror = with_secret(harness)
    shutil.copytree(harness.root, copy := harness.outside / "copy")
    (warning,) = forget(copy, "a.md").warnings
    assert str(harness.root) in warning and SECRET.encode() in bytes_in(mirror)


def test_but_not_one_that_only_has_another_file_of_the_same_entry(harness):
    harness.guard({"shared.md": "both have it\n", "a.md": ""}, QUICK)
    shutil.copytree(harness.root, copy := harness.outside / "copy")
    (copy / "shared.md").unlink()
    edit(copy, "a.md", SECRET)
    assert forget(copy, "a.md").warnings == ()


def test_none_is_made_for_the_demo_or_where_the_policy_wants_none(harness, state_home):
    harness.guard({"a.md": "one\n"}, OFF).log()
    next(demo_steps(run_commands=False))
    assert picture(state_home) == {}
    assert parse_policy('[mirror]\npath = "/x"', attaching=False).mirror.path == ""


def test_a_user_who_cannot_write_the_state_folder_or_has_none_can_still_work(monkeypatch):
    import_all("evoundo.guard", "platformdirs")

    def check(folder):
        (root := folder / "agent").mkdir()
        (root / "evoundo.toml").write_text(QUICK)
        (folder / "state").mkdir(0o500)
        os.environ["XDG_STATE_HOME"] = str(folder / "state")
        Guard.init(root)
        assert "Permission denied" in FullGuard(root).status().mirror.problem
        del os.environ["HOME"], os.environ["XDG_STATE_HOME"]
        monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)  # as for a container's made-up user
        assert "no place" in FullGuard(root).status().mirror.problem
        (root / "evoundo.toml").write_text(QUICK + '[mirror]\npath = ".."\n')
        assert mirror_of(root).parent == folder / "evoundo-mirrors"

    as_ordinary_user(check)


def test_root_keeps_the_owners_mirror_and_makes_none_in_a_users_home(harness, monkeypatch):
    harness.guard({"a.md": "one\n"}, QUICK)
    mirror, owner = mirror_of(harness.root), os.geteuid() or 65534
    for path in (harness.outside, harness.root / ".evoundo", mirror):
        os.chown(path, owner, -1)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setenv("HOME", str(harness.outside))
    monkeypatch.delenv("XDG_STATE_HOME")
    assert not state_folder().is_relative_to(harness.outside)
    monkeypatch.setenv("XDG_STATE_HOME", str(harness.outside / "roots"))
    with monkeypatch.context() as sudo:
        sudo.setenv("SUDO_UID", str(owner))
        assert not state_folder().is_relative_to(harness.outside)
    assert [edit(harness.root, "a.md", "two\n")] == ids_in(mirror)
    assert (mirror / "HEAD").stat().st_uid == owner and not os.listdir(harness.outside)


def test_a_plain_gc_erases_in_the_mirror_and_leaves_one_that_the_policy_no_longer_names(harness):
    harness.guard({"token": SECRET}, QUICK)
    mirror = mirror_of(harness.root)
    edit(harness.root, "evoundo.toml", QUICK + '[harness]\nignore = ["token"]\n')
    FullGuard(harness.root).gc(lambda erasure: True)
    assert SECRET.encode() not in bytes_in(mirror)
    edit(harness.root, "evoundo.toml", OFF)
    erasure = FullGuard(harness.root).gc(lambda erasure: True)
    assert (erasure.mirrors, erasure.warnings, len(ids_in(mirror))) == ((), (), 1)


def test_commands_with_other_variables_keep_the_one_mirror(harness, monkeypatch, state_home):
    harness.guard({"a.md": "one\n"}, QUICK)
    mirror = mirror_of(harness.root)
    monkeypatch.setenv("XDG_STATE_HOME", str(harness.outside / "crons"))
    assert [edit(harness.root, "a.md", "two\n")] == ids_in(mirror) and str(mirror.parent) in mirror_holders()
    for state in harness.outside / "crons", state_home:
        monkeypatch.setenv("XDG_STATE_HOME", str(state))
        shutil.rmtree(harness.root)
        FullGuard(harness.root).bring_back(dry_run=False)
        assert harness.read("a.md") == "two\n"


def test_a_path_whose_variable_is_not_set_here_does_not_cost_the_mirror(harness, monkeypatch):
    monkeypatch.setenv("BACKUP", str(harness.outside))
    mirror = with_secret(harness, QUICK + '[mirror]\npath = "$BACKUP"\n')
    monkeypatch.delenv("BACKUP")
    forget(harness.root, "a.md")
    assert SECRET.encode() not in bytes_in(mirror) and len(ids_in(mirror)) == 2


def test_notices_that_wait_go_with_their_entry_and_with_the_journal(harness):
    guard = harness.guard({"a.md": "one\n"}, QUICK)
    outbox = Outbox(notices_folder(str(harness.root)) / "run")
    ids = [guard.propose(after={"evoundo.toml": text}, message=SECRET).id for text in "ab"]
    for id in ids:
        outbox.add(OwnerNotice("rejected", "", "", "", id, SECRET))
    forget(harness.root, ids[0])
    assert [notice.id for notice in outbox.notices().values()] == ids[1:]
    mirrors.stop_guarding(harness.root, erasing=True)
    assert outbox.names() == []
