import os
import subprocess
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stores import Guarded, as_ordinary_user, settle

from evoundo.live import Moved, places
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.errors import Conflict, MachineError
from evoundo.model.state import File, Folder, Link
from evoundo.resources.inodes import with_files

NAMES = st.lists(st.sampled_from(["a", "b", "a b", "\udcff"]), min_size=1, max_size=3).map("/".join)
INODES = st.one_of(
    st.none(),
    st.builds(File, st.builds(Content, st.binary(max_size=3)), st.sampled_from([0o644, 0o755, 0o400])),
    st.builds(Folder, st.sampled_from([0o755, 0o700])),
    st.builds(Link, st.sampled_from(["a", "..", "/nowhere"])),
)


def text(data, mode=0o644):
    return File(Content(data.encode()), mode)


@pytest.fixture(params=["atomic exchange", "three renames"])
def renames(request, monkeypatch):
    if request.param == "three renames":
        monkeypatch.setattr(places, "_renamed", lambda *_: False)


def before_each_exchange(monkeypatch, action):
    """Lets an outside writer in at the last moment: after the guard's own look, before the system call."""
    exchange, pending = places.exchange, [action]

    def late(spare, live):
        if live.name == "b.md" and pending:
            pending.pop()()
        exchange(spare, live)

    monkeypatch.setattr(places, "exchange", late)


@given(st.lists(st.lists(st.tuples(NAMES, INODES), min_size=1, max_size=4), min_size=1, max_size=3))
@pytest.mark.long
def test_any_change_lands_exactly_and_can_be_taken_back(tmp_path_factory, steps):
    guarded, ids = Guarded(tmp_path_factory.mktemp("any")), []
    trees = [guarded.tree()]
    for edits in steps:
        wanted = guarded.scan().state
        for path, inode in edits:
            wanted = wanted.edit({path: inode})
        ids.append(guarded.commit(lambda _, wanted=wanted: wanted))
        scan = guarded.scan()
        assert scan.outside is None and scan.state == wanted
        trees.append(guarded.tree())
    for id, tree in zip(ids[::-1], trees[-2::-1], strict=True):
        guarded.commit(lambda _, id=id: guarded.store.load(id).change.before)
        assert guarded.tree() == tree


def test_an_edit_since_the_scan_stops_the_whole_commit(tmp_path, renames):
    guarded = Guarded(tmp_path, {"a.md": "a\n", "b.md": "b\n", "gone/c.md": "c\n"})
    with guarded.live.locked(guarded.scope) as scan, pytest.raises(Moved, match=r"b\.md"):
        guarded.write({"b.md": "mine\n"})
        tree = guarded.tree()
        after = with_files(scan.state, {"a.md": b"A\n", "a/new.md": b"", "b.md": b"B\n", "gone": None})
        guarded.live.commit(scan, [guarded.record(Change(scan.state, after))])
    assert guarded.tree() == tree
    assert list(guarded.store.entries()) == []


def test_an_edit_just_before_the_swap_is_found_in_the_displaced_file(tmp_path, monkeypatch, renames):
    guarded = Guarded(tmp_path, {"a.md": "a\n", "b.md": "b\n"})
    before_each_exchange(monkeypatch, lambda: guarded.write({"b.md": "mine\n"}))
    with pytest.raises(Moved):
        guarded.commit({"a.md": b"A\n", "b.md": b"B\n"})
    assert guarded.files() == {"a.md": b"a\n", "b.md": b"mine\n"}


def test_an_edit_to_a_file_that_was_swapped_in_survives_the_way_back(tmp_path, monkeypatch, renames):
    guarded = Guarded(tmp_path, {"a.md": "one\n\ntwo\n", "b.md": "b\n"})
    before_each_exchange(monkeypatch, lambda: guarded.write({"a.md": "ONE\n\ntwo\nmine\n", "b.md": "mine\n"}))
    with pytest.raises(Moved):
        guarded.commit({"a.md": b"ONE\n\ntwo\n", "b.md": b"B\n"})
    assert guarded.files() == {"a.md": b"one\n\ntwo\nmine\n", "b.md": b"mine\n"}


def test_a_writer_that_opened_the_file_before_the_swap_is_waited_for(tmp_path, monkeypatch):
    guarded = Guarded(tmp_path, {"b.md": "b\n"})
    fd = os.open(guarded.root / "b.md", os.O_WRONLY | os.O_APPEND)
    writer = threading.Timer(0.02, lambda: (os.write(fd, b"late\n"), os.close(fd)))
    before_each_exchange(monkeypatch, writer.start)
    monkeypatch.setattr("evoundo.live.swap._PATIENCE", 30)
    with pytest.raises(Moved):
        guarded.commit({"b.md": b"B\n"})
    assert guarded.files() == {"b.md": b"b\nlate\n"}


def test_a_process_that_keeps_the_file_open_goes_on_appending_to_it(tmp_path):
    guarded = Guarded(tmp_path, {"notes.md": "old\n"})
    with open(guarded.root / "notes.md", "a") as held:
        guarded.commit({"notes.md": b"new\n"})
        held.write("later\n")
    assert guarded.files() == {"notes.md": b"new\nlater\n"}


def test_a_file_that_appeared_since_the_scan_is_not_replaced(tmp_path, renames):
    guarded = Guarded(tmp_path)

    def create(state):
        guarded.write({"new.md": "mine\n"})
        return with_files(state, {"new.md": b"guard's\n"})

    with pytest.raises(Moved):
        guarded.commit(create)
    assert guarded.files() == {"new.md": b"mine\n"}


