import csv
import io
import json
import os
import pty
import re
import shlex
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from audit.logs import audit, edit, write_log
from audit.samples import HOSTILE, RESULTS, result
from click.testing import CliRunner
from driver import EVOUNDO
from markdown_it import MarkdownIt

from evoundo.audit.database import QueryRows
from evoundo.audit.reports import documents, screen, tables
from evoundo.audit.reports.report import STATUSES, AuditReport, Filter, compare, with_ids
from evoundo.cli.commands.audit import STATUS
from evoundo.cli.main import cli
from evoundo.model.change import Obstacle
from evoundo.model.errors import InputError
from evoundo.model.verdict import Finding

REPORT = AuditReport(RESULTS)


def on_screen(report, rows=None, columns=None):
    return ["".join(text for text, _ in line) for line in screen.render(report, rows, columns)]


@pytest.mark.parametrize("form", ["text", *documents.FORMATS])
def test_every_format_shows_each_id_and_message_and_copes_with_none(form):
    render = documents.FORMATS.get(form, lambda report: "\n".join(on_screen(report, 38, 120)))
    text = render(REPORT)
    for verdict in (one.verdict for one in RESULTS):
        assert verdict.id in text and verdict.message.partition(" <")[0] in text
    assert render(AuditReport([]))


def test_the_text_leads_from_totals_to_causes_with_counterexample_and_fix():
    text = on_screen(REPORT)
    assert text[1] == "6 changes: 3 recoverable, 2 irreversible, 1 unknown."
    assert [line for line in text[4:] if line[:1].isalpha()] == [
        "Irreversible: reached for the network (1)",
        "Irreversible: the undo does not restore the harness (drift before) (1)",
        "Blocked by later edits (1)",
        "Unknown: evidence is missing (1)",
        "Recoverable, but not accepted: touches a protected address (1)",
        "Recoverable, with nothing in the way (1)",
    ]
    at = text.index("  wrong  hard-coded undo  (line 1)")
    assert text[at + 1 : at + 5] == [
        "    config.yaml#/retries: The undo wrote a fixed value.",
        "    when: retries is 7",
        "    expected: 7, but got 3",
        "    fix: Save the old value.",
    ]


@pytest.mark.parametrize(("rows", "columns"), [(10, 40), (22, 80), (60, 200)])
def test_the_text_fits_the_screen(rows, columns):
    wide = result("wide", "日本語" * 80, "irreversible", Finding("process", "a/" * 200, "x" * 500))
    text = on_screen(AuditReport([wide, *RESULTS * 100]), rows, columns)
    assert rows - 2 <= len(text) <= rows and not any("\n" in line for line in text)
    assert max(len(line) + len(re.findall("[日本語]", line)) for line in text) <= columns
    assert any(line.startswith("Irreversible") for line in text)


def test_a_long_address_makes_room_for_the_reason():
    place = "plugins/" * 12 + "SKILL.md#" + "Heading/" * 12 + "L7"
    text = on_screen(AuditReport([result("a", "", conflicts=(Obstacle(place, "was removed"),))]), 22, 80)
    assert any(re.fullmatch(r" +…SKILL.md#Head.*….*/L7 was removed", line) for line in text)


def test_csv_cells_are_never_formulas():
    risky = ["=1", "+1", "-1", "@a", "\t=1", "  =1", "a;=1"]
    rows = list(csv.reader(io.StringIO(tables.as_csv(QueryRows(["=name"], [(text,) for text in [*risky, -1]])))))
    assert [cell for (cell,) in rows] == ["'=name", *(f"'{text}" for text in risky[:-1]), "a;=1", "-1"]
    row = list(csv.DictReader(io.StringIO(documents.as_csv(REPORT))))[1]
    assert (row["id"], row["message"], row["kind"], row["fix"]) == ("escapes", f"'{HOSTILE}", "network", "Stay in.")


def test_markdown_shows_text_as_text():
    message = r"<b>x</b> | *a* _b_ `c` [d](e) ![f](g) ~~h~~ &amp; \| snake_case"
    tokens = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .parse(documents.as_markdown(AuditReport([result("a", message)])))
    )
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text"} and message in [child.content for child in inline]


