"""One HTML page that needs no other file and no network."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from pathlib import Path

from evoundo.audit.reports.report import AuditReport, explanation, status
from evoundo.model.text import plural

_HERE = Path(__file__).parent
_BARS = 8


def render(report: AuditReport) -> str:
    from jinja2 import Environment, StrictUndefined

    script = (_HERE / "page.js").read_text(encoding="utf-8")
    troubled = Counter(
        file
        for result in report.results
        if status(result.verdict) != "recoverable"
        for file in {
            one.address.partition("#")[0] for some in (result.verdict.findings, result.conflicts) for one in some
        }
        if file
    )
    states = sum((Counter(result.verdict.states.kinds) for result in report.results), Counter[str]())
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    return environment.from_string((_HERE / "page.html").read_text(encoding="utf-8")).render(
        report=report,
        explanation=explanation,
        plural=plural,
        files=sorted(troubled.items(), key=lambda item: (-item[1], item[0]))[:_BARS],
        states=states.most_common(_BARS),
        style=(_HERE / "page.css").read_text(encoding="utf-8"),
        script=script,
        # The page's policy lets only this script run, should escaping ever fail.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