@pytest.mark.parametrize("linked", ["skills", "skills/a.md"])
def test_nothing_is_written_through_a_link(tmp_path, linked):
    guarded = Guarded(tmp_path, {"skills/a.md": "a\n"})

    def relink(state):
        os.rename(guarded.root / linked, tmp_path / "moved")
        os.symlink(tmp_path / "moved", guarded.root / linked)
        return with_files(state, {"skills/a.md": b"A\n"})

    with pytest.raises(Moved):
        guarded.commit(relink)
    assert (guarded.root / "skills/a.md").read_text() == "a\n"


def test_a_hard_link_from_outside_keeps_its_content(tmp_path):
    guarded = Guarded(tmp_path, {"a.md": "a\n"})
    os.link(guarded.root / "a.md", tmp_path / "twin")
    guarded.commit({"a.md": b"A\n"})
    assert (tmp_path / "twin").read_text() == "a\n"


def test_owner_mode_and_attributes_are_kept(tmp_path):
    guarded = Guarded(tmp_path, {"skills/run.sh": "a\n"})
    path, owner = guarded.root / "skills/run.sh", (1234, 1234) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for name in (path, path.parent):
        os.chown(name, *owner)
    path.chmod(0o2750)
    os.setxattr(path, "user.origin", b"test")
    guarded.commit({"skills/run.sh": b"b\n", "skills/new/b.md": b""})
    assert (path.stat().st_mode & 0o7777, os.getxattr(path, "user.origin")) == (0o2750, b"test")
    assert {(each.stat().st_uid, each.stat().st_gid) for each in path.parent.rglob("*")} == {owner}


def test_a_removed_folder_takes_its_caches_along_and_stays_for_ignored_files(tmp_path):
    files = {"a/tool.py": "", "a/__pycache__/tool.pyc": "", "b/c/tool.py": "", "b/c/run.log": "log"}
    guarded = Guarded(tmp_path, files, ignore=["*.log"])
    guarded.commit({"a": None, "b": None})
    assert set(guarded.tree()) == {"b", "b/c", "b/c/run.log"}
    assert guarded.scan().outside is None


def test_untracked_writes_land_with_the_change_and_are_not_stored(tmp_path):
    guarded = Guarded(tmp_path, {"logs/old/1.log": "old", "logs/2.log": "two"}, ignore=["logs/"])
    untracked = {"logs/old": None, "logs/2.log": text("2"), "logs/new/3.log": text("volatile")}
    guarded.commit({"a.md": b"a"}, untracked=untracked)
    assert guarded.files() == {"a.md": b"a", "logs/2.log": b"2", "logs/new/3.log": b"volatile"}
    assert b"volatile" not in guarded.store_bytes()


def test_an_ignored_file_that_was_written_since_is_kept(tmp_path):
    guarded = Guarded(tmp_path, {"token": "old"}, ignore=["token"])
    judged = guarded.scan()
    settle(guarded)
    guarded.write({"token": "rotated"})
    guarded.commit({}, untracked={"token": text("stale")}, judged=judged)
    assert guarded.read("token") == "rotated"


def test_a_path_that_is_ignored_now_is_not_written(tmp_path):
    guarded = Guarded(tmp_path, {"run.log": "live"}, ignore=["*.log"])
    with pytest.raises(Conflict, match="ignored now"):
        guarded.commit({"run.log": b"from an old entry"})
    assert guarded.files() == {"run.log": b"live"}


def test_a_record_that_is_not_accepted_is_only_journalled(tmp_path):
    guarded = Guarded(tmp_path, {"a.md": "a"})
    id = guarded.commit({"a.md": b"b"}, decision="held")
    assert guarded.files() == {"a.md": b"a"}
    assert guarded.store.load(id).change.after.read("a.md") == b"b"


def test_read_only_folders_that_the_change_makes_or_removes_are_no_obstacle():
    def check(folder):
        guarded = Guarded(folder)
        tree = {"mod": Folder(0o555), "mod/sub": Folder(0o500), "mod/sub/a": text("a", 0o444)}
        guarded.commit(lambda state: state.edit(tree))
        assert guarded.scan().outside is None
        guarded.commit({"mod": None})
        assert guarded.tree() == {}

    as_ordinary_user(check)


def test_a_read_only_folder_is_named_and_nothing_changes():
    def check(folder):
        guarded = Guarded(folder, {"a.md": "a", "z/b.md": "b"})
        (guarded.root / "z").chmod(0o555)
        guarded.scan()
        tree = guarded.tree()
        with pytest.raises(MachineError, match=r"z/b\.md lies in a read-only folder"):
            guarded.commit({"a.md": b"A", "z/b.md": b"B"})
        assert guarded.tree() == tree

    as_ordinary_user(check)


def test_the_store_is_invisible_to_git_and_to_other_users(tmp_path):
    guarded = Guarded(tmp_path, {"a.md": "a"})
    guarded.commit({"a.md": b"b"})
    subprocess.run(["git", "init", "-q"], cwd=guarded.root, check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=guarded.root) == b"?? a.md\n"
    assert not [path for path in [guarded.store.folder, *guarded.store.folder.rglob("*")] if path.stat().st_mode & 0o77]
