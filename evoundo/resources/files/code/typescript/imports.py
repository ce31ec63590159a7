"""The visitors of `import` and `export`."""

from __future__ import annotations

from dataclasses import replace

from tree_sitter import Node

from evoundo.resources.files.code.typescript.symbols import (
    Binding,
    ImportedModule,
    Meaning,
    NameScope,
    Reference,
    Shape,
)
from evoundo.resources.files.code.typescript.walk import ScriptWalk
from evoundo.resources.files.formats.typescript.nodes import (
    declaration_of,
    declared_by,
    has_child,
    is_default_export,
    parts_of,
    text_of,
)


def import_(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    clause, *others = parts_of(node)
    if node.type == "import_alias":
        walk.declare(clause, scope, Binding(place, walk.references.value(others[0], scope)))
        walk.push(others, scope, place)
        return
    source = node.child_by_field_name("source") or parts_of(clause)[-1]
    module = Reference(ImportedModule(walk.references.key(source)))
    walk.use(module, source, place)
    for part in parts_of(clause) if clause.type == "import_clause" else [clause] * (clause.type != "string"):
        for each in parts_of(part) if part.type == "named_imports" else [part]:
            names = [name for name in parts_of(each) if name != source] or [each]
            taken = walk.references.key(names[0]) if each.type == "import_specifier" else "default"
            value = module.then(taken) if each.type in ("import_specifier", "identifier") else module
            meaning = Meaning.TYPE if has_child(node, "type") or has_child(each, "type") else Meaning.ANY
            walk.use(value, each, place)
            walk.declare(names[-1], scope, Binding(place, value, meaning, constant=True))


def export(walk: ScriptWalk, node: Node, scope: NameScope, place: str) -> None:
    exports, parts = scope.exports or Shape(""), [part for part in parts_of(node) if part.type != "decorator"]
    source, prefix = node.child_by_field_name("source"), scope.prefix or ""
    module = Reference(ImportedModule(walk.references.key(source))) if source else None
    walk.use(module, node, place)
    if parts[0].type == "export_clause":
        for each in parts_of(parts[0]):
            names = [walk.references.key(name) for name in parts_of(each)] or [text_of(each, walk.text)]
            value = module.then(names[0]) if module else Reference(names[0], scope=scope)
            meaning = Meaning.TYPE if has_child(node, "type") or has_child(each, "type") else Meaning.ANY
            walk.use(value, each, place)
            walk.member(exports, names[-1], Binding(prefix + names[-1], value, meaning), each)
    elif parts[0].type == "namespace_export":
        name = text_of(parts[0], walk.text).split()[-1]
        walk.member(exports, name, Binding(name, module), node)
    elif module:
        walk.inherit(exports, module)
    elif node.child_by_field_name("declaration"):
        for declared in declared_by(declaration_of(node)):
            word = text_of(declared, walk.text)
            binding = Binding(prefix + word, Reference(word, scope=scope), repeatable=True)
            walk.member(exports, "default" if is_default_export(node, walk.text) else word, binding, node)
        walk.push(node.named_children, scope, place)
    elif not has_child(node, "namespace"):
        exported = walk.references.value(parts[0], scope)
        exported = exported and replace(exported, meaning=Meaning.ANY)
        walk.member(exports, "default", Binding("default", exported), node)
        walk.inherit(exports, exported if has_child(node, "=") else None)
        if parts[0].type == "identifier":
            walk.use(exported, node, "default")
        else:
            walk.push(node.named_children, scope, "default")
