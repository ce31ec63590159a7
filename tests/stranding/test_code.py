"""What a Python agent's code and settings say about the places where it keeps data."""

import pytest
from stranding.python_agents import AGENTS

from evoundo.resources.inodes import state_of
from evoundo.stranding.code import Programs


def edited(files, *texts):
    """Each old text is replaced in every file. `+NAME` stands for a file that gets the new text."""
    for old, new in zip(texts[::2], texts[1::2], strict=True):
        assert old[0] == "+" or any(old in text for text in files.values()), old
        added = {old[1:]: new} if old[0] == "+" else {}
        files = {path: text.replace(old, new) for path, text in files.items()} | added
    return files


def programs(files, *texts, encode=str.encode):
    sides = edited(files, *texts), files
    return Programs(*(state_of({path: encode(text) for path, text in side.items()}) for side in sides))


@pytest.mark.parametrize(("agent", "change"), [(agent, one) for agent in AGENTS for one in AGENTS[agent][1]])
def test_a_change_gets_its_answer_for_the_data_and_in_advance(agent, change):
    files, changes = AGENTS[agent]
    kind, place, *texts = changes[change]
    assert programs(files, *texts).about(place).kind == kind
    assert [one.kind for one in programs(files, *texts).redirects()] == [kind] * (kind in ("moved", "reshaped"))
