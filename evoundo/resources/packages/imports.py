"""The modules that later code of the agent's own imports."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator

from evoundo.model import address
from evoundo.model.state import State

_LARGEST = 1 << 20
_IN_A_SCRIPT = re.compile(r"""\b(?:from|import|require) *\(? *["']([^"'./][^"']*)["']""")
_IN_PYTHON = re.compile(r"\s*(?:from|import) +([\w.]+)")


def later_imports(state: State, alone: State, suffixes: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    """Each path, line and module, unless the file imports that module in `alone` too."""
    for path in alone.differing(state):
        if path.endswith(suffixes) and not address.bundle_of(path, state, alone):
            earlier, later = (dict(_imports(path, (one.read(path) or b"")[:_LARGEST])) for one in (alone, state))
            yield from ((path, line.strip(), module) for module, line in later.items() if module not in earlier)


def _imports(path: str, data: bytes) -> Iterator[tuple[str, str]]:
    lines = data.decode(errors="replace").splitlines()
    if not path.endswith(".py"):
        code = (line for line in lines if not line.lstrip().startswith(("//", "/*", "*")))
        return ((module, line) for line in code for module in _IN_A_SCRIPT.findall(line))
    try:
        with warnings.catch_warnings(action="ignore"):
            return iter(list(_in_python(ast.parse(data))))
    except (SyntaxError, ValueError, RecursionError):
        return ((found[1], line) for line in lines if (found := _IN_PYTHON.match(line)))


def _in_python(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Without those whose failure the code handles."""
    if isinstance(node, ast.Import):
        yield from ((one.name, ast.unparse(node)) for one in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield from ((f"{node.module}{end}", ast.unparse(node)) for end in ("", *(f".{a.name}" for a in node.names)))
    caught = [ast.unparse(one.type) for one in node.handlers if one.type] if isinstance(node, ast.Try) else []
    handled = getattr(node, "body", []) if re.search("ImportError|ModuleNotFoundError", " ".join(caught)) else []
    for child in ast.iter_child_nodes(node):
        if child not in handled and not isinstance(child, ast.expr):
            yield from _in_python(child)
