"""Runs a program on values that are only partly known, to list where it reads and writes.

Each call is followed into its function. A test that constants and settings decide takes one branch, and any other takes
both. A loop over what is not known runs once.
"""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from evoundo.model import address
from evoundo.model.state import File
from evoundo.stranding.code import operations as ops
from evoundo.stranding.code import tree
from evoundo.stranding.code.budget import Budget, spend
from evoundo.stranding.code.entries import EntryPoints
from evoundo.stranding.code.languages import in_order, language_named, language_of, lowered
from evoundo.stranding.code.library import Library, Passed
from evoundo.stranding.code.places import exact
from evoundo.stranding.code.settings import SettingFiles
from evoundo.stranding.code.values import (
    INPUT,
    MAX_OPTIONS,
    NONE,
    NOTHING,
    SPREAD,
    Choice,
    Closure,
    Fields,
    Items,
    Template,
    Term,
    Value,
    Variables,
    either,
    frozen,
    is_a,
    known,
    options,
    string,
    truth,
    unsure,
)

MAX_STEPS = 120_000
MAX_DEPTH = 16
MAX_SOURCE = 400_000  # bytes of code in the files that are run
MAX_IMPORTED = 150_000  # and in those that they import
_PATH_ATTRIBUTES = ("parent", "parents", "name", "stem")
Names = dict[str, Value]


@dataclass
class _Activation:
    variables: Variables
    closure: Closure | None = None
    results: list[Value] = field(default_factory=list)
    yielded: Items | None = None
    left: list[Names] = field(default_factory=list)  # the variables at each `continue` and `break`


