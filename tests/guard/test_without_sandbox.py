import json

import pytest
from driver import FEW_STATES, probe

PATCH = "--- a/a.md\n+++ b/a.md\n@@ -1 +1 @@\n-one\n+two\n"


@pytest.fixture
def lose_sandbox(monkeypatch, tmp_path):
    def lose():
        monkeypatch.setenv("EVOUNDO_BACKEND", "docker")
        monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")

    return lose


def test_files_are_still_proposed_and_audited_and_a_command_is_refused(harness, lose_sandbox):
    lose_sandbox()
    guard = harness.guard({"a.md": "one\n"})
    verdicts = [guard.propose(patch=PATCH), guard.propose(after={"b.md": "b\n"})]
    assert [verdict.decision for verdict in verdicts] == ["accepted"] * 2
    for command in ("propose", "wrap"):
        refused = harness.cli(command, "--", "touch c.md")
        assert refused.returncode == 3 and "It needs a running Docker engine" in refused.stderr
    assert set(harness.tree()) == {"a.md", "b.md"}
    (log := harness.outside / "log.jsonl").write_text(
        json.dumps({"id": "r", "before": {"a.md": "one\n"}, "patch": PATCH})
    )
    audited = harness.cli("audit", "--json", "--jobs", "1", "--db", harness.outside / "audit.duckdb", log)
    assert json.loads(audited.stdout)["recoverability"] == "recoverable"


def test_an_undo_goes_on_without_its_checks_and_says_so(harness, lose_sandbox):
    guard = harness.guard({"a.md": "one\n"}, FEW_STATES + probe("true"))
    id = guard.propose(patch=PATCH).id
    lose_sandbox()
    assert "was not run, since no sandbox" in guard.undo(id).warnings[0] and harness.read("a.md") == "one\n"
    unchecked = guard.propose(patch=PATCH)
    assert unchecked.decision == "accepted" and "was not run, since no sandbox" in unchecked.not_checked[-1]
    assert harness.read("a.md") == "two\n"
