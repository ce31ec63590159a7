"""What the grammars let pass, though no runtime would start the file."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from tree_sitter import Node

from evoundo.resources.files.formats.typescript.nodes import FUNCTIONS, declaration_of, declared_by, has_child, text_of

_RESERVED = {
    *("break", "case", "catch", "class", "const", "continue", "default", "do", "else", "export", "finally"),
    *("for", "function", "if", "return", "switch", "throw", "try", "var", "while"),
}
_NAMING_ANYTHING = (
    "import_specifier",
    "export_specifier",
    "namespace_export",
    "required_parameter",
    "optional_parameter",
)
_ONCE = ("lexical_declaration", "class_declaration", "abstract_class_declaration")
_VALUES = (*_ONCE, "variable_declaration", "function_declaration", "generator_function_declaration")


def early_error(root: Node, text: str) -> tuple[int, str] | None:
    """The offset of one, and what is wrong there."""
    pending: list[tuple[Node, Node | None]] = [(root, None)]
    while pending:
        node, function = pending.pop()
        kind, children, outer = node.type, node.named_children, function
        if kind in FUNCTIONS:
            function = node
        elif kind in ("program", "statement_block"):
            if twice := next(_declared_twice(children, text), None):
                return twice.start_byte, f"{text_of(twice, text)} is declared twice"
        elif kind == "await_expression" or (kind == "for_in_statement" and has_child(node, "await")):
            if function and not has_child(function, "async"):
                return node.start_byte, "await stands in a function that is not async"
        elif kind == "yield_expression" and children:  # alone, it may be a variable of old code
            if not function or not has_child(function, "*"):
                return node.start_byte, "yield stands outside a generator"
        elif kind in ("arguments", "object"):
            if any(one.type in "({," and other.type == "," for one, other in pairwise(node.children)):
                return node.start_byte, "a comma follows nothing"
        elif kind == "lexical_declaration":
            is_bare = node.children[0].type == "const" and any(child.child_count == 1 for child in children)
            if is_bare and not _is_ambient(node):
                return node.start_byte, "a constant has no value"
        elif kind == "import_statement" and function:
            return node.start_byte, "an import stands in a function"
        for child in children:
            if child.child_count:
                pending.append((child, outer if child.type == "computed_property_name" else function))
            elif child.type == "identifier" and text_of(child, text) in _RESERVED and not _takes_any_word(node):
                return child.start_byte, f"{text_of(child, text)} cannot stand here"
    return None


def _is_ambient(node: Node | None) -> bool:
    while node and node.type != "ambient_declaration":
        node = node.parent
    return node is not None


def _takes_any_word(parent: Node) -> bool:
    return parent.type in _NAMING_ANYTHING or parent.type.startswith("jsx_")


def _declared_twice(statements: list[Node], text: str) -> Iterator[Node]:
    """`var` and `function` may repeat each other. An import may be of a type, which a value's name can repeat."""
    variables: dict[str, str] = {}
    imports: dict[str, str] = {}
    for declaration in map(declaration_of, statements):
        if (kind := declaration.type) in (*_VALUES, "import_statement"):
            kinds = imports if kind == "import_statement" else variables
            for name in declared_by(declaration):
                earlier = kinds.get(word := text_of(name, text))
                if earlier and (kind in _ONCE or earlier in _ONCE or kinds is imports):
                    yield name
                kinds[word] = kind
