"""What drift needs to know of each structured format. PyYAML is imported only when a file needs it."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass

from evoundo.resources.files.formats.python.outline import parse_python, python_outline
from evoundo.resources.files.oracle.encoding import format_of
from evoundo.resources.files.oracle.outlines.bracketed import json_lines_outline, json_outline, toml_outline
from evoundo.resources.files.oracle.outlines.node import Node, Unreadable
from evoundo.resources.files.oracle.outlines.settings import env_outline, ini_outline
from evoundo.resources.files.oracle.values import read_json

FRONT_MATTER = re.compile(r"(---[ \t]*\r?\n)((?:.*\n)*?)---[ \t]*(?:\r?\n|\Z)")


@dataclass(frozen=True, slots=True)
class Dialect:
    check: Callable[[str], object]  # raises ValueError for text that does not parse
    outline: Callable[[str], Node]
    pair: str  # a key and its value on a line of their own
    inline_pair: str  # ... and between braces
    dash: str = ""
    comment: str = "#"

    def accepts(self, text: str) -> bool:
        try:
            self.check(text)
        except (ValueError, RecursionError):
            return False
        return True

    def read(self, text: str) -> Node | None:
        try:
            return self.outline(text) if self.accepts(text) else None
        except (Unreadable, RecursionError):
            return None


def _check_yaml(text: str) -> None:
    from evoundo.resources.files.oracle.outlines.yaml import check_yaml

    check_yaml(text)


def _yaml_outline(text: str, offset: int = 0) -> Node:
    from evoundo.resources.files.oracle.outlines.yaml import yaml_outline

    return yaml_outline(text, offset)


def _front_matter(text: str) -> re.Match[str]:
    if not (match := FRONT_MATTER.match(text)):
        raise Unreadable
    return match


def _front_matter_outline(text: str) -> Node:
    start, end = _front_matter(text).span(2)
    return _yaml_outline(text[:end], start)


def _check_json_lines(text: str) -> None:
    """As one list, which is ten times quicker than line by line."""
    lines = list(filter(str.strip, text.split("\n")))
    if len(json.loads(f"[{','.join(lines)}]")) != len(lines):
        raise Unreadable


_DIALECTS = {
    "json": Dialect(read_json, json_outline, "", '"{}": {}', comment="//"),
    "jsonl": Dialect(_check_json_lines, json_lines_outline, "", '"{}": {}', comment=""),
    "yaml": Dialect(_check_yaml, _yaml_outline, "{}: {}", "{}: {}", dash="- "),
    "markdown": Dialect(
        lambda text: _check_yaml(_front_matter(text)[2]), _front_matter_outline, "{}: {}", "{}: {}", "- "
    ),
    "toml": Dialect(tomllib.loads, toml_outline, "{} = {}", "{} = {}"),
    "env": Dialect(str, env_outline, "{}={}", ""),
    "ini": Dialect(str, ini_outline, "{} = {}", ""),
    "python": Dialect(parse_python, python_outline, "{} = {}", '"{}": {}'),
}


def dialect_of(path: str) -> Dialect | None:
    """For Markdown, that of its front matter."""
    return _DIALECTS.get(format_of(path))
