import csv
import html
import io
import json
import os
import pty
import re
import shlex
import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from audit.logs import audit, edit, write_log
from audit.samples import CALLS, HOSTILE, RESULTS, call, result
from click.testing import CliRunner
from driver import EVOUNDO
from markdown_it import MarkdownIt

from evoundo.audit.database import QueryRows
from evoundo.audit.record import Context, UnreadFile
from evoundo.audit.reports import documents, screen, tables
from evoundo.audit.reports.ranking import STATUSES
from evoundo.audit.reports.report import AuditReport, Filter, compare, with_ids
from evoundo.audit.reports.rows import happened, short_id
from evoundo.cli.commands.audit import STATUS
from evoundo.cli.main import cli
from evoundo.model.change import Effect, Obstacle
from evoundo.model.errors import InputError
from evoundo.model.verdict import Finding

REPORT = AuditReport(RESULTS)


def on_screen(report, rows=None, columns=None):
    return ["".join(text for text, _ in line) for line in screen.render(report, rows, columns)]


@pytest.mark.parametrize("form", ["text", *documents.FORMATS])
def test_every_format_shows_each_id_and_message_and_copes_with_none(form):
    render = documents.FORMATS.get(form, lambda report: "\n".join(on_screen(report)))
    text = render(REPORT)
    for verdict in (one.verdict for one in RESULTS):
        assert verdict.id in text and verdict.message.partition(" <")[0] in text
    assert render(AuditReport([]))


def test_the_text_leads_from_the_answer_to_causes_with_counterexample_and_fix():
    text = on_screen(REPORT)
    assert text[1] == "6 changes: 2 irreversible, 1 blocked, 2 recoverable, 1 unknown."
    assert [line for line in text[2:-2] if line[:1].isalpha()] == [
        "Reached outside the harness (1)",
        "Blocked by later edits (1)",
        "No undo restores the harness (1)",
        "Recoverable, but not accepted (1)",
        "Recoverable (1)",
        "Unknown (1)",
    ]
    at = text.index("  the undo does not restore the harness (drift before) (1)")
    assert [line.strip() for line in text[at + 1 : at + 8]] == [
        "Changed config.yaml",
        "changes.jsonl line 1, id wrong",
        "hard-coded undo",
        "config.yaml#/retries: The undo wrote a fixed value.",
        "when: retries is 7",
        "expected: 7, but got 3",
        "fix: Save the old value.",
    ]
    assert all(one.verdict.id in "".join(on_screen(REPORT, 38, 120)) for one in RESULTS)


KEPT = replace(CALLS[-3], verdict=replace(RESULTS[0].verdict, effects=CALLS[-3].verdict.effects))
DOUBTED = call("a", "missing-evidence", "skills/notes")
DOUBTED = replace(DOUBTED, verdict=replace(DOUBTED.verdict, effects=KEPT.verdict.effects))
UNREAD = [UnreadFile("/logs/other.jsonl", "of an unknown kind", True), UnreadFile("/logs/a.png", "an image", False)]


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_lost_work_comes_first_and_unknowns_and_logs_last(form):
    report = AuditReport(CALLS, unread=UNREAD, database="my audit.duckdb")
    text = "\n".join(on_screen(report)) if form == "text" else html.unescape(documents.FORMATS[form](report))
    order = [
        "2 changes lost work and 201 wrote to other machines.",
        "1 possible log was not read",
        "evoundo salvage --db 'my audit.duckdb' -o salvaged",
        "Deleted skills/notes",
        "2026-03-04 12:30 UTC",
        "hermes session 90cb84c2",
        "--id AjvZBh7q",
        "Overwrote SOUL.md",
        "git push",
        "telegram",
        "Deleted dist",
        "ran the tests",
        "used an unknown tool",
        "of an unknown kind",
        "/logs/other.jsonl",
        "/logs/a.png",
    ]
    assert sorted(order, key=text.index) == order and text.rindex("/logs/session.jsonl") > text.index("a.png")


def test_one_screen_has_the_loss_and_each_group_however_many_pushes_there_are():
    text = on_screen(AuditReport(CALLS, unread=UNREAD[:1], database="/long" * 30), 36, 80)
    for line in ("  Deleted skills/notes", "  git push (200, in 1 session, from 2026-03-01 to 2026-03-28)"):
        assert line in text
    assert f"  evoundo salvage --db {'/long' * 30} -o salvaged" in text and "    /logs/other.jsonl" in text
    assert len(text) <= 36 and any("used an unknown tool (1" in line for line in text)


def test_a_small_screen_names_more_losses_before_it_explains_them():
    losses = [call(f"a{n}", "not-restored", f"note{n}", 28) for n in range(9)]
    text = on_screen(AuditReport([*losses, *CALLS]), 22, 80)
    assert sum(line.startswith(("  Deleted", "  Overwrote")) for line in text) >= 3 and len(text) <= 22
    assert text.index("  Deleted skills/notes") < text.index("  Overwrote SOUL.md") < text.index("  Deleted note0")


def test_the_summary_of_an_audit_names_the_gravest_once_each():
    text = ["".join(text for text, _ in line) for line in screen.summary(AuditReport(CALLS, unread=UNREAD), None)]
    assert [line.strip() for line in text[1:11] if not line.startswith("    ")] == [
        *("Lost work:", "Deleted skills/notes", "Overwrote SOUL.md"),
        *("Written to other machines:", "call git push", "call telegram"),
    ]
    assert text[3] == "    2026-03-04 12:30 UTC, hermes session 90cb84c2, id AjvZBh7q"
    assert "    /logs/a.png" in text and text[-1] == "  evoundo salvage -o salvaged"


