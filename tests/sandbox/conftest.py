"""The conformance suite: each test here that takes `backend` or `bench` runs on every row of `sandbox/table.py`."""

import os
from functools import cache

import pytest
from sandboxes import Bench, traits

from evoundo.model.policy import SandboxSettings
from evoundo.sandbox import chosen, overlay_view
from evoundo.sandbox.table import BACKENDS


@cache
def why_not(name):
    if traits(name).own_machine:
        return None if chosen(SandboxSettings(name)) else f"this machine has no {name} backend: see `evoundo doctor`"
    if not os.environ.get("EVOUNDO_TEST_IMAGE"):
        return "needs an engine: set EVOUNDO_TEST_IMAGE to an image that has Python, or see .ci/docker-engine"
    return None


@pytest.fixture(params=list(BACKENDS))
def backend(request, monkeypatch):
    monkeypatch.delenv("EVOUNDO_BACKEND", raising=False)
    name, _, large = request.param.partition(",")
    if reason := why_not(name):
        pytest.skip(reason)
    if large:  # a large harness gets no snapshot
        monkeypatch.setattr(overlay_view, "SMALL_HARNESS", 0)
    return name


@pytest.fixture
def bench(backend, home_folder):
    with Bench(home_folder, backend) as bench:
        yield bench
