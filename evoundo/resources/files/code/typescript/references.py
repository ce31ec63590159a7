"""Turns an expression or a type into a reference."""

from __future__ import annotations

import re
from collections.abc import Callable

from tree_sitter import Node

from evoundo.resources.files.code.typescript.symbols import (
    INSTANCE,
    ImportedModule,
    Invocation,
    Meaning,
    NameScope,
    Reference,
    Shape,
    Step,
)
from evoundo.resources.files.formats.typescript.nodes import CLASSES, FUNCTIONS, parts_of, text_of

NAMES = {"identifier", "type_identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"}
MEMBERS = {"member_expression", "nested_identifier", "nested_type_identifier", "subscript_expression"}
CALLS = {"call_expression", "new_expression"}
_LITERALS = {*FUNCTIONS, *CLASSES, "object", "object_type", "function_type"}
# These have the members of their first part.
_WRAPPERS = {
    *("parenthesized_expression", "non_null_expression", "await_expression", "satisfies_expression", "as_expression"),
    *("type_annotation", "parenthesized_type", "generic_type"),
}
_SAME_MEMBERS = ("Promise", "Readonly", "Partial", "Required", "NonNullable", "Awaited")
_IMPORTED_TYPE = re.compile(r"""import\(\s*["']([^"']*)""")  # the parser was given a name in its place


class References:
    def __init__(self, text: str, shape_of: Callable[[Node], Shape]) -> None:
        self.text, self.shape_of = text, shape_of

    def chain(self, node: Node, scope: NameScope) -> tuple[Reference | None, list[Node]]:
        """The reference, if the expression is one, and the parts of the expression that it does not cover."""
        meaning = Meaning.TYPE if node.type.endswith("type_identifier") else Meaning.VALUE
        steps: list[Step] = []
        others: list[Node] = []
        while (root := self._root(node, scope)) is None:
            if node.type not in (*MEMBERS, *CALLS, *_WRAPPERS):
                return None, [*others, node]
            first, *rest = parts_of(node)
            if node.type in CALLS:
                steps.append(Invocation(node.type == "new_expression", _count(node.child_by_field_name("arguments"))))
            elif node.type in MEMBERS:
                index = node.type == "subscript_expression"
                key = self.literal(rest[-1]) if index else text_of(rest[-1], self.text)
                steps.append(key or "[]")
                rest = rest[-1:] if index else []
            node = first
            others += rest
        if node.type in _LITERALS:
            others.append(node)
        if _is_imported_type(node, self.text):
            meaning = Meaning.ANY
        return Reference(root.root, (*root.steps, *reversed(steps)), scope, meaning), others

    def value(self, node: Node | None, scope: NameScope) -> Reference | None:
        return self.chain(node, scope)[0] if node else None

    def instance(self, node: Node | None, scope: NameScope) -> Reference | None:
        """A value of this type."""
        while node and node.type in (*_WRAPPERS, "union_type"):
            parts = [part for part in parts_of(node) if text_of(part, self.text) not in ("null", "undefined")]
            if node.type == "generic_type" and text_of(parts[0], self.text) in _SAME_MEMBERS:
                parts = parts_of(parts[1])
            node = parts[0] if len(parts) == 1 or (parts and node.type != "union_type") else None
        if node and node.type == "type_query":
            return self.value(parts_of(node)[0], scope)
        found = self.value(node, scope)
        return found.then(INSTANCE) if found and not isinstance(found.root, Shape) else found

    def literal(self, node: Node) -> str | None:
        """The text of a string that has no fields."""
        text = text_of(node, self.text)
        return text[1:-1] if node.type in ("string", "template_string") and "${" not in text else None

    def key(self, node: Node) -> str:
        return self.literal(node) or text_of(node, self.text)

    def _root(self, node: Node, scope: NameScope) -> Reference | None:
        if node.type in NAMES:
            imported = _IMPORTED_TYPE.match(name := text_of(node, self.text))
            return Reference(ImportedModule(imported[1]) if imported else name)
        if node.type in ("this", "super") and scope.this:
            return scope.this.then("super") if node.type == "super" else scope.this
        if node.type in _LITERALS:
            return Reference(self.shape_of(node))
        if node.type == "call_expression" and self.text.startswith(("require(", "import("), node.start_byte):
            callee, *_, arguments = parts_of(node)
            first = next(iter(parts_of(arguments)), None)
            if not callee.named_child_count and first and (specifier := self.literal(first)):
                return Reference(ImportedModule(specifier))
        return None


def _is_imported_type(root: Node, text: str) -> bool:
    """The grammars read `import("./a").B` as an expression even where it is a type."""
    return text.startswith("import(", root.start_byte) and bool(root.parent and root.parent.type == "member_expression")


def _count(arguments: Node | None) -> int | None:
    if not arguments or arguments.type != "arguments":
        return None
    parts = parts_of(arguments)
    return None if any(part.type == "spread_element" for part in parts) else len(parts)