def test_junit_is_well_formed_and_counts_failures():
    root = ElementTree.fromstring(documents.as_junit(REPORT))
    assert [root.get(name) for name in ("tests", "failures", "skipped")] == ["6", "3", "1"]
    cases = {case.get("name").split()[0]: case for case in root.iter("testcase")}
    assert "<script>" in cases["escapes"].get("name") and "when: retries is 7" in cases["wrong"].find("failure").text
    assert len(cases["fine"]) == 0


@pytest.mark.parametrize(
    ("only", "ids"),
    [
        (Filter(statuses=["unknown", "blocked"]), ["overwritten", "blind"]),
        (Filter(kinds=["not-restored"], words=["HARD"]), ["wrong"]),
        (Filter(addresses=["skills/*", "checks"]), ["fine", "guarded"]),
    ],
)
def test_filters(only, ids):
    report = AuditReport(RESULTS, only)
    assert [one.verdict.id for one in report.results] == ids
    assert report.notes == [f"The filters leave out {6 - len(ids)} changes."]
    assert list(STATUS.choices) == list(STATUSES)


def test_an_id_may_be_shortened():
    assert [one.verdict.id for one in with_ids([*RESULTS, result("fine2", "")], ["fine", "over"])] == [
        "fine",
        "overwritten",
    ]
    with pytest.raises(InputError, match="'nope'"):
        with_ids(RESULTS, ["nope"])


def test_two_runs_are_compared_by_id():
    mended = replace(RESULTS[2], verdict=replace(RESULTS[0].verdict, id="wrong"))
    table = compare(RESULTS[:4], [RESULTS[0], RESULTS[0], mended, RESULTS[3]], Filter())
    assert [(id, was, now) for id, _, was, now, _ in table.rows] == [
        ("escapes", "irreversible", "absent"),
        ("wrong", "irreversible", "recoverable"),
        ("fine", "absent", "recoverable"),
    ]


def test_the_command_reports_compares_and_queries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "evoundo-audit.duckdb"
    for now in ("retries: 5\n", "retries: 8\n"):
        audit(file, write_log(tmp_path / "log", [edit("abc", message=HOSTILE, later={"config.yaml": now})]))

    def report(*args, status=0):
        done = CliRunner().invoke(cli, ["report", *map(str, args)])
        assert done.exit_code == status and "\x1b" not in done.stdout, done.stderr
        return done.stdout

    assert "Blocked by later edits (1)" in report() and "Blocked" not in report("--run", 1)
    assert "+retries: 5" in report("ab") and "\\x1b[2J" in report("--format", "csv")
    assert json.loads(report("--compare", 1, 2, "--json"))["rows"][0]["now"] == "recoverable, blocked"
    assert report("--sql", "SELECT id, later FROM verdicts") == "id   later\nabc  conflict\n"
    assert len(report("--runs").splitlines()) == 3
    assert report("-o", "page.html") == "" and (tmp_path / "page.html").read_text().startswith("<!doctype html>")
    for mistake in (["--run", 9], ["--runs", "--format", "junit"], ["--runs", "--sql", "x"], ["-o", file], ["--live"]):
        report(*mistake, status=2)


def test_a_wrong_undo_is_listed_apart_and_its_counterexample_can_be_replayed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    undo = "printf 'retries: 3\\ntimeout: 30\\n' > config.yaml"
    (found,) = audit(tmp_path / "evoundo-audit.duckdb", write_log(tmp_path / "log", [edit("a b", undo=undo)]))
    assert [group.status for group in AuditReport([found]).groups] == ["wrong-undo"]
    flags = shlex.split(re.search("add (--replay .*)", CliRunner().invoke(cli, ["report", "a"]).stdout)[1])
    again = json.loads(CliRunner().invoke(cli, ["audit", "log", "--json", *flags]).stdout)
    assert again["findings"][0]["drift"] == found.verdict.findings[0].drift is not None
    assert again["states"]["tried"] == 1


def test_a_terminal_gets_a_progress_bar_with_the_total(tmp_path):
    log = write_log(tmp_path / "log", [{"id": n, "run": "true"} for n in range(3)])
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    subprocess.run([*EVOUNDO, "audit", log], stdout=theirs, stderr=theirs, cwd=tmp_path, env=environment, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "Auditing" in shown and "0/3" in shown
