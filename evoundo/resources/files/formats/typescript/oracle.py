"""TypeScript and JavaScript drift by statement, member and literal, and are compared as text."""

from evoundo.resources.files.formats.typescript.outline import parse_script, script_outline
from evoundo.resources.files.oracle.format import Dialect, FormatOracle

ORACLE = FormatOracle(
    dialect=Dialect(parse_script, script_outline, "const {} = {};", "{}: {}", comment="//"),
    values=None,
    new_file="const {} = 1;\n",
    comment_line="// {}",
)
