"""A bundle that is divided into units, such as packages: compares, restores and merges them, each taken whole."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from evoundo.model import address
from evoundo.model.bundle import DividedKind, MergedBundle, Tree, Unit, unit_address, with_tree
from evoundo.model.change import Change, Dependent, Effect, Obstacle
from evoundo.model.state import File, Folder, State, parents
from evoundo.model.text import listed
from evoundo.planner.moves import obstruction
from evoundo.resources.table import BUNDLES, broken_in_lock, is_manifest


class UnitPlace(NamedTuple):
    kind: DividedKind
    root: str
    name: str
    package: str


def why_whole(kind: DividedKind, one: Tree, other: Tree, *more: Tree) -> str | None:
    """Why the edit from one tree to the other cannot be made unit by unit. Empty where there is nothing to say."""
    trees = [tree for tree in (one, other, *more) if tree]
    if not all(isinstance(tree[""], Folder) for tree in trees):
        return ""
    if why := kind.why_whole(trees):
        return why
    changed = _changed(kind, one, other)
    return "its own files changed" if one and other and "" in changed else None if changed else ""


def differences(kind: DividedKind, root: str, before: Tree, after: Tree) -> Iterator[Effect]:
    """The packages that were asked for come before those that came with them."""
    needed = {*kind.needed(root, before), *kind.needed(root, after)}
    if not (before and after):
        yield Effect(address.join(root), "created" if after else "deleted")
    for name in sorted(filter(None, _changed(kind, before, after)), key=needed.__contains__):
        old, new = kind.units(before).get(name), kind.units(after).get(name)
        place, summary = unit_address(root, name), kind.summary(old, new)
        if not (summary or (before and after)):
            continue
        if bool(old and old.files) == bool(new and new.files):
            yield Effect(place, "modified", summary=summary)
        else:
            yield Effect(place, "created" if new and new.files else "deleted", summary=summary)


def unit_at(place: str, *states: State) -> UnitPlace | None:
    """None unless the address is that of a unit in one of these states."""
    path, inner = address.split(place)
    root = address.bundle_of(path, *states)
    if root and isinstance(kind := BUNDLES[address.bundle_kind(root, *states) or ""], DividedKind):
        name = path[len(root) :] + f"#{inner}" * bool(inner)
        for state in states if name else ():
            if unit := kind.units(state.tree(root)).get(name):
                return UnitPlace(kind, root, name, unit.name)
    return None


def restored(state: State, source: State, places: Iterable[UnitPlace], *, with_lines: bool) -> State:
    """The state with these units as `source` has them, and `with_lines` their entries in the manifests too."""
    names: dict[tuple[DividedKind, str], dict[str, str]] = {}
    for kind, root, name, package in places:
        names.setdefault((kind, root), {})[name] = package
    for (kind, root), some in names.items():
        tree, like = state.tree(root), source.tree(root)
        wanted = kind.units(like)
        taken = {name: wanted.get(name) for name in (some if tree else [*some, *kind.founding])}
        is_all = like and taken.keys() >= set(_changed(kind, tree, like))
        state = with_tree(state, root, like if is_all else kind.with_units(tree, taken, like))
        if with_lines:
            state = kind.with_lines(root, state, source, set(some.values()) - {""})
    return state


def merge(
    kind: DividedKind, root: str, base: Tree, target: Tree, now: Tree, restores: Callable[[str], bool]
) -> MergedBundle:
    old, new, found = map(kind.units, (base, target, now))
    changed = [name for name in _changed(kind, base, target) if name not in kind.founding or (base and target)]
    if not target and not changed and (later := [unit for name, unit in found.items() if name not in old]):
        reason = f"holds later work: {listed([str(unit) or min(unit.files)[1:] for unit in later], 3)}"
        return MergedBundle(target if restores(address.join(root)) else now, (Obstacle(address.join(root), reason),))

    taken: dict[str, Unit | None] = {}
    obstacles, settled = [], dict[str, bool]()
    staying = {path: unit for name, unit in found.items() if name not in changed for path in unit.files}
    going = {path for name in changed if name in found for path in found[name].files} - staying.keys()
    for name in changed:
        was, wanted, stands = old.get(name), new.get(name), found.get(name)
        place, obstacle = unit_address(root, name), None
        if was and not (was.name or stands) and (owner := next(filter(None, map(staying.get, was.files)), None)):
            # A scan met an install half done, and these files had no package yet.
            obstacles.append(Obstacle(place, f"is a part of {str(owner) or 'another package'} now", can_restore=False))
            continue
        if stands != was and (kind.same(stands, wanted) or kind.same(was, wanted)):
            continue
        is_same = kind.same(stands, was)
        merged = kind.merged(was, wanted or Unit({}), stands) if was and stands and not is_same else None
        if not (is_same or merged):
            obstacle = kind.obstacle(place, wanted, was, stands)
        elif wanted and (path := _in_the_way(wanted, now, going)):
            reason = f"needs the place of {root}{path}, which later work has taken"
            obstacle = replace(kind.obstacle(place, wanted, was, stands), reason=reason)
        if obstacle:
            obstacles.append(obstacle)
            settled |= {unit.name: restores(place) for unit in (was, wanted) if unit and unit.name}
        if not obstacle or restores(place):
            taken[name] = merged or wanted

    rest = [
        unit
        for name, unit in {**found, **taken}.items()
        if unit and unit.files and (name not in kind.founding or unit != old.get(name))
    ]
    if not (target or rest):
        return MergedBundle(target, tuple(obstacles), settled=settled)
    tree = _with_the_rest(kind.with_units(now, taken, target or {"": now[""]}), base, target, (old, new))
    held = listed(sorted(filter(None, map(str, rest))) or ["later work"], 3)
    stays = f"{root} stays, though the change made it, because it holds {held}."
    return MergedBundle(tree, tuple(obstacles), (stays,) * (not target), settled)


def packages_changed(kind: DividedKind, one: Tree, other: Tree) -> set[str]:
    sides = kind.units(one), kind.units(other)
    return {side[name].name for name in _changed(kind, one, other) for side in sides if name in side} - {""}


def broken_uses(edit: Change, alone: State) -> list[Dependent]:
    touched = list(_touched(edit, alone))
    covered = {path for kind, root in touched for path in kind.manifests(root, edit.after)}
    others = [path for path in edit.paths if is_manifest(path) and path not in covered and edit.after != alone]
    return [
        *(use for kind, root in touched for use in kind.broken_uses(root, edit, alone)),
        *(
            use
            for path in others
            if not address.bundle_of(path, edit.after)
            for use in broken_in_lock(path, edit, alone)
        ),
    ]


def warnings(edit: Change, alone: State) -> list[str]:
    return [words for kind, root in _touched(edit, alone) for words in kind.warnings(root, edit, alone)]


def _touched(edit: Change, alone: State) -> Iterator[tuple[DividedKind, str]]:
    """The divided bundles that the edit changes, or beside which it changes a file."""
    sides = edit.before, edit.after
    roots = set(address.bundles_among(edit.paths, *sides).values())
    homes = {path.rpartition("/")[0] for path in edit.paths if is_manifest(path)}
    roots |= {path for home in homes for path in edit.before.children(home) if address.bundle_of(path, *sides) == path}
    for root in sorted(roots) if edit.after != alone else ():
        kind, trees = BUNDLES[address.bundle_kind(root, *sides) or ""], [state.tree(root) for state in sides]
        if isinstance(kind, DividedKind) and not kind.why_whole([tree for tree in trees if tree]):
            yield kind, root


def _changed(kind: DividedKind, one: Tree, other: Tree) -> list[str]:
    old, new = kind.units(one), kind.units(other)
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))


def _in_the_way(unit: Unit, now: Tree, going: Collection[str]) -> str | None:
    """A path that the unit needs, and at which something else stays."""
    state = State(now)
    for path, inode in unit.files.items():
        stands = now.get(path, inode)
        if stands != inode and path not in going and not (isinstance(inode, Folder) and isinstance(stands, Folder)):
            return path
        if (above := obstruction(state, path)) and above not in going:
            return above
    return None


def _with_the_rest(tree: Tree, base: Tree, target: Tree, divided: Iterable[Mapping[str, Unit]]) -> Tree:
    """Makes the edit of the folders and empty files that belong to no unit, where later work has left them alone."""
    result, held = dict(tree), {path for units in divided for unit in units.values() for path in unit.files}
    holders = {up for path in held for up in parents(path)}
    filled = {path.rpartition("/")[0] for path in tree}
    for path in sorted(({*base, *target} - held - holders) if target else ()):
        old, new = base.get(path), target.get(path)
        if (
            old != new
            and tree.get(path) == old
            and not any(isinstance(one, File) and one.content.size for one in (old, new))
        ):
            if new is None and path not in filled:
                del result[path]
            elif (
                new
                and (isinstance(new, Folder) or path not in filled)
                and isinstance(result.get(path.rpartition("/")[0]), Folder)
            ):
                result[path] = new
    return result
