"""Compares and merges bundles, each as its kind has it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from evoundo.model import address
from evoundo.model.bundle import BundleKind, DividedKind, MergedBundle, Tree, Unit
from evoundo.model.change import Change, Effect
from evoundo.model.state import State
from evoundo.model.vector_store import VectorStoreKind
from evoundo.planner import units
from evoundo.resources.table import BUNDLES


def kind_at(root: str, *states: State) -> BundleKind:
    return BUNDLES[address.bundle_kind(root, *states) or ""]


def vector_store_of(path: str, *states: State) -> str | None:
    root = address.bundle_of(path, *states)
    return root if root and isinstance(kind_at(root, *states), VectorStoreKind) else None


def vector_stores(change: Change) -> dict[str, VectorStoreKind]:
    """Those that it touches, by their roots."""
    sides = change.before, change.after
    roots = address.bundles_among(change.paths, *sides).values()
    kinds = {root: kind_at(root, *sides) for root in dict.fromkeys(roots)}
    return {root: kind for root, kind in kinds.items() if isinstance(kind, VectorStoreKind)}


def differences(root: str, change: Change) -> list[Effect]:
    kind = kind_at(root, change.before, change.after)
    trees = kind.tree(change.before, root), kind.tree(change.after, root)
    before, after = map(_whole, trees)
    if not isinstance(kind, DividedKind):
        summary = kind.summary(before, after)
    elif (why := units.why_whole(kind, *trees)) is None:
        return list(units.differences(kind, root, *trees))
    else:
        summary = f"{root} as one whole, since {why}" if why else None
    how = "modified" if before and after else "created" if after else "deleted"
    return [Effect(address.join(root), how, summary=summary)]  # type: ignore[arg-type]


def merge(
    kind: BundleKind, root: str, base: Tree, target: Tree, now: Tree, restores: Callable[[str], bool]
) -> MergedBundle:
    """Makes the edit base -> target on `now`. `restores` says whether to go on at the address of a conflict."""
    old, new, found = map(_whole, (base, target, now))
    if now == base:
        return MergedBundle(target)
    if kind.same(found, new):
        return MergedBundle(now)
    if kind.same(found, old):
        return MergedBundle(target)
    if carried := kind.carried(base, target, now):
        return MergedBundle(carried)
    place = address.join(root)
    if not isinstance(kind, DividedKind):
        obstacle = kind.obstacle(place, new, old, found)
        return MergedBundle(target if obstacle.can_restore and restores(place) else now, (obstacle,))
    if (why := units.why_whole(kind, base, target, now) if now else "") is None:
        return units.merge(kind, root, base, target, now, restores)
    obstacle = BundleKind.obstacle(kind, place, new, old, found)
    obstacle = replace(obstacle, reason=obstacle.reason + f", and is one whole, since {why}" * bool(why))
    if restores(place):
        lost = f"{root} went back as one whole. Install its later packages again."
        return MergedBundle(target, (obstacle,), (lost,) * bool(now))
    # The packages that stay keep their lines.
    staying = units.packages_changed(kind, base, target) if now else ()
    return MergedBundle(now, (obstacle,), settled=dict.fromkeys(staying, False))


def _whole(tree: Tree) -> Unit | None:
    return Unit(tree) if tree else None
