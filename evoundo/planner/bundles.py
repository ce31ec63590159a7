"""Compares and merges bundles, each as its kind has it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from evoundo.model import address
from evoundo.model.bundle import BundleKind, Tree, Unit, tree_at
from evoundo.model.change import Change, Effect, Obstacle
from evoundo.model.state import State
from evoundo.resources.table import BUNDLES


class MergedBundle(NamedTuple):
    tree: Tree
    obstacles: tuple[Obstacle, ...] = ()
    warnings: tuple[str, ...] = ()


def kind_at(root: str, *states: State) -> BundleKind:
    return BUNDLES[address.bundle_kind(root, *states) or ""]


def differences(root: str, change: Change) -> list[Effect]:
    kind = kind_at(root, change.before, change.after)
    before, after = (_whole(tree_at(state, root)) for state in (change.before, change.after))
    how = "modified" if before and after else "created" if after else "deleted"
    return [Effect(address.join(root), how, summary=kind.summary(before, after))]  # type: ignore[arg-type]


def merge(
    kind: BundleKind, root: str, base: Tree, target: Tree, now: Tree, restores: Callable[[str], bool]
) -> MergedBundle:
    """Makes the edit base -> target on `now`. `restores` says whether to go on at the address of a conflict."""
    old, new, found = map(_whole, (base, target, now))
    if kind.same(found, new):
        return MergedBundle(now)
    if kind.same(found, old):
        return MergedBundle(target)
    obstacle = kind.obstacle(address.join(root), new, old, found)
    return MergedBundle(target if obstacle.can_restore and restores(obstacle.address) else now, (obstacle,))


def _whole(tree: Tree) -> Unit | None:
    return Unit(tree) if tree else None
