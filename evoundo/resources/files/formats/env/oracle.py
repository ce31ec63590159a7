"""`.env` files drift by variable, and are compared as text."""

from __future__ import annotations

import re

from evoundo.resources.files.formats.ini.oracle import setting
from evoundo.resources.files.oracle.format import Dialect, FormatOracle
from evoundo.resources.files.oracle.outline import OutlineNode

_QUOTED = r""""(?:[^"\\]|\\[\s\S])*+"|'[^']*+'"""
_ENV = re.compile(rf"(?m)^(?:export )?(?P<key>[\w.-]+) ?= ?(?P<value>{_QUOTED}|(?:[^\s#]|\S#| +(?=[^\s#]))*)")


def _outline(text: str) -> OutlineNode:
    return OutlineNode("map", 0, len(text), 0, children=[setting(match) for match in _ENV.finditer(text)])


ORACLE = FormatOracle(dialect=Dialect(str, _outline, "{}={}", ""), values=None, new_file="{}=1\n")
