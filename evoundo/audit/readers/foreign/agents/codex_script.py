"""The tool calls in the JavaScript that Codex's `exec` takes. The script is never run: its constants are followed.

It has no files and no network, so all that it changes, it changes through `tools`.
"""

from __future__ import annotations

import json
import operator
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_MAX_STEPS, _MAX_TEXT = 50_000, 4 << 20
_UNSURE = re.compile(r"(if|switch|while|do|for|for_in)_statement|(ternary|binary)_expression|catch_clause|class_body")
_FUNCTIONS = ("arrow_function", "function_expression", "function_declaration")
_CHANGING_CALL = re.compile(
    r"([\w$]+)[^(]*\.(?:push|pop|shift|unshift|splice|sort|reverse|fill)\(|(?:Object\.(?:assign|define\w+)|Reflect\.\w+)\(\s*([\w$]+)"
)
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_ESCAPE = re.compile(r"\\(?:u\{(\w+)\}|u(\w{4})|x(\w\w)|(\r?\n|.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": "", "\r\n": ""}
Scope = dict[str, Any]  # None stands for a value that is not known


@dataclass(eq=False, slots=True)
class NestedCall:
    """Also stands for what the call returns."""

    name: str = ""  # empty where the script does not show which tool it calls
    given: Any = None
    is_sure: bool = False  # it is made whenever the script runs to its end


@dataclass(frozen=True, slots=True)
class OutputOf:
    call: NestedCall


@dataclass(eq=False, slots=True)
class _ScriptFunction:
    node: Node
    scope: Scope
    was_called: bool = False


