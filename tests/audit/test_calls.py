"""Calls that a new user gets wrong."""

import pytest
from audit.logs import audit, lines, write_log
from click.testing import CliRunner

from evoundo.audit.record import AuditResult
from evoundo.audit.reports.report import AuditReport, Filter
from evoundo.cli.commands import audit as audit_command
from evoundo.cli.commands import report
from evoundo.model.errors import InputError
from evoundo.model.verdict import Verdict

RECORDS = [{"id": "no-pre-image", "run": "rm a"}]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    audit(folder / "a.duckdb", write_log(folder / "log.json", RECORDS))
    return folder


def written_to(folder, name):
    return CliRunner().invoke(report.command, ["--db", str(folder / "a.duckdb"), "-o", str(folder / name)])


@pytest.mark.parametrize(
    ("name", "words"),
    [("log.json", "would overwrite"), ("a.parquet", "--parquet"), ("a.pdf", "--format"), ("d/a.md", "no such folder")],
)
def test_an_output_that_would_be_wrong_is_refused(audited, name, words):
    reply = written_to(audited, name)
    assert reply.exit_code == 2 and words in reply.output
    assert (audited / "log.json").read_text() == lines(RECORDS)


def test_htm_is_html(audited):
    assert written_to(audited, "a.htm").exit_code == 0 and "<html" in (audited / "a.htm").read_text()


def test_a_misspelt_kind_does_not_give_an_empty_report():
    results = [AuditResult(Verdict("a", "accepted", "recoverable"), "line 1")]
    assert AuditReport(results, Filter(kinds=["network"])).results == []
    with pytest.raises(InputError, match="Did you mean 'network'"):
        AuditReport(results, Filter(kinds=["netwrk"]))


def test_a_gate_that_passes_says_what_it_could_not_judge(audited):
    call = [str(audited / "log.json"), "--db", str(audited / "b.duckdb"), "-j1", "--fail-on", "irreversible"]
    reply = CliRunner().invoke(audit_command.command, call)
    assert reply.exit_code == 0 and "1 unknown change may be irreversible" in reply.output
