import os
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest
from agents.day import offline_day


@pytest.fixture
def new_day(home_folder):
    """Gives a function from an agent's class to its `Day`, on a machine on which nothing is guarded yet."""
    if not (agents := os.environ.get("EVOUNDO_TEST_AGENTS")):
        pytest.skip("needs $EVOUNDO_TEST_AGENTS, a folder that .ci/install-agents has filled")

    def new_day(agent_class):
        if agent_class.actor == "hermes" and not find_spec("hermes_cli"):
            pytest.skip("needs the extra `hermes`")
        return stack.enter_context(offline_day(agent_class, home_folder, Path(agents).absolute()))

    with ExitStack() as stack:
        yield new_day
