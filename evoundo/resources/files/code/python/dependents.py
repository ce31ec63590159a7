"""Finds the later Python code that an undo would break, and the code that it would bring back broken."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from posixpath import dirname

from evoundo.model import address
from evoundo.model.change import Change, Dependent
from evoundo.model.state import State
from evoundo.resources.files.code.broken_use import BrokenUse, Fault, text_at
from evoundo.resources.files.code.python.losses import lost_definitions, statements_at
from evoundo.resources.files.code.python.modules import PythonModule, fresh_modules, is_same_code, module_at, source_at
from evoundo.resources.files.code.python.resolution import Lookup
from evoundo.resources.files.code.python.statements import Statement, lines_with
from evoundo.resources.files.code.python.symbols import AWAIT, IMPORT, Definition, Use

# The words by which code may reach what goes, each with the path and the definition.
_Names = dict[str, tuple[str, Definition]]


@fresh_modules()
def broken_uses(edit: Change, target: State, origin_of: Callable[[str], str]) -> list[Dependent]:
    """The uses that work in `edit.before` and fail in `edit.after`, unless they fail in `target` too; and those that
    the edit brings in, which work in `target` and fail in `edit.after`.

    `target` is the result with no later work in it, so only the files that differ from it are read.
    """
    now, result = edit.before, edit.after
    providers = [path for path in edit.paths if path.endswith(".py") and not address.bundle_of(path, now, result)]
    if not providers:
        return []
    users = [path for path in target.differing(result) if path.endswith(".py") and not address.bundle_of(path, result)]
    if not users:
        return []
    rewritten = [path for path in providers if not is_same_code(source_at(now, path), source_at(result, path))]
    lost = [(path, each) for path in rewritten for each in sorted(lost_definitions(edit, path), key=repr)]
    found = {}
    for path in users:
        source, origin = text_at(result, path), origin_of(path)
        visible = [(provider, each) for provider, each in lost if each.kind != "function" or provider in (path, origin)]
        if any(each.name == "*" or any(lines_with(each.name, source)) for _, each in visible):
            roots = sorted({dirname(provider) for provider in providers}) if "sys.path" in source else []
            # Of two with one name, the one that reaches further must stay.
            visible.sort(
                key=lambda pair: (
                    pair[1].name == "*",
                    pair[1].kind == "unread",
                    pair[1].kind not in ("function", "folder"),
                )
            )
            names = {_word(provider, each): (provider, each) for provider, each in visible}
            suspects = _suspects(module_at(result, path), statements_at(target, path) or set(), names)
            for use in (
                *_unread(path, origin, result, target, names),
                *_dependents(path, origin, suspects, edit, target, roots),
            ):
                found[use.user, use.provider] = use
    for path in rewritten:
        found |= {(each.user, each.provider): each for each in _stranded(path, origin_of(path), edit, target)}
    return [use.dependent(now, "Python") for use in found.values()]


def _word(provider: str, lost: Definition) -> str:
    """Names that came from elsewhere cannot be listed, so what held them stands for them."""
    if lost.name != "*":
        return lost.name
    return lost.owner.removesuffix(".__init__").rpartition(".")[2] or _module_name(provider)


def _module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]


def _is_look_alike(name: str, provider: str, lost: Definition, source: str) -> bool:
    """A file that never names the provider has its own imports, and its own function or class of the same name."""
    if any(lines_with(_module_name(provider), source)) or f".{name}" in source:
        return False
    return lost.detail == IMPORT or bool(
        re.search(rf"^(?:async def|def|class) +{re.escape(name)}\b", source, re.MULTILINE)
    )


def _suspects(module: PythonModule | None, earlier: set[Statement], names: _Names) -> list[Statement]:
    """The statements that later work wrote, and those that mention one of the names. Adds their aliases to `names`."""
    if not module:
        return []
    if any(lost.name == "*" for _, lost in names.values()):  # any name may have come from there
        earlier = set()
    elif not any(each.mentions(name) for each in module.statements for name in names):
        return []
    suspects = {statement for statement in module.statements if statement not in earlier}
    reached = {name for name, (_, lost) in names.items() if lost.kind != "function"}
    while True:
        suspects |= {each for each in module.statements if any(map(each.mentions, reached))}
        aliases = {
            alias: names[word]
            for statement in module.statements
            if statement in suspects and (symbols := module.read(statement))
            for alias, chain in symbols.aliases()
            for word in (*chain, *re.findall(r"\w+", chain[0]))
            if word in names and alias not in names
        }
        if not aliases:
            return [statement for statement in module.statements if statement in suspects]
        names |= aliases
        reached = set(aliases)


def _unread(path: str, origin: str, result: State, target: State, names: _Names) -> Iterator[BrokenUse]:
    """Where scopes cannot be told, in the use or in the definition, any mention by later work may be a use."""
    source, module, earlier = text_at(result, path), module_at(result, path), statements_at(target, path) or set()
    lines = set(text_at(target, path).splitlines())
    written = "\n".join(line for line in source.splitlines() if line not in lines)
    for name, (provider, lost) in names.items():
        if lost.kind == "folder" or (provider not in (path, origin) and _is_look_alike(name, provider, lost, source)):
            continue
        if module:
            later = (each for each in module.statements if each not in earlier and each.mentions(name))
            texts = [(each.source, not module.read(each)) for each in later]
        else:
            texts = [(written, True)]
        for text, unread in texts:
            if (unread or lost.kind == "unread") and (line := next(lines_with(name, text), None)):
                place = address.join(provider, lost.place)
                yield BrokenUse(address.join(origin), name, place, line, "unread user" if unread else "unread provider")


def _failing(
    state: State, path: str, statements: Iterable[Statement], roots: list[str]
) -> Iterator[tuple[Statement, Use, str]]:
    """The uses in those statements that end at a missing name, last first, each with that name."""
    module = module_at(state, path)
    uses = [(statement, use) for statement in statements for use in module.uses(statement)] if module else []
    for statement, use in {(use.place, use.reference.chain): (each, use) for each, use in reversed(uses)}.values():
        if name := Lookup(state, path, use.reference, roots).missing:
            yield statement, use, name


def _counterpart(state: State, path: str, use: Use, statement: Statement) -> Use | None:
    module = module_at(state, path)
    return module.counterpart(use, statement) if module else None


def _stranded(path: str, origin: str, edit: Change, target: State) -> Iterator[BrokenUse]:
    module, current = module_at(edit.after, path), statements_at(edit.before, origin) or set()
    returning = [each for each in module.statements if each not in current] if module else []
    for statement, use, name in _failing(edit.after, path, returning, []):
        if not (wanted := _counterpart(target, path, use, statement)):
            continue
        working = Lookup(target, path, wanted.reference, ())
        if name in working.found and working.missing != name and not _counterpart(edit.before, origin, use, statement):
            needed = "" if _is_call(name) else name
            yield BrokenUse(address.join(path, use.place), needed, working.found[name], use.line, "returns")


def _dependents(
    path: str, origin: str, suspects: list[Statement], edit: Change, target: State, roots: list[str]
) -> Iterator[BrokenUse]:
    for statement, use, name in _failing(edit.after, path, suspects, roots):
        if not (current := _counterpart(edit.before, origin, use, statement)):
            continue
        working = Lookup(edit.before, origin, current.reference, roots)
        if name not in working.found or working.missing == name:
            continue
        earlier = _counterpart(target, path, use, statement)
        if not earlier or Lookup(target, path, earlier.reference, roots).missing != name:
            fault: Fault = "call" if _is_call(name) else "gone"
            yield BrokenUse(address.join(origin, use.place), name, working.found[name], current.line, fault)


def _is_call(name: str) -> bool:
    return name == AWAIT or name.startswith("(")
