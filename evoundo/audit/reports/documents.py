"""A whole report as a file: every record is in it, with its id and its message."""

from __future__ import annotations

import json
import re
import textwrap
from dataclasses import asdict
from xml.etree import ElementTree

from evoundo.audit.database import QueryRows
from evoundo.audit.record import AuditResult
from evoundo.audit.reports import page, tables
from evoundo.audit.reports.ranking import cause, main_finding, section, status
from evoundo.audit.reports.report import AuditReport
from evoundo.audit.reports.rows import details, explanation, happened, short_id, whereabouts
from evoundo.audit.reports.tables import markdown_code, markdown_text
from evoundo.model.verdict import STRANDING

_EXPLANATION = ("why", "when", "expected", "actual", "fix")
_CIRCUMSTANCES = ("time", "session", "actor", "section", "cause", "happened", "salvage")
_OF_A_CASE = ("time", "session", "actor", "salvage")
_NOT_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def as_json(report: AuditReport) -> str:
    groups = [
        {"status": one.status, "cause": one.cause, "ids": [r.verdict.id for r in one.results], "section": one.section}
        for one in report.groups
    ]
    data = {
        "totals": report.totals.to_json(),
        "notes": report.notes,
        "groups": groups,
        "verdicts": [result.to_json() for result in report.results],
        "answer": report.answer,
        "unread": [asdict(file) for file in report.unread],
    }
    return json.dumps(data) + "\n"


def as_csv(report: AuditReport) -> str:
    own = ("id", "message", "decision", "recoverability", "later", "supplied_undo")
    rows = []
    for result in report.results:
        verdict, finding, why = result.verdict, main_finding(result), explanation(result)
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
                *(text or None for text in _circumstances(result).values()),
            )
        )
    columns = [*own, "tried", "passed", "effects", "kind", "evidence", *_EXPLANATION, "source", "origin", "stranding"]
    return tables.as_csv(QueryRows([*columns, *_CIRCUMSTANCES], rows))


def _circumstances(result: AuditResult) -> dict[str, str]:
    context = result.context
    who = context.time, context.session, context.actor
    values = *who, section(result), cause(result), happened(result), "\n".join(context.salvage)
    return dict(zip(_CIRCUMSTANCES, values, strict=True))


def as_markdown(report: AuditReport) -> str:
    """Lists, since a table is too wide for a phone. A section of several groups opens with their sizes."""
    parts = ["# EvoUndo audit", f"**{report.answer}**", report.totals.counts(), *report.notes]
    if command := report.salvage():
        parts += [report.totals.offer(), textwrap.indent(command, "    ")]
    for part in report.sections:
        parts.append(f"## {part.heading} ({part.size:,})")
        titles = [f"{markdown_text(group.cause)} ({len(group.results):,})" for group in part.groups]
        if len(part.groups) > 1 and part.groups[0].cause:
            sizes = (f"- {len(g.results):,} × {markdown_text(g.cause)} {g.extent}".rstrip() for g in part.groups)
            parts.append("\n".join(sizes))
        for title, group in zip(titles, part.groups, strict=True):
            parts += [f"### {title}"] * bool(group.cause)
            parts.append("\n".join(_markdown_row(report, result) for result in group.results))
    parts += [f"## Not read ({len(report.unread):,})"] * bool(report.unread)
    for reason, files in report.unread_by_reason.items():
        parts += [f"### {markdown_text(reason)}", "\n".join(f"- {markdown_code(file.path)}" for file in files)]
    if report.sources:
        parts += ["## Logs", *report.totals.remarks(), "\n".join(f"- {markdown_code(one)}" for one in report.sources)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _markdown_row(report: AuditReport, result: AuditResult) -> str:
    place = [*map(markdown_text, whereabouts(result)), f"id {markdown_code(short_id(result.verdict.id))}"]
    lines = [f"{name.capitalize()}: {markdown_text(text)}" for name, text in details(result).items()]
    lines += [f"Copy: {markdown_code(report.salvage(result))}"] * bool(result.context.salvage)
    return "\n  - ".join([f"- **{markdown_text(happened(result))}** ({', '.join(place)})", *lines])


def as_junit(report: AuditReport) -> str:
    """A suite for each log. A change that the guard would accept passes; one unknown or never applied is skipped."""
    root = ElementTree.Element("testsuites", name="evoundo audit")
    suites = {source: ElementTree.SubElement(root, "testsuite", name=source) for source in report.sources}
    for result in report.results:
        _add_case(suites[result.source], result)
    if unread := [file for file in report.unread if file.may_be_log]:
        suite = ElementTree.SubElement(root, "testsuite", name="not read")
        for file in unread:
            case = ElementTree.SubElement(suite, "testcase", name=file.path, classname="not read")
            ElementTree.SubElement(case, "skipped", message=file.reason)
    for element in (root, *root):
        for name, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            element.set(name, str(sum(1 for _ in element.iter(tag))))
    ElementTree.indent(root)
    text = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _add_case(suite: ElementTree.Element, result: AuditResult) -> None:
    verdict, why = result.verdict, explanation(result)
    name = f"{verdict.id} {verdict.message}".rstrip()
    case = ElementTree.SubElement(suite, "testcase", name=name, classname=result.source.rpartition("/")[2])
    why |= {name: text for name, text in _circumstances(result).items() if text and name in _OF_A_CASE}
    text = "\n".join(f"{name}: {text}" for name, text in why.items())
    if not result.applied:
        ElementTree.SubElement(case, "skipped", message="never applied").text = text
    elif verdict.recoverability == "unknown":
        ElementTree.SubElement(case, "skipped", message=why.get("why", "unknown")).text = text
    elif verdict.recoverability == "irreversible" or verdict.decision != "accepted":
        ElementTree.SubElement(case, "failure", type=status(verdict), message=why.get("why", "")).text = text
    elif text:
        ElementTree.SubElement(case, "system-out").text = f"{status(verdict)}\n{text}"


FORMATS = {"json": as_json, "csv": as_csv, "markdown": as_markdown, "junit": as_junit, "html": page.render}
