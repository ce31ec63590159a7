"""Keeps the ignored keys and tables of a file out of a change.

A state holds the whole file. So an ignored place is left out of a change by giving it the same value on both sides.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.scope import Scope
from evoundo.model.state import File, Inode, Readable, State, content_of
from evoundo.planner.effects import in_place
from evoundo.resources.table import RESOURCES


def tracked_part(change: Change, scope: Scope) -> Change:
    """The change as if its writes to ignored places had come just before it."""
    before = with_ignored_from(change.before, change.after, change.paths, scope)
    return change if before is change.before else Change(before, change.after)


def ignored_writes(change: Change, tracked: Change) -> list[str]:
    """The addresses that `tracked_part` has left out."""
    return [effect.address for effect in in_place(Change(change.before, tracked.before))] if change != tracked else []


def with_present_values(edit: Change, current: State, scope: Scope) -> Change:
    """The edit with the ignored places of `current` on both sides, so that it neither meets nor moves them."""
    files = [path for path in edit.paths if scope.ignored_in(path) and isinstance(current.get(path), File)]
    before = with_ignored_from(edit.before, current, files, scope)
    after = with_ignored_from(edit.after, before, edit.paths, scope)
    return edit if before is edit.before and after is edit.after else Change(before, after)


def with_ignored_from(state: State, source: State, paths: Iterable[str], scope: Scope) -> State:
    """`state`, with the ignored places of these paths as `source` has them. Itself, if that changes nothing."""
    edits: dict[str, Inode] = {}
    for path in paths:
        if not (ignored := scope.ignored_in(path)) or address.bundle_of(path, state, source):
            continue
        own, other = state.get(path), source.get(path)
        if not (isinstance(other, Readable) and isinstance(own, type(other) | None)) or own == other:
            continue
        resource = RESOURCES[other.kind]
        if all(content.size <= resource.largest for content in filter(None, map(content_of, (own, other)))):
            content = resource.merger.with_ignored_from(path, content_of(own), other.content, ignored)
            if content and content != content_of(own):
                edits[path] = replace(own if isinstance(own, Readable) else other, content=content)
    return state.edit(edits) if edits else state
