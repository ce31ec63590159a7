"""Lowers TypeScript and JavaScript to the small tree."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from tree_sitter import Node

from evoundo.resources.files.formats.node import Malformed
from evoundo.resources.files.formats.typescript import nodes
from evoundo.resources.files.formats.typescript.nodes import declared_by, has_child, parts_of
from evoundo.resources.files.formats.typescript.parsing import parse
from evoundo.stranding.code.tree import (
    Assign,
    Attribute,
    Call,
    Class,
    Expression,
    For,
    Function,
    If,
    Import,
    Index,
    Leave,
    ListOf,
    Literal,
    Name,
    Op,
    RecordOf,
    Return,
    Statement,
    Try,
)
from evoundo.stranding.code.typescript.calls import called

_NONE, _THIS, _EXPORTS = Literal(None), Name("this"), Name("default")
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}
_OPERATORS = {"===": "==", "!==": "!=", "&&": "and", "||": "or", "!": "not"}
_WRAPPERS = {
    *("parenthesized_expression", "await_expression", "as_expression", "satisfies_expression", "non_null_expression"),
    *("template_substitution", "computed_property_name", "instantiation_expression", "expression_statement"),
}
_TYPES = {
    *("interface_declaration", "type_alias_declaration", "ambient_declaration", "function_signature"),
    *("hash_bang_line", "empty_statement"),
}
_HOISTED = ("import_statement", "function_declaration", "generator_function_declaration")
_OWN_MODULE = re.compile(r"(?:[.#~]|@?/)(?!.*\.json$)")
_ESCAPE = re.compile(r"\\(?:u\{(10[0-9a-f]{4}|[0-9a-f]{1,5})\}|u([0-9a-f]{4})|x([0-9a-f]{2})|(.))", re.I | re.S)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "b": "\b", "f": "\f", "v": "\v", "\n": ""}


def lower(_path: str, text: str) -> tuple[Statement, ...] | None:
    try:
        return _ScriptLowering(text).module(parse(text))
    except (Malformed, RecursionError):
        return None


class _ScriptLowering:
    """CommonJS's `module.exports` is the default export. An assignment in an expression goes before its statement."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.out: list[Statement] = []
        self.last: list[Statement] = []  # the exports that need the rest of the module
        self.scopes: list[dict[str, str]] = []  # each block's variables, with their names in the tree
        self.own = 0  # the first scope of the present function

    def module(self, root: Node) -> tuple[Statement, ...]:
        return (Assign(_EXPORTS, RecordOf(())), *self.block([root]), *self.last)

    def block(self, body: Iterable[Node | None], names: Iterable[Node | None] = ()) -> tuple[Statement, ...]:
        with self.scope(names) as out:
            self.statements(body)
        return tuple(out)

    @contextmanager
    def scope(self, names: Iterable[Node | None] = ()) -> Iterator[list[Statement]]:
        outer, self.out = self.out, []
        self.scopes.append({})
        self.declare(names)
        yield self.out
        self.scopes.pop()
        self.out = outer

    def declare(self, declarations: Iterable[Node | None]) -> None:
        """The tree has no blocks, so a variable that hides another gets a name of its own."""
        for declaration in filter(None, declarations):
            for name in map(self.source, declared_by(declaration)):
                if declaration.type == "variable_declaration":
                    self.scopes[self.own].setdefault(name, name)
                else:
                    hides = len(self.scopes) > self.own + 1 and any(name in each for each in self.scopes[:-1])
                    self.scopes[-1][name] = f"{name} {len(self.scopes)}" if hides else name

    def statements(self, body: Iterable[Node | None]) -> None:
        found = [
            each
            for node in filter(None, body)
            for each in (parts_of(node) if node.type in ("program", "statement_block", "else_clause") else [node])
        ]
        self.declare(each for each in map(nodes.declaration_of, found) if each.type in nodes.VARIABLES)
        for each in sorted(found, key=lambda each: nodes.declaration_of(each).type not in _HOISTED):
            self.statement(each)

    def statement(self, node: Node) -> None:
        part, parts = node.child_by_field_name, parts_of(node)
        match node.type:
            case kind if kind in _TYPES:
                pass
            case kind if kind in nodes.VARIABLES:
                for each in parts:
                    self.bind(each.child_by_field_name("name"), self.value(each.child_by_field_name("value")))
            case kind if kind in nodes.FUNCTIONS | nodes.CLASSES or kind == "enum_declaration":
                self.bind(part("name"), self.value(node))
            case "import_statement":
                self.imports(node, self.module_named(part("source")))
            case "export_statement":
                self.exports(node)
            case "if_statement":
                test = self.value(part("condition"))
                self.out.append(If(test, self.block([part("consequence")]), self.block([part("alternative")])))
            case "while_statement" | "do_statement":
                self.out.append(If(self.value(part("condition")), self.block([part("body")])))
            case "for_in_statement" | "for_statement":
                self.out.append(self.loop(node))
            case "switch_statement":
                self.out += self.cases(self.value(part("value")), parts_of(parts[-1]))
            case "try_statement":
                handler = (part("handler") or node).child_by_field_name("body") if part("handler") else None
                self.out.append(Try(self.block([part("body")]), self.block([handler])))
                self.out += self.block(parts_of(parts[-1]) if part("finalizer") else ())
            case "return_statement":
                self.out.append(Return(self.value(parts[0] if parts else None)))
            case "throw_statement" | "break_statement" | "continue_statement":
                self.out.append(Leave())
            case "expression_statement" if self.source(node).startswith(("process.exit(", "Deno.exit(")):
                self.out.append(Leave())
            case "statement_block" | "labeled_statement":
                self.out += self.block([part("body") or node])
            case _:
                self.out.append(self.value(node))

    def loop(self, node: Node) -> For:
        part = node.child_by_field_name
        if node.type == "for_statement":
            first = next(declared_by(start), None) if (start := part("initializer")) else None
            with self.scope() as before:
                self.statements([start])
                target = self.value(first) if first else Name("_")
                source: Expression = Op("range", (target if first else _NONE, self.value(part("condition"))))
                body = self.block([part("body")])
            self.out += before
            return For(target, source, body)
        source = self.value(part("right"))
        if has_child(node, "in"):
            source = Call(Attribute(Name("Object"), "keys"), (source,))
        with self.scope([part("left")] if part("kind") else ()) as out:
            self.bind(part("left"), Name("the item"))
            self.statements([part("body")])
        return For(Name("the item"), source, tuple(out))

    def cases(self, subject: Expression, cases: list[Node]) -> tuple[Statement, ...]:
        """An empty case shares the body of the next."""
        branches: list[tuple[Expression | None, tuple[Statement, ...]]] = []
        body: tuple[Statement, ...] = ()
        for case in reversed(cases):
            if statements := case.children_by_field_name("body"):
                body = self.block(statements)
                body = body[:-1] if body[-1:] == (Leave(),) else body
            label = case.child_by_field_name("value")
            branches.append((self.value(label) if label else None, body))
        rest = next((body for test, body in branches if test is None), ())
        for test, body in branches:
            rest = (If(Op("==", (subject, test)), body, rest),) if test else rest
        return rest

    def imports(self, node: Node, module: Import) -> None:
        for each in parts_of(node):
            if each.type == "identifier":
                self.bind(each, _default_of(module))
            elif each.type == "namespace_import":
                self.bind(parts_of(each)[0], module)
            elif each.type == "import_specifier":
                self.bind(parts_of(each)[-1], Attribute(module, self.key_text(parts_of(each)[0])))
            elif each.type == "import_require_clause":
                self.imports(each, self.module_named(each.child_by_field_name("source")))
            else:
                self.imports(each, module)

    def exports(self, node: Node) -> None:
        part = node.child_by_field_name
        module = self.module_named(part("source")) if part("source") else None
        if declaration := part("declaration"):
            self.statement(declaration)
        if nodes.is_default_export(node, self.text) or has_child(node, "="):
            name = declaration.child_by_field_name("name") if declaration else parts_of(node)[-1]
            self.out.append(Assign(_EXPORTS, self.value(name)))
        elif module and has_child(node, "*"):
            self.out.append(Assign(Name("*"), module))
        for clause in parts_of(node):
            if clause.type == "namespace_export" and module:
                self.last.append(Assign(Name(self.key_text(clause.children[-1])), module))
            for each in parts_of(clause) if clause.type == "export_clause" else ():
                name_text, alias = self.key_text(parts_of(each)[0]), self.key_text(parts_of(each)[-1])
                if module or alias != name_text:
                    self.last.append(Assign(Name(alias), Attribute(module, name_text) if module else Name(name_text)))

    def module_named(self, node: Node | None) -> Import:
        return Import(self.key_text(node).removeprefix("node:") if node else "")

    def bind(self, target: Node | None, value: Expression, *, is_declared: bool = True) -> None:
        """Takes a pattern apart, so that each name gets its own assignment."""
        if not target:
            return
        part, parts = target.child_by_field_name, parts_of(target)
        if target.type in ("assignment_pattern", "object_assignment_pattern"):
            self.bind(part("left"), Op("??", (value, self.value(part("right")))), is_declared=is_declared)
        elif target.type in ("object_pattern", "array_pattern"):
            whole = Name(f"the value of {self.source(target)}")
            self.out.append(Assign(whole, value))
            for each in parts:
                if each.type == "rest_pattern" and target.type == "object_pattern":
                    self.bind(parts_of(each)[0], whole, is_declared=is_declared)
                elif target.type == "object_pattern":
                    key = each.child_by_field_name("key") or each.child_by_field_name("left") or each
                    inner = each.child_by_field_name("value") or each
                    is_named = key.type != "computed_property_name"
                    field = Attribute(whole, self.key_text(key)) if is_named else Index(whole, self.key(key))
                    self.bind(inner, field, is_declared=is_declared)
                else:
                    at = Literal(sum(c.type == "," and c.start_byte < each.start_byte for c in target.children))
                    if each.type == "rest_pattern":
                        self.bind(parts_of(each)[0], Call(Attribute(whole, "slice"), (at,)), is_declared=is_declared)
                    else:
                        self.bind(each, Index(whole, at), is_declared=is_declared)
        else:
            place, name = self.value(target), self.source(target)
            is_outer = not (is_declared or any(name in each for each in self.scopes[self.own :]))
            self.out.append(Assign(place, value, is_outer and isinstance(place, Name)))
            # A module of CommonJS can be imported by its names too.
            keys = [key for key, _ in value.pairs] if place == _EXPORTS and isinstance(value, RecordOf) else []
            keys += [Literal(place.name)] if isinstance(place, Attribute) and place.of == _EXPORTS else []
            names = (str(key.value) for key in keys if isinstance(key, Literal) and key.value not in self.scopes[0])
            self.last += [Assign(Name(name), Attribute(_EXPORTS, name)) for name in names]

    def value(self, node: Node | None) -> Expression:
        if not node:
            return _NONE
        part, parts = node.child_by_field_name, parts_of(node)
        match node.type:
            case kind if kind in _WRAPPERS and parts:
                return self.value(parts[0])
            case kind if kind in _CONSTANTS:
                return Literal(_CONSTANTS[kind])
            case kind if kind.endswith(("identifier", "identifier_pattern")) or kind == "this":
                name = self.source(node)
                known = next((each[name] for each in reversed(self.scopes) if name in each), None)
                return Name(known) if known else _EXPORTS if name == "exports" else Name(name)
            case kind if kind in nodes.FUNCTIONS:
                return self.function(node)
            case kind if kind in nodes.CLASSES:
                return self.class_of(node)
            case "type_assertion":
                return self.value(parts[-1])
            case "super":
                return Call(Name("super"))
            case "meta_property":
                return Name(self.source(node))
            case "number":
                return _number(self.source(node))
            case "string":
                return Literal(self.key_text(node))
            case "template_string":
                return self.template(node)
            case "regex":
                return Op("regex", (Literal(self.source(node)),))
            case "array":
                return ListOf(tuple(map(self.value, parts)))
            case "object" | "enum_body":
                return RecordOf(tuple(self.pair(each, index) for index, each in enumerate(parts)))
            case "enum_declaration":
                return self.value(part("body"))
            case "member_expression":
                owner = self.value(part("object"))
                if has_child(node, "optional_chain") and isinstance(owner, Attribute):
                    owner = Op("??", (owner, _NONE))
                member = Attribute(owner, self.source(parts[-1]))
                if member.name == "pathname":  # a URL stands for its path
                    return member.of
                return _EXPORTS if member == Attribute(Name("module"), "exports") else member
            case "subscript_expression":
                return Index(self.value(part("object")), self.value(part("index")))
            case "call_expression" | "new_expression":
                return self.call(node)
            case "assignment_expression":
                self.bind(part("left"), self.value(part("right")), is_declared=False)
                return self.value(part("left"))
            case "augmented_assignment_expression" | "update_expression":
                operator, target = self.source(part("operator") or node)[:-1], part("left") or part("argument")
                operands = self.value(target), self.value(part("right")) if part("right") else Literal(1)
                self.bind(target, Op(_OPERATORS.get(operator, operator), operands), is_declared=False)
                return operands[0]
            case "yield_expression":
                item = self.value(parts[0] if parts else None)
                each_item = For(Name("the item"), item, (Return(Name("the item"), goes_on=True),))
                self.out.append(each_item if has_child(node, "*") else Return(item, goes_on=True))
                return _NONE
        operator = {"ternary_expression": "if", "spread_element": "spread"}.get(node.type, node.type)
        operator = self.source(sign) if (sign := part("operator")) else operator
        return Op(_OPERATORS.get(operator, operator), tuple(map(self.value, parts)))

    def call(self, node: Node) -> Expression:
        callee = node.child_by_field_name("function") or node.child_by_field_name("constructor")
        listed = node.child_by_field_name("arguments")
        given = parts_of(listed) if listed and listed.type == "arguments" else [listed] if listed else []
        if callee and self.source(callee) in ("require", "import") and given and given[0].type == "string":
            module = self.module_named(given[0])
            return module if callee.type == "import" else _default_of(module)
        function = self.value(callee)
        if callee and callee.type == "super":
            function = Attribute(function, "__init__")
        return called(function, tuple(map(self.value, given)))

    def function(self, node: Node, name: str = "", fields: tuple[Statement, ...] = ()) -> Function:
        """With a name, it is a method of a class."""
        part = node.child_by_field_name
        listed = parts_of(each) if (each := part("parameters")) else list(filter(None, [part("parameter")]))
        patterns = [each.child_by_field_name("pattern") or each for each in listed]
        parameters: list[tuple[Expression, Expression | None]] = [(_THIS, None)] if name else []
        outer, self.own = self.own, len(self.scopes)
        with self.scope(patterns) as out:
            for index, (each, pattern) in enumerate(zip(listed, patterns, strict=True)):
                if pattern.type == "this":
                    continue
                default = each.child_by_field_name("value") or pattern.child_by_field_name("right")
                target = pattern.child_by_field_name("left") or pattern
                is_rest = target.type == "rest_pattern"
                given = Name(f"argument {index}")
                parameters.append((Op("spread", (given,)) if is_rest else given, default and self.value(default)))
                self.bind(parts_of(target)[0] if is_rest else target, given)
                if has_child(each, "accessibility_modifier", "readonly"):
                    out.append(Assign(Attribute(_THIS, self.source(target)), given))
            out += fields
            if (body := part("body")) and body.type != "statement_block":
                out.append(Return(self.value(body)))
            else:
                self.statements([body])
        self.own = outer
        labels = (one.child_by_field_name(label) for one in (node, node.parent or node) for label in ("name", "key"))
        name = name or next(map(self.key_text, filter(None, labels)), "")
        return Function(name, tuple(parameters), tuple(out), is_property=has_child(node, "get"))

    def class_of(self, node: Node) -> Class:
        """A field is set by the constructor, so that it can use `this`."""
        members = parts_of(parts_of(node)[-1])
        named = [
            (m, key) for m in members if (key := m.child_by_field_name("name") or m.child_by_field_name("property"))
        ]
        heritage = [part for each in parts_of(node) if each.type == "class_heritage" for part in parts_of(each)]
        bases = tuple(
            self.value(b.child_by_field_name("value") or b) for b in heritage if b.type != "implements_clause"
        )
        body: list[Statement] = []
        with self.scope() as fields:
            for member, key in named:
                if initial := member.child_by_field_name("value"):
                    name, is_static = self.key_text(key), has_child(member, "static")
                    target = Name(name) if is_static else Attribute(_THIS, name)
                    (body if is_static else fields).append(Assign(target, self.value(initial)))
        rest = Op("spread", (Name("arguments"),))
        inherited = (Call(Attribute(Call(Name("super")), "__init__"), (rest,)),) if bases else ()
        methods = {"__init__": Function("__init__", ((_THIS, None), (rest, None)), (*inherited, *fields))}
        for member, key in named:
            if member.type == "method_definition" and not has_child(member, "set"):
                name = "__init__" if self.key_text(key) == "constructor" else self.key_text(key)
                methods[name] = self.function(member, name, tuple(fields) if name == "__init__" else ())
        body += [Assign(Name(name), method) for name, method in methods.items()]
        return Class(self.source(each) if (each := node.child_by_field_name("name")) else "", bases, tuple(body))

    def pair(self, node: Node, index: int) -> tuple[Expression | None, Expression]:
        if node.type == "spread_element":
            return None, self.value(parts_of(node)[0])
        key = self.key(node.child_by_field_name("key") or node.child_by_field_name("name") or node)
        is_counted = node.type == "property_identifier"  # a member of an enum that has no value
        return key, Literal(index) if is_counted else self.value(node.child_by_field_name("value") or node)

    def template(self, node: Node) -> Expression:
        pieces: list[Expression] = []
        start = node.start_byte + 1
        for each in parts_of(node):
            if each.type == "template_substitution":
                pieces += Literal(_unescaped(self.text[start : each.start_byte])), self.value(each)
                start = each.end_byte
        pieces.append(Literal(_unescaped(self.text[start : node.end_byte - 1])))
        return Op("text", tuple(each for each in pieces if each != Literal("")))

    def key(self, node: Node) -> Expression:
        return self.value(node) if node.type in ("computed_property_name", "number") else Literal(self.key_text(node))

    def key_text(self, node: Node) -> str:
        return _unescaped(self.source(node)[1:-1]) if node.type == "string" else self.source(node)

    def source(self, node: Node) -> str:
        return nodes.text_of(node, self.text)


def _default_of(module: Import) -> Expression:
    """A library, or a JSON file, is its own default export."""
    return Attribute(module, "default") if _OWN_MODULE.match(module.module) else module


def _number(text: str) -> Literal:
    with suppress(ValueError):
        return Literal(int(text.removesuffix("n"), 0))
    with suppress(ValueError):
        return Literal(int(number) if (number := float(text)).is_integer() else number)
    return Literal(text)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda m: _ESCAPED.get(m[4], m[4]) if m[4] else chr(int(m[1] or m[2] or m[3], 16)), text)
