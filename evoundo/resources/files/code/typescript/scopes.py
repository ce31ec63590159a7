"""Reads what a module defines and uses, in one walk that needs no recursion."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from tree_sitter import Node

from evoundo.resources.files.code.typescript import declarations, expressions, imports
from evoundo.resources.files.code.typescript.references import CALLS, MEMBERS, NAMES
from evoundo.resources.files.code.typescript.symbols import (
    Binding,
    Meaning,
    NameScope,
    Reference,
    ScriptModule,
    Shape,
)
from evoundo.resources.files.code.typescript.walk import ScriptWalk
from evoundo.resources.files.formats.typescript.nodes import (
    CLASSES,
    FUNCTIONS,
    NAMESPACES,
    VARIABLES,
    has_child,
    parts_of,
    text_of,
)
from evoundo.resources.files.formats.typescript.parsing import parse


def read_script(text: str, *, typed: bool) -> ScriptModule:
    """In a `typed` file an assignment makes no member. Raises Malformed."""
    walk, program = ScriptWalk(text, typed), parse(text)
    scope = NameScope(None, is_function=True, prefix="", exports=walk.script.exports)
    if not has_child(program, "import_statement", "export_statement"):
        scope.names = walk.script.globals.members
    walk.push(program.named_children, scope, "")
    while walk.pending:
        node, scope, place = walk.pending.pop()
        if visitor := _VISITORS.get(node.type):
            visitor(walk, node, scope, place)
        elif node.named_child_count:
            walk.push(node.named_children, scope, place)
    for target, binding, node in walk.added:
        expressions.add_member(walk, target, binding, node)
    return walk.script


def _block(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    walk.push(node.named_children, NameScope(scope, scope.this), place)


def _binding_block(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    inner = NameScope(scope, scope.this)
    pattern = node.child_by_field_name("left") or node.child_by_field_name("parameter")
    if pattern:
        declares = node.type == "catch_clause" or has_child(node, "const", "let", "using")
        into = scope.function if has_child(node, "var") else inner if declares else None
        walk.bind(pattern, inner, into, Binding(place, None, Meaning.VALUE, repeatable=True))
    walk.push_rest(node, inner, place, pattern)


def _type_variable(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    name = next((part for part in parts_of(node)[:1] if part.type in NAMES), None)
    if name and name.type == "type_identifier":
        walk.define(scope.names, text_of(name, walk.text), Binding(place, None, Meaning.TYPE, True), name)
    walk.push_rest(node, scope, place, name)


def _variables(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    is_var = node.type == "variable_declaration"
    for declarator in parts_of(node):
        pattern, *others = parts_of(declarator)
        ready_at = 0 if is_var else declarator.start_byte
        binding = Binding(
            place, walk.held(declarator, scope), Meaning.VALUE, is_var, has_child(node, "const"), ready_at
        )
        into = scope.function if is_var else scope
        if awaited := _awaited_together(walk, pattern, declarator.child_by_field_name("value")):
            for part, promise in awaited:
                walk.bind(part, scope, into, replace(binding, value=walk.references.value(promise, scope)))
            walk.push(others, scope, place)
            continue
        own = walk.bind(pattern, scope, into, binding)
        if declarator.child_by_field_name("type"):
            expressions.use_keys(walk, declarator.child_by_field_name("value"), binding.value, own)
        walk.push(others, scope, own)


def _awaited_together(walk: ScriptWalk, pattern: Node, value: Node | None) -> list[tuple[Node, Node]]:
    """Each part of `[a, b] = await Promise.all([c, d])` with what it gets, as when several modules load at once."""
    if pattern.type != "array_pattern" or not value or value.type != "await_expression":
        return []
    call = parts_of(value)[0]
    callee, arguments = call.child_by_field_name("function"), call.child_by_field_name("arguments")
    if not (callee and arguments and text_of(callee, walk.text) == "Promise.all"):
        return []
    parts = parts_of(pattern)
    promises = [each for array in parts_of(arguments) if array.type == "array" for each in parts_of(array)]
    is_plain = len(parts) == len(promises) and not any(
        each.type in ("rest_pattern", "spread_element") for each in (*parts, *promises)
    )
    return list(zip(parts, promises, strict=True)) if is_plain else []


def _namespace(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    name, *body = parts_of(node)
    shape = Shape("")
    if name.type == "identifier":
        place = walk.declare(name, scope, Binding(place, Reference(shape), repeatable=True))
    prefix = f"{place}." if scope.prefix is not None and place else None
    for block in body:
        walk.push(block.named_children, NameScope(scope, None, True, prefix, shape), place)


def _ambient(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    if has_child(node, "global"):
        node, scope = parts_of(node)[0], NameScope(scope, None, True, "", names=walk.script.globals.members)
    walk.push(node.named_children, scope, place)


_TABLE: list[tuple[Iterable[str], Callable[[ScriptWalk, Node, NameScope, str], None]]] = [
    ([*NAMES, *MEMBERS, *CALLS], expressions.expression),
    (["assignment_expression", "augmented_assignment_expression", "update_expression"], expressions.assignment),
    (["statement_block", "switch_body", "for_statement", "conditional_type"], _block),
    (["for_in_statement", "catch_clause"], _binding_block),
    (["type_parameter", "infer_type", "mapped_type_clause", "index_signature"], _type_variable),
    (["jsx_opening_element", "jsx_self_closing_element", "jsx_closing_element"], expressions.tag),
    (["type_query"], expressions.type_query),
    (["required_parameter", "optional_parameter"], expressions.label),
    ([*VARIABLES, "using_declaration"], _variables),
    ([*FUNCTIONS, *declarations.METHODS, *declarations.SIGNATURES], declarations.function),
    (CLASSES, declarations.class_),
    (["interface_declaration", "type_alias_declaration"], declarations.type_declaration),
    (["object", "object_type", "interface_body"], declarations.object_),
    (["enum_declaration"], declarations.enum),
    (NAMESPACES, _namespace),
    (["ambient_declaration"], _ambient),
    (["import_statement", "import_alias"], imports.import_),
    (["export_statement"], imports.export),
]
_VISITORS = {kind: visitor for kinds, visitor in _TABLE for kind in kinds}
