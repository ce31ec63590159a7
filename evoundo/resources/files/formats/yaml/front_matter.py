"""Front matter, as agents read it: YAML in which a value on one line is plain text if it is no valid YAML.

Claude Code and Codex quote such a value and parse again, and Claude Code takes tabs for indentation. Hermes
and OpenClaw fall back to `key: rest of the line`.
"""

from __future__ import annotations

import re

from evoundo.resources.files.formats.node import Malformed, Node
from evoundo.resources.files.formats.yaml.reader import as_plain_text, read

_PAIR = re.compile(r" *+\w[\w.-]*+:[ \t]++(.*\S)")
# In `[issue #1]` a comment hides the bracket, so the parser stumbles only on a later line.
_HIDDEN_BRACKET = re.compile(r"""(?m)^ *+\w[\w.-]*+:[ \t]++(\[[^\n"'\]]*#.*\](?:.*\S)?)""")
_MARGIN = re.compile(r"(?m)^[ \t]+")
_MOST_VALUES = 50  # each costs one more reading


def read_front_matter(text: str) -> Node:
    source = text
    for _ in range(_MOST_VALUES):
        try:
            return read(text, source)
        except Malformed as error:
            if (spaced := _MARGIN.sub(lambda margin: " " * len(margin[0]), source)) != source:
                source = spaced
                continue
            at_fault = _PAIR.match(source, source.rfind("\n", 0, error.offset) + 1) if error.offset else None
            pair = _HIDDEN_BRACKET.search(source) or at_fault
            if not pair or _is_broken(pair[1]) or (plain := as_plain_text(pair[1])) == pair[1]:
                raise
            source = source[: pair.start(1)] + plain + source[pair.end(1) :]
    return read(text, source)


def _is_broken(value: str) -> bool:
    """Whether it was meant as a list, a map or a quoted string, and so would not load as what its writer wanted."""
    if closer := {"[": "]", "{": "}"}.get(value[0]):
        return value.count(value[0]) > value.count(closer)
    return value[0] in "\"'" and (value.endswith(value[0]) or value.count(value[0]) == 1)
