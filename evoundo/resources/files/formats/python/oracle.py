"""Python drifts by statement and literal, and is compared as text."""

from evoundo.resources.files.formats.python.outline import parse_python, python_outline
from evoundo.resources.files.oracle.format import Dialect, FormatOracle

ORACLE = FormatOracle(
    dialect=Dialect(parse_python, python_outline, "{} = {}", '"{}": {}'),
    values=None,
    new_file="{} = 1\n",
    comment_line="# {}",
)
