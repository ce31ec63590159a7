"""The visitors of what has a shape: functions, classes, objects, types and enums."""

from __future__ import annotations

import sys

from tree_sitter import Node

from evoundo.resources.files.code.typescript.references import NAMES
from evoundo.resources.files.code.typescript.symbols import (
    INSTANCE,
    RESULT,
    Binding,
    Meaning,
    NameScope,
    Parameter,
    Reference,
    Shape,
)
from evoundo.resources.files.code.typescript.walk import ScriptWalk
from evoundo.resources.files.formats.node import segment
from evoundo.resources.files.formats.typescript.nodes import (
    has_child,
    parts_of,
    text_of,
)

METHODS = {"method_definition", "method_signature", "abstract_method_signature"}
SIGNATURES = {"function_signature", "call_signature", "construct_signature", "function_type", "constructor_type"}
_FIELDS = {"public_field_definition", "field_definition", "property_signature"}


def function(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    shape, name = walk.shape_of(node), node.child_by_field_name("name")
    body, parameters = node.child_by_field_name("body"), node.child_by_field_name("parameters")
    has_this = node.type in METHODS or node.type == "arrow_function" or not body
    if name and node.type not in METHODS:
        if not node.type.endswith(("_declaration", "_signature")):
            scope = NameScope(scope, scope.this)
        place = walk.declare(name, scope, Binding(place, Reference(shape), Meaning.VALUE, repeatable=not body))
    this = scope.this if has_this else Reference(Shape(place))
    if not has_this:  # it may be a constructor
        walk.define(shape.members, INSTANCE, Binding(place, this), node)
    inner = NameScope(scope, this, is_function=True)
    lone = node.child_by_field_name("parameter")
    listed = parts_of(parameters) if parameters else [lone] if lone else []
    for position, parameter in enumerate(listed):
        takes = _parameter(walk, parameter, inner, place, walk.loaded.get(node.id))
        walk.member(shape, Parameter(position), Binding(place, takes), parameter)
    shape.place, shape.is_async = place, has_child(node, "async")
    shape.signatures.append(_signature(walk, listed, body))
    walk.script.surface.add((place, place, (shape.signatures[-1], shape.is_async)))
    if result := walk.references.instance(node.child_by_field_name("return_type"), inner) or _made(walk, body, inner):
        walk.member(shape, RESULT, Binding(place, result), node)
    walk.push(body.named_children if body and body.type == "statement_block" else [body], inner, place)
    walk.push_rest(node, inner, place, name if name and name.type in NAMES else None, parameters, lone, body)


def _made(walk: ScriptWalk, body: Node | None, scope: NameScope) -> Reference | None:
    """What a function returns at its end."""
    last = next(reversed(parts_of(body)), None) if body and body.type == "statement_block" else body
    if last and last.type == "return_statement":
        last = next(iter(parts_of(last)), None)
    return walk.references.value(last, scope)


def _parameter(walk: ScriptWalk, node: Node, scope: NameScope, place: str, given: Reference | None) -> Reference | None:
    """Returns what it takes: a value of its type, or else one with the keys of its pattern."""
    pattern = node.child_by_field_name("pattern") or node
    value = walk.references.instance(node.child_by_field_name("type"), scope) or given
    walk.bind(pattern, scope, scope, Binding(place, value, Meaning.VALUE))
    if pattern != node:
        walk.push_rest(node, scope, place, pattern)
    if has_child(node, "accessibility_modifier", "readonly") and scope.this and isinstance(scope.this.root, Shape):
        walk.member(scope.this.root, text_of(pattern, walk.text), Binding(place, value, repeatable=True), node)
    keys = parts_of(pattern) if pattern.type == "object_pattern" else []
    if value or not keys or keys[-1].type == "rest_pattern":
        return value
    shape = Shape(place)
    for key in keys:
        name = walk.references.key(key if key.type in NAMES else parts_of(key)[0])
        walk.member(shape, name, Binding(place, repeatable=True), key)
    return Reference(shape)


def _signature(walk: ScriptWalk, parameters: list[Node], body: Node | None) -> range:
    least = most = 0
    for parameter in parameters:
        pattern = parameter.child_by_field_name("pattern") or parameter
        if pattern.type == "rest_pattern":
            return range(least, sys.maxsize)
        most += pattern.type != "this"
        if parameter.type not in ("optional_parameter", "assignment_pattern") and not has_child(parameter, "="):
            least = most
    takes_any = not walk.typed and body and walk.text.find("arguments", body.start_byte, body.end_byte) >= 0
    return range(sys.maxsize) if takes_any else range(least, most + 1)


def class_(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    static, name, body = walk.shape_of(node), node.child_by_field_name("name"), parts_of(node)[-1]
    if name:
        into = NameScope(scope, scope.this) if node.type == "class" else scope
        place, scope = walk.declare(name, into, Binding(place, Reference(static), constant=True)), into
    static.place, instance = place, Shape(place)
    walk.member(static, INSTANCE, Binding(place, Reference(instance)), node)
    inner = NameScope(scope, scope.this)
    for heritage in (part for part in parts_of(node) if part.type == "class_heritage"):
        first = parts_of(heritage)[0]
        if base := walk.references.value(parts_of(first)[0] if first.type == "extends_clause" else first, inner):
            for shape, reference in ((static, base), (instance, base.then(INSTANCE))):
                walk.inherit(shape, reference)
                walk.member(shape, "super", Binding(place, reference), node)
    walk.push_rest(node, inner, place, name, body)
    sides = [NameScope(inner, Reference(shape), is_function=True) for shape in (instance, static)]
    addressed = scope.prefix is not None
    for part in parts_of(body):
        is_static = has_child(part, "static", "static get")
        _entry(walk, part, static if is_static else instance, sides[is_static], place, "." * addressed)
        if (key := part.child_by_field_name("name")) and text_of(key, walk.text) == "constructor":
            walk.shape_of(part).signatures = static.signatures
            walk.inherit(static, Reference(walk.shape_of(part)), place)  # for its parameters


def object_(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    shape = walk.shape_of(node)
    shape.place, methods = place, NameScope(scope, Reference(shape))
    dot = "." if node.type != "object" and scope.function.prefix is not None and place else ""
    for part in parts_of(node):
        _entry(walk, part, shape, methods if part.type in METHODS else scope, place, dot)


def _entry(walk: ScriptWalk, node: Node, shape: Shape, scope: NameScope, place: str, dot: str) -> None:
    """One member of a class, an interface or an object."""
    key, value = next(filter(None, map(node.child_by_field_name, ("name", "key", "property"))), None), None
    if node.type == "spread_element":
        walk.inherit(shape, walk.references.value(parts_of(node)[0], scope), place)
    elif node.type in NAMES:
        key, value = node, Reference(text_of(node, walk.text), scope=scope)
    elif node.type in METHODS:
        value = Reference(walk.shape_of(node), (RESULT,) * has_child(node, "get"))
    elif node.type in (*_FIELDS, "pair"):
        value = walk.held(node, scope)
    else:
        key = None
    if key and key.type != "computed_property_name":
        name = walk.references.key(key)
        place = place + dot + name if dot else place
        repeatable = node.type.endswith("method_signature") or has_child(node, "get", "set")
        walk.member(shape, name, Binding(place, value, repeatable=repeatable), node)
    walk.push([node], scope, place)


def type_declaration(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    name, *others, body = parts_of(node)
    shape, inner, is_interface = Shape(""), NameScope(scope, scope.this), node.type == "interface_declaration"
    place = walk.declare(name, scope, Binding(place, Reference(shape), Meaning.TYPE, repeatable=is_interface))
    instance = walk.shape_of(body) if is_interface else Shape(place)
    walk.member(shape, INSTANCE, Binding(place, Reference(instance)), node)
    bases = [base for other in others if other.type == "extends_type_clause" for base in parts_of(other)]
    bases += [] if is_interface else [body]
    while bases:
        if (base := bases.pop()).type in ("intersection_type", "union_type"):
            bases += parts_of(base)
        else:
            walk.inherit(instance, walk.references.instance(base, inner))
    walk.push([*others, body], inner, place)


def enum(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    name, body = parts_of(node)
    shape, inner = Shape(""), NameScope(scope)
    place = walk.declare(name, scope, Binding(place, Reference(shape), repeatable=True))
    inner.names = shape.members
    for part in parts_of(body):
        key = walk.references.key(part.child_by_field_name("name") or part)
        walk.member(shape, key, Binding(place + segment(key) if scope.prefix is not None else place), part)
        walk.push([part.child_by_field_name("value")], inner, place)
