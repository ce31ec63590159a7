"""TypeScript and JavaScript: statements, members, the names of an import, and the items of literals and calls."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from tree_sitter import Node as Syntax

from evoundo.resources.files.formats.ini import reader as ini
from evoundo.resources.files.formats.node import MAX_DEPTH, Node, segment
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.text.reader import ITEM
from evoundo.resources.files.formats.trivia import Trivia, entry, leaf
from evoundo.resources.files.formats.typescript.nodes import (
    VARIABLES,
    declaration_of,
    end_of,
    is_default_export,
    parts_of,
    text_of,
)
from evoundo.resources.files.formats.typescript.parsing import dialect_error, parse, why_unread

_SLASHES = Trivia(r"//[^\r\n]*+|(?>/\*[\s\S]*?\*/)")
_MEMBERS = ("class_body", "interface_body", "object_type")
_BLOCKS = (*_MEMBERS, "statement_block", "switch_body", "switch_case", "switch_default")
_LISTS = ("object", "array", "arguments", "named_imports", "export_clause", "enum_body")
# Nodes whose items, if any, are those of their first part or of their last.
_AS_FIRST = ("as_expression", "satisfies_expression", "expression_statement", "import_statement")
_AS_LAST = (
    *("return_statement", "throw_statement", "await_expression", "parenthesized_expression", "ambient_declaration"),
    *("import_clause", "else_clause", "type_annotation"),
)
_HOLDING_FIELDS = ("declaration", "body", "value", "consequence", "arguments")
_SIGNATURES = ("function_signature", "method_signature", "variable_declaration")  # these may be repeated
_EXPORTS = re.compile(r"(?:module\.exports|exports)(?:\.[\w$]+)?(?=\s*=[^=])")


def read(text: str) -> Node:
    reader, program = _ScriptReader(text), parse(text)
    statements = list(reader.statements(program.children, "", 0))
    root = _SLASHES.code(text, statements, 0, 0, len(text), flow=False)
    root.value = text
    return root


class _ScriptReader:
    """What cannot be taken apart, such as `a; b` or a chain of calls, stays one node and is merged as text.

    `dot` leads the label of a named statement. It is None inside a function, where nothing has an address.
    """

    def __init__(self, text: str) -> None:
        self.text = text

    def statements(self, children: list[Syntax], dot: str | None, depth: int) -> Iterator[Node]:
        for line in self.lines(children):
            if code := [child for child in line if not child.is_extra]:
                start, end = line[0].start_byte, end_of(code[-1])
                named = [child for child in code if child.is_named and child.type != "decorator"]
                yield (
                    self.statement(named[0], start, end, dot, depth) if len(named) == 1 else leaf(self.text, start, end)
                )

    def lines(self, children: list[Syntax]) -> list[list[Syntax]]:
        """The children that share a line. A decorator stays with what it decorates."""
        lines: list[list[Syntax]] = []
        end, decorated = 0, False
        for child in children:
            if not lines or ("\n" in self.text[end : child.start_byte] and not decorated):
                lines.append([])
            lines[-1].append(child)
            end = end_of(child)
            decorated = child.type == "decorator" or (decorated and child.is_extra)
        return lines

    def statement(self, statement: Syntax, start: int, end: int, dot: str | None, depth: int) -> Node:
        declaration = declaration_of(statement)
        name = self.name(declaration)
        addressed = dot is not None and name is not None
        if len(clauses := _clauses(statement)) > 1 and depth < MAX_DEPTH:
            node = self.branches(clauses, start, end, depth)
        else:
            node = self.expression(statement, start, end, depth, addressed, declaration)
        entry(self.text, start, node, name, f"{dot}{name}" if addressed else None)
        node.value, node.group = node.text, declaration.type
        if declaration.type == "import_statement" or declaration.child_by_field_name("source"):
            node.group = ITEM
        elif declaration.type in _SIGNATURES and (dot is None or declaration.type not in VARIABLES):
            node.key = None
        elif accessor := next((child.type for child in declaration.children if child.type in ("get", "set")), None):
            node.key = f"{accessor} {name}"
        return node

    def name(self, declaration: Syntax) -> str | None:
        parts = parts_of(declaration)
        if source := declaration.child_by_field_name("source"):
            return f'{declaration.children[0].type} "{text_of(source, self.text)[1:-1]}"'
        if declaration.type in VARIABLES and len(parts) == 1:
            declaration = parts[0]
        name = declaration.child_by_field_name("name") or declaration.child_by_field_name("property")
        if name and name.type.endswith(("identifier", "string")):
            return text_of(name, self.text).strip("\"'")
        if declaration.type == "export_statement":
            return "default" if is_default_export(declaration, self.text) else "export"
        exported = _EXPORTS.match(self.text, declaration.start_byte)
        return exported[0] if exported else None

    def branches(self, clauses: list[tuple[int, Syntax]], start: int, end: int, depth: int) -> Node:
        """An `if` with its `else`, or a `try` with its `catch`. As a map, it is never taken for a block."""
        entries = []
        for at, clause in clauses:
            node = entry(self.text, at, self.expression(clause, at, end_of(clause), depth + 1, False), None, None)
            node.value, node.group = node.text, "clause"
            entries.append(node)
        node = _SLASHES.code(self.text, entries, start, start, end, flow=False)
        if not node.frame or len(node.children) > len(entries) or any(child.tail for child in entries):
            return leaf(self.text, start, end)  # a comment between two of them could swallow the next
        node.frame = replace(node.frame, kind="map", joined=True)
        return node

    def expression(
        self, value: Syntax, start: int, end: int, depth: int, addressed: bool, declaration: Syntax | None = None
    ) -> Node:
        """The text from `start` to `end`, taken apart if `value`, which stands in it, holds a block or a list."""
        holder = _holder(value, self.text)
        if not holder or depth >= MAX_DEPTH:
            return leaf(self.text, start, end)
        children = holder.children
        opening = next(index for index, child in enumerate(children) if child.type in "{[(:")
        at = children[opening].start_byte
        inside = min(_SLASHES.line_end(self.text, at + 1), end)
        if holder.type in _LISTS:
            items = [self.item(index, item, depth + 1, addressed) for index, item in enumerate(parts_of(holder))]
            return _SLASHES.code(self.text, items, at, inside, end, flow=True)
        named = holder.type in _MEMBERS or (declaration and declaration.type in ("internal_module", "module"))
        inner = [child for child in children[opening + 1 :] if child.type != "}"]
        statements = list(self.statements(inner, "." if addressed and named else None, depth + 1))
        if not self.text.startswith(("\n", "\r"), inside):
            return leaf(self.text, start, end)
        return _SLASHES.code(self.text, statements, at, inside, end, flow=False)

    def item(self, index: int, item: Syntax, depth: int, addressed: bool) -> Node:
        start, end = item.start_byte, end_of(item)
        name = next(filter(None, map(item.child_by_field_name, ("alias", "key"))), None)
        if item.type.endswith("property_identifier"):
            name = item
        elif item.type in ("method_definition", "enum_assignment", "import_specifier", "export_specifier"):
            name = name or item.child_by_field_name("name")
        key = text_of(name, self.text).strip("\"'") if name else None
        is_name = item.type.endswith("_specifier")
        label = segment(str(index) if key is None else key) if addressed and not is_name else None
        node = entry(self.text, start, self.expression(item, start, end, depth, addressed), key, label)
        node.value, node.group = node.text, (key or "") if is_name else ""
        return node


def _holder(node: Syntax, text: str) -> Syntax | None:
    """The one block or list that a statement or an expression is built around."""
    inner: Syntax | None = node
    while inner and inner.type not in (*_BLOCKS, *_LISTS):
        node, parts = inner, parts_of(inner)
        if node.type == "call_expression" and "(" in text_of(parts[0], text):
            return None  # later work may add a link to a chain, whose arguments would be taken for these
        if node.type in _AS_FIRST or (node.type in VARIABLES and len(parts) == 1):
            inner = parts[0]
        elif node.type in _AS_LAST or (node.type == "export_statement" and parts[0].type == "export_clause"):
            inner = parts[0 if node.type == "export_statement" else -1] if parts else None
        elif node.type in ("assignment_expression", "finally_clause"):
            inner = parts[-1]
        elif node.type == "property_signature":
            inner = node.child_by_field_name("type")
        elif len(_clauses(node)) > 1:
            return None
        else:
            inner = next(filter(None, map(node.child_by_field_name, _HOLDING_FIELDS)), None)
    return inner


def _clauses(statement: Syntax) -> list[tuple[int, Syntax]]:
    """Where each branch of an `if` or a `try` starts, and the node that it ends with."""
    if statement.type == "try_statement":
        body, *others = parts_of(statement)
        return [(statement.start_byte, body), *((other.start_byte, other) for other in others)]
    clauses, start = [], statement.start_byte
    while statement.type == "if_statement":
        _, consequence, *alternative = parts_of(statement)
        clauses.append((start, consequence))
        if not alternative:
            return clauses
        start, statement = alternative[0].start_byte, parts_of(alternative[0])[0]
    return [*clauses, (start, statement)]


READER = FormatReader(read, ini.spell, ini.spell_entry, spaced=True, dialect_error=dialect_error, why_unread=why_unread)
