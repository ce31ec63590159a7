"""Parses TypeScript and JavaScript with tree-sitter.

The parser is given ASCII of the same length as the text, so its offsets are the text's. Names are read from the text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache

import tree_sitter_javascript
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from evoundo.resources.files.formats.node import Malformed, take
from evoundo.resources.files.formats.typescript.early_errors import early_error

MAX_CODE = 1 << 20  # a larger file is a bundle, and would take a second to read in each of a proposal's states
_CHUNK, _MOST_PASSES = 1024, 8
_GRAMMARS = {
    "TypeScript": tree_sitter_typescript.language_typescript,
    "TSX": tree_sitter_typescript.language_tsx,
    "JavaScript": tree_sitter_javascript.language,
}
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_PREAMBLE = re.compile(r"(?>(?:\s+|#!.*|//.*|/\*[\s\S]*?\*/)*)")
_FLOW = re.compile(r"(?<![\w.])@(?:no)?flow(?![\w./-])")
_MODULE = r"""import\(\s*+(?:"[^"\n]*+"|'[^'\n]*+')(?:\s*+,\s*+\{[^()]{0,200}\})?\s*+\)"""
# Valid syntax that the grammars lack. Group 1 gives way to the stand-in, which is filled up with its last character.
_NEWER = [
    (re.compile(rf"\btypeof\s++({_MODULE})"), "_"),
    (re.compile(rf"\b({_MODULE})(?=\s*+\.)"), "_"),
    (re.compile(r"\bexport\s++(type)(?=\s*+\*)"), " "),
    (re.compile(r"\bimport\s++(defer(?=\s*+\*)|source(?=\s++\w++\s++from\b))"), " "),
    (re.compile(r"""\bfrom\s*+["'][^"'\n]*+["'][ \t]*+((?:assert|with)\s*+\{[^{}]*+\})"""), " "),
    (re.compile(r"(?:[<,]|\*/|\n)[ \t]*+(?:const )?(in out|in|out)(?= \w++\s*+(?:[,>=]|extends\b))"), " "),
    (re.compile(r"(?m)^[ \t]++(global)(?= \{)"), " "),
    (re.compile(r"\bexport (default function)(?=\s*+[(<])"), "function _"),
    (re.compile(r"\bfor \(((?:await )?using)(?= \w++ of\b)"), "const "),
    (re.compile("(&)"), "|"),  # in the text of JSX. In code, one operator fits wherever the other does.
    (re.compile(r"\w(<(?:[^`()<>]|<[^`()<>]{1,99}>){1,400}>)`"), " "),  # the type arguments of a tagged template
    (re.compile(r"(\\[\\`])"), "_"),  # an escape in the type of a template
    (re.compile(r"\bString\.raw`([^`$]++)`"), "_"),  # in which `\users` is no escape
    (re.compile(r"\bas ([a-z]++)(?=\s*+[,}])"), "_"),  # a keyword as the name of an export
    (re.compile(r"\b(?:static|override|abstract) (accessor)(?= [#\w])"), " "),
    (re.compile(r"\bkeyof (readonly)(?= \w)"), " "),
    (re.compile(r"[\[,]\s*+(any|boolean|never|number|object|string|symbol|unknown)(?=\??:)"), "_"),  # a tuple's label
    (re.compile(r"(?m)^[ \t]++(abstract|in|instanceof)(?=\??:)"), "_"),  # the name of a member
]
# A call signature such as `<T>(value: T): T` below a member that has no semicolon.
_COMMENTS = r"(?>(?:\s*(?://.*|/\*[\s\S]{0,9000}?\*/)){0,20})"
_GENERIC_SIGNATURE = re.compile(rf"""(?<=[\w>)\]}}"'])(?<!=>)(\r?\n)(?={_COMMENTS}\s*+<\s*+[A-Za-z])""")


@lru_cache(maxsize=32)
def parse(text: str) -> Node:
    """The root of the first dialect that reads the text. Raises Malformed."""
    if reason := why_unread(text):
        raise Malformed(f"is not read: {reason}")
    failed = []
    for root in _attempts(_ascii(text)):
        if not root.has_error:
            if error := early_error(root, text):
                raise Malformed.at(text, *error)
            return root
        failed.append(_first_error(root))
    raise _malformed(text, max(failed, key=lambda node: node.start_byte))


def why_unread(text: str) -> str | None:
    if len(text) > MAX_CODE:
        return f"code over {MAX_CODE >> 20} MB"
    return "no parser for Flow" if _FLOW.search(take(_PREAMBLE, text, 0)) else None


def dialect_error(path: str, earlier: str, text: str) -> str | None:
    """Types in a JavaScript file, or JSX in a `.ts` file, unless the earlier version had them too."""
    suffix = path.lower().rpartition(".")[2]
    if suffix == "tsx" or why_unread(earlier):
        return None
    grammar = "JavaScript" if "js" in suffix else "TypeScript"
    trees = (_tree(grammar, each) for each in _spellings(_ascii(text), grammar))
    root = next(trees)
    if not (root.has_error and all(each.has_error for each in trees)) or _tree(grammar, _ascii(earlier)).has_error:
        return None
    return f"{_malformed(text, _first_error(root))} in {grammar}"


def _attempts(source: str) -> Iterator[Node]:
    for grammar in _GRAMMARS:
        for spelling in _spellings(source, grammar):
            yield _tree(grammar, spelling)


def _spellings(source: str, grammar: str) -> Iterator[str]:
    """The source, and then the same with stand-ins."""
    yield source
    older = source
    for pattern, stand_in in _NEWER:
        older = _replaced(pattern, stand_in, older)
    if grammar == "TypeScript":
        older = _replaced(_GENERIC_SIGNATURE, "; ", older)
    if older != source:
        yield older


def _replaced(pattern: re.Pattern[str], stand_in: str, source: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        start, end = found.span(1) if found[1] else found.span()
        filled = stand_in.ljust(end - start, stand_in[-1])[: end - start]
        return source[found.start() : start] + filled + source[end : found.end()]

    return pattern.sub(replacement, source)


def _ascii(text: str) -> str:
    def stand_in(found: re.Match[str]) -> str:
        return " " if found[0].isspace() or found[0] == "\ufeff" else "_" if f"a{found[0]}".isidentifier() else "\x01"

    return _NOT_ASCII.sub(stand_in, text)


def _tree(grammar: str, source: str) -> Node:
    """Recovery from errors reads to the end again for each unclosed comment, so a source that has been read too often
    seems to end. Valid code is read about once, so the tree has an error by then."""
    data, left = source.encode(), _MOST_PASSES * (len(source) // _CHUNK + 100)

    def read(offset: int, _: object) -> bytes:
        nonlocal left
        left -= 1
        return data[offset : offset + _CHUNK] if left > 0 else b""

    return Parser(_language(grammar)).parse(read).root_node


@cache
def _language(grammar: str) -> Language:
    return Language(_GRAMMARS[grammar]())


def _first_error(node: Node) -> Node:
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    return node


def _malformed(text: str, error: Node) -> Malformed:
    return Malformed.at(text, error.start_byte, f"{error.type} is missing" if error.is_missing else "invalid syntax")
