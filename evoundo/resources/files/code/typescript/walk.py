"""The state of one walk over a module, and the ways to record what is met on it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from tree_sitter import Node

from evoundo.resources.files.code.typescript.references import NAMES, References
from evoundo.resources.files.code.typescript.symbols import (
    Binding,
    NameScope,
    Occurrence,
    Reference,
    ScriptModule,
    Shape,
    Step,
)
from evoundo.resources.files.formats.typescript.nodes import (
    parts_of,
    text_of,
)

_LONGEST_LINE = 200


class ScriptWalk:
    """A visitor takes the walk, a node, its scope, and the address of the symbol that it stands in."""

    def __init__(self, text: str, typed: bool) -> None:
        self.text, self.typed = text, typed
        self.script = ScriptModule(Shape(""), Shape(""))
        self.shapes: dict[int, Shape] = {}
        self.references = References(text, self.shape_of)
        self.loaded: dict[int, Reference] = {}  # the module that a callback of `import().then` is given
        self.added: list[tuple[Reference, Binding, Node]] = []  # the members that are assigned to a name
        self.pending: list[tuple[Node, NameScope, str]] = []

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

    def held(self, node: Node, scope: NameScope) -> Reference | None:
        """What a variable, a field or a parameter holds: its type says so, or else its first value."""
        if annotation := node.child_by_field_name("type"):
            return self.references.instance(annotation, scope)
        return self.references.value(node.child_by_field_name("value"), scope)
