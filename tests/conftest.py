import os
import shutil
import tempfile
from pathlib import Path

import pytest
from driver import Harness
from hypothesis import HealthCheck, settings

pytest_plugins = ["servers"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_default_engine(monkeypatch, tmp_path_factory):
    """`doctor` and the `auto` backend reach for Docker, and no test may touch the machine's own engine."""
    if not os.environ.get("EVOUNDO_TEST_IMAGE"):
        monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path_factory.getbasetemp()}/no-engine")


@pytest.fixture(autouse=True, scope="session")
def shared_state_home(tmp_path_factory):
    """For the harnesses of fixtures that outlive one test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def state_home(monkeypatch, tmp_path_factory):
    """Mirrors go here, and never to the state folder of whoever runs the tests."""
    folder = Path(tempfile.mkdtemp(prefix="state-", dir=tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def home_folder():
    """A folder outside /tmp, where a sandbox treats a write as scratch."""
    folder = Path(tempfile.mkdtemp(prefix="evoundo-test-", dir=Path.home()))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def harness(home_folder):
    return Harness(home_folder)


@pytest.fixture
def own_home(harness, monkeypatch):
    """The hook reads the settings in the user's home, and Codex's installer writes there."""
    monkeypatch.setenv("HOME", str(harness.outside))
    for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not os.environ.get("EVOUNDO_LONG_TESTS"):
        pytest.skip("takes long: set EVOUNDO_LONG_TESTS=1")


def fail_if_skipped(report):
    """A user's machine may lack Docker, a browser or an extra. The project's CI installs them all."""
    if report.skipped and os.environ.get("EVOUNDO_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped is not passed: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))
