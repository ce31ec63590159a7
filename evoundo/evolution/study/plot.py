"""A study as an SVG: a panel for each stratum, and in it a dot with its interval for each arm."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from evoundo.evolution.study.design import STRATA
from evoundo.evolution.study.report import ORACLES, RepairRate, Report
from evoundo.model.text import plural, shorten

_LEFT, _TOP, _ROW, _AXIS, _PANEL = 110, 96, 28, 180, 270
_COLOURS = {"retry": "#777777", **dict.fromkeys(ORACLES, "#b35900")}
_REPAIRER = "#0b62a4"


def plot(report: Report) -> str:
    width, bottom = max(_LEFT + _PANEL * len(report.strata), 650), _TOP + _ROW * len(report.rows)
    shapes = [
        f'<rect width="{width}" height="{bottom + 36}" fill="white"/>',
        _text(16, 26, "Failures repaired, with Wilson 95% intervals", 'font-size="16" font-weight="bold"'),
        _text(16, 46, f"Repairer: {shorten(report.label, 90)}"),
        *(_text(16, _middle(row) + 4, arm) for row, arm in enumerate(report.rows)),
    ]
    for column, (stratum, failures) in enumerate(report.strata.items()):
        left = _LEFT + _PANEL * column
        title = f"{STRATA[stratum]} ({plural(len(failures), 'failure')})"
        shapes.append(_text(left, _TOP - 12, title, 'font-weight="bold"'))
        for percent in range(0, 101, 25):
            x = left + _AXIS * percent / 100
            shapes.append(f'<path d="M{x:g} {_TOP}V{bottom}" stroke="#dddddd"/>')
            shapes.append(_text(x, bottom + 18, f"{percent}%", 'text-anchor="middle" font-size="11"'))
        for row, (arm, cells) in enumerate(report.rows.items()):
            shapes += _mark(cells[stratum], left, _middle(row), _COLOURS.get(arm, _REPAIRER))
    size = f'width="{width}" height="{bottom + 36}" viewBox="0 0 {width} {bottom + 36}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" role="img">'
    return "\n".join([head, "<title>Failures repaired, by arm and stratum</title>", *shapes, "</svg>\n"])


def _mark(cell: RepairRate, left: int, y: int, colour: str) -> Iterator[str]:
    if cell.failures:
        low, high, x = (left + _AXIS * share for share in (*cell.interval, cell.repaired / cell.failures))
        yield f'<path d="M{low:.1f} {y}H{high:.1f}" stroke="{colour}" stroke-width="2"/>'
        yield f'<circle cx="{x:.1f}" cy="{y}" r="4.5" fill="{colour}"/>'
        yield _text(left + _AXIS + 12, y + 4, f"{cell.repaired}/{cell.failures}", 'font-size="11"')


def _middle(row: int) -> int:
    return _TOP + _ROW * row + _ROW // 2


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape("".join(filter(str.isprintable, text)))}</text>'