@pytest.mark.parametrize(
    ("report", "answer"),
    [
        (AuditReport([]), "No change was found."),
        (AuditReport([], unread=UNREAD), "No change was found, but 1 possible log was not read."),
        (AuditReport(RESULTS[:1], unfinished=[1]), "No loss was found, but the audit is not finished."),
        (AuditReport(RESULTS[4:]), "No loss was found, but 1 change could not be judged."),
        (AuditReport(RESULTS, ids=["fine"]), "No loss was found with these filters."),
        (
            AuditReport(CALLS[229:231]),
            "Only build output or scratch files were found lost, but 1 change could not be judged.",
        ),
        (AuditReport([KEPT, CALLS[0]]), "1 change deleted what can be got back and 1 wrote to other machines."),
        (AuditReport([DOUBTED]), "1 change deleted what may be lost."),
        (AuditReport(RESULTS[3:]), "1 change cannot be undone now because of later edits."),
    ],
)
def test_good_news_comes_with_what_was_not_looked_at(report, answer):
    assert report.answer == answer


def test_a_row_says_what_happened_to_whole_files():
    def doing(one, **fields):
        return replace(one, verdict=replace(one.verdict, **fields))

    effects = Effect("a.md#Old", "deleted"), Effect("b", "created"), Effect("c", "deleted")
    assert happened(doing(RESULTS[0], effects=effects)) == "Deleted c; changed a.md; created b"
    assert happened(call("a", "not-restored", "git clean", change=None)) == "Discarded data with git clean"
    effects = tuple(Effect(f"/srv/a/{name}", "deleted") for name in ("b", "c/d", "e", "f"))
    assert happened(doing(RESULTS[0], effects=effects)) == "Deleted b, c/d, e and 1 more in /srv/a"
    loss = call("a", "not-restored", "notes")
    both = doing(loss, findings=(*CALLS[0].verdict.findings, *loss.verdict.findings))
    assert happened(both) == "Deleted notes" and AuditReport([both]).answer == "1 change lost work."


def test_a_loss_of_many_files_names_each_below_its_title():
    findings = tuple(call("a", "not-restored", name).verdict.findings[0] for name in "bcde")
    report = AuditReport([replace(CALLS[-3], verdict=replace(CALLS[-3].verdict, findings=findings))])
    assert "Lost: b, c, d, e" in documents.as_markdown(report) and "    lost: b, c, d, e" in on_screen(report)


def test_formats_for_programs_gain_their_new_fields_at_the_end():
    report = AuditReport(CALLS[-3:], unread=UNREAD)
    data, row = json.loads(documents.as_json(report)), next(csv.DictReader(io.StringIO(documents.as_csv(report))))
    assert list(data)[4:] == ["answer", "unread"] and data["unread"][0]["path"] == "/logs/other.jsonl"
    assert list(row)[-8:-5] == ["stranding", "time", "session"]
    assert (row["section"], row["happened"]) == ("lost", "Deleted skills/notes")
    root = ElementTree.fromstring(documents.as_junit(report))
    assert root[-1][0].get("name") == "/logs/other.jsonl" and "\ntime: 2026-03-04" in root[0][0][0].text


@pytest.mark.parametrize(("rows", "columns"), [(10, 40), (22, 80), (60, 200)])
def test_the_text_fits_the_screen(rows, columns):
    wide = result("wide", "日本語" * 80, "irreversible", Finding("process", "a/" * 200, "x" * 500))
    text = on_screen(AuditReport([wide, *RESULTS * 100]), rows, columns)
    assert rows - 2 <= len(text) <= rows and not any("\n" in line for line in text)
    assert max(len(line) + len(re.findall("[日本語]", line)) for line in text) <= columns
    assert any(line.startswith("Reached outside") for line in text)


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
    assert {child.type for child in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert f"Message: {message}" in [child.content for child in inline]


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
    short = {"toolu_01NYpAsTqyndGf6LAjvZBh7q": "AjvZBh7q", "5f" * 20: "5f" * 6, "raise-the-limit-of-2026": None}
    short |= {
        "tooluse_65uCk0wKTsa_WETr_UQj_Qab": "r_UQj_Qab",
        "019acae2-56c7-73c2-a045-02820622bdaa.jsonl:7": "0622bdaa.jsonl:7",
    }
    short["tooluse_dO-z1-rrTB-Bk_1Tkyp8vg"] = "1Tkyp8vg"
    short["signed_" + "aB3-" * 5000 + "x7Qe9LmP"] = "x7Qe9LmP"
    assert [short_id(id) for id in short] == [short[id] or id for id in short]
    assert with_ids(list(short), [short_id(id) for id in short], str) == list(short)
    assert with_ids(["fine", "fine2", "overwritten"], ["fine", "over"], str) == ["fine", "overwritten"]
    with pytest.raises(InputError, match="'nope'"):
        with_ids(["fine"], ["nope"], str)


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


def test_a_row_names_its_folder_and_since_keeps_what_has_no_time():
    one = RESULTS[0]
    contexts = [
        Context("2026-01-01T00:00:00+00:00"),
        Context("2026-03-01T00:00:00+00:00", folder="C:\\a\\shop\\"),
        Context(),
    ]
    report = AuditReport([replace(one, context=c) for c in contexts], Filter(since=datetime(2026, 2, 1, tzinfo=UTC)))
    assert [found.context for found in report.results] == contexts[1:]
    assert any("2026-03-01 00:00 UTC, in shop" in line for line in on_screen(report))
