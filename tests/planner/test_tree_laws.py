"""The laws, over generated trees of files, folders and links."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.secrets import Secrets
from evoundo.model.state import File, Folder, Link, State, parents

# Few names and few texts, so that moves, twins and changes of type are common.
PATHS = st.lists(st.sampled_from(["a", "b", "c", "d.md", "node_modules"]), min_size=1, max_size=3).map("/".join)
TEXTS = [
    b"",
    b"\0\1",
    *(b"".join(b"line %d of %d\n" % (n, k) for n in range(5 + more)) for k in range(4) for more in (0, 1)),
]
INODES = st.one_of(
    st.builds(File, st.sampled_from(TEXTS).map(Content), st.sampled_from([0o644, 0o644, 0o755])),
    st.builds(File, st.sampled_from(TEXTS).map(Content)),
    st.builds(Folder, st.sampled_from([0o755, 0o700])),
    st.builds(Link, st.sampled_from(["a", "/outside"])),
)
MANY = settings(max_examples=200)


@st.composite
def edited(draw, state):
    for _ in range(draw(st.integers(1, 4))):
        action = draw(st.sampled_from(["write", "write", "remove", "move"])) if state else "write"
        if action == "write":
            state = state.edit({draw(PATHS): draw(INODES)})
            continue
        old, new = draw(st.sampled_from(sorted(state))), draw(PATHS)
        held = {new + path[len(old) :]: state[path] for path in state if old in (path, *parents(path))}
        state = state.edit({old: None})
        if action == "move":
            state = state.edit({new: None}).edit(held)
    return state


@st.composite
def changes(draw):
    before = draw(edited(draw(edited(State()))))
    return Change(before, draw(edited(before)))


def undo(change, current, on_conflict="raise"):
    return planner.revert(planner.plan(change), change, current, on_conflict)


def is_whole(state):
    return all(isinstance(state.get(folder), Folder) for path in state for folder in parents(path))


@MANY
@given(changes())
def test_the_laws_of_one_change(change):
    """Drawing a change costs more than checking it, so each is put to all three laws."""
    round_trip_both_ways(change)
    an_undo_that_is_done_already_changes_nothing(change)
    parts_are_chained_and_each_is_undone_alone(change)


def round_trip_both_ways(change):
    back, forth = undo(change, change.after), planner.rebase(change, change.before)
    assert (back.conflicts, dict(back.state)) == ((), dict(change.before))
    assert (forth.conflicts, dict(forth.state)) == ((), dict(change.after))
    assert bool(planner.effects(change)) == bool(planner.diff(change, Secrets())) == bool(change.paths)


def an_undo_that_is_done_already_changes_nothing(change):
    outcome = undo(change, change.before)
    assert (outcome.conflicts, dict(outcome.state)) == ((), dict(change.before))


@MANY
@given(changes(), st.data())
@pytest.mark.long
def test_drift_in_another_file_is_kept(change, data):
    shared = [p for p in change.before if all(isinstance(s.get(p), Folder) for s in (change.before, change.after))]
    folder = data.draw(st.sampled_from(["", *(f"{path}/" for path in sorted(shared) if "node_modules" not in path)]))
    drift = {f"{folder}later.md": data.draw(INODES)}
    assert dict(undo(change, change.after.edit(drift)).state) == dict(change.before.edit(drift))
    assert dict(planner.rebase(change, change.before.edit(drift)).state) == dict(change.after.edit(drift))


@MANY
@given(changes(), st.data())
def test_later_work_is_never_lost_without_force(change, data):
    later = File(Content(b"\1\2\0\0 later work"))
    current = data.draw(edited(change.after)).edit({data.draw(PATHS): later})
    strict, kept, forced = (undo(change, current, way) for way in ("raise", "keep-later", "force"))
    assert is_whole(kept.state) and is_whole(forced.state)
    assert later.content in [inode.content for inode in kept.state.values() if isinstance(inode, File)]
    assert bool(strict.conflicts) == bool(kept.conflicts) == bool(forced.conflicts)
    assert strict.state == (current if strict.conflicts else kept.state)
    assert strict.conflicts or forced.state == kept.state


def parts_are_chained_and_each_is_undone_alone(change):
    parts = planner.split(change)
    states = [change.before, *(part.after for part in parts)]
    assert [part.before for part in parts] == states[:-1] and dict(states[-1]) == dict(change.after)
    assert sorted(path for part in parts for path in part.paths) == change.paths
    for part in parts:
        outcome = undo(part, change.after)
        assert not outcome.conflicts and set(outcome.state.differing(change.after)) <= set(part.paths)
