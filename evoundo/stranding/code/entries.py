"""The functions that no code of the harness calls, and that a framework or a model may call as tools."""

from __future__ import annotations

from collections.abc import Iterable

from evoundo.stranding.code import tree
from evoundo.stranding.code.values import Closure, Fields, Items, Template, Term, Value


class EntryPoints:
    def __init__(self) -> None:
        self.defined: dict[int, Closure | Template] = {}  # by the id of its node
        self.entered: set[int] = set()
        self.objects: dict[Template, Fields] = {}
        self._ruled_out: set[str] = set()
        self._skipped: dict[int, tree.Statement] = {}

    def idle(self) -> list[Closure | Template]:
        """What has not run, unless a setting ruled it out or it waits for other code that has not run."""
        idle = {key: one for key, one in self.defined.items() if key not in self.entered}
        waiting = self._ruled_out | tree.names_in(tuple(self._skipped.values()))
        for one in idle.values():
            if isinstance(one, Closure):
                waiting |= tree.names_in(one.function) - {one.function.name, one.owner and one.owner.node.name}
            else:
                waiting |= tree.names_in(one.node.bases)
        return [
            one
            for one in idle.values()
            if _name(one) not in waiting
            and (isinstance(one, Template) or one.owner is None or one.owner in self.objects)
        ]

    def skip(self, nodes: Iterable[tree.Statement]) -> None:
        self._skipped.update((id(node), node) for node in nodes)

    def choose(self, table: Fields, key: Term) -> None:
        """A setting that picks one function or class from a table rules out the others."""
        for other, value in table.pairs.items():
            inner: Iterable[Value] = value.items if isinstance(value, Items) else [value]
            inner = value.pairs.values() if isinstance(value, Fields) else inner
            self._ruled_out |= {_name(one) for one in inner if other != key and isinstance(one, Closure | Template)}

    def choose_by_name(self, name: str) -> None:
        """One that picks `read_this` rules out `read_that`."""
        if start := name.rpartition("_")[0]:
            self._ruled_out |= {one for one in map(_name, self.defined.values()) if one.startswith(f"{start}_")}


def _name(one: Closure | Template) -> str:
    return one.function.name if isinstance(one, Closure) else one.node.name
