import os

import pytest
from sandboxes import Bench

from evoundo.sandbox import overlay


@pytest.fixture(params=["namespaces", "copy", "docker"])
def backend(request, monkeypatch):
    monkeypatch.delenv("EVOUNDO_BACKEND", raising=False)
    if request.param.endswith("large"):  # a large harness gets no snapshot
        monkeypatch.setattr(overlay, "SMALL_HARNESS", 0)
    if request.param == "docker" and not os.environ.get("EVOUNDO_TEST_IMAGE"):
        pytest.skip(
            "needs a Docker engine: set EVOUNDO_TEST_IMAGE to an image that has Python, or see .ci/docker-engine"
        )
    return request.param.partition(",")[0]


@pytest.fixture
def bench(backend, home_folder):
    with Bench(home_folder, backend) as bench:
        yield bench
