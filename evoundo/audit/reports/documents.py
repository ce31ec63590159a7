"""A whole report as a file: every record is in it, with its id and its message."""

from __future__ import annotations

import json
import re
from xml.etree import ElementTree

from evoundo.audit.database import QueryRows
from evoundo.audit.record import AuditResult
from evoundo.audit.reports import page, tables
from evoundo.audit.reports.report import AuditReport, explanation, main_finding, status
from evoundo.model.verdict import STRANDING

_EXPLANATION = ("why", "when", "expected", "actual", "fix")
_NOT_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def as_json(report: AuditReport) -> str:
    groups = [
        {"status": group.status, "cause": group.cause, "ids": [result.verdict.id for result in group.results]}
        for group in report.groups
    ]
    verdicts = [result.to_json() for result in report.results]
    return (
        json.dumps({"totals": report.totals.to_json(), "notes": report.notes, "groups": groups, "verdicts": verdicts})
        + "\n"
    )


def as_csv(report: AuditReport) -> str:
    own = ("id", "message", "decision", "recoverability", "later", "supplied_undo")
    rows = []
    for result in report.results:
        verdict, finding, why = result.verdict, main_finding(result.verdict), explanation(result)
        rows.append(
            (
                *(getattr(verdict, name) for name in own),
                verdict.states.tried,
                verdict.states.passed,
                "\n".join(effect.address for effect in verdict.effects),
                *((finding.kind, finding.evidence) if finding else (None, None)),
                *map(why.get, _EXPLANATION),
                result.source,
                result.origin,
                "\n".join(one.message for one in verdict.findings if one.kind == STRANDING) or None,
            )
        )
    columns = [*own, "tried", "passed", "effects", "kind", "evidence", *_EXPLANATION, "source", "origin", "stranding"]
    return tables.as_csv(QueryRows(columns, rows))


def as_markdown(report: AuditReport) -> str:
    sources = [f"Source: {tables.markdown_text(source)}" for source in report.sources]
    parts = [
        "# EvoUndo audit\n",
        *(f"{text}\n" for text in (" ".join(report.totals.sentences()), *report.notes, *sources)),
    ]
    for group in report.groups:
        explained = [explanation(result) for result in group.results]
        columns = [name for name in (*_EXPLANATION, "data") if any(name in why for why in explained)]
        rows = [
            (result.verdict.id, result.verdict.message, *map(why.get, columns))
            for result, why in zip(group.results, explained, strict=True)
        ]
        heading = f"## {tables.markdown_text(group.heading)} ({len(rows):,})\n"
        parts += [heading, tables.as_markdown(QueryRows(["id", "message", *columns], rows))]
    return "\n".join(parts)


def as_junit(report: AuditReport) -> str:
    """A suite for each log. A change that the guard would accept passes; one unknown or never applied is skipped."""
    root = ElementTree.Element("testsuites", name="evoundo audit")
    suites = {source: ElementTree.SubElement(root, "testsuite", name=source) for source in report.sources}
    for result in report.results:
        _add_case(suites[result.source], result)
    for element in (root, *suites.values()):
        for name, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            element.set(name, str(sum(1 for _ in element.iter(tag))))
    ElementTree.indent(root)
    text = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _add_case(suite: ElementTree.Element, result: AuditResult) -> None:
    verdict, why = result.verdict, explanation(result)
    name = f"{verdict.id} {verdict.message}".rstrip()
    case = ElementTree.SubElement(suite, "testcase", name=name, classname=result.source.rpartition("/")[2])
    details = "\n".join(f"{name}: {text}" for name, text in why.items())
    if not result.applied:
        ElementTree.SubElement(case, "skipped", message="never applied").text = details
    elif verdict.recoverability == "unknown":
        ElementTree.SubElement(case, "skipped", message=why.get("why", "unknown")).text = details
    elif verdict.recoverability == "irreversible" or verdict.decision != "accepted":
        ElementTree.SubElement(case, "failure", type=status(verdict), message=why.get("why", "")).text = details
    elif details:
        ElementTree.SubElement(case, "system-out").text = f"{status(verdict)}\n{details}"


FORMATS = {"json": as_json, "csv": as_csv, "markdown": as_markdown, "junit": as_junit, "html": page.render}
