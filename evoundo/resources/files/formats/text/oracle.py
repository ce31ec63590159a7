"""Plain text has no structure to check: it drifts by line, and is compared as text."""

from evoundo.resources.files.oracle.format import FormatOracle

ORACLE = FormatOracle(dialect=None, values=None, new_file="# {}\n")