class Trace:
    def __init__(self, files: SettingFiles) -> None:
        self.files = files
        self.guards: list[Term] = []
        self.is_sure = True  # no open test stands between the start of this function and here
        self.library = Library(self, files)
        self.budget = Budget(MAX_STEPS)
        self._left_out = False  # some code that it came to was not followed
        self.modules: dict[str, Variables] = {}
        self.imported: set[str] = set()
        self.followed: set[str] = set()
        self.definitions: dict[str, object] = {}  # by address
        self.deciding: set[str] = set()  # the settings and constants that chose a branch
        self._source = 0
        self._starts: Collection[str] = ()
        self._stack = [_Activation(Variables(""))]
        self._entries = EntryPoints()
        self._including: set[str] = set()

    @property
    def is_complete(self) -> bool:
        return not (self._left_out or self.budget.has_failed)

    def run(self, paths: Iterable[str]) -> None:
        """Runs these files, and then what they offer to callers that we cannot see."""
        self._starts = dict.fromkeys(paths).keys()
        for path in in_order(self._starts, self.files.state):
            with self.budget.attempt():
                self._module(path)
        for _ in range(MAX_DEPTH):
            if self.budget.left < 0 or not (entries := self._entries.idle()):
                break
            for entry in entries:
                with self.budget.attempt():
                    self._enter(entry)

    def _enter(self, entry: Closure | Template) -> None:
        key = id(entry.function if isinstance(entry, Closure) else entry.node)
        if key not in self._entries.entered:
            self._entries.entered.add(key)
            if isinstance(entry, Closure) and entry.owner:
                entry = replace(entry, receiver=self._entries.objects[entry.owner])
            self.library.show(Passed("", [self.call(entry, [], {"": INPUT} if isinstance(entry, Closure) else {})], {}))

    @contextmanager
    def _inside(self, activation: _Activation) -> Iterator[_Activation]:
        guards, is_sure, self.is_sure = len(self.guards), self.is_sure, True
        self._stack.append(activation)
        try:
            yield activation
        finally:
            self._stack.pop()
            self.is_sure = is_sure
            del self.guards[guards:]

    @property
    def _variables(self) -> Variables:
        return self._stack[-1].variables

    # Modules and names

    def _module(self, path: str) -> Variables:
        if path not in self.modules:
            spend()
            inode = self.files.state[path]
            assert isinstance(inode, File)
            self.modules[path], self.definitions[address.join(path)] = Variables(path), inode.content
            fits = True
            if path not in self._starts:
                is_near = self._variables.path in self._starts or inode.content.size < MAX_IMPORTED // 20
                fits = is_near and inode.content.size <= min(MAX_IMPORTED // 2, MAX_IMPORTED - self._source)
                self._source += inode.content.size * fits
            language = language_of(path, self.files.state)
            body = lowered(language.lower, path, inode.content) if fits and language else None
            self._left_out |= body is None
            self.followed |= {path} if body else set()
            with self._inside(_Activation(self.modules[path])):
                self._block(body or ())
        return self.modules[path]

    def _import(self, name: str, importer: str) -> Value:
        language = language_of(importer, self.files.state)
        for path in language.locate(name, importer, self.files.state) if language else ():
            if isinstance(self.files.state.get(path), File):
                if language_of(path, self.files.state):
                    self.imported.add(path)
                    return Term("module", (), (path, name, importer))
                return self.library.load(Passed("json", [known(path)], {}))
        return self._library(name)

    def _library(self, name: str) -> Value:
        path = f"{ops.ROOT}/{self._variables.path}"
        word = self._word(name)
        if word in ("this_file", "this_folder"):
            return known(path if word == "this_file" else posixpath.dirname(path))
        return self.library.variables if word == "environment" else Term("library", (), name)

    def _word(self, name: str) -> str | None:
        if name.startswith("$"):
            return name[1:]
        language = language_of(self._variables.path, self.files.state)
        return language.words.get(name) if language else None

    def _name(self, name: str) -> Value:
        variables: Variables | None = self._variables
        while variables:
            if name in variables.names:
                return variables.names[name]
            if found := self._starred(variables, name):
                return found
            variables = variables.outer
        return self._library(name)

    def _starred(self, variables: Variables, name: str) -> Value | None:
        """From a module of which every name is imported."""
        for module in options(variables.names.get("*", NOTHING)):
            if is_a(module, "module") and name in (names := self._module(frozen(module).value[0]).names):
                return names[name]
        return None

    def _attribute(self, whole: Value, name: str) -> Value:
        if isinstance(whole, Choice):
            return either(self._attribute(one, name) for one in whole.options)
        if isinstance(whole, Term):
            if whole.name == "module":
                path, module, importer = whole.value
                found = self._module(path).names.get(name) or self._starred(self._module(path), name)
                return found or (whole if name == "default" else self._import(_dotted(module, name), importer))
            if whole.name == "library":
                return self._import(_dotted(whole.value, name), self._variables.path)
            if whole.name == "known" and name == "value":  # of an enumeration's member
                return whole
            if whole.name == "handle" and name == "name":
                return whole.parts[0]
            if name in _PATH_ATTRIBUTES and ops.is_text(whole):
                return self.library.word(name, Passed(name, [whole], {}))
        if isinstance(whole, Fields) and name in ("default", "__dict__") and known(name) not in whole.pairs:
            return whole
        template = whole.kind if isinstance(whole, Fields) else whole
        if isinstance(template, Template) and not (isinstance(whole, Fields) and known(name) in whole.pairs):
            return self._member(template.line(), name, whole)
        return self._item(whole, known(name))

    def _member(self, line: Sequence[Template], name: str, receiver: Value) -> Value:
        member = next((one.members[name] for one in line if name in one.members), Term("input", (), name))
        if not isinstance(member, Closure):
            return member
        method = replace(member, receiver=receiver)
        return self.call(method, [], {}) if member.function.is_property else method

    def _item(self, whole: Value, key: Value) -> Value:
        found = ops.item(whole, key)
        self.library.doubts += found is NOTHING or is_a(found, "item", "unset")
        self._note_choice(whole, key)
        return found

    def _note_choice(self, table: Value, key: Value) -> None:
        if isinstance(table, Fields) and table.kind == "record" and is_a(key, "known") and frozen(key).origins:
            self.deciding |= frozen(key).origins
            self._entries.choose(table, frozen(key))

    # Expressions

    def _value(self, node: tree.Expression) -> Value:
        spend()
        match node:
            case tree.Name(name):
                return self._name(name)
            case tree.Literal(value):
                return known(value)
            case tree.Attribute(of, name):
                return self._attribute(self._value(of), name)
            case tree.Call():
                return self._call(node)
            case tree.Index(of, key):
                return self._item(self._value(of), self._value(key))
            case tree.Op("if" | "and" | "or" | "??"):
                return self._conditional(node)
            case tree.Op(name, parts):
                return ops.operate(name, [self._value(part) for part in parts])
            case tree.ListOf(items):
                return ops.spread(map(self._unpacked, items))
            case tree.RecordOf(pairs):
                fields = Fields({})
                for label, part in pairs:
                    if label is None:
                        ops.merged(fields, [self._value(part)])
                    else:
                        fields.pairs[frozen(self._value(label))] = self._value(part)
                return fields
            case tree.Function():
                return self._offered(node, Closure(node, self._variables))
            case tree.Class(_, bases, body):
                with self._inside(_Activation(Variables(self._variables.path, self._variables))) as inner:
                    self._block(body)
                parents = [one for one in map(self._value, bases) if isinstance(one, Template)]
                template = Template(node, parents, inner.variables.names)
                for member in template.members.values():
                    if isinstance(member, Closure) and member.variables is inner.variables:
                        member.owner, member.variables = template, self._variables
                return self._offered(node, template)
            case tree.Import(module):
                return self._import(module, self._variables.path)

    def _offered(self, node: tree.Expression, value: Closure | Template) -> Value:
        if self._variables.path in self._starts:
            self._entries.defined[id(node)] = value
        return value

    def _unpacked(self, node: tree.Expression) -> tuple[Value, bool]:
        if isinstance(node, tree.Op) and node.name == "spread":
            return self._value(node.parts[0]), True
        return self._value(node), False

    def _conditional(self, node: tree.Op) -> Value:
        first, *rest = node.parts
        left = self._value(first)
        if not rest:
            return left
        answer = truth(left)
        for one in options(left) if node.name in ("or", "??") else ():
            if is_a(one, "item"):
                ops.applied("optional", [one])
        if node.name == "if":
            if answer is None:
                arms = [self._value(arm) for arm in rest]
                if all(is_a(arm, "known") for arm in arms):
                    ops.set_aside(left)
                return either(arms)
            self.deciding |= frozen(left).origins
            self._entries.skip([rest[answer]])
            return self._value(rest[not answer])
        if node.name == "??":
            answer = left not in (NONE, NOTHING) if answer is not None else None
        if answer is (node.name != "and"):
            return left
        right = self._value(tree.Op(node.name, tuple(rest)))
        if answer is not None or (node.name == "and" and truth(right) is False):
            return right
        if node.name == "and":
            return Term("and", (frozen(left), frozen(right)))
        return either([*(one for one in options(left) if truth(one) is not False), right])

    def _call(self, node: tree.Call) -> Value:
        arguments: list[Value] = []
        for value, is_unpacked in map(self._unpacked, node.arguments):
            if is_unpacked and isinstance(value, Items) and not value.is_open:
                arguments += value.items
            else:
                arguments += [ops.item(value, known(at)) for at in range(3)] if is_unpacked else [value]
        named: Names = {}
        for key, part in node.named:
            value = self._value(part)
            if key:
                named[key] = value
            elif isinstance(value, Fields):
                named |= {str(label.value or ""): one for label, one in value.pairs.items()}
            else:
                named[""] = value  # holds any name that is not given
        method, caller = node.function, self._stack[-1].closure
        if not isinstance(method, tree.Attribute):
            return self.call(self._value(method), arguments, named)
        if method.of == tree.Call(tree.Name("super")) and caller and caller.owner and caller.receiver:
            return self.call(self._member(caller.owner.line()[1:], method.name, caller.receiver), arguments, named)
        receiver = self._value(method.of)
        result = either(self._method(one, method.name, arguments, named) for one in options(receiver))
        is_edit = is_a(result, f".{method.name}") and self._word(f".{method.name}") in ("merge", "add", "put")
        if is_edit and isinstance(method.of, tree.Name):  # of an object that we do not know, such as a hash
            self._assign(method.of, result, is_outer=True)
        return result

    def _method(self, receiver: Value, name: str, arguments: list[Value], named: Names) -> Value:
        template = receiver.kind if isinstance(receiver, Fields) else receiver
        is_member = isinstance(template, Template) and any(name in one.members for one in template.line())
        if isinstance(receiver, Fields) and known(name) in receiver.pairs:
            is_member = not is_a(receiver.pairs[known(name)], "known") and not self._word(f".{name}")
            is_member |= isinstance(receiver.pairs[known(name)], Closure)
        if is_member or is_a(receiver, "module", "library"):
            return self.call(self._attribute(receiver, name), arguments, named)
        if isinstance(receiver, Term) and receiver.name == "statement":
            rows = self.library.sql(Passed(name, [*receiver.parts, *arguments], named))
            return either([ops.each(rows), NONE]) if name == "get" else rows
        word = self._word(f".{name}")
        if receiver == NONE or (receiver is NOTHING and word != "get"):
            return NOTHING
        if word == "get" and arguments:
            self._note_choice(receiver, arguments[0])
        return self.library.word(word, Passed(f".{name}", [receiver, *arguments], named))

    def call(self, function: Value, arguments: list[Value], named: Names) -> Value:
        spend()
        if isinstance(function, Choice):
            return either(self.call(one, arguments, named) for one in function.options)
        if isinstance(function, Template):
            return self._make(function, arguments, named)
        if isinstance(function, Closure):
            return self._invoke(function, arguments, named)
        if not is_a(function, "library"):
            return self.library.foreign(Passed("call", [function, *arguments], named))
        name = frozen(function).value
        if (word := self._word(name)) == "attribute" and arguments[1:] and (label := string(arguments[1])):
            if frozen(arguments[1]).origins:
                self._entries.choose_by_name(label)
            return self._attribute(arguments[0], label)
        if word == "import" and arguments and (label := string(arguments[0])):
            return self._import(label, self._variables.path)
        if word == "include" and arguments:
            return self._include(arguments[0])
        if word == "binding" and arguments and (label := string(arguments[0])):
            bound = self._name(label)
            return ops.item(self.library.variables, known(label)) if is_a(bound, "library") else bound
        return self.library.word(word, Passed(name, arguments, named))

    def _include(self, location: Value) -> Value:
        """Runs a file among the present variables, as a shell's `source` does."""
        path, variables = exact(frozen(location)) or "", self._variables
        inode, includer = self.files.state.get(path), variables.path
        self._left_out |= not path
        if isinstance(inode, File) and path not in self._including:
            self.modules.setdefault(path, variables)
            self.followed.add(path)
            self.files.values[address.join(path)] = inode.content
            body = (
                lowered(language_named("shell").lower, path, inode.content)
                if inode.content.size <= MAX_SOURCE
                else None
            )
            self._left_out |= body is None
            variables.path = path
            self._including.add(path)
            self._block(body or ())
            self._including.remove(path)
            variables.path = includer
        return NONE

    def _make(self, template: Template, arguments: list[Value], named: Names) -> Value:
        made, line = Fields({}, template), template.line()
        self._entries.objects |= dict.fromkeys(line, made)
        self._entries.entered.update(id(one.node) for one in line)
        if isinstance(start := self._member(line, "__init__", made), Closure):
            self.call(start, arguments, named)
            return made
        labels = [name for one in reversed(line) for name in one.node.fields]
        given = dict(zip(labels, arguments, strict=False)) | named
        if "" in named and not template.node.bases:
            ops.applied("only", [named[""]], tuple(labels))
        for name in labels:
            passed_on = ops.item(named[""], known(name)) if "" in named else None
            made.pairs[known(name)] = given.get(name) or passed_on or self._member(line, name, made)
        if isinstance(finish := self._member(line, "__post_init__", made), Closure):
            self.call(finish, [], {})
        return made

    def _invoke(self, closure: Closure, arguments: list[Value], named: Names) -> Value:
        function = closure.function
        self._entries.entered.add(id(function))
        depth = sum(one.closure is not None and one.closure.function is function for one in self._stack)
        if depth > 1 or len(self._stack) > MAX_DEPTH:
            self._left_out |= depth <= 1
            return NOTHING if depth > 1 else INPUT
        is_entry = len(self._stack) == 1
        given = [closure.receiver, *arguments] if closure.receiver else arguments
        with self._inside(_Activation(Variables(closure.variables.path, closure.variables), closure)) as activation:
            for at, (target, default) in enumerate(function.parameters):
                label = target.name if isinstance(target, tree.Name) else ""
                value = given[at] if at < len(given) else named.get(label) if label else None
                if value is None and label and "" in named and frozen(named[""]).sources:
                    value = ops.item(named[""], known(label))
                if isinstance(target, tree.Op):
                    keywords = Fields({known(key) if key else SPREAD: one for key, one in named.items()})
                    rest: Value = Term("input", (), "rest") if is_entry else Items(given[at:])
                    rest = rest if target.name == "spread" else keywords
                    target, value, given = target.parts[0], rest, given[:at]
                elif value in (None, NOTHING) and default is not None:
                    value = self._value(default)
                    if is_entry:
                        value = unsure(value) if ops.is_text(frozen(value)) else None
                self._assign(target, value or Term("input", (), at - bool(closure.receiver)))
            goes_on = self._block(function.body)
        return activation.yielded or either([*activation.results, *[NONE] * (goes_on and bool(activation.results))])

    # Statements

    def _block(self, body: Iterable[tree.Statement]) -> bool:
        """Whether any way leads through it."""
        statements = iter(body)
        for statement in statements:
            if not self._statement(statement):
                self._entries.skip(statements)
                return False
        return True

    def _statement(self, node: tree.Statement) -> bool:
        activation = self._stack[-1]
        match node:
            case tree.Assign(target, value, is_outer):
                self._assign(target, self._defined_as(target, value), is_outer=is_outer)
            case tree.If(test, then, otherwise):
                answer = truth(tested := self._value(test))
                if answer is not None:
                    self.deciding |= frozen(tested).origins
                    self._entries.skip(otherwise if answer else then)
                    return self._block(then if answer else otherwise)
                if all(map(_only_scores_or_labels, then + otherwise)) and then:
                    ops.set_aside(tested)
                guards = len(self.guards)
                self.guards.append(frozen(tested))
                ends = [self._branch(then), self._branch(otherwise)]
                if None not in ends:
                    del self.guards[guards:]
                return self._join(ends)
            case tree.For():
                self._loop(node)
            case tree.Try(body, handler):
                before, doubts = dict(self._variables.names), self.library.doubts
                goes_on = self._block(body)
                if doubts == self.library.doubts:
                    return goes_on
                after, self._variables.names = self._variables.names, self._variables.names | before
                return self._join([after if goes_on else None, self._branch(handler)])
            case tree.Return(value, True):
                activation.yielded = activation.yielded or Items([])
                ops.put(activation.yielded, None, self._value(value), is_sure=self.is_sure)
            case tree.Return(value):
                activation.results.append(self._value(value))
                return False
            case tree.Leave():
                activation.left.append(dict(self._variables.names))
                return False
            case _:
                self._value(node)
        return True

    def _branch(self, body: Iterable[tree.Statement]) -> Names | None:
        """The variables at the end of a block that may run, if it has an end."""
        variables, is_sure = self._variables, self.is_sure
        before, variables.names, self.is_sure = variables.names, dict(variables.names), False
        try:
            return variables.names if self._block(body) else None
        finally:
            variables.names, self.is_sure = before, is_sure

    def _join(self, ends: Sequence[Names | None]) -> bool:
        first, *others = [names for names in ends if names is not None] or [self._variables.names]
        spend(len(first) * len(ends) // 32)
        for names in others:
            first |= {
                key: either([first.get(key, NOTHING), one]) for key, one in names.items() if one is not first.get(key)
            }
        self._variables.names = first
        return any(names is not None for names in ends)

    def _loop(self, node: tree.For) -> None:
        activation, variables = self._stack[-1], self._variables
        source = self.library.iterable(self._value(node.source))
        if isinstance(source, Fields) and all(key.name == "known" for key in source.pairs) and source.kind == "record":
            source = Items([*source.pairs])
        outer, activation.left = activation.left, []
        if isinstance(source, Items) and not source.is_open and 0 < len(source.items) <= 2 * MAX_OPTIONS:
            for one in source.items[:]:
                self._assign(node.target, one)
                self._join([variables.names if self._block(node.body) else None, *activation.left])
                activation.left = []
        else:
            for name in tree.assigned_in(node.body) & variables.names.keys():
                variables.names[name] = unsure(variables.names[name])
            one = ops.each(source)
            self._assign(node.target, INPUT if one is NOTHING else one)
            self._join([self._branch(node.body), variables.names, *activation.left])
        activation.left = outer

    def _defined_as(self, target: tree.Expression, node: tree.Expression) -> Value:
        """The value. A constant of a module or a class remembers where it is defined."""
        value = self._value(node)
        if self._stack[-1].closure is None and isinstance(target, tree.Name) and " " not in target.name:
            origin = address.join(self._variables.path, target.name.removesuffix("()"))
            if self._variables.outer is None:
                self.definitions[origin] = node
            if isinstance(value, Term) and value.name == "known":
                if not value.origins:
                    self.files.values[origin] = value.value
                return Term("known", (), value.value, value.origins | {origin})
        return value

    def _assign(self, target: tree.Expression, value: Value, *, is_outer: bool = False) -> None:
        match target:
            case tree.Name("*"):
                self._variables.names["*"] = either([self._variables.names.get("*", NOTHING), value])
            case tree.Name(name):
                variables = self._variables
                while is_outer and name not in variables.names and variables.outer:
                    variables = variables.outer
                old = variables.names.get(name, NONE)
                is_kept = variables is not self._variables and old != NONE
                variables.names[name] = either([old, value]) if is_kept else value
            case tree.ListOf(targets):
                if isinstance(value, Term) and not any(isinstance(one, tree.Op) for one in targets):
                    ops.applied("unpack", [value], len(targets))
                for at, one in enumerate(targets):
                    is_rest = isinstance(one, tree.Op)
                    self._assign(one, ops.sliced(value, [known(at)]) if is_rest else ops.item(value, known(at)))
            case tree.Op("spread", (inner,)):
                self._assign(inner, value)
            case tree.Attribute(of, _) | tree.Index(of, _):
                key_value = known(target.name) if isinstance(target, tree.Attribute) else self._value(target.key)
                whole = self._value(of)
                if isinstance(whole, Term) and not whole.is_raw and isinstance(of, tree.Name):
                    if isinstance(target, tree.Index):
                        self._assign(of, Term("put", (whole, frozen(key_value), frozen(value))), is_outer=True)
                else:
                    ops.put(whole, key_value, value, is_sure=self.is_sure)


def _only_scores_or_labels(node: tree.Statement) -> bool:
    match node:
        case tree.Assign(tree.Name() as name, tree.Op("+" | "-" | "*", (same, tree.Literal() | tree.Name()))):
            return same == name
        case tree.Call(_, (tree.Literal(),)) | tree.Call(tree.Attribute(_, "warning" | "warn" | "debug")):
            return True
    return False


def _dotted(module: str, name: str) -> str:
    return module + name if module.endswith(".") else f"{module}.{name}"
