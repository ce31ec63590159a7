"""What must hold of a carry before it is offered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.ids import REFERENCE
from evoundo.model.policy import Policy
from evoundo.model.scope import Scope
from evoundo.model.state import State
from evoundo.model.vector_files import HALF
from evoundo.planner.bundles import vector_stores
from evoundo.stranding.carry.evidence import explained_by
from evoundo.stranding.carry.routes import Route, Way
from evoundo.stranding.carry.values import BOOKKEEPING, Keys, NotMechanical, fields, is_vector, records, renamed, spelt
from evoundo.stranding.carry.words import UndoneWords
from evoundo.stranding.code import Programs


def every_record_once(
    home: Sequence[Any], base: Sequence[Any], later: Sequence[Any], result: Sequence[Any], *, renumbered: bool
) -> int:
    """The result holds what was at home, less what was deleted from `base` since, and with what was added to it.

    A record that both places have gained may stand once. It returns how many do.
    """
    if home == base and later == result:
        return 0
    ours, then, now, left = (_counted(values, renumbered) for values in (home, base, later, result))
    expected = ours - (then - now) + (now - then)
    if left - expected or expected - left - (ours & (now - then)):
        raise NotMechanical("its records cannot be put together with the old ones without losing or doubling one")
    # Equal values beside the records, such as a version, are no news.
    items = {spelt(one) for value in later for _, one in _items(value)} if expected - left else ()
    return sum(count for (_, one), count in (expected - left).items() if one in items)


def _items(value: Any) -> Iterator[tuple[Keys, Any]]:
    lists = (one for values in fields([{"": value}]).values() for one in values if isinstance(one, list))
    return (record for one in lists for record in records(one))


def _counted(values: Iterable[Any], renumbered: bool) -> Counter[tuple[Keys, str]]:
    def place(keys: Keys) -> Keys:
        """Lines may come to stand under another title."""
        if keys[:1] == ("",) or (keys and keys[0].startswith("#")):
            return ()
        return tuple("" if key.isdigit() else key for key in keys) if renumbered else keys

    def without_ids(record: Any) -> Any:
        is_map = renumbered and isinstance(record, dict)
        return {key: one for key, one in record.items() if not str(one).isdigit()} if is_map else record

    return Counter(
        (place(keys), spelt(without_ids(one)))
        for value in values
        for keys, one in records(value)
        if isinstance(one, dict) or not BOOKKEEPING.fullmatch("".join(keys[-1:]))
    )


def no_references(later: Sequence[Any], renumbered: Collection[int]) -> None:
    """What refers to a record by its id would point at another one."""
    found, ids = fields(later if renumbered else ()), set(map(str, renumbered))
    stems = {name[:4].lower() for (_, name), values in found.items() if isinstance(values[0], dict | list)}
    for (_, name), values in found.items():
        is_named = (REFERENCE.fullmatch(name) or name[:4].lower() in stems) and not BOOKKEEPING.fullmatch(name)
        held = (item for one in values for item in (one if isinstance(one, list) else [one] if is_named else ()))
        if taken := next((one for one in held if isinstance(one, int | str) and str(one) in ids), None):
            raise NotMechanical(f"both places have a record with the id {taken}, to which `{name}` may refer")


def all_tracked(way: Way, route: Route, policy: Policy | None) -> None:
    """What stands at an ignored place is in no state, and would be overwritten unseen."""
    scope = Scope(policy.harness if policy else None)
    for path in (path for path, inode in way.edits.items() if inode):
        if not scope.tracked(path) or scope.ignored_at_or_above(path, is_folder=False):
            raise NotMechanical(f"{path} is not tracked")
    ignored = scope.ignored_in(route.home)
    if any(
        ignored.covers(keys)
        for value in way.values
        for keys, _ in (records(renamed(value, way.renames)) if ignored else ())
    ):
        raise NotMechanical(f"a part of {route.home} is not tracked")


def stores_stay_whole(carry: Change, now: State) -> None:
    """A vector store may only leave as a whole, and come to where none is."""
    leaving = [kind.tree(now, root) for root, kind in vector_stores(carry).items() if not kind.tree(carry.after, root)]
    for root, kind in vector_stores(carry).items():
        if (tree := kind.tree(carry.after, root)) and (kind.tree(carry.before, root) or tree not in leaving):
            raise NotMechanical(f"the {kind.noun} {root} would be left {HALF}")


def same_program(way: Way, route: Route, words: UndoneWords, carried: State) -> None:
    """With the old place and names put back in it, the changed program must write as the old one does."""
    names = [(new, old) for (_, new), old in way.renames.items()]
    if not (rest := words.rest(route.swaps | way.swaps | explained_by(way.renames), names)):
        return
    programs = Programs(carried.edit(rest), carried)
    tables = [address.split(one.address)[1] for one in route.findings]
    answers = [programs.about(address.join(route.home, route.places.get(one, one))) for one in dict.fromkeys(tables)]
    for answer in answers:
        if answer.kind == "reshaped":
            raise NotMechanical(f"{answer.cause} also changes how the records are written")
    has_vectors = any(is_vector(one) or str(one).startswith("x'") for all in fields(way.values).values() for one in all)
    if has_vectors and any(answer.kind not in ("same", "extended") for answer in answers):
        raise NotMechanical(f"the records hold vectors, which the change to {next(iter(rest))} may bear on")
