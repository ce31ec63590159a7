import pytest
from redis_server.keyspace import Keyspace


@pytest.fixture
def keys(redis):
    return Keyspace(redis)
