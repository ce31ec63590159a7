"""Front matter drifts by key, and the rest by line. PyYAML is loaded only for a file that has front matter."""

from __future__ import annotations

import re

from evoundo.resources.files.oracle.format import Dialect, FormatOracle
from evoundo.resources.files.oracle.outline import OutlineNode, Unreadable

_FRONT_MATTER = re.compile(r"(---[ \t]*\r?\n)((?:.*\n)*?)---[ \t]*(?:\r?\n|\Z)")


def _front_matter(text: str) -> re.Match[str]:
    if not (match := _FRONT_MATTER.match(text)):
        raise Unreadable
    return match


def _check(text: str) -> None:
    inner = _front_matter(text)[2]
    from evoundo.resources.files.formats.yaml.outline import check_yaml

    check_yaml(inner)


def _outline(text: str) -> OutlineNode:
    from evoundo.resources.files.formats.yaml.outline import yaml_outline

    start, end = _front_matter(text).span(2)
    return yaml_outline(text[:end], start)


ORACLE = FormatOracle(
    dialect=Dialect(_check, _outline, "{}: {}", "{}: {}", dash="- "),
    values=None,
    new_file="# {}\n",
    front_matter=_FRONT_MATTER,
)
