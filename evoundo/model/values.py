"""The values that lines set, in any format. A setting that got another name is known only by its value."""

from __future__ import annotations

import re
from collections.abc import Iterable

SWITCHES = frozenset({"true", "false", "yes", "no", "on", "off", "null", "none", "0", "1"})
_VALUE = re.compile(r"""[\w"'] *+[:=] *+["']?([^\s"',;{}\[\]#]{1,200}+)["']? *+(?:[,;}#]|\r?$)""")


def values_in(lines: Iterable[str]) -> set[str]:
    """Those of one word, as in `retries: 5`, `RETRIES=5` or `{"retries": "5"}`."""
    return {value.lower() for line in lines for value in _VALUE.findall(line)}
