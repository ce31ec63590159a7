"""The files that a study leaves for people to read."""

from pathlib import Path

from evoundo.evolution.study.plot import plot
from evoundo.evolution.study.report import Report
from evoundo.evolution.study.run import Study


def write_report(study: Study, folder: Path) -> Report:
    report = Report(study)
    for name, text in {"report.md": report.to_markdown(), "plot.svg": plot(report)}.items():
        (folder / name).write_text(text, "utf-8", "backslashreplace")
    return report
