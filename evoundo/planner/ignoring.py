"""Keeps the ignored keys and tables of a file out of a change.

A state holds the whole file. So an ignored place is left out of a change by giving it the same value on both sides.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.model.scope import Scope
from evoundo.model.state import Excerpt, File, Image, Inode, Readable, State, content_of
from evoundo.model.suffixes import named
from evoundo.model.vector_files import is_unsaved_index
from evoundo.planner.effects import in_place
from evoundo.resources.table import DATASETS, RESOURCES

_KEPT_SIZE = 8 << 20


def tracked_part(change: Change, scope: Scope) -> Change:
    """The change as if its writes to ignored places had come just before it."""
    before = with_ignored_from(change.before, change.after, change.paths, scope)
    if unsaved := [path for path in change.paths if is_unsaved_index(path, before, change.after)]:
        before = before.edit({path: change.after[path] for path in unsaved})
    return change if before is change.before else Change(before, change.after)


def ignored_writes(change: Change, tracked: Change) -> list[str]:
    """The addresses that `tracked_part` has left out. A table stands for its rows."""
    found = []
    for effect in in_place(Change(change.before, tracked.before)) if change != tracked else ():
        path, place = address.split(effect.address)
        if address.bundle_kind(path, change.after) == "chroma":  # it was opened, and no more
            continue
        is_file = isinstance(change.after.get(path), File)
        found.append(effect.address if is_file else address.join(path, place.partition("/")[0]))
    return list(dict.fromkeys(found))


def with_present_values(edit: Change, current: State, scope: Scope) -> Change:
    """A tracked edit with the ignored places of `current` on both sides, so that it neither meets nor moves them."""
    before: dict[str, Inode] = {}
    after: dict[str, Inode] = {}
    for path in filter(scope.ignored_in, edit.paths):
        old, new, now = edit.before.get(path), edit.after.get(path), current.get(path)
        if isinstance(old, Excerpt) and isinstance(new, Excerpt) and isinstance(now, Image) and now.kind == old.kind:
            with_cells, ignored = DATASETS[now.kind].merger.with_ignored_cells_of, scope.ignored_in(path)
            before[path], after[path] = (
                replace(side, content=with_cells(side.content, now.content, ignored)) for side in (old, new)
            )
        if not isinstance(now, File) or (base := _copied(path, old, now, scope)) is None or base == old:
            continue
        # With the present values on one side alone, the edit would replace them.
        if (target := _copied(path, new, base, scope)) or not new:
            before[path] = base
            after |= {path: target} if target else {}
    return Change(edit.before.edit(before), edit.after.edit(after)) if before else edit


def with_ignored_from(state: State, source: State, paths: Iterable[str], scope: Scope) -> State:
    """`state`, with the ignored places of these paths as `source` has them. Itself, if that changes nothing."""
    copies = {path: _copied(path, state.get(path), source.get(path), scope) for path in filter(scope.ignored_in, paths)}
    edits = {path: inode for path, inode in copies.items() if inode and inode != state.get(path)}
    return state.edit(edits) if edits else state


def _copied(path: str, own: Inode | None, source: Inode | None, scope: Scope) -> Inode | None:
    """None where the ignored places cannot be copied."""
    if own == source:
        return own
    if not (isinstance(source, Readable) and isinstance(own, type(source) | None)):
        return None
    resource, contents = RESOURCES[source.kind], (content_of(own), source.content)
    if (size := max(content.size for content in contents if content)) > resource.largest:
        return None
    copy = _kept_copy if size <= _KEPT_SIZE else _copy
    content = copy(source.kind, named(path), *contents, scope.ignored_in(path))
    return replace(own if isinstance(own, Readable) else source, content=content) if content else None


def _copy(kind: str, name: str, own: Content | None, source: Content, ignored: IgnoredPlaces) -> Content | None:
    return RESOURCES[kind].merger.with_ignored_from(name, own, source, ignored)


# Each step from the verdict to the commit asks about the same change.
_kept_copy = lru_cache(maxsize=4)(_copy)
