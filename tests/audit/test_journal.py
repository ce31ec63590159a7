import json

from audit.logs import AFTER, BEFORE, judged

from evoundo.audit.readers.sources import find_sources
from evoundo.audit.record import AuditResult
from evoundo.audit.reports.documents import as_junit
from evoundo.audit.reports.report import AuditReport, fails


def test_a_journal_keeps_its_verdicts_and_says_what_blocks_each_undo(harness):
    guard = harness.guard(BEFORE)
    first = guard.propose(after=AFTER, message="five")
    harness.write({"config.yaml": "retries: 8\ntimeout: 30\n"})
    refused = guard.propose(run=f"touch {harness.outside}/x; echo 1 > a", message="refused")
    forced = guard.approve(guard.propose(run=f"touch {harness.outside}/x; echo 1 > b", message="forced").id, force=True)
    outside = guard.log()[1].id
    (source,) = find_sources([harness.root])
    found = {record.id: judged(record) for record in source.read()}
    assert {id: (r.verdict.decision, r.verdict.recoverability, r.verdict.later) for id, r in found.items()} == {
        first.id: ("accepted", "recoverable", "conflict"),
        outside: ("accepted", "recoverable", "clean"),
        refused.id: ("rejected", "irreversible", None),
        forced.id: ("accepted", "irreversible", "clean"),
    }
    assert [conflict.by for conflict in found[first.id].conflicts] == [outside]
    assert "+retries: 8" in found[outside].diff and found[outside].verdict.states.passed == 6


def test_a_live_harness_is_reported_without_an_audit_and_is_not_changed(harness):
    guard = harness.guard(BEFORE | {".env": "DB=hunter2hunter2\n"})
    id = guard.propose(after=AFTER | {"notes.md": "Use hunter2hunter2\n"}, message="five").id
    tree, page = harness.tree(), harness.cli("report", "--format", "html").stdout
    assert id in page and "five" in page and "hunter2" not in page
    assert harness.cli("audit").returncode == 0 and harness.tree() == tree and len(guard.log()) == 1
    harness.write({"new.md": "text\n"})
    counts = [
        json.loads(harness.cli("report", "--json", *live).stdout)["totals"]["records"] for live in ([], ["--live"])
    ]
    assert counts == [1, 2]


def test_only_what_landed_fails_a_gate_and_an_undone_entry_is_not_blocked(harness):
    guard = harness.guard(BEFORE)
    first = guard.propose(after=AFTER, message="five")
    refused = guard.propose(run=f"touch {harness.outside}/x; echo 1 > a")
    undo = guard.undo(first.id)
    gate = harness.cli("audit", "--json", "--states", "2", "--fail-on", "irreversible", "--fail-on", "blocked")
    rows = {row["id"]: row for row in map(json.loads, gate.stdout.splitlines())}
    assert gate.returncode == 0 and "kept 1 of them out" in gate.stderr
    assert (rows[first.id]["undone_by"], rows[first.id].get("later")) == (undo.id, None)
    assert (rows[refused.id]["applied"], rows[refused.id]["recoverability"]) == (False, "irreversible")
    assert fails(AuditResult.from_json(rows[refused.id]), ["rejected"])
    report = AuditReport([AuditResult.from_json(row) for row in rows.values()])
    assert [group.cause for group in report.groups] == [
        "",
        "already undone",
        "wrote outside the harness; never applied",
    ]
    assert 'failures="0"' in as_junit(report)