@dataclass(slots=True)
class ExecScript:
    source: str
    calls: list[NestedCall] = field(default_factory=list)
    printed: list[NestedCall | OutputOf | None] = field(default_factory=list)  # what each `text(...)` is given
    _functions: list[_ScriptFunction] = field(default_factory=list)
    _changed: set[str] = field(default_factory=set)  # the names that do not keep their first value
    _is_sure: bool = True
    _may_have_left: bool = False
    _steps: int = 0

    def __post_init__(self) -> None:
        root = _parser().parse(self.source.encode(errors="replace")).root_node
        try:
            self._note_changes(root)
            self._value(root, {})
            for function in self._functions:  # it grows
                if not function.was_called:
                    self._unsure(self._apply, function, [])
        except (RecursionError, OverflowError):
            self.calls.append(NestedCall())
        if root.has_error:
            self.calls.append(NestedCall())

    def _note_changes(self, node: Node) -> None:
        part = node.child_by_field_name
        is_bare_loop = node.type == "for_in_statement" and _text(part("kind")) in ("", "var")
        if node.type == "call_expression" and (changing := _CHANGING_CALL.match(_text(node))):
            self._changed.add(changing[1] or changing[2])
        elif node.type.endswith(("assignment_expression", "update_expression")) or is_bare_loop:
            target = re.sub(r"(?<=[\w$])(\[[^][]*\])+", "", _text(part("left") or part("argument")))  # an index stays
            self._changed.update(re.findall(r"(?<![.\w$])[\w$]+", target))
        elif node.type == "variable_declaration" and node.parent and node.parent.parent:  # a `var` outlives its block
            self._changed.update(_text(one.child_by_field_name("name")) for one in node.named_children)
        for child in node.named_children:
            self._note_changes(child)

    def _value(self, node: Node | None, scope: Scope) -> Any:
        if node is None:
            return None
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise OverflowError
        part, children = node.child_by_field_name, [one for one in node.named_children if one.type != "comment"]
        match node.type:
            case "string":
                return _unescaped(_text(node)[1:-1])
            case "template_string":
                return self._template(node, scope, is_raw=False)
            case "number" | "true" | "false":
                return json.loads(_text(node)) if re.fullmatch(r"0|[1-9]\d{0,15}|true|false", _text(node)) else None
            case "identifier" | "shorthand_property_identifier":
                if _text(node) in ("tools", "globalThis", "eval", "Function") and _text(node) not in scope:
                    self.calls.append(NestedCall())
                return scope.get(_text(node))
            case "await_expression" | "parenthesized_expression" if len(children) == 1:
                return self._value(children[0], scope)
            case "array" | "arguments":
                values = [self._value(child, scope) for child in children]
                return None if any(child.type == "spread_element" for child in children) else values
            case "object":
                return self._object(children, scope)
            case "variable_declarator":
                return self._bind(part("name"), self._value(part("value"), scope), scope)
            case "member_expression" | "subscript_expression":
                owner = self._value(part("object"), scope)
                return _member(owner, _text(part("property")) or self._value(part("index"), scope))
            case "binary_expression" if (sign := _text(part("operator"))) in _ARITHMETIC:
                sides = [self._value(part("left"), scope), self._value(part("right"), scope)]
                if all(type(side) is int and abs(side) < 1 << 26 for side in sides):
                    return _ARITHMETIC[sign](*sides)
                return _joined(sides, "") if sign == "+" and str in map(type, sides) else None
            case "binary_expression" if _text(part("operator")) in ("||", "??"):
                first = self._value(part("left"), scope)
                self._unsure(self._value, part("right"), scope)
                return first if isinstance(first, OutputOf | NestedCall) else None
            case "call_expression":
                return self._call(node, scope)
            case "for_in_statement" if _text(part("operator")) == "of":
                items = self._value(part("right"), scope)
                for item in items if isinstance(items, list) else [None]:
                    self._bind(part("left"), item, inner := dict(scope))
                    self._unsure(self._value, part("body"), inner, unless=isinstance(items, list))
                return None
            case kind if kind in _FUNCTIONS:
                self._functions.append(function := _ScriptFunction(node, scope))
                self._bind(part("name"), function, scope)
                return function
        return self._statements(node, children, scope)

    def _statements(self, node: Node, children: list[Node], scope: Scope) -> Any:
        """Any other node: only the calls in it count. A function's body gives what its first `return` does."""
        scope = dict(scope) if node.type in ("statement_block", "for_statement", "for_in_statement") else scope
        if node.type == "for_in_statement":
            self._bind(node.child_by_field_name("left"), None, scope)
        is_sure = not _UNSURE.fullmatch(node.type)
        values = [self._unsure(self._value, child, scope, unless=is_sure) for child in children]
        if node.type in ("return_statement", "break_statement", "continue_statement", "throw_statement"):
            self._may_have_left |= not self._is_sure or node.type != "return_statement"
        if node.type == "statement_block":
            values = [value for child, value in zip(children, values, strict=True) if child.type == "return_statement"]
        returns = node.type in ("return_statement", "statement_block") and not self._may_have_left
        return values[0] if returns and values else None

    def _unsure(self, evaluate: Any, *arguments: Any, unless: bool = False) -> Any:
        was_sure, self._is_sure = self._is_sure, self._is_sure and unless
        value = evaluate(*arguments)
        self._is_sure = was_sure
        return value

    def _call(self, node: Node, scope: Scope) -> Any:
        callee, given = node.child_by_field_name("function"), node.child_by_field_name("arguments")
        assert callee and given
        name, owner = _text(callee), callee.child_by_field_name("object")
        if given.type == "template_string" and name == "String.raw":
            return self._template(given, scope, is_raw=True)
        method = _text(callee.child_by_field_name("property"))
        is_tool = _text(owner) == "tools" and "tools" not in scope
        target = self._value(callee.child_by_field_name("index") if is_tool else owner or callee, scope)
        arguments = values if isinstance(values := self._value(given, scope), list) else []
        first, is_sure = next(iter(arguments), None), self._is_sure and not self._may_have_left
        if is_tool:
            self.calls.append(NestedCall(method or (target if isinstance(target, str) else ""), first, is_sure))
            return self.calls[-1]
        if isinstance(target, _ScriptFunction) and not owner:
            return self._apply(target, arguments)
        if isinstance(target, list) and method in ("map", "forEach") and isinstance(first, _ScriptFunction):
            return [self._apply(first, [item, at]) for at, item in enumerate(target)]
        for function in [target, *arguments]:
            if isinstance(function, _ScriptFunction):
                self._unsure(self._apply, function, [])
        self._may_have_left |= name == "exit"
        if name == "text" and is_sure:
            self.printed.append(first if isinstance(first, NestedCall | OutputOf) else None)
        return _built_in(method, target, arguments) if target else _built_in(name, None, arguments)

    def _apply(self, function: _ScriptFunction, arguments: list[Any]) -> Any:
        function.was_called, scope, part = True, dict(function.scope), function.node.child_by_field_name
        parameters = several.named_children if (several := part("parameters")) else [part("parameter")]
        for at, parameter in enumerate(parameters):
            self._bind(parameter, _member(arguments, at), scope)
        return self._value(part("body"), scope)

    def _bind(self, pattern: Node | None, value: Any, scope: Scope) -> None:
        if pattern is None:
            return
        if pattern.type.endswith(("identifier", "identifier_pattern")):
            scope[_text(pattern)] = _forgotten(value) if _text(pattern) in self._changed else value
        elif pattern.type.endswith("assignment_pattern"):
            self._unsure(self._value, pattern.child_by_field_name("right"), scope)
            self._bind(pattern.child_by_field_name("left"), value, scope)
        elif pattern.type == "pair_pattern":
            self._bind(pattern.child_by_field_name("value"), value, scope)
        else:
            has_holes = re.search(r"[\[,]\s*,", _text(pattern))
            for at, child in enumerate(pattern.named_children):
                key = at if pattern.type == "array_pattern" else re.split(r"[\s:=]", _text(child))[0]
                is_known = not has_holes and "rest_pattern" not in (child.type, pattern.type)
                self._bind(child, _member(value, key) if is_known else None, scope)

    def _object(self, children: list[Node], scope: Scope) -> dict[str, Any] | None:
        found: dict[str, Any] | None = {}
        for child in children:
            key = child.child_by_field_name("key") or child
            if child.type == "spread_element":
                more = self._value(child.named_children[0], scope)
            else:
                value = self._value(child.child_by_field_name("value") or child, scope)
                if value is None and _text(key).strip("\"'") == "workdir":
                    value = "$workdir"  # as a shell's variable would be: no path beneath it is known
                more = None if key.type == "computed_property_name" else {_text(key).strip("\"'"): value}
            found = found | more if found is not None and isinstance(more, dict) else None
        return found

    def _template(self, node: Node, scope: Scope, *, is_raw: bool) -> str | None:
        raw, parts, at = node.text or b"", [], 1
        for inner in [*(child for child in node.children if child.type == "template_substitution"), None]:
            literal = raw[at : inner.start_byte - node.start_byte if inner else -1].decode(errors="replace")
            parts.append(literal if is_raw else _unescaped(literal))
            if inner:
                parts.append(self._value(inner.named_children[0] if inner.named_children else None, scope))
                at = inner.end_byte - node.start_byte
        return _joined(parts, "")


