"""Reads what a module defines and uses, in one walk that needs no recursion."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace

from tree_sitter import Node

from evoundo.resources.files.code.typescript.references import CALLS, MEMBERS, NAMES, References
from evoundo.resources.files.code.typescript.symbols import (
    ASSIGN,
    INSTANCE,
    RESULT,
    Binding,
    Import,
    Meaning,
    NameScope,
    Occurrence,
    Reference,
    ScriptModule,
    Shape,
    Step,
)
from evoundo.resources.files.formats.node import segment
from evoundo.resources.files.formats.typescript.nodes import (
    CLASSES,
    FUNCTIONS,
    NAMESPACES,
    VARIABLES,
    declaration_of,
    declared_by,
    is_default_export,
    parts_of,
    text_of,
)
from evoundo.resources.files.formats.typescript.parsing import parse

_METHODS = {"method_definition", "method_signature", "abstract_method_signature"}
_SIGNATURES = {"function_signature", "call_signature", "construct_signature", "function_type", "constructor_type"}
_FIELDS = {"public_field_definition", "field_definition", "property_signature"}
_LONGEST_LINE = 200


def read_script(text: str, *, typed: bool) -> ScriptModule:
    """In a `typed` file an assignment makes no member. Raises Malformed."""
    return _Walk(text, typed).run(parse(text))


def _has(node: Node, *tokens: str) -> bool:
    return any(child.type in tokens for child in node.children)


class _Walk:
    """Each visitor takes a node, its scope, and the address of the symbol that it stands in."""

    def __init__(self, text: str, typed: bool) -> None:
        self.text, self.typed = text, typed
        self.script = ScriptModule(Shape(""), Shape(""))
        self.shapes: dict[int, Shape] = {}
        self.references = References(text, self.shape_of)
        self.pending: list[tuple[Node, NameScope, str]] = []
        visitors: list[tuple[Iterable[str], Callable[[Node, NameScope, str], object]]] = [
            ([*NAMES, *MEMBERS, *CALLS], self.expression),
            (["assignment_expression", "augmented_assignment_expression", "update_expression"], self.assignment),
            (["statement_block", "switch_body", "for_statement", "conditional_type"], self.block),
            (["for_in_statement", "catch_clause"], self.binding_block),
            (["type_parameter", "infer_type", "mapped_type_clause", "index_signature"], self.type_variable),
            (["jsx_opening_element", "jsx_self_closing_element", "jsx_closing_element"], self.tag),
            (["type_query"], self.type_query),
            (VARIABLES, self.variables),
            ([*FUNCTIONS, *_METHODS, *_SIGNATURES], self.function),
            (CLASSES, self.class_),
            (["interface_declaration", "type_alias_declaration"], self.type_declaration),
            (["object", "object_type", "interface_body"], self.object),
            (["enum_declaration"], self.enum),
            (NAMESPACES, self.namespace),
            (["ambient_declaration"], self.ambient),
            (["import_statement", "import_alias"], self.import_),
            (["export_statement"], self.export),
        ]
        self.visitors = {kind: visitor for kinds, visitor in visitors for kind in kinds}

    def run(self, program: Node) -> ScriptModule:
        scope = NameScope(None, is_function=True, prefix="", exports=self.script.exports)
        if not _has(program, "import_statement", "export_statement"):
            scope.names = self.script.globals.members
        self.push(program.named_children, scope, "")
        while self.pending:
            node, scope, place = self.pending.pop()
            if visitor := self.visitors.get(node.type):
                visitor(node, scope, place)
            elif node.named_child_count:
                self.push(node.named_children, scope, place)
        return self.script

    def push(self, nodes: Iterable[Node | None], scope: NameScope, place: str) -> None:
        self.pending += reversed([(node, scope, place) for node in nodes if node])

    def push_rest(self, node: Node, scope: NameScope, place: str, *done: Node | None) -> None:
        self.push((child for child in node.named_children if child not in done), scope, place)

    def shape_of(self, node: Node) -> Shape:
        """An expression can refer to a literal before the walk reaches it and fills in its members."""
        return self.shapes.setdefault(node.id, Shape(""))

    def line_at(self, node: Node) -> str:
        at = node.start_byte
        before, after = self.text[max(0, at - _LONGEST_LINE) : at], self.text[at : at + _LONGEST_LINE]
        return (before.rpartition("\n")[2] + after.partition("\n")[0]).strip()

    def use(self, reference: Reference | None, node: Node, place: str) -> None:
        if reference:
            self.script.usages.append(Occurrence(reference, place, node.start_byte, self.line_at(node)))

    def define(self, names: dict[Step, list[Binding]], name: Step, binding: Binding, node: Node) -> None:
        others = names.setdefault(name, [])
        if not binding.repeatable and any(not b.repeatable and b.meaning & binding.meaning for b in others):
            self.script.doubles[binding.place, str(name)] = self.line_at(node)
        others.append(binding)

    def member(self, shape: Shape, name: Step, binding: Binding, node: Node) -> None:
        self.define(shape.members, name, binding, node)
        self.offer(name if isinstance(name, str) else binding.place, binding)

    def inherit(self, shape: Shape, base: Reference | None, word: str = "*") -> None:
        if base:
            shape.bases.append(base)
            self.offer(word, Binding(shape.place, base))

    def offer(self, word: str, binding: Binding) -> None:
        self.script.surface.add((word, binding.place, (binding.meaning, binding.value and binding.value.words)))

    def declare(self, name: Node, scope: NameScope, binding: Binding) -> str:
        """Returns the address of what is declared, or of the symbol around it if it has none."""
        word = text_of(name, self.text)
        if scope.prefix is not None:
            binding = replace(binding, place=scope.prefix + word)
            self.offer(word, binding)
        self.define(scope.names, word, binding, name)
        return binding.place

    def bind(self, pattern: Node, scope: NameScope, into: NameScope | None, binding: Binding) -> str:
        """Declares the names of a pattern `into` a scope, or without one assigns to them."""
        pending, place = [(pattern, binding.value)], binding.place
        while pending:
            node, value = pending.pop()
            parts = parts_of(node)
            if node.type in NAMES and into:
                declared = self.declare(node, into, replace(binding, value=value))
                place = declared if node == pattern else place
            elif node.type == "object_pattern":
                for part in parts:
                    key = part if part.type in NAMES else parts_of(part)[0]
                    inner = value.then(self.references.key(key)) if value and part.type != "rest_pattern" else None
                    self.use(inner, part, place)
                    self.push([key if key.type == "computed_property_name" else None], scope, place)
                    pending.append((parts_of(part)[-1] if part.type == "pair_pattern" else part, inner))
            elif node.type in ("array_pattern", "rest_pattern"):
                pending += [(part, None) for part in parts]
            elif node.type in ("assignment_pattern", "object_assignment_pattern"):
                pending.append((parts[0], value))
                self.push(parts[1:], scope, place)
            else:
                self.push([node], scope, place)
        return place

    def expression(self, node: Node, scope: NameScope, place: str) -> None:
        reference, others = self.references.chain(node, scope)
        self.use(reference, node, place)
        self.push(others, scope, place)

    def type_query(self, node: Node, scope: NameScope, place: str) -> None:
        """`typeof x` in a type runs nothing, and may name what `import type` brought."""
        reference, others = self.references.chain(parts_of(node)[0], scope)
        self.use(reference and replace(reference, meaning=Meaning.ANY), node, place)
        self.push(others, scope, place)

    def tag(self, node: Node, scope: NameScope, place: str) -> None:
        name = node.child_by_field_name("name")
        is_html = name and name.type == "identifier" and self.text[name.start_byte].islower()
        self.push_rest(node, scope, place, name if is_html or node.type == "jsx_closing_element" else None)

    def assignment(self, node: Node, scope: NameScope, place: str) -> None:
        left, *right = parts_of(node)
        target = self.references.value(left, scope)
        if target and node.type == "assignment_expression" and (owner := self.gainer(target, scope)):
            shape, steps = owner
            value = self.references.value(right[0], scope)
            place = text_of(left, self.text) if scope.prefix == "" else place
            if steps:
                self.member(shape, steps[0], Binding(place, value, repeatable=True), left)
            else:
                self.inherit(shape, value)
            if shape is self.script.exports:  # to an `import`, this is the default export
                self.member(shape, "default", Binding(place, Reference(shape), repeatable=True), left)
        elif target and left.type == "identifier":
            self.use(target.then(ASSIGN), left, place)
        elif left.type.endswith("_pattern"):
            self.bind(left, scope, None, Binding(place, self.references.value(right[0], scope)))
        elif left.type == "member_expression" and node.type == "assignment_expression" and not self.typed:
            self.push(parts_of(left)[:1], scope, place)
        else:
            self.push([left], scope, place)
        self.push(right, scope, place)

    def gainer(self, target: Reference, scope: NameScope) -> tuple[Shape, tuple[Step, ...]] | None:
        """What gains a member by an assignment, and that member. `module.exports = x` gains all those of `x`."""
        match target.words:
            case ("module", "exports", *steps) | ("exports", *steps) if len(steps) < 2 and target.steps:
                return self.script.exports, target.steps[target.root == "module" :]
            case ("this", str()) if isinstance(target.root, Shape) and not self.typed:
                return target.root, target.steps
        return None

    def block(self, node: Node, scope: NameScope, place: str) -> None:
        self.push(node.named_children, NameScope(scope, scope.this), place)

    def binding_block(self, node: Node, scope: NameScope, place: str) -> None:
        inner = NameScope(scope, scope.this)
        pattern = node.child_by_field_name("left") or node.child_by_field_name("parameter")
        if pattern:
            declares = node.type == "catch_clause" or _has(node, "const", "let", "using")
            into = _function_of(scope) if _has(node, "var") else inner if declares else None
            self.bind(pattern, inner, into, Binding(place, None, Meaning.VALUE, repeatable=True))
        self.push_rest(node, inner, place, pattern)

    def type_variable(self, node: Node, scope: NameScope, place: str) -> None:
        name = next((part for part in parts_of(node)[:1] if part.type in NAMES), None)
        if name and name.type == "type_identifier":
            self.define(scope.names, text_of(name, self.text), Binding(place, None, Meaning.TYPE, True), name)
        self.push_rest(node, scope, place, name)

    def variables(self, node: Node, scope: NameScope, place: str) -> None:
        is_var = node.type == "variable_declaration"
        for declarator in parts_of(node):
            pattern, *others = parts_of(declarator)
            ready_at = 0 if is_var else declarator.start_byte
            binding = Binding(place, self.held(declarator, scope), Meaning.VALUE, is_var, _has(node, "const"), ready_at)
            into = _function_of(scope) if is_var else scope
            self.push(others, scope, self.bind(pattern, scope, into, binding))

    def held(self, node: Node, scope: NameScope) -> Reference | None:
        """What a variable, a field or a parameter holds: its type says so, or else its first value."""
        if annotation := node.child_by_field_name("type"):
            return self.references.instance(annotation, scope)
        return self.references.value(node.child_by_field_name("value"), scope)

    def function(self, node: Node, scope: NameScope, place: str) -> None:
        shape, name = self.shape_of(node), node.child_by_field_name("name")
        body, parameters = node.child_by_field_name("body"), node.child_by_field_name("parameters")
        has_this = node.type in _METHODS or node.type == "arrow_function" or not body
        if name and node.type not in _METHODS:
            if not node.type.endswith(("_declaration", "_signature")):
                scope = NameScope(scope, scope.this)
            place = self.declare(name, scope, Binding(place, Reference(shape), Meaning.VALUE, repeatable=not body))
        inner = NameScope(scope, scope.this if has_this else None, is_function=True)
        lone = node.child_by_field_name("parameter")
        listed = parts_of(parameters) if parameters else [lone] if lone else []
        for parameter in listed:
            self.parameter(parameter, inner, place)
        shape.place = place
        shape.signatures.append(self.signature(listed, body))
        self.script.surface.add((place, place, shape.signatures[-1]))
        if result := self.references.instance(node.child_by_field_name("return_type"), inner) or self.made(body, inner):
            self.member(shape, RESULT, Binding(place, result), node)
        self.push(body.named_children if body and body.type == "statement_block" else [body], inner, place)
        self.push_rest(node, inner, place, name if name and name.type in NAMES else None, parameters, lone, body)

    def made(self, body: Node | None, scope: NameScope) -> Reference | None:
        """What a function returns at its end."""
        last = next(reversed(parts_of(body)), None) if body and body.type == "statement_block" else body
        if last and last.type == "return_statement":
            last = next(iter(parts_of(last)), None)
        return self.references.value(last, scope)

    def parameter(self, node: Node, scope: NameScope, place: str) -> None:
        pattern = node.child_by_field_name("pattern") or node
        value = self.references.instance(node.child_by_field_name("type"), scope)
        self.bind(pattern, scope, scope, Binding(place, value, Meaning.VALUE))
        if pattern != node:
            self.push_rest(node, scope, place, pattern)
        if _has(node, "accessibility_modifier", "readonly") and scope.this and isinstance(scope.this.root, Shape):
            self.member(scope.this.root, text_of(pattern, self.text), Binding(place, value, repeatable=True), node)

    def signature(self, parameters: list[Node], body: Node | None) -> range:
        least = most = 0
        for parameter in parameters:
            pattern = parameter.child_by_field_name("pattern") or parameter
            if pattern.type == "rest_pattern":
                return range(least, sys.maxsize)
            most += pattern.type != "this"
            if parameter.type not in ("optional_parameter", "assignment_pattern") and not _has(parameter, "="):
                least = most
        takes_any = not self.typed and body and self.text.find("arguments", body.start_byte, body.end_byte) >= 0
        return range(sys.maxsize) if takes_any else range(least, most + 1)

    def class_(self, node: Node, scope: NameScope, place: str) -> None:
        static, name, body = self.shape_of(node), node.child_by_field_name("name"), parts_of(node)[-1]
        if name:
            into = NameScope(scope, scope.this) if node.type == "class" else scope
            place, scope = self.declare(name, into, Binding(place, Reference(static), constant=True)), into
        static.place, instance = place, Shape(place)
        self.member(static, INSTANCE, Binding(place, Reference(instance)), node)
        inner = NameScope(scope, scope.this)
        for heritage in (part for part in parts_of(node) if part.type == "class_heritage"):
            first = parts_of(heritage)[0]
            if base := self.references.value(parts_of(first)[0] if first.type == "extends_clause" else first, inner):
                for shape, reference in ((static, base), (instance, base.then(INSTANCE))):
                    self.inherit(shape, reference)
                    self.member(shape, "super", Binding(place, reference), node)
        self.push_rest(node, inner, place, name, body)
        sides = [NameScope(inner, Reference(shape), is_function=True) for shape in (instance, static)]
        addressed = scope.prefix is not None
        for part in parts_of(body):
            is_static = _has(part, "static", "static get")
            self.entry(part, static if is_static else instance, sides[is_static], place, "." * addressed)
            if (key := part.child_by_field_name("name")) and text_of(key, self.text) == "constructor":
                self.shape_of(part).signatures = static.signatures

    def object(self, node: Node, scope: NameScope, place: str) -> None:
        shape = self.shape_of(node)
        shape.place, methods = place, NameScope(scope, Reference(shape))
        dot = "." if node.type != "object" and _function_of(scope).prefix is not None and place else ""
        for part in parts_of(node):
            self.entry(part, shape, methods if part.type in _METHODS else scope, place, dot)

    def entry(self, node: Node, shape: Shape, scope: NameScope, place: str, dot: str) -> None:
        """One member of a class, an interface or an object."""
        key, value = next(filter(None, map(node.child_by_field_name, ("name", "key", "property"))), None), None
        if node.type == "spread_element":
            self.inherit(shape, self.references.value(parts_of(node)[0], scope), place)
        elif node.type in NAMES:
            key, value = node, Reference(text_of(node, self.text), scope=scope)
        elif node.type in _METHODS:
            value = Reference(self.shape_of(node), (RESULT,) * _has(node, "get"))
        elif node.type in (*_FIELDS, "pair"):
            value = self.held(node, scope)
        else:
            key = None
        if key and key.type != "computed_property_name":
            name = self.references.key(key)
            place = place + dot + name if dot else place
            repeatable = node.type.endswith("method_signature") or _has(node, "get", "set")
            self.member(shape, name, Binding(place, value, repeatable=repeatable), node)
        self.push([node], scope, place)

    def type_declaration(self, node: Node, scope: NameScope, place: str) -> None:
        name, *others, body = parts_of(node)
        shape, inner, is_interface = Shape(""), NameScope(scope, scope.this), node.type == "interface_declaration"
        place = self.declare(name, scope, Binding(place, Reference(shape), Meaning.TYPE, repeatable=is_interface))
        instance = self.shape_of(body) if is_interface else Shape(place)
        self.member(shape, INSTANCE, Binding(place, Reference(instance)), node)
        bases = [base for other in others if other.type == "extends_type_clause" for base in parts_of(other)]
        bases += [] if is_interface else [body]
        while bases:
            if (base := bases.pop()).type in ("intersection_type", "union_type"):
                bases += parts_of(base)
            else:
                self.inherit(instance, self.references.instance(base, inner))
        self.push([*others, body], inner, place)

    def enum(self, node: Node, scope: NameScope, place: str) -> None:
        name, body = parts_of(node)
        shape, inner = Shape(""), NameScope(scope)
        place = self.declare(name, scope, Binding(place, Reference(shape), repeatable=True))
        inner.names = shape.members
        for part in parts_of(body):
            key = self.references.key(part.child_by_field_name("name") or part)
            self.member(shape, key, Binding(place + segment(key) if scope.prefix is not None else place), part)
            self.push([part.child_by_field_name("value")], inner, place)

    def namespace(self, node: Node, scope: NameScope, place: str) -> None:
        name, *body = parts_of(node)
        shape = Shape("")
        if name.type == "identifier":
            place = self.declare(name, scope, Binding(place, Reference(shape), repeatable=True))
        prefix = f"{place}." if scope.prefix is not None and place else None
        for block in body:
            self.push(block.named_children, NameScope(scope, None, True, prefix, shape), place)

    def ambient(self, node: Node, scope: NameScope, place: str) -> None:
        if _has(node, "global"):
            node, scope = parts_of(node)[0], NameScope(scope, None, True, "", names=self.script.globals.members)
        self.push(node.named_children, scope, place)

    def import_(self, node: Node, scope: NameScope, place: str) -> None:
        clause, *others = parts_of(node)
        if node.type == "import_alias":
            self.declare(clause, scope, Binding(place, self.references.value(others[0], scope)))
            self.push(others, scope, place)
            return
        source = node.child_by_field_name("source") or parts_of(clause)[-1]
        module = Reference(Import(self.references.key(source)))
        self.use(module, source, place)
        for part in parts_of(clause) if clause.type == "import_clause" else [clause] * (clause.type != "string"):
            for each in parts_of(part) if part.type == "named_imports" else [part]:
                names = [name for name in parts_of(each) if name != source] or [each]
                taken = self.references.key(names[0]) if each.type == "import_specifier" else "default"
                value = module.then(taken) if each.type in ("import_specifier", "identifier") else module
                meaning = Meaning.TYPE if _has(node, "type") or _has(each, "type") else Meaning.ANY
                self.use(value, each, place)
                self.declare(names[-1], scope, Binding(place, value, meaning, constant=True))

    def export(self, node: Node, scope: NameScope, place: str) -> None:
        exports, parts = scope.exports or Shape(""), [part for part in parts_of(node) if part.type != "decorator"]
        source, prefix = node.child_by_field_name("source"), scope.prefix or ""
        module = Reference(Import(self.references.key(source))) if source else None
        self.use(module, node, place)
        if parts[0].type == "export_clause":
            for each in parts_of(parts[0]):
                names = [self.references.key(name) for name in parts_of(each)] or [text_of(each, self.text)]
                value = module.then(names[0]) if module else Reference(names[0], scope=scope)
                meaning = Meaning.TYPE if _has(node, "type") or _has(each, "type") else Meaning.ANY
                self.use(value, each, place)
                self.member(exports, names[-1], Binding(prefix + names[-1], value, meaning), each)
        elif parts[0].type == "namespace_export":
            name = text_of(parts[0], self.text).split()[-1]
            self.member(exports, name, Binding(name, module), node)
        elif module:
            self.inherit(exports, module)
        elif node.child_by_field_name("declaration"):
            for declared in declared_by(declaration_of(node)):
                word = text_of(declared, self.text)
                binding = Binding(prefix + word, Reference(word, scope=scope), repeatable=True)
                self.member(exports, "default" if is_default_export(node, self.text) else word, binding, node)
            self.push(node.named_children, scope, place)
        elif not _has(node, "namespace"):
            exported = self.references.value(parts[0], scope)
            exported = exported and replace(exported, meaning=Meaning.ANY)
            self.member(exports, "default", Binding("default", exported), node)
            self.inherit(exports, exported if _has(node, "=") else None)
            if parts[0].type == "identifier":
                self.use(exported, node, "default")
            else:
                self.push(node.named_children, scope, "default")


def _function_of(scope: NameScope) -> NameScope:
    while not scope.is_function and scope.parent:
        scope = scope.parent
    return scope
