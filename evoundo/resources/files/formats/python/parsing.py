"""Parses Python that may be newer than the interpreter that runs us.

libcst checks each piece of newer syntax, and older syntax of the same length takes its place. The interpreter judges
the rest, as libcst alone accepts much that is no Python, and it finds every statement at its true offset.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

# libcst's parser overflows the stack of the process at about 1,600 brackets or 8,000 operators inside each other.
MAX_NESTING = 2000
_OPERATOR = re.compile(r"[-+*/%@&|^~.<>]|\b(?:or|and|not|if|for|lambda|await|yield)\b")
_SPACE = r"(?:[ \t]|\\\r?\n)"
_TOKEN = re.compile(
    rf"""\#[^\r\n]*
    | (?P<string>\b(?i:r?[ft]|[ft]r))(?P<quote>'''|\"\"\"|'|")
    | (?P<long>'''|\"\"\")(?:\\.|[^\\])*?(?P=long) | (?P<short>['"])(?:\\\r\n|\\.|[^\\\r\n])*?(?P=short)
    | \b(?:def|class){_SPACE}+\w+{_SPACE}*(?P<parameters>)(?=\[)
    | \b(?P<alias>type{_SPACE}+(?!(?:in|is|if|or|and|else)\b)(?P<name>\w+){_SPACE}*)(?=[\[=])
    | \bexcept\b{_SPACE}*\*?{_SPACE}*(?P<handler>)(?=[^:]*,)""",
    re.VERBOSE | re.DOTALL,
)
_PYTHON_2_HANDLER = re.compile(r"(?:\(.*\)|[\w.]+)\s*,\s*([a-z_]\w*)\s*:", re.DOTALL)


def parse(source: str) -> tuple[ast.Module, str]:
    """The tree, and the text in which its lines and columns count. Raises what `ast.parse` does."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source), source
        except SyntaxError:
            older = "".join(_older(source))
            return ast.parse(older), older


def nesting(text: str) -> int:
    """A bound on the stack that libcst needs for an expression, to compare with MAX_NESTING."""
    return len(_OPERATOR.findall(text)) + 4 * sum(map(text.count, "([{"))


def _older(source: str) -> Iterator[str]:
    done = position = 0
    while token := _TOKEN.search(source, position):
        start = position = token.end()
        head = tail = piece = ""
        if token["string"]:
            start, piece = token.start(), _piece(source, token.start(), position, token["quote"], "{}")
            # A template, like bytes, cannot be joined to a plain string.
            head, tail = 'b"' if "t" in token["string"].lower() else 'f"', '"'
            if _interpreter_reads(piece):
                position, piece = start + len(piece), ""
        elif token["parameters"] is not None:
            piece = _piece(source, start, position, "]", "class A{}: pass")
        elif token["alias"]:
            start, piece = token.start(), _piece(source, token.start(), position, "=", "{} A")
            head, tail = token["name"], ":"
        elif token["handler"] is not None:
            piece = _piece(source, start, position, ":", "try: pass\nexcept {} pass")
            head, tail = "()", ":"
            if _interpreter_reads(f"try: pass\nexcept {piece} pass") or _binds_as_python_2(piece, source):
                piece = ""
        if piece:
            room = len(piece) - len(head) - len(tail)
            breaks = "\\\n" * min(piece.count("\n"), room // 2)  # so that a later error has its true line
            yield source[done:start] + head + breaks.ljust(room) + tail
            done = position = start + len(piece)
    yield source[done:]


def _piece(source: str, start: int, inside: int, closing: str, statement: str) -> str:
    """The shortest text from `start` to a `closing` that completes the statement. Empty if there is none."""
    for found in islice(re.compile(f"(?={re.escape(closing)})").finditer(source, inside), 200):
        piece = source[start : found.end() + len(closing)]
        if _is_valid(statement.format(piece)):
            return piece
        if nesting(piece) > MAX_NESTING:
            break
    return ""


@lru_cache(maxsize=4096)
def _interpreter_reads(statement: str) -> bool:
    try:
        return bool(ast.parse(statement).body)
    except SyntaxError:
        return False


@lru_cache(maxsize=4096)
def _is_valid(statement: str) -> bool:
    if _interpreter_reads(statement):
        return True
    if nesting(statement) > MAX_NESTING:
        return False
    import libcst

    try:
        node = libcst.parse_statement(statement)
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, libcst.CSTLogicError):
        return False
    generic = node.body[0] if isinstance(node, libcst.SimpleStatementLine) else node
    parameters = getattr(getattr(generic, "type_parameters", None), "params", ())
    # libcst leaves these two rules to the compiler.
    defaults = [each.default is not None for each in parameters]
    return defaults == sorted(defaults) and len({each.param.name.value for each in parameters}) == len(parameters)


def _binds_as_python_2(handler: str, source: str) -> bool:
    """`except OSError, error:` lists two classes since Python 3.14, but only if something gives `error` a value."""
    if not (old := _PYTHON_2_HANDLER.fullmatch(handler)):
        return False
    name = old[1]
    return not re.search(rf"\b(?:import(?:\s*\([^)]*|.*)|class\s+|def\s+\w+\([^)]*)\b{name}\b|\b{name}\s*=[^=]", source)
