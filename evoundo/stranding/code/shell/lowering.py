"""Lowers a shell script to the small tree.

A command is the value that it prints. It is called as `NAME()`, with its input and then its words.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Literal as OneOf

from tree_sitter import Node

from evoundo.resources.files.code.shell import parse, text_of
from evoundo.stranding.code.operations import ROOT
from evoundo.stranding.code.shell.commands import output_of, unescaped
from evoundo.stranding.code.shell.forms import EMPTY, FOLDER, after, joined, plain, read, word, write
from evoundo.stranding.code.tree import (
    Assign,
    Attribute,
    Call,
    Expression,
    For,
    Function,
    If,
    Index,
    Leave,
    ListOf,
    Literal,
    Name,
    Op,
    Return,
    Statement,
)

_INPUT, _OUTPUT, _ARGUMENTS = Name("the input"), Name("the output"), Name("the arguments")
_SCRIPT = Name("the script")  # the one that was started, also in a file that it sources
_PRINTED = word("printed", _OUTPUT)
_SPECIAL: dict[str, Expression] = {
    "0": _SCRIPT,
    "HOME": word("home"),
    "RANDOM": word("random"),
    "@": Op("spread", (_ARGUMENTS,)),
    "*": Op("spread", (_ARGUMENTS,)),
    "PWD": output_of("pwd", (), EMPTY),
}
_TESTS = {
    "=": "==",
    "-eq": "==",
    "-ne": "!=",
    "!": "not",
    "-z": "not",
    "&&": "and",
    "||": "or",
    "-a": "and",
    "-o": "or",
}
Scope = OneOf["script", "function", "subshell"]


def lower(path: str, text: str) -> tuple[Statement, ...] | None:
    root = parse(text.encode(errors="replace"))
    here = Literal(f"{ROOT}/{path}")
    start = Assign(_SCRIPT, Op("??", (word("binding", Literal(_SCRIPT.name)), here)))
    try:
        return None if root.has_error else (start, *_ShellLowering(here).block(root.named_children))
    except RecursionError:
        return None


class _ShellLowering:
    def __init__(self, here: Literal) -> None:
        self.special = {**_SPECIAL, "BASH_SOURCE": here}
        self.out: list[Statement] = []
        self.scope: Scope = "script"
        self.numbers = count()
        self.exports_all = False

    def block(self, body: Iterable[Node]) -> tuple[Statement, ...]:
        outer, self.out = self.out, []
        for node in body:
            self.statement(node)
        found, self.out = self.out, outer
        return tuple(found)

    def function(self, name: str, body: Iterable[Node], scope: Scope) -> Function:
        """It returns what it prints. One without a name has its caller's arguments."""
        outer, self.scope = self.scope, scope
        statements = (Assign(_OUTPUT, ListOf(())), *self.block(body), Return(_PRINTED))
        self.scope = outer
        return Function(name, ((_INPUT, None), *[(_SPECIAL["@"], None)] * bool(name)), statements)

    def statement(self, node: Node) -> None:
        part, parts = node.child_by_field_name, _parts(node)
        match node.type:
            case "compound_statement" | "do_group" | "else_clause" | "variable_assignments" | "declaration_command":
                for each in parts:
                    self.statement(each)
            case "variable_name" if node.parent and text_of(node.parent).startswith("export"):
                self.out.append(word("export", Literal(text_of(node)), self.value(node)))
            case "comment" | "variable_name" | "word" | "unset_command":
                pass
            case "variable_assignment":
                name, value = text_of(parts[0]).partition("[")[0], self.value(part("value"))
                is_local = bool(node.parent and text_of(node.parent.children[0]) in ("local", "declare", "typeset"))
                self.assign(
                    name,
                    Op("+", (word("binding", Literal(name)), value)) if "+=" in _signs(node) else value,
                    is_local=is_local,
                )
                if node.parent and (node.parent.type == "command" or text_of(node.parent).startswith("export")):
                    self.out.append(word("export", Literal(name), Name(name)))
            case "function_definition":
                name = f"{text_of(parts[0])}()"
                self.out.append(Assign(Name(name), self.function(name, parts[1:2], "function"), is_outer=True))
            case "list":
                self.sequence(node, ())
            case "if_statement" | "elif_clause":
                self.branches(node, [])
            case "while_statement":
                tests = [self.status(each) for each in parts[:-1]]
                self.out.append(For(Name("the turn"), Op("while", tuple(tests)), self.block(parts[-1:])))
            case "for_statement":
                items = ListOf(tuple(map(self.argument, node.children_by_field_name("value"))) or (_SPECIAL["@"],))
                self.out.append(For(Name(text_of(parts[0])), items, self.block(parts[-1:])))
            case "c_style_for_statement":
                self.out.append(For(Name("the turn"), Op("while"), self.block(parts[-1:])))
            case "case_statement":
                self.cases(self.value(parts[0]), parts[1:])
            case "redirected_statement" if parts[0].type == "list":
                self.sequence(parts[0], parts[1:])
            case _:
                self.print(self.output(node, _INPUT))

    def print(self, value: Expression) -> None:
        self.out.append(word("show", value) if self.scope == "script" else word("add", _OUTPUT, value))

    def assign(self, name: str, value: Expression, *, is_local: bool = False) -> None:
        """A function also keeps what it sets for itself, so that others that use the same name do not disturb it."""
        if self.scope == "function" and not is_local:
            self.out.append(Assign(Name("the value"), value))
            self.out.append(Assign(Name(name), value := Name("the value"), is_outer=True))
        self.out.append(Assign(Name(name), value))

    def sequence(self, node: Node, redirections: Iterable[Node]) -> None:
        """The grammar hangs a redirection on a whole list, where it belongs to the last command."""
        first, last = _parts(node)[0], _parts(node)[-1]
        test = self.status(first)
        outer, self.out = self.out, []
        if redirections:
            self.print(self.output(last, _INPUT, redirections))
        else:
            self.statement(last)
        body, self.out = tuple(self.out), outer
        self.out.append(If(test, body) if "&&" in _signs(node) else If(test, (), body))

    def branches(self, node: Node, others: Iterable[Node]) -> None:
        start = next(each.start_byte for each in node.children if each.type == "then")
        tests = [self.status(each) for each in _parts(node) if each.start_byte < start]
        rest = [each for each in (*_parts(node), *others) if each.start_byte > start]
        clauses = [each for each in rest if each.type in ("elif_clause", "else_clause")]
        then = self.block(each for each in rest if each not in clauses)
        outer, self.out = self.out, []
        if clauses and clauses[0].type == "elif_clause":
            self.branches(clauses[0], clauses[1:])
        otherwise, self.out = tuple(self.out) or self.block(clauses[:1]), outer
        self.out += *tests[:-1], If(tests[-1] if tests else EMPTY, then, otherwise)

    def cases(self, subject: Expression, items: Iterable[Node]) -> None:
        rest: tuple[Statement, ...] = ()
        for item in reversed([*items]):
            patterns = item.children_by_field_name("value")
            body = self.block(each for each in _parts(item) if each not in patterns)
            test = Op("or", tuple(self.matches(subject, each) for each in patterns))
            rest = body if "*" in map(text_of, patterns) or not patterns else (If(test, body, rest),)
        self.out += rest

    def matches(self, subject: Expression, pattern: Node) -> Expression:
        return Op("matches" if _has_wildcard(pattern) else "==", (subject, self.value(pattern)))

    def status(self, node: Node) -> Expression:
        """Whether it succeeds."""
        parts = _parts(node)
        if node.type == "test_command":
            return self.value(parts[0] if parts else None)
        if node.type == "negated_command":
            return Op("not", (self.status(parts[0]),))
        if node.type == "list" and all(each.type in ("test_command", "list") for each in parts):
            return Op("and" if "&&" in _signs(node) else "or", tuple(map(self.status, parts)))
        if node.type == "list" or node.type.startswith(("variable_", "declaration_")):
            self.statement(node)
            return Op("status")
        self.out.append(Assign(result := Name("the result"), self.output(node, _INPUT)))
        self.print(result)
        return Literal(True) if re.match(r"(cd|source|\.)\s", text_of(node)) else Op("status", (result,))

    def output(self, node: Node, stdin: Expression, redirections: Iterable[Node] = ()) -> Expression:
        parts = _parts(node)
        if node.type == "pipeline":
            for each in parts[:-1]:
                stdin = self.output(each, stdin)
            return self.output(parts[-1], stdin, redirections)
        if node.type == "redirected_statement" and not parts[0].type.endswith("_redirect"):
            return self.output(parts[0], stdin, (*parts[1:], *redirections))
        own = [each for each in parts if each.type.endswith("_redirect")] if node.type != "subshell" else []
        targets: list[Expression] = []
        words = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        piped, is_printed = None, True
        for each in _flat((*own, *redirections)):
            sign = next(iter(_signs(each)), "")
            file, *more = each.children_by_field_name("destination") or [each]
            words += *more, *each.children_by_field_name("argument")
            if each.type == "herestring_redirect":
                stdin = self.value(_parts(each)[-1])
            elif each.type == "heredoc_redirect":
                stdin = self.document(each)
                piped = next((inner for inner in _parts(each) if inner.type == "pipeline"), None)
            elif sign == "<" and not text_of(node).startswith("wc "):
                stdin = self.value(file) if file.type == "process_substitution" else read(self.argument(file))
            elif ">" in sign and text_of(each)[0] in "1>&":
                is_printed = False
                targets += [self.value(file)] * (sign != ">&" and not text_of(file).startswith("/dev/"))
        if node.type == "command":
            value = self.command(node, list(map(self.argument, words)), stdin)
        elif node.type in ("test_command", "negated_command"):
            value = after([self.status(node)], EMPTY)
        elif node.type == "redirected_statement":
            value = EMPTY
        else:
            inner = parts if node.type == "subshell" else [node] if node.type in _COMPOUND else []
            value = Call(self.function("", inner, "subshell" if node.type == "subshell" else "function"), (stdin,))
        if not is_printed:
            self.out += [write(target, value) for target in targets] or [value]
            value = EMPTY
        return self.output(piped, value) if piped else value

    def command(self, node: Node, words: list[Expression], stdin: Expression) -> Expression:
        while words[1:] and plain(words[0]) in ("command", "exec", "env", "builtin", "sudo", "nohup", "time"):
            words.pop(0)
        first, *words = words or [EMPTY]
        operands = [each for each in words if not plain(each).startswith("-")]
        match name := plain(first).rpartition("/")[2] if isinstance(first, Literal) else "":
            case "source" | "." if words:
                self.out.append(word("include", word("resolve", FOLDER, words[0])))
                self.out += [word("load_environment", words[0])] * self.exports_all
            case "set" if operands != words:
                self.exports_all |= any(re.match(r"-[a-z]*a", plain(each)) for each in words)
            case "cd" | "pushd" if operands:
                self.assign(FOLDER.name, word("resolve", FOLDER, operands[0]))
            case "shift":
                self.out.append(Assign(_ARGUMENTS, word("slice", _ARGUMENTS, word("number", *words or [Literal(1)]))))
            case "return" if self.scope != "script":
                self.out.append(Return(_PRINTED))
            case "exit" | "return" | "break" | "continue":
                self.out.append(Return(_PRINTED) if name == "exit" and self.scope != "script" else Leave())
            case "read" | "mapfile" | "readarray":
                marks = [self.value(e.child_by_field_name("value")) for e in _parts(node) if text_of(e)[:4] == "IFS="]
                names = [text for text in map(plain, operands) if text.isidentifier()] or ["REPLY"]
                fields = word("split", stdin, *marks[:1]) if names[1:] or "-a" in map(plain, words) else None
                self.out.append(Assign(line := Name("the line"), fields or stdin))
                for at, each in enumerate(names):
                    self.assign(each, Index(line, Literal(at)) if names[1:] else line, is_local=True)
            case "printf" if words[2:] and plain(words[0]) == "-v":
                self.assign(plain(words[1]), output_of(name, words[2:], stdin))
            case "mktemp":
                return Literal(f"/tmp/{next(self.numbers)}")
            case _:
                self.out += self.block(each for each in _parts(node) if each.type == "variable_assignment")
                return output_of(name, words if name else [first, *words], stdin)
        return EMPTY

    def document(self, redirection: Node) -> Expression:
        start, *rest = _parts(redirection)
        body = next((each for each in rest if each.type == "heredoc_body"), None)
        if body is None or not text_of(start).isidentifier():
            return Literal(text_of(body).removesuffix("\n") if body else "")
        return self.quoted(body, body.start_byte, body.end_byte - text_of(body).endswith("\n"))

    def quoted(self, node: Node, start: int, end: int) -> Expression:
        """The grammar leaves some of the text between expansions out, so that is taken from the source."""
        source = node.text or b""
        pieces: list[Expression] = []
        for each in [*(each for each in node.named_children if not each.type.endswith("_content")), None]:
            between = source[start - node.start_byte : (each.start_byte if each else end) - node.start_byte]
            between += (each.text or b"").partition(b"$")[0] if each and text_of(each).lstrip()[:1] == "$" else b""
            pieces += Literal(re.sub(r'\\\n|\\([$`"\\])', r"\1", between.decode(errors="replace"))), self.value(each)
            start = each.end_byte if each else end
        spread = [each for each in pieces if each != EMPTY]
        return spread[0] if len(spread) == 1 and text_of(node).rstrip('"}]').endswith("@") else joined(pieces)

    def argument(self, node: Node) -> Expression:
        """Any one of its files stands for a pattern."""
        return word("first", word("glob", self.value(node))) if _has_wildcard(node) else self.value(node)

    def value(self, node: Node | None) -> Expression:
        if not node:
            return EMPTY
        parts, text = _parts(node), text_of(node)
        match node.type:
            case "string":
                return self.quoted(node, node.start_byte + 1, node.end_byte - 1)
            case "raw_string":
                return Literal(text[1:-1])
            case "ansi_c_string":
                return Literal(unescaped(text[2:-1]))
            case "concatenation" | "command_name" | "translated_string":
                return self.value(parts[0]) if len(parts) == 1 else joined(list(map(self.value, parts)))
            case "array":
                return ListOf(tuple(map(self.argument, parts)))
            case "variable_name" | "special_variable_name":
                if text in self.special or not text.isdecimal():
                    return self.special.get(text, word("binding", Literal(text)))
                return Index(_ARGUMENTS, Literal(int(text[:3]) - 1))
            case "subscript":
                whole, key = self.value(parts[0]), text_of(parts[-1])
                if isinstance(whole, Literal) or key in ("@", "*"):
                    return Op("spread", (whole,)) if key in ("@", "*") else whole
                return Index(whole, word("number", self.value(parts[-1])) if key.isdecimal() else self.value(parts[-1]))
            case "simple_expansion" | "expansion" if parts:
                return self.expansion(node)
            case "command_substitution" | "process_substitution":
                if parts and parts[0].type == "file_redirect":
                    return read(self.value(parts[0].child_by_field_name("destination")))
                return Call(self.function("", parts, "subshell"), (_INPUT,))
            case "parenthesized_expression" | "arithmetic_expansion" if len(parts) == 1:
                return self.value(parts[0])
            case "unary_expression" | "binary_expression" | "ternary_expression" | "postfix_expression":
                return self.operation(node)
        return Literal(re.sub(r"\\\n|\\(.)", r"\1", text))

    def expansion(self, node: Node) -> Expression:
        first, *rest = _parts(node)
        variable, signs = self.value(first), "".join(map(text_of, node.children_by_field_name("operator")))
        others = tuple(map(self.value, rest))
        if signs in (":-", "-", ":=", "="):
            variable = Op("or", (variable, joined(others)))
            if "=" in signs:
                self.assign(text_of(first), variable)
        elif signs == "%" and others == (Literal("/*"),):
            return word("parent", variable)
        elif signs == "%" and others == (Literal("/"),):
            return variable
        elif signs in ("%", "%%", "#", "##") and len(rest) == 1 and not _has_wildcard(rest[0]):
            return Call(Attribute(variable, "removesuffix" if "%" in signs else "removeprefix"), others)
        elif signs and signs not in ("?", ":?"):
            return Op(f"${{{signs}}}", (variable, *others))
        return variable

    def operation(self, node: Node) -> Expression:
        operator = node.child_by_field_name("operator")
        sign, sides = text_of(operator) if operator else "", [each for each in _parts(node) if each != operator]
        values = tuple(map(self.value, sides))
        if sign in ("-e", "-f", "-d", "-r", "-s", "-w"):
            return word("is_folder" if sign == "-d" else "exists", *values)
        if sign == "-n" and values:
            return values[0]
        if sign in ("=", "==", "!=") and sides and _has_wildcard(sides[-1]):
            return Op("matches", values)
        if sign in ("+", "-", "*", "/", "%"):  # on text they would join it
            return Op(f"$(({sign}))", values)
        return Op(_TESTS.get(sign, sign), values)


_COMPOUND = {
    *("compound_statement", "if_statement", "while_statement", "for_statement", "c_style_for_statement"),
    *("case_statement", "list"),
}


def _parts(node: Node) -> list[Node]:
    return [each for each in node.named_children if each.type != "comment"]


def _signs(node: Node) -> list[str]:
    return [each.type for each in node.children if not each.is_named]


def _flat(redirections: Iterable[Node]) -> Iterator[Node]:
    """A here-document holds the redirections in the rest of its line."""
    for each in redirections:
        yield each
        yield from (inner for inner in _parts(each) if inner.type == "file_redirect")


def _has_wildcard(node: Node) -> bool:
    bare = [each for each in (node, *(_parts(node) if node.type == "concatenation" else ())) if not each.children]
    return any(re.search(r"(?<!\\)[*?\[]", text_of(each)) for each in bare if not each.type.endswith("string"))
