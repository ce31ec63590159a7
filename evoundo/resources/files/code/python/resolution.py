"""Follows a name that Python code uses to its definition, through the modules of one state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from posixpath import dirname, join

from evoundo.model import address
from evoundo.model.state import Folder, State, parents
from evoundo.resources.files.code.python.modules import PythonModule, module_at
from evoundo.resources.files.code.python.symbols import AWAIT, IMPORT, NameReference, Namespace

_MAX_HOPS = 100  # modules may import each other in a circle


@dataclass(frozen=True, slots=True)
class _Value:
    """A namespace in the file at `path`. `folder` is set for a package, and `space` is None if it has no code."""

    path: str
    space: Namespace | None
    folder: str | None = None


class _Missing(Exception):
    """A name is not where it is looked for."""


class Lookup:
    """`missing` is the name at which the way ended, if one did; `found` has the address of each name on the way.

    A way that leads to a value that cannot be told ends with nothing missing. `roots` are extra import paths.
    """

    def __init__(self, state: State, path: str, reference: NameReference, roots: Sequence[str]) -> None:
        self._state, self._roots, self._hops = state, roots, 0
        self.found: dict[str, str] = {}
        self.missing: str | None = None
        try:
            self._follow(path, reference)
        except _Missing as error:
            self.missing = error.args[0]

    def _follow(self, path: str, reference: NameReference) -> _Value | None:
        self._hops += 1
        if self._hops > _MAX_HOPS:
            return None
        first, *links = reference.chain
        if first.startswith(IMPORT):
            value = self._import(path, first.removeprefix(IMPORT))
        else:
            module = self._module(path)
            scope = module.whole(reference.scope)
            is_local = scope is not module.top and module.has(scope, first)
            value = self._bound(path, scope, first) if is_local else self._member(_top(path, module.top), first)
        for link in links:
            value = value and self._member(value, link)
        return value

    def _bound(self, path: str, space: Namespace, name: str) -> _Value | None:
        self.found[name] = address.join(path, _place(space, name))
        value = space.names[name]
        if isinstance(value, NameReference):
            return self._follow(path, value)
        return _Value(path, self._module(path).whole(value)) if value else None

    def _module(self, path: str) -> PythonModule:
        module = module_at(self._state, path)
        assert module  # a name was read from it
        return module

    def _has(self, owner: _Value, name: str) -> bool:
        return bool(owner.space and self._module(owner.path).has(owner.space, name))

    def _member(self, owner: _Value, name: str) -> _Value | None:
        space = owner.space
        if name == AWAIT or name.startswith("("):
            return self._called(owner, name)
        if space and space.kind == "function":
            return self._of_function(owner.path, space, name)
        if space and space.kind == "class" and name.endswith("="):
            if not self._has(owner, "__init__"):
                return self._member(owner, name.removesuffix("="))  # a field of a dataclass
            initialiser = self._member(owner, "__init__")
            return initialiser and self._member(initialiser, name)
        # `from . import x` in a package's own __init__.py binds x to the submodule.
        bound = space.names[name] if space and self._has(owner, name) else None
        if (
            owner.folder is not None
            and isinstance(bound, NameReference)
            and bound.chain[0].startswith(IMPORT)
            and bound.chain[1:] == (name,)
            and self._import(owner.path, bound.chain[0].removeprefix(IMPORT)) == owner
        ):
            return self._submodule(owner.folder, name)
        if space and name in space.names:
            return self._bound(owner.path, space, name)
        for source in self._fallbacks(owner):
            try:
                return self._member(source, name)
            except _Missing as error:
                if error.args[0] != name:
                    raise
        if owner.folder is not None:
            return self._submodule(owner.folder, name)
        raise _Missing(name)

    def _called(self, owner: _Value, call: str) -> _Value | None:
        space = owner.space
        if space and space.kind == "class" and call != AWAIT and self._has(owner, "__init__"):
            owner = self._member(owner, "__init__") or owner
            space = owner.space
        if space and space.signature:
            if not space.signature.accepts(call):
                raise _Missing(call)
            self.found[call] = address.join(owner.path, space.place)
        return None

    def _of_function(self, path: str, function: Namespace, name: str) -> _Value | None:
        if not name.endswith("="):
            returned = next(self._fallbacks(_Value(path, function)), None)
            return returned and self._member(returned, name)
        if function.keywords is not None and name not in function.keywords:
            raise _Missing(name)
        self.found[name] = address.join(path, function.place)
        return None

    def _fallbacks(self, owner: _Value) -> Iterator[_Value]:
        for reference in self._module(owner.path).fallbacks(owner.space) if owner.space else ():
            try:
                source = self._follow(owner.path, reference)
            except _Missing:
                continue  # from outside the harness
            if source:
                yield source

    def _import(self, importer: str, dotted: str) -> _Value | None:
        first, *rest = dotted.lstrip(".").split(".")
        if level := len(dotted) - len(dotted.lstrip(".")):
            roots = [*parents(importer), ""][level - 1 : level]
            if not first:
                return self._package(roots[0]) if roots else None
        else:
            # A script finds its neighbours; a module in a package does not.
            nearby = [folder for folder in parents(importer) if f"{folder}/__init__.py" not in self._state]
            roots = [*nearby, "", "src", *self._roots]
        has_code = (r for r in roots if any(join(r, first) + end in self._state for end in (".py", "/__init__.py")))
        has_folder = (root for root in roots if join(root, first) in self._state)
        if (root := next(chain(has_code, has_folder), None)) is None:
            raise _Missing(IMPORT + first)
        value = self._submodule(root, first)
        for name in rest:
            if value is None or value.folder is None:
                return None
            value = self._submodule(value.folder, name)
        return value

    def _submodule(self, folder: str, name: str) -> _Value | None:
        stem = join(folder, name)
        path = next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if path in self._state), None)
        if path is None:
            if isinstance(self._state.get(stem), Folder):
                return _Value(stem, None, stem)
            raise _Missing(name)
        # A folder counts as a package only once code is found in it: `mcp/` may hold config, beside `import mcp`.
        for part in stem.split("/"):
            self.found[part] = self.found[IMPORT + part] = address.join(path)
        module = module_at(self._state, path)
        return _top(path, module.top) if module else None

    def _package(self, folder: str) -> _Value | None:
        path = join(folder, "__init__.py")
        if path not in self._state:
            return _Value(folder, None, folder)
        module = module_at(self._state, path)
        return _top(path, module.top) if module else None


def _top(path: str, space: Namespace) -> _Value:
    return _Value(path, space, dirname(path) if f"/{path}".endswith("/__init__.py") else None)


def _place(space: Namespace, name: str) -> str:
    if space.kind in ("function", "dict"):
        return space.place
    return f"{space.place}.{name}" if space.place else name
