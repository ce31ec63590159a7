"""Builds the four moments of a change from files, and carries its later data."""

from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.state import Readable
from evoundo.model.stranded import Stranded
from evoundo.resources.inodes import state_of
from evoundo.stranding import Moments
from evoundo.stranding.carry import carry


def carried(before, change, since, *places):
    """`change` and `since` map a path to its new content, or to None. A place is an address, or it and its home."""
    after = before | change
    states = [
        state_of({path: data.encode() if isinstance(data, str) else data for path, data in files.items()})
        for files in (before, after, after | since)
    ]
    edit = Change(*states[:2])
    undone = planner.revert(planner.plan(edit), edit, states[2], "keep-later").state
    pairs = [(place, None) if isinstance(place, str) else place for place in places]
    return carry(Moments(*states, undone), [Stranded(at, 2, "record", "", home=home) for at, home in pairs])


def files_of(result):
    assert not result.refused, result.refused[0][1]
    return {path: inode.content.read() for path, inode in result.state.items() if isinstance(inode, Readable)}


def refusal(result):
    assert not result.done and not result.paths
    return result.refused[0][1]


def settings(**values):
    return {"settings.yaml": "".join(f"{key}: {value}\n" for key, value in values.items())}
