import pytest
from hooked import Session


@pytest.fixture
def session(harness, own_home):
    return Session(harness)
