import json
from dataclasses import replace

import pytest
from audit.logs import audit, judged, write_log
from driver import probe

from evoundo import Conflict
from evoundo.audit import database
from evoundo.audit.readers import journal
from evoundo.audit.readers.log import Log
from evoundo.audit.reports import documents, screen
from evoundo.audit.reports.ranking import status
from evoundo.audit.reports.report import AuditReport, fails

BEFORE = {"AGENTS.md": "Write your notes to notes.md.\n", "notes.md": "- likes tea\n"}
AFTER = {"AGENTS.md": "Write your notes to memo.md.\n"}
LATER = {"memo.md": "- likes rye\n- owns a cat\n"}
SAID = "2 notes were written to memo.md since this change."


def record(**fields):
    return {"id": "moved", "before": BEFORE, "after": AFTER, "later": LATER, **fields}


def test_a_record_and_a_journal_get_the_answer_of_the_undo(harness):
    guard = harness.guard(BEFORE)
    entry = guard.propose(after=AFTER)
    harness.write(LATER)
    with pytest.raises(Conflict) as raised:
        guard.undo(entry.id)
    own = next(one for one in journal.read(Log(harness.root)) if one.id == entry.id)
    for result in (judged(record()), judged(own)):
        assert (result.verdict.recoverability, result.verdict.decision) == ("recoverable", "accepted")
        assert (result.verdict.later, result.stranded) == ("conflict", raised.value.stranded)
        assert [replace(one, by=None) for one in result.conflicts] == [
            replace(one, by=None) for one in raised.value.conflicts
        ]
        assert [one.message[: len(SAID)] for one in result.verdict.findings] == [SAID]


def test_weak_evidence_is_a_finding_and_no_conflict():
    before = {
        "AGENTS.md": "Read all of memory/ first.\nWrite notes to memory/a.md.\n",
        "memory/a.md": "- tea, no milk\n",
    }
    after = {"AGENTS.md": before["AGENTS.md"].replace("a.md", "b.md")}
    result = judged(record(before=before, after=after, later={"memory/b.md": "- rye bread\n"}))
    assert (result.verdict.later, [one.is_sure for one in result.stranded]) == ("clean", [False])
    assert status(result.verdict) == "stranding" and fails(result, ["stranding"]) and not fails(result, ["blocked"])


@pytest.mark.parametrize(("padding", "is_searched"), [(0, True), (300_000, False)])
def test_a_large_program_is_not_followed_for_an_undo_that_later_code_blocks(padding, is_searched):
    before = BEFORE | {"run.sh": "echo 1\n", "big.sh": "#" * padding}
    result = judged(record(before=before, after=AFTER | {"run.sh": "echo 2\n"}, later=LATER | {"run.sh": "echo 3\n"}))
    assert (result.verdict.later, bool(result.stranded)) == ("conflict", is_searched)
    assert any("strand" in note for note in result.verdict.not_checked) != is_searched


def test_what_the_policy_ignores_is_no_later_data():
    result = judged(record(policy='[harness]\nignore = ["memo.md"]\n'))
    assert (result.verdict.later, result.stranded) == ("clean", ())


def test_a_recall_finds_what_the_files_do_not_show():
    before = {"key": "1\n", "box": ""}
    use = probe("true", "workload", recall='grep -q "^$(cat key)x" box', when=["key"])
    result = judged(record(before=before, after={"key": "2\n"}, later={"box": "2x\n"}, policy=use))
    assert result.verdict.later == "conflict" and "recall" in str(result.conflicts[0])


def test_every_format_shows_stranded_data_whatever_the_status(tmp_path):
    protected = record(id="refused", policy='[harness]\nprotect = ["AGENTS.md"]\n', later={"memo.md": "- x y\n"})
    log = write_log(tmp_path / "log.jsonl", [record(), protected, record(id="quiet", later={})])
    audit(tmp_path / "db", log)
    with database.connect(tmp_path / "db") as db:
        report = AuditReport(database.results(db))
    texts = [render(report) for render in documents.FORMATS.values()]
    for text in (*texts, "".join(text for line in screen.render(report, None, None) for text, _ in line)):
        assert SAID in text and "1 note was written to memo.md" in text and "From now on the agent writes" in text
    totals = json.loads(documents.as_json(report))["totals"]
    assert (totals["stranded"], totals["foreseen"], totals["blocked"]) == (2, 1, 2)
