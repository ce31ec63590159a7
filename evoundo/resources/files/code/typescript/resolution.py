"""Follows a reference through scopes, imports, members and bases, in one state of the harness."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from evoundo.model import address
from evoundo.model.state import State
from evoundo.resources.files.code.typescript.modules import is_script, script_at
from evoundo.resources.files.code.typescript.specifiers import Specifiers
from evoundo.resources.files.code.typescript.symbols import (
    ASSIGN,
    Binding,
    ImportedModule,
    Invocation,
    Meaning,
    Reference,
    Shape,
    Step,
)

_MOST_HOPS = 60  # of aliases behind aliases, which keeps within Python's stack
_OF_PROMISES = ("then", "catch", "finally")
_Shapes = list[tuple[str, Shape]]  # each with its path
_Bindings = list[tuple[str, Binding]]


@dataclass(slots=True)
class Trail:
    """The address that answers each word of a reference. It ends early at a value of unknown shape, or at a gap."""

    found: list[str] = field(default_factory=list)
    missing: bool = False  # nothing answers the next word
    shapes: _Shapes = field(default_factory=list)  # what the whole reference stands for
    depths: tuple[int, ...] = ()  # of the scopes around the reference that declare its first name, innermost first


class Resolver:
    def __init__(self, state: State, ambient: Sequence[str]) -> None:
        """`ambient` are the files whose global declarations count."""
        self.state, self.ambient = state, ambient
        self.imported = cache(Specifiers(state).path_of)
        self.script = cache(partial(script_at, state))
        self.known: dict[tuple[str, Reference, Meaning], Trail] = {}
        self.hops = 0

    def follow(self, path: str, reference: Reference, meaning: Meaning, offset: int | None = None) -> Trail:
        """`offset` is where the reference is evaluated, if that matters."""
        trail, root, steps = Trail(), reference.root, reference.steps
        last_name = max((i for i, step in enumerate(steps) if isinstance(step, str) and step != ASSIGN), default=-1)
        # The `a` of `a.b` must be a value if `b` is. Before a type, it may be a namespace of either kind.
        leading = Meaning.VALUE if meaning == Meaning.VALUE else Meaning.ANY
        bindings: _Bindings = []
        if isinstance(root, Shape):
            trail.found, trail.shapes = [address.join(path, root.place)], [(path, root)]
        elif isinstance(root, ImportedModule):
            if not (source := self.imported(path, root.specifier)):
                return Trail(missing=True)
            script = self.script(source) if is_script(source) else None
            trail.found, trail.shapes = [address.join(source)], [(source, script.exports)] if script else []
        else:
            wanted = leading if last_name >= 0 else meaning
            visible = dict(self._declarations(path, reference, wanted, offset))
            bindings, trail.depths = next(iter(visible.values()), []), tuple(visible)
            self._arrive(trail, bindings, wanted)
        callees: _Shapes = []  # of the last step, if it was a call that fits
        for index, step in enumerate(steps):
            if callees and step in _OF_PROMISES and not self._members(trail.shapes, step, meaning):
                trail.missing, trail.shapes = not any(shape.is_async for _, shape in callees), []
                trail.found += [] if trail.missing else trail.found[-1:]
                break
            if trail.missing or not (trail.shapes or step == ASSIGN):
                break
            callees = []
            if step == ASSIGN:
                self._arrive(trail, [each for each in bindings if not each[1].constant], meaning)
            elif isinstance(step, Invocation):
                callees = self._call(trail, step)
            else:
                wanted = meaning if index == last_name else leading
                self._arrive(trail, self._members(trail.shapes, step, wanted), wanted)
        return trail

    def _declarations(
        self, path: str, reference: Reference, meaning: Meaning, offset: int | None
    ) -> Iterator[tuple[int, _Bindings]]:
        """Those of each scope, with its depth. There are none in a scope that has not come to them yet."""
        scope, name = reference.scope, str(reference.root)
        at = offset if meaning == Meaning.VALUE else None
        while scope:
            if found := [each for each in scope.names.get(name, ()) if each.meaning & meaning]:
                yield scope.depth, [(path, each) for each in found if at is None or each.ready_at <= at]
            at = None if scope.is_function else at
            scope = scope.parent
        for other in self.ambient:
            if other != path and (script := self.script(other)) and name in script.globals.members:
                yield -1, [(other, each) for each in script.globals.members[name]]

    def _arrive(self, trail: Trail, bindings: _Bindings, meaning: Meaning) -> None:
        bindings = [(path, each) for path, each in bindings if self._can_mean(path, each.value, meaning)]
        trail.missing = not bindings
        trail.found += [address.join(path, binding.place) for path, binding in bindings[:1]]
        trail.shapes = [shape for path, binding in bindings for shape in self._shapes(path, binding.value, meaning)]

    def _call(self, trail: Trail, call: Invocation) -> _Shapes:
        callees = next((level for level in self._lineage(trail.shapes) if any(s.signatures for _, s in level)), [])
        signatures = [signature for _, shape in callees for signature in shape.signatures]
        if signatures and call.arguments is not None and not any(call.arguments in each for each in signatures):
            trail.missing, trail.shapes = True, []
            return []
        results = self._members(trail.shapes, Invocation(call.new), Meaning.ANY)
        trail.found.append(address.join(callees[0][0], callees[0][1].place) if callees else trail.found[-1])
        trail.shapes = [shape for path, binding in results for shape in self._shapes(path, binding.value, Meaning.ANY)]
        return callees

    def _members(self, shapes: _Shapes, name: Step, meaning: Meaning) -> _Bindings:
        for level in self._lineage(shapes):
            found = [(path, each) for path, shape in level for each in shape.members.get(name, ())]
            if found := [(path, each) for path, each in found if each.meaning & meaning]:
                return found
        return []

    def _lineage(self, shapes: _Shapes) -> Iterator[_Shapes]:
        """The shapes, then their bases, and so on."""
        seen: set[tuple[str, Shape]] = set()
        while shapes := [each for each in dict.fromkeys(shapes) if each not in seen]:
            yield shapes
            seen.update(shapes)
            bases = [(path, base) for path, shape in shapes for base in shape.bases]
            shapes = [each for path, base in bases for each in self._shapes(path, base, Meaning.ANY)]

    def _can_mean(self, path: str, value: Reference | None, meaning: Meaning) -> bool:
        """An alias of a value is no type. An alias of nothing is reported where it stands, and not at each use."""
        if not value or value.meaning != Meaning.ANY or meaning == Meaning.ANY or isinstance(value.root, Shape):
            return True
        return not self._trail(path, value, meaning).missing or self._trail(path, value, Meaning.ANY).missing

    def _shapes(self, path: str, value: Reference | None, meaning: Meaning) -> _Shapes:
        return list(dict.fromkeys(self._trail(path, value, meaning).shapes)) if value else []

    def _trail(self, path: str, value: Reference, meaning: Meaning) -> Trail:
        """An alias has no meaning of its own, and takes that of its use."""
        meaning = meaning if value.meaning == Meaning.ANY else value.meaning
        if (key := (path, value, meaning)) not in self.known:
            if self.hops > _MOST_HOPS:
                return Trail()
            self.known[key] = Trail()  # for a circle of aliases
            self.hops += 1
            self.known[key] = self.follow(path, value, meaning)
            self.hops -= 1
        return self.known[key]
