"""The needs of later packages that an undo would leave unmet, also where only a lock file knows of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from posixpath import dirname

from evoundo.model import address
from evoundo.model.change import Change, Dependent, Obstacle
from evoundo.model.state import State
from evoundo.model.text import listed
from evoundo.resources.packages.manifest import PackageNeed
from evoundo.resources.packages.manifests import entry_address, manifests_in, readable, with_lines


def broken_needs(
    needs_in: Callable[[State], list[PackageNeed]], edit: Change, alone: State, labels: Mapping[str, str]
) -> list[Dependent]:
    """A need that is unmet now, or would be with no later work, is not the edit's doing."""
    if not (unmet := [need for need in needs_in(edit.after) if not need.is_met]):
        return []
    now = needs_in(edit.before)
    known, standing = {*now, *needs_in(alone)}, {(need.user, need.wanted) for need in now}
    broken: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for need in (need for need in unmet if need not in known):
        if (need.user, need.wanted) in standing:
            fate = f"which would go back to {need.found}" if need.found else "which would be gone"
            broken[need.user, fate][need.wanted] = need.provider
        else:  # what comes back with a need that later work took away must stay away
            fate = f"which is now at {need.found}" if need.found else "which was removed since"
            broken[need.user, fate][need.wanted] = need.user
    found = []
    for (user, fate), needed in broken.items():
        who = f"({labels[user]}) " if labels.get(user) else ""
        found.append(Dependent(Obstacle(user, f"{who}needs {listed(list(needed), 4)}, {fate}"), (*needed.values(),)))
    return found


def broken_in_lock(path: str, edit: Change, alone: State) -> list[Dependent]:
    """For a lock file whose packages are not installed in the harness, or are ignored there."""
    with suppress(ValueError):
        if edit.after.get(path) != alone.get(path) and readable(path, edit.before):
            return broken_needs(partial(_needs_in_lock, path), edit, alone, {})
    return []


def with_locked_package(place: str, state: State, source: State) -> State | None:
    """The state with a package's entries as `source` has them. None unless the address is one in a lock file."""
    path = address.split(place)[0]
    for lock in (readable(path, one) for one in (source, state)):
        if lock and (key := next((key for key in lock.entries if entry_address(path, key) == place), None)):
            return with_lines(manifests_in(dirname(path), lock.language, state), state, source, {lock.package(key)})
    return None


def _needs_in_lock(path: str, state: State) -> list[PackageNeed]:
    lock = readable(path, state)
    return [
        PackageNeed(entry_address(path, user), entry_address(path, provider), wanted, found, is_met)
        for user, provider, wanted, found, is_met in (lock.needs() if lock else ())
    ]
