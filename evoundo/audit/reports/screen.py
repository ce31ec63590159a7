"""The text report. It fits the screen: each group gets its heading, and examples are dealt out while room lasts."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate, chain

from evoundo.audit.record import Result
from evoundo.audit.reports.report import Group, Report, explanation
from evoundo.model.text import plural, shorten

Line = list[tuple[str, str]]  # pieces of text, each with its style

_STYLES = {"irreversible": "bold red", "recoverable": "bold green"}
_BREAKS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+ *")
_MORE = "More: evoundo report ID | --all | --only STATUS | --format html -o report.html"


def render(report: Report, rows: int | None, columns: int | None) -> list[Line]:
    """None is no limit."""
    top = [[(text, "dim")] for text in _title(report, columns)]
    top += [[(text, "bold" if number == 0 else "")] for number, text in enumerate(report.totals.sentences())]
    top += [[(note, "yellow")] for note in report.notes]
    room = None if rows is None else rows - len(top) - 1
    groups = report.groups[:room]
    # Blank lines between the groups are the first thing to go.
    gap: list[Line] = [[]] if room is None or 6 * len(groups) <= room else []
    examples = _deal(groups, None if room is None else room - len(groups) - len(gap) * (len(groups) + 1))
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


def _title(report: Report, columns: int | None) -> list[str]:
    if len(report.sources) != 1:
        names = ", ".join(source.rpartition("/")[2] for source in report.sources)
        return [f"Audit of {plural(len(report.sources), 'log')}: {names}"] if names else []
    source, room = report.sources[0], (columns or 1000) - len("Audit of …")
    return [f"Audit of {source if len(source) <= room else '…' + source[-room:]}"]


def _deal(groups: list[Group], room: int | None) -> list[list[list[Line]]]:
    """One example to each group in turn. The plainly recoverable get only what no problem needs."""
    shown: list[list[list[Line]]] = [[] for _ in groups]
    for last in (False, True):
        turns = [
            (_examples(g), own) for g, own in zip(groups, shown, strict=True) if (g.status == "recoverable") == last
        ]
        while turns:
            examples, own = turns.pop(0)
            if (example := next(examples, None)) and (room is None or len(example) <= room):
                own.append(example)
                room = None if room is None else room - len(example)
                turns.append((examples, own))
    return shown


def _examples(group: Group) -> Iterator[list[Line]]:
    last_fix = None
    for result in group.results:
        rows = explanation(result)
        if "expected" in rows:
            expected, actual = _where_they_part(rows.pop("expected"), rows.pop("actual"))
            rows |= {"expected": f"{expected}, but got {actual}", "fix": rows.pop("fix", "")}
        fix = rows.get("fix")
        if not fix or fix == last_fix:
            rows.pop("fix", None)
        last_fix = fix
        verdict = result.verdict
        places = ", ".join(effect.address for effect in verdict.effects[:5])
        title = [("  ", ""), (_short_id(result), "bold"), (f"  {verdict.message}" if verdict.message else "", "")]
        remark = places if not rows else result.origin if f"{result.origin}:" not in rows.get("why", "") else ""
        yield [
            [*title, (f"  ({remark})" if remark and verdict.id[:12] not in remark else "", "dim")],
            *([("    " if name == "why" else f"    {name}: ", "dim"), (text, "")] for name, text in rows.items()),
        ]


def _where_they_part(one: str, other: str, width: int = 30) -> tuple[str, str]:
    """Two long values are cut to the place where they begin to differ."""
    same = next(
        (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), min(len(one), len(other))
    )
    start = same - 8 if same > 12 and max(len(one), len(other)) > width else 0
    first, second = (shorten("…" * bool(start) + text[start:].replace("\n", "\\n"), width) for text in (one, other))
    return first, second


def _short_id(result: Result) -> str:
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
