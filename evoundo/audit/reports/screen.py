"""The text report. It fits the screen: each group gets its heading, and examples are dealt out while room lasts."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from itertools import accumulate, chain

from evoundo.audit.record import AuditResult
from evoundo.audit.reports.report import AuditReport, Group, explanation, main_finding
from evoundo.model.text import plural, shorten

Line = list[tuple[str, str]]  # pieces of text, each with its style

_STYLES = {"irreversible": "bold red", "recoverable": "bold green"}
_BREAKS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+ *")
_MORE = "More: evoundo report ID | --all | --only STATUS | --format html -o report.html"


def render(report: AuditReport, rows: int | None, columns: int | None) -> list[Line]:
    """None is no limit."""
    top = [[(text, "dim")] for text in _title(report, columns)]
    top += [[(text, "bold" if number == 0 else "")] for number, text in enumerate(report.totals.sentences())]
    top += [[(note, "yellow")] for note in report.notes]
    room = None if rows is None else rows - len(top) - 1
    groups = report.groups[:room]
    # Blank lines between the groups are the first thing to go.
    gap: list[Line] = [[]] if room is None or 6 * len(groups) <= room else []
    examples = _deal(groups, None if room is None else room - len(groups) - len(gap) * (len(groups) + 1), columns)
    body = []
    for group, shown in zip(groups, examples, strict=True):
        count = f"{len(shown)} of {len(group.results):,}" if 0 < len(shown) < len(group.results) else ""
        heading = [
            (group.heading, _STYLES.get(group.status, "bold yellow")),
            (f" ({count or f'{len(group.results):,}'})", ""),
        ]
        if not shown:
            heading.append((" " + ", ".join(_short_id(result) for result in group.results[:20]), "dim"))
        body += [*gap, heading, *chain.from_iterable(shown)]
    bottom = [*gap, [(_MORE, "dim")]] if rows and report.results else []
    return [_fit(line, columns) for line in (*top, *body, *bottom)]


def _title(report: AuditReport, columns: int | None) -> list[str]:
    if len(report.sources) != 1:
        names = ", ".join(source.rpartition("/")[2] for source in report.sources)
        return [f"Audit of {plural(len(report.sources), 'log')}: {names}"] if names else []
    source, room = report.sources[0], (columns or 1000) - len("Audit of …")
    return [f"Audit of {source if len(source) <= room else '…' + source[-room:]}"]


def _deal(groups: list[Group], room: int | None, columns: int | None) -> list[list[list[Line]]]:
    """The examples that each group gets, one at a time, to whichever group has the best claim to the next."""
    examples = [_examples(group, columns) for group in groups]
    shown: list[list[list[Line]]] = [[] for _ in groups]

    def claim(at: int) -> tuple[bool, bool, bool, int]:
        status, count = groups[at].status, len(shown[at])
        return status == "recoverable", count > 0, status != "irreversible", count

    wanting = list(range(len(groups)))
    while wanting:
        at = min(wanting, key=claim)
        if (example := next(examples[at], None)) and (room is None or len(example) <= room):
            shown[at].append(example)
            room = None if room is None else room - len(example)
        else:
            wanting.remove(at)
    return shown


def _examples(group: Group, columns: int | None) -> Iterator[list[Line]]:
    """A fix is not repeated for the next example."""
    last_fix = None
    for result in group.results:
        verdict, rows = result.verdict, explanation(result)
        why, fix = rows.pop("why", ""), rows.pop("fix", "")
        if "expected" in rows:
            rows["expected"] = ", but got ".join(_where_they_part(rows["expected"], rows.pop("actual")))
        if fix and fix != last_fix:
            rows["fix"] = last_fix = fix
        remark = {
            "irreversible": result.origin,
            "recoverable": ", ".join(effect.address for effect in verdict.effects[:5]),
        }.get(group.status)
        title = [(f"  {_short_id(result)}", "bold"), (f"  {verdict.message}".rstrip(), "")]
        yield [
            [*title, (f"  ({remark})" if remark and verdict.id[:12] not in remark else "", "dim")],
            *(_wrapped("", _with_short_address(why, result, columns), columns) if why else ()),
            *chain.from_iterable(_wrapped(f"{name}: ", text, columns) for name, text in rows.items()),
        ]


def _wrapped(label: str, text: str, columns: int | None) -> list[Line]:
    """At most two lines."""
    width = columns - 4 - len(label) if columns else len(text)
    lines = textwrap.wrap(text[: 3 * width], width, max_lines=2, placeholder="…", break_on_hyphens=False)
    return [[(f"    {' ' * len(label) if at else label}", "dim"), (line, "")] for at, line in enumerate(lines)]


def _with_short_address(why: str, result: AuditResult, columns: int | None) -> str:
    """A long address gives up its middle, so that the reason after it stays on the screen."""
    place = (main_finding(result.verdict) or result.conflicts[0]).address
    keep = len(place) if columns is None else max(columns // 2 + 5, columns - 5 - len(why) + len(place))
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


def _short_id(result: AuditResult) -> str:
    id = result.verdict.id
    return id[:12] if re.fullmatch("[0-9a-f]{40,64}", id) else id


def _fit(line: Line, columns: int | None) -> Line:
    """One line of at most so many columns, whatever the text holds."""
    line = [(_BREAKS.sub(" ", text), style) for text, style in line]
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
