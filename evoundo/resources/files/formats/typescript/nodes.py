"""Small questions about a node of tree-sitter's tree."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tree_sitter import Node

FUNCTIONS = {
    *("function_declaration", "generator_function_declaration", "function_expression", "generator_function"),
    *("arrow_function", "method_definition"),
}
CLASSES = {"class_declaration", "abstract_class_declaration", "class"}
VARIABLES = {"lexical_declaration", "variable_declaration"}
NAMESPACES = {"internal_module", "module"}
_DEFAULT = re.compile(r"\s+default\b")
_LISTS_OF_NAMES = {
    *(*VARIABLES, "object_pattern", "array_pattern", "rest_pattern"),
    *("import_statement", "import_clause", "named_imports", "namespace_import"),
}
_PARTS = {"pair_pattern": "value", "assignment_pattern": "left", "object_assignment_pattern": "left"}


def text_of(node: Node, text: str) -> str:
    return text[node.start_byte : node.end_byte]


def parts_of(node: Node) -> list[Node]:
    """Its children, without punctuation and comments."""
    return [child for child in node.named_children if not child.is_extra]


def has_child(node: Node, *kinds: str) -> bool:
    return any(child.type in kinds for child in node.children)


def end_of(node: Node) -> int:
    """Where its last token ends. The grammars count a comment behind a missing semicolon to the statement."""
    while last := next((c for c in reversed(node.children) if not c.is_extra and c.end_byte > c.start_byte), None):
        node = last
    return node.end_byte


def is_default_export(statement: Node, text: str) -> bool:
    """The text is asked, since the parser may have been given a stand-in."""
    return any(child.type == "export" and _DEFAULT.match(text, child.end_byte) for child in statement.children)


def declaration_of(statement: Node) -> Node:
    """The statement without `export` and `declare`."""
    if statement.type == "export_statement":
        statement = statement.child_by_field_name("declaration") or statement
    if statement.type in ("ambient_declaration", "expression_statement") and (parts := parts_of(statement)):
        return parts[0] if statement.type == "ambient_declaration" or parts[0].type in NAMESPACES else statement
    return statement


def declared_by(declaration: Node) -> Iterator[Node]:
    """The names that a declaration or a pattern binds."""
    pending = [declaration]
    while pending:
        node = pending.pop()
        if node.type in ("identifier", "type_identifier", "shorthand_property_identifier_pattern"):
            yield node
        elif node.type in _LISTS_OF_NAMES:
            pending += reversed(node.named_children)
        elif part := node.child_by_field_name("alias") or node.child_by_field_name(_PARTS.get(node.type, "name")):
            pending.append(part)
