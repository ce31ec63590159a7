"""One HTML page that needs no other file and no network."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

from evoundo.audit.reports import rows
from evoundo.audit.reports.report import AuditReport
from evoundo.model.text import plural

_HERE = Path(__file__).parent


def render(report: AuditReport) -> str:
    from jinja2 import Environment, StrictUndefined

    script = (_HERE / "page.js").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    return environment.from_string((_HERE / "page.html").read_text(encoding="utf-8")).render(
        report=report,
        rows=rows,
        plural=plural,
        style=(_HERE / "page.css").read_text(encoding="utf-8"),
        script=script,
        # The page's policy lets only this script run, should escaping ever fail.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
