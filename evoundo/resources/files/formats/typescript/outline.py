"""The outline of TypeScript and JavaScript. It shares nothing with `parsing.py`, on purpose.

A file that it cannot read drifts by line only.
"""

from __future__ import annotations

import re
from functools import lru_cache

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from evoundo.resources.files.oracle.outline import MAX_DEPTH, OutlineNode, Unreadable

_LARGEST, _MOST_UNCLOSED = 1 << 20, 200
_LANGUAGES = Language(tree_sitter_typescript.language_typescript()), Language(tree_sitter_typescript.language_tsx())
# Newer syntax that the grammars lack: a type from another module, which becomes a name, and words that can go.
_IMPORTED_TYPE = re.compile(r"(?<=typeof )import\([^()]*\)|\bimport\([^()]*\)(?=\.)")
_NEEDLESS = re.compile(r"(?<=export )type(?= \*)|(?<=[<,])\s*(?:in |out )+(?=[A-Z])|(?<=\") (?:with|assert) \{[^{}]*\}")
_ATOMS = ("number", "true", "false", "null")
_BODIES = {"statement_block": "const {} = {};", "class_body": "{} = {};", "interface_body": "{}?: {};"}


@lru_cache(maxsize=8)
def parse_script(text: str) -> Node:
    # The parser reads to the end once for each comment that is not closed.
    if len(text) <= _LARGEST and text.rpartition("*/")[2].count("/*") < _MOST_UNCLOSED:
        plain = re.sub(r"[^\x00-\x7f]", lambda found: "_" if found[0].isalnum() else " ", text)
        plain = _IMPORTED_TYPE.sub(lambda found: "_" * len(found[0]), plain).replace("&", "|")  # for JSX
        source = _NEEDLESS.sub(lambda found: " " * len(found[0]), plain).encode()
        for language in _LANGUAGES:
            if not (root := Parser(language).parse(source).root_node).has_error:
                return root
    raise Unreadable


def script_outline(text: str) -> OutlineNode:
    return OutlineNode("map", 0, len(text), 0, children=_ScriptOutliner(text).body(parse_script(text), 0))


def _code(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


class _ScriptOutliner:
    def __init__(self, text: str) -> None:
        self.text = text

    def opaque(self, source: Node) -> OutlineNode:
        last = source
        while tokens := [each for each in last.children if each.type != "comment" and each.start_byte < each.end_byte]:
            last = tokens[-1]
        start, end = source.start_byte, last.end_byte
        return OutlineNode("opaque", start, end, start, self.text[start:end])

    def body(self, source: Node, depth: int) -> list[OutlineNode]:
        members, decorators = [], []
        for child in _code(source):
            if child.type == "decorator":
                decorators.append(child.start_byte)
                continue
            members.append(member := self.statement(child, depth))
            member.start, decorators = min([member.start, *decorators]), []
            member.end += source.type != "program" and self.text.startswith((";", ","), member.end)
        return members

    def statement(self, source: Node, depth: int) -> OutlineNode:
        node = self.opaque(source)
        node.leads = source.type == "hash_bang_line" or node.raw.startswith(("'use ", '"use '))
        source = source.child_by_field_name("declaration") or source
        if source.type in ("lexical_declaration", "variable_declaration") and len(_code(source)) == 1:
            source = _code(source)[0]
        name, value = source.child_by_field_name("name"), source.child_by_field_name("value")
        if name and name.type.endswith("identifier") and not source.type.endswith(("n_signature", "d_signature")):
            node.key = self.opaque(name).raw
        body = (value or source).child_by_field_name("body")
        if node.key and body and body.type in _BODIES and depth < MAX_DEPTH and self.has_lines(body):
            node.kind, node.children, node.pair = "map", self.body(body, depth + 1), _BODIES[body.type]
            node.raw, node.is_function = self.text[node.start : body.start_byte], body.type == "statement_block"
            return node
        # A first member would be put in before the last character, which here may be a semicolon.
        if node.key and value and (literal := self.literal(value, depth)).children:
            literal.start, literal.end, literal.key = node.start, node.end, node.key
            return literal
        node.children = self.constants(source)
        return node

    def has_lines(self, body: Node) -> bool:
        """Whether a line that is put behind its last member stands inside it."""
        return bool(members := _code(body)) and "\n" in self.text[self.opaque(members[-1]).end : self.opaque(body).end]

    def constants(self, source: Node) -> list[OutlineNode]:
        found, pending = [], [source]
        while pending:
            if (node := pending.pop()).type in (*_ATOMS, "string") and node.is_named:
                found.append(self.literal(node, 0))
            elif node.type not in ("import_statement", "export_statement") and not node.type.endswith("_type"):
                pending += [] if self.text.startswith(("require(", "import("), node.start_byte) else node.children
        return found

    def literal(self, source: Node, depth: int) -> OutlineNode:
        node = self.opaque(source)
        if source.type == "string" or source.type in _ATOMS:
            node.kind = "text" if source.type == "string" else "atom"
        elif source.type in ("array", "object") and depth < MAX_DEPTH:
            node.kind, node.commas = "list" if source.type == "array" else "map", True
            node.raw, node.children = "", [self.item(item, depth + 1) for item in _code(source)]
        return node

    def item(self, source: Node, depth: int) -> OutlineNode:
        if source.type != "pair":
            return self.literal(source, depth)
        name, node = self.literal(_code(source)[0], depth), self.literal(_code(source)[-1], depth)
        node.start, node.key, quoted = name.start, name.raw.strip("\"'"), name.kind == "text"
        node.key_span = (name.start + quoted, name.end - quoted)
        return node
