"""Rows and columns in each format that has them."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Sequence

from evoundo.audit.database import QueryRows

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
# Also what GitHub makes into a link, a mention or a formula.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|#(?=\d)")


def as_text(table: QueryRows) -> str:
    rows = [[" ".join(cell(value).split()) for value in row] for row in (table.columns, *table.rows)]
    widths = [max(len(row[column]) for row in rows) for column in range(len(table.columns))]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def as_json(table: QueryRows) -> str:
    rows = [[None if isinstance(v, float) and not math.isfinite(v) else v for v in row] for row in table.rows]
    return json.dumps({"rows": [dict(zip(table.columns, row, strict=True)) for row in rows]}, default=str) + "\n"


def as_csv(table: QueryRows) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in (table.columns, *table.rows):
        writer.writerow(f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value for value in row)
    return out.getvalue()


def as_markdown(table: QueryRows) -> str:
    rule = "|" + "---|" * len(table.columns) + "\n"
    return _markdown_row(table.columns) + rule + "".join(map(_markdown_row, table.rows))


def markdown_text(text: str) -> str:
    """For the middle of a line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def markdown_code(text: str) -> str:
    """For what is copied from the page or from its source."""
    text = re.sub(r"[\r\n]", " ", text)
    ticks = "`" * max(map(len, re.findall("`+", text)), default=0)
    return f"`{ticks} {text} {ticks}`" if ticks or not text else f"`{text}`"


def cell(value: object) -> str:
    return "" if value is None else str(value)


def _markdown_row(row: Sequence[object]) -> str:
    return "| " + " | ".join(markdown_text(cell(value)) for value in row) + " |\n"


FORMATS = {"text": as_text, "json": as_json, "csv": as_csv, "markdown": as_markdown}
