"""Front matter drifts by key, and the rest by line. PyYAML is loaded only for a file that has front matter."""

from __future__ import annotations

import re
from functools import lru_cache

from evoundo.resources.files.oracle.format import Dialect, FormatOracle
from evoundo.resources.files.oracle.outline import OutlineNode, Unreadable

_FRONT_MATTER = re.compile(r"(---[ \t]*\r?\n)((?:.*\n)*?)---[ \t]*(?:\r?\n|\Z)")
_PAIR = re.compile(r"(?m)^( *\w[\w.-]*:[ \t]+)(\S.*\S|\S)")
_STRING = re.compile(r"""(["'])(?:.*\1|(?:(?!\1).)*)""")  # quoted at both ends, or never closed
_GLOB = re.compile(r":[ \t]+\*\W")  # to a parser of YAML 1.2 it is an alias


def _front_matter(text: str) -> re.Match[str]:
    if not (match := _FRONT_MATTER.match(text)):
        raise Unreadable
    return match


@lru_cache(maxsize=8)  # one front matter is asked about several times
def _is_yaml(text: str) -> bool:
    from evoundo.resources.files.formats.yaml.oracle import ORACLE

    return bool(ORACLE.dialect and ORACLE.dialect.accepts(text))


def _as_agents_read_it(inner: str) -> str:
    """The same length of YAML, with letters for each value that an agent takes as text because it is no YAML."""

    def lettered(pair: re.Match[str]) -> str:
        key, value = pair.groups()
        unclosed = value[0] in "[{" and len(re.findall(r"[\[{]", value)) > len(re.findall(r"[\]}]", value))
        left = unclosed or _STRING.fullmatch(value) or (value[0] != "*" and _is_yaml(f"k: {value}"))
        return pair[0] if left or (key[0] == " " and value.endswith(",")) else key + "x" * len(value)

    return inner if _is_yaml(inner) and not _GLOB.search(inner) else _PAIR.sub(lettered, inner)


def _check(text: str) -> None:
    if not _is_yaml(_as_agents_read_it(_front_matter(text)[2])):
        raise Unreadable


def _outline(text: str) -> OutlineNode:
    from evoundo.resources.files.formats.yaml.outline import yaml_outline

    match = _front_matter(text)
    return yaml_outline(text[: match.end(2)], match.start(2), _as_agents_read_it(match[2]))


ORACLE = FormatOracle(
    dialect=Dialect(_check, _outline, "{}: {}", "{}: {}", dash="- "),
    values=None,
    new_file="# {}\n",
    front_matter=_FRONT_MATTER,
)
