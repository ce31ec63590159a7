"""Rewrites a statement so that libcst can read it: libcst is slow on huge input, and deep input ends the process."""

from __future__ import annotations

import ast
from itertools import accumulate

from evoundo.resources.files.code.python.statements import Statement, tree_of

_MOST_NODES = 75_000
_DEEPEST = 250  # libcst's visitors take three of Python's 1,000 frames for each level
_LONGEST_STRING = 500  # libcst nests adjacent literals, and parses a string that may be an annotation


def simplified(statement: Statement) -> str | None:
    """Source with the same names in the same scopes. None if it would still be too large or too deep.

    A long string becomes the tuple of its fields, and `elif`, which nests, becomes `if`.
    """
    source = statement.source
    if not (parsed := tree_of(statement)):
        return None
    tree, older = parsed
    lines = older.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]

    def offset(line: int | None, column: int | None) -> int:
        index = (line or 1) - 1
        return starts[index] + (
            (column or 0) if lines[index].isascii() else len(lines[index].encode()[:column].decode())
        )

    edits: list[tuple[int, int, ast.AST]] = []
    count = 0
    pending: list[tuple[ast.AST, int, bool]] = [(tree, 0, False)]
    while pending:
        node, depth, quoted = pending.pop()
        if isinstance(node, ast.If) and older.startswith("elif", start := offset(node.lineno, node.col_offset)):
            edits.append((start, start + len("elif"), node))
            depth -= 1
        elif isinstance(node, ast.Constant | ast.JoinedStr) and not quoted:
            start, end = offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)
            quoted = True  # before Python 3.12, what is inside a string has no true position
            if end - start > _LONGEST_STRING and older[start:end] == source[start:end]:
                edits.append((start, end, node))
        # Flat here, these are nested in libcst.
        depth += 1 + len(node.values if isinstance(node, ast.BoolOp) else getattr(node, "generators", ()))
        count += 1
        if depth > _DEEPEST or count > _MOST_NODES:
            return None
        pending += [(child, depth, quoted) for child in ast.iter_child_nodes(node)]
    pieces, done = [], 0
    for start, end, node in sorted(edits):
        breaks = "\n" * source.count("\n", start, end)  # a use is shown by its line
        pieces += [source[done:start], "if" if isinstance(node, ast.If) else f"({_fields(node)}{breaks})"]
        done = end
    return "".join(pieces) + source[done:]


def _fields(string: ast.AST) -> str:
    fields = (each for each in ast.iter_child_nodes(string) if isinstance(each, ast.FormattedValue))
    return "".join(f"{ast.unparse(part)}, " for field in fields for part in ast.iter_child_nodes(field))