def _member(owner: Any, key: Any) -> Any:
    if isinstance(owner, NestedCall):
        return OutputOf(owner) if key == "output" else None
    if isinstance(owner, list) and isinstance(key, int):
        return owner[key] if key < len(owner) else None
    return owner.get(key) if isinstance(owner, dict) and isinstance(key, str) else None


def _built_in(name: str, owner: Any, arguments: list[Any]) -> Any:
    match name, owner, arguments:
        case ("Promise.all", _, [value]) | ("JSON.stringify", _, [NestedCall() as value, *_]):
            return value
        case "JSON.stringify", _, [str(value), *_]:
            return json.dumps(value, ensure_ascii=False)
        case "Object.entries" | "Object.keys" | "Object.values", _, [dict(value)]:
            return [list(pair) if name == "Object.entries" else pair[name == "Object.values"] for pair in value.items()]
        case "entries", list(), []:
            return [list(pair) for pair in enumerate(owner)]
        case "join", list(), [str(between)]:
            return _joined(owner, between)
        case "trim", str(), []:
            return owner.strip()
        case "replaceAll", str(), [str(old), str(new)] if old and "$" not in new:
            return _joined(owner.split(old), new)
    return None


def _forgotten(changed: Any) -> Any:
    """Empties it in place, since other names may stand for it or for its parts."""
    if isinstance(changed, dict):
        changed.update({key: _forgotten(value) for key, value in changed.items()} | {"": None})  # it may gain keys
    elif isinstance(changed, list):
        changed[:] = [_forgotten(item) for item in [*changed, None]]
    return None


def _joined(parts: list[Any], between: str) -> str | None:
    if not all(type(part) in (str, int) for part in parts):
        return None
    size = sum(len(str(part)) + len(between) for part in parts)
    return between.join(map(str, parts)) if size <= _MAX_TEXT else None


def _unescaped(literal: str) -> str | None:
    def character(escape: re.Match[str]) -> str:
        return _ESCAPED.get(escape[4], escape[4]) if escape[4] else chr(int(escape[escape.lastindex or 0], 16))

    with suppress(ValueError, OverflowError):
        return _ESCAPE.sub(character, literal).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return None


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


@cache
def _parser() -> Parser:
    import tree_sitter_javascript
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_javascript.language()))
