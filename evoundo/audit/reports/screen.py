"""The text report. It fits the screen: each section gets its heading, and the rest is dealt out while room lasts."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from itertools import accumulate, chain, groupby, islice
from typing import NamedTuple

from evoundo.audit.record import AuditResult
from evoundo.audit.reports.ranking import SECTIONS, main_finding
from evoundo.audit.reports.ranking import section as section_of
from evoundo.audit.reports.report import AuditReport, Group, Section
from evoundo.audit.reports.rows import happened, narrow, short_id, unrepeated, whereabouts
from evoundo.model.text import plural, shorten

Line = list[tuple[str, str]]  # pieces of text, each with its style

_COMMAND, _WHOLE = "cyan", "default"  # the styles of what is never cut, since it is there to be copied
_STYLES = {"irreversible": "bold red", "recoverable": "bold green"}
# How long a row of a section waits for room, against the cause of a group, which waits 0.5. The others wait 3.
_WAITS = {
    "lost": 0.15,
    "at-risk": 0.3,
    "deleted": 0.5,
    "escaped": 1,
    "blocked": 0.6,
    "no-undo": 1,
    "remote": 6,
    "unknown": 8,
    "recoverable": 10,
}
_BREAKS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+ *")
_FILES = 10  # how many a summary names
_MORE = "More: add an ID, --all, --only STATUS, --search TEXT or -o report.html"


class _Block(NamedTuple):
    """Lines that are shown together or not at all. Those that wait least are the first to get room."""

    wait: float
    lines: list[Line]
    is_row: bool = False
    is_detail: bool = False  # of the row before it


def render(report: AuditReport, rows: int | None, columns: int | None) -> list[Line]:
    """None is no limit."""
    top = _wrapped("", report.answer, columns, "bold", 4) + _wrapped("", report.totals.counts(), columns, most=3)
    top += [[(note, "yellow")] for note in report.notes] + _salvage(report)
    parts = [list(_blocks(report, section, rows, columns)) for section in report.sections]
    parts += [list(_unread(report))] if report.unread else []
    foot: list[Line] = [[(text, "dim")] for text in report.totals.remarks()]
    if rows is None:
        foot += [[(f"Log: {source}", "dim")] for source in report.sources]
    elif report.results or report.unread:
        foot.append([(_MORE, "dim")])
    # Blank lines between the sections are the first thing to go.
    gap: list[Line] = [[]] if rows is None or 6 * len(parts) <= rows - len(top) - len(foot) else []
    if rows is not None:
        foot = foot if gap else foot[-1:]
        parts = _dealt(parts, rows - len(top) - len(foot) - len(gap) * (len(parts) + 1))
    for section, part in zip(report.sections, parts, strict=False):
        if part:
            part[0].lines[0] += [(f" ({_share(section, part)})", ""), ("" if _rows(part) else _few_ids(section), "dim")]
    body = [line for part in parts if part for line in chain(gap, *(block.lines for block in part))]
    return [_fit(line, columns) for line in (*top, *body, *(gap if foot else []), *foot)]


def summary(report: AuditReport, columns: int | None) -> list[Line]:
    """What `audit` prints at its end. Of many unread files it names the possible logs, or in a terminal the first."""
    totals, unread = report.totals, report.unread
    lines = _wrapped("", report.answer, columns, "bold", 4)
    for name, results in groupby(totals.gravest, section_of):
        lines.append([(f"{SECTIONS[name].heading}:", "")])
        for result in results:
            lines.append([(f"  {narrow(happened(result)) if columns else happened(result)}", "")])
            lines.append([(f"    {_place(result)}", "dim")])
    lines += _wrapped("", totals.counts(), columns, most=3) + [[(text, "")] for text in totals.remarks()]
    lines += [[(f"Read in part: {log}, {problem}", _WHOLE)] for log, problem in islice(totals.damaged.items(), _FILES)]
    logs = sum(file.may_be_log for file in unread)
    room = len(unread) if len(unread) <= _FILES else min(logs, _FILES) if columns else logs
    for block in _unread(report) if unread else ():
        room -= block.is_row
        lines += [] if block.is_row and room < 0 else block.lines
    lines += [[("  `evoundo report --all` names them all.", "dim")]] * (room < 0)
    return [_fit(line, columns) for line in (*lines, *_salvage(report))]


def _salvage(report: AuditReport) -> list[Line]:
    return [[(report.totals.offer(), "")], [(f"  {report.salvage()}", _COMMAND)]] if report.salvage() else []


def _dealt(parts: list[list[_Block]], room: int) -> list[list[_Block]]:
    chosen, blocks = set(), list(chain.from_iterable(parts))
    for at, block in sorted(enumerate(blocks), key=lambda pair: pair[1].wait):
        if len(block.lines) <= room and (not block.is_detail or id(blocks[at - 1]) in chosen):
            chosen.add(id(block))
            room -= len(block.lines)
    return [[block for block in part if id(block) in chosen] for part in parts]


def _rows(blocks: list[_Block]) -> int:
    return sum(block.is_row for block in blocks)


def _share(section: Section, shown: list[_Block]) -> str:
    causes, rows = sum(not (one.is_row or one.is_detail) for one in shown[1:]), _rows(shown)
    if 0 < causes < (groups := sum(bool(group.cause) for group in section.groups)):
        return f"{section.size:,}; {causes} of {groups} groups"
    return f"{rows} of {section.size:,}" if 0 < rows < section.size and not causes else f"{section.size:,}"


def _few_ids(section: Section) -> str:
    ids = (short_id(result.verdict.id) for group in section.groups for result in group.results)
    return f" {', '.join(ids)}" if section.size <= 5 else ""


def _blocks(report: AuditReport, section: Section, rows: int | None, columns: int | None) -> Iterator[_Block]:
    yield _Block(0, [[(section.heading, _STYLES.get(section.groups[0].status, "bold yellow"))]])
    for at, group in enumerate(section.groups[:rows], 1):
        wait = at / 2 if group.cause else 0
        if group.cause:
            count = f" ({', '.join(filter(None, [f'{len(group.results):,}', group.extent]))})"
            yield _Block(wait, [[(f"  {group.cause}", "bold"), (count, "dim")]])
        for number, lines in enumerate(islice(_examples(report, group, columns), rows), 1):
            turn = wait + number * _WAITS.get(section.name, 3)
            yield _Block(turn, lines[:2], is_row=True)
            yield _Block(turn + 0.7, lines[2:], is_detail=True)


def _unread(report: AuditReport) -> Iterator[_Block]:
    yield _Block(0, [[("Not read", "bold yellow"), (f" ({plural(len(report.unread), 'file')})", "")]])
    for at, (reason, files) in enumerate(report.unread_by_reason.items(), 1):
        yield _Block(at / 2, [[(f"  {reason}", "bold"), (f" ({len(files):,})", "dim")]])
        for number, file in enumerate(files):
            wait = at / 2 + number + (0 if file.may_be_log else 1e6)
            yield _Block(wait, [[(f"    {file.path}", _WHOLE)]], is_row=True)


def _examples(report: AuditReport, group: Group, columns: int | None) -> Iterator[list[Line]]:
    indent = "    " if group.cause else "  "
    for result, rows in unrepeated(group.results):
        title, inner = happened(result), f"{indent}  "
        title = narrow(title) if columns and len(inner + title) > columns else title
        if "expected" in rows:
            rows["expected"] = ", but got ".join(_where_they_part(rows["expected"], rows.pop("actual", "")))
        lines = [[(indent + title, "" if group.cause else "bold")], [(inner + _place(result), "dim")]]
        lines += _wrapped(inner, rows.pop("message", ""), columns, "dim", 1)
        if why := rows.pop("why", ""):
            lines += _wrapped(inner, _with_short_address(why, result, columns), columns)
        for name, text in rows.items():
            lines += _wrapped(f"{inner}{name}: ", text, columns)
        yield lines + [[(f"{inner}copy: ", "dim"), (report.salvage(result), _COMMAND)]] * bool(result.context.salvage)


def _place(result: AuditResult) -> str:
    return ", ".join([*whereabouts(result), f"id {short_id(result.verdict.id)}"])


def _wrapped(label: str, text: str, columns: int | None, style: str = "", most: int = 2) -> list[Line]:
    """At most so many lines. The label holds the indent."""
    width = columns - len(label) if columns else len(text)
    if most == 1 or not text:
        return [[(label, "dim"), (text, style)]] if text else []
    lines = textwrap.wrap(text[: (most + 1) * width], width, max_lines=most, placeholder="…", break_on_hyphens=False)
    return [[(" " * len(label) if at else label, "dim"), (line, style)] for at, line in enumerate(lines)]


def _with_short_address(why: str, result: AuditResult, columns: int | None) -> str:
    """A long address gives up its middle, so that the reason after it stays on the screen."""
    place = (main_finding(result) or result.conflicts[0]).address
    place = place if place in why else re.sub(r"^[^#]*/", "", place)
    keep = len(place) if columns is None else max(columns // 2 + 5, columns - 7 - len(why) + len(place))
    if len(place) <= keep:
        return why
    name_at = place.partition("#")[0].rfind("/") + 1
    start = min(name_at, len(place) - keep + 1)
    rest = f"…{place[start:]}" if start else place
    if len(rest) > keep:
        rest = f"{rest[: keep // 2]}…{rest[-((keep - 1) // 2) :]}"
    return why.replace(place, rest, 1)


def _where_they_part(one: str, other: str, width: int = 30) -> tuple[str, str]:
    """Two long values are cut to the place where they begin to differ."""
    same = next(
        (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), min(len(one), len(other))
    )
    start = same - 8 if same > 12 and max(len(one), len(other)) > width else 0
    first, second = (shorten("…" * bool(start) + text[start:].replace("\n", "\\n"), width) for text in (one, other))
    return first, second


def _fit(line: Line, columns: int | None) -> Line:
    """One line of at most so many columns, whatever the text holds."""
    line = [(_BREAKS.sub(" ", text), style) for text, style in line]
    if any(style in (_COMMAND, _WHOLE) for _, style in line):
        return line
    if columns is None or sum(_width(character) for text, _ in line for character in text[: columns + 1]) <= columns:
        return line
    fitted, room = [], columns - 1
    for text, style in line:
        kept = sum(used <= room for used in accumulate(map(_width, text[:room])))
        if kept < len(text):
            fitted.append((f"{text[:kept]}…" if kept > 3 else "", style))
            break
        fitted.append((text, style))
        room -= sum(map(_width, text))
    return fitted


def _width(character: str) -> int:
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
