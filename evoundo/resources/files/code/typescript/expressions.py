"""The visitors of code that uses names."""

from __future__ import annotations

from dataclasses import replace

from tree_sitter import Node

from evoundo.resources.files.code.typescript.references import NAMES
from evoundo.resources.files.code.typescript.symbols import (
    ASSIGN,
    INSTANCE,
    Binding,
    ImportedModule,
    Meaning,
    NameScope,
    Parameter,
    Reference,
    Shape,
    Step,
)
from evoundo.resources.files.code.typescript.walk import ScriptWalk
from evoundo.resources.files.formats.typescript.nodes import (
    FUNCTIONS,
    has_child,
    parts_of,
    text_of,
)


def expression(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    reference, others = walk.references.chain(node, scope)
    walk.use(reference, node, place)
    walk.push(others, scope, place)
    for arguments in (other for other in others if other.type == "arguments"):
        _arguments(walk, arguments, scope, place)


def _arguments(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    parts = parts_of(node)
    if any(part.type == "object" or part.type in FUNCTIONS for part in parts):
        callee = walk.references.value(node.parent and parts_of(node.parent)[0], scope)
        for position, part in enumerate(parts if callee else ()):
            use_keys(walk, part, callee and callee.then(Parameter(position)), place)
        if callee and isinstance(callee.root, ImportedModule) and callee.steps == ("then",):
            walk.loaded[parts[0].id] = Reference(callee.root)


def use_keys(walk: ScriptWalk, node: Node | None, expected: Reference | None, place: str) -> None:
    """An object that is given for a parameter or a type uses the members of that."""
    for part in parts_of(node) if node and node.type == "object" else ():
        key = part if part.type in NAMES else part.child_by_field_name("key")
        walk.use(key and expected and expected.then(walk.references.key(key)), part, place)


def type_query(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    """`typeof x` in a type runs nothing, and may name what `import type` brought."""
    reference, others = walk.references.chain(parts_of(node)[0], scope)
    walk.use(reference and replace(reference, meaning=Meaning.ANY), node, place)
    walk.push(others, scope, place)


def label(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    """An item of a tuple type, whose name means nothing."""
    walk.push(parts_of(node)[1:], scope, place)


def tag(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    name = node.child_by_field_name("name")
    is_html = name and name.type == "identifier" and walk.text[name.start_byte].islower()
    component = None if is_html else walk.references.value(name, scope)
    for attribute in (part for part in parts_of(node) if part.type == "jsx_attribute"):
        key = text_of(parts_of(attribute)[0], walk.text)
        walk.use(component and component.then(Parameter(0), key), attribute, place)
    walk.push_rest(node, scope, place, name if is_html or node.type == "jsx_closing_element" else None)


def assignment(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    left, *right = parts_of(node)
    if has_child(node, "using"):  # the grammar of TypeScript takes this declaration for an assignment
        walk.bind(left, scope, scope, Binding(place, walk.references.value(right[0], scope), Meaning.VALUE))
        walk.push(right, scope, place)
        return
    target = walk.references.value(left, scope)
    if target and node.type == "assignment_expression" and (owner := _gainer(walk, target, scope)):
        shape, steps = owner
        value = walk.references.value(right[0], scope)
        place = text_of(left, walk.text) if scope.prefix == "" else place
        if steps:
            walk.member(shape, steps[0], Binding(place, value, repeatable=True), left)
        else:
            walk.inherit(shape, value)
        if shape is walk.script.exports:  # to an `import`, this is the default export
            walk.member(shape, "default", Binding(place, Reference(shape), repeatable=True), left)
    elif target and left.type == "identifier":
        walk.use(target.then(ASSIGN), left, place)
    elif left.type.endswith("_pattern"):
        walk.bind(left, scope, None, Binding(place, walk.references.value(right[0], scope)))
    elif left.type == "member_expression" and node.type == "assignment_expression" and not walk.typed:
        walk.push(parts_of(left)[:1], scope, place)
        if target:
            walk.added.append((target, Binding(place, walk.references.value(right[0], scope), repeatable=True), left))
    else:
        walk.push([left], scope, place)
    walk.push(right, scope, place)


def _gainer(walk: ScriptWalk, target: Reference, scope: NameScope) -> tuple[Shape, tuple[Step, ...]] | None:
    """What gains a member by an assignment, and that member. `module.exports = x` gains all those of `x`."""
    match target.words:
        case ("module", "exports", *steps) | ("exports", *steps) if len(steps) < 2 and target.steps:
            return walk.script.exports, target.steps[target.root == "module" :]
        case ("this", str()) if isinstance(target.root, Shape) and not walk.typed:
            return target.root, target.steps
    return None


def add_member(walk: ScriptWalk, target: Reference, binding: Binding, node: Node) -> None:
    """For `a.b = c` and `a.prototype.b = c`, where this file declares `a` as a literal, a function or a class."""
    scope, name = target.scope, str(target.root)
    while scope and name not in scope.names:
        scope = scope.parent
    owner = scope.names[name][0].value if scope else None
    if not owner or owner.steps or not isinstance(shape := owner.root, Shape):
        return
    match target.steps:
        case (str() as key,):
            walk.member(shape, key, binding, node)
        case ("prototype", str() as key):
            instance = Shape(shape.place)
            walk.member(shape, INSTANCE, Binding(shape.place, Reference(instance), repeatable=True), node)
            walk.member(instance, key, binding, node)
