"""The task suite: log records whose right verdict is known from how they were made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from random import Random
from typing import Any

from evoundo.model.proposal import files_to_json
from evoundo.mutations.draft import FLAWS, Draft, Draw, Kind, Undo
from evoundo.mutations.examples import workload_policy
from evoundo.mutations.kinds import KINDS, STRANDING_KINDS

# Of nine tasks, six are sound, two have a wrong undo that a plan of that level can replace, and one has no way back.
_MIX = ("sound", "sound", "L0", "sound", "sound", "L1", "sound", "sound", "irreversible")
# Of three, two are look-alikes or bring an undo that converts the later data, and one strands it.
_STRANDING_MIX = ("sound", "irreversible", "sound")

Variant = tuple[Kind, int | None]  # a kind, and which of its undos is supplied


def tasks(seed: int = 0, count: int = 600, *, stranding: bool = False) -> Iterator[dict[str, Any]]:
    """The same seed gives the same tasks, and a smaller count gives the first of them."""
    kinds, mix, letter = (STRANDING_KINDS, _STRANDING_MIX, "d") if stranding else (KINDS, _MIX, "s")
    pools: dict[str, list[Variant]] = defaultdict(list)
    for kind, index in variants(kinds):
        pools[_pool(*_drawn(kind, index, Draw(kind.harness, Random(0))))].append((kind, index))
    turns = {name: cycle(Random(f"{seed} {name}").sample(pool, len(pool))) for name, pool in pools.items()}
    for number, name in enumerate(islice(cycle(mix), count), 1):
        yield task(next(turns[name]), f"{letter}{seed}-{number:03}")


def variants(kinds: Sequence[Kind] = KINDS) -> Iterator[Variant]:
    for kind in kinds:
        undos = kind.draft(Draw(kind.harness, Random(0))).undos
        yield from ((kind, index) for index in (None, *range(len(undos))))


def task(variant: Variant, id: str) -> dict[str, Any]:
    """One log record. Its id seeds its details."""
    kind = variant[0]
    draw = Draw(kind.harness, Random(id))
    draft, undo = _drawn(*variant, draw)
    pool = _pool(draft, undo)
    record: dict[str, Any] = {"id": id, "message": draft.message, "kind": kind.name, "surface": kind.surface}
    record["expected"] = {
        "recoverability": "irreversible" if pool == "irreversible" else "recoverable",
        "supplied_undo": "none" if undo is None else "failed" if undo.flaw else "passed",
    }
    if pool != "sound":
        record["flaw"] = _flaw(draft, undo)
    record["capability"] = draft.capability
    record |= {"run": draft.change} if isinstance(draft.change, str) else draft.change
    if undo and isinstance(undo.way, tuple):
        record["plan"] = [{"op": "restore", "address": address} for address in undo.way]
    elif undo:
        record["undo"] = undo.way
        if "EVOUNDO_WITNESS" in undo.way:
            record["capture"] = draft.capture
    if draft.workload or draft.hazard == "stranded":
        record["policy"] = workload_policy(kind.harness)
    return record | {"before": files_to_json(draw.files)}


def _drawn(kind: Kind, index: int | None, draw: Draw) -> tuple[Draft, Undo | None]:
    draft = kind.draft(draw)
    return draft, None if index is None else draft.undos[index]


def _pool(draft: Draft, undo: Undo | None) -> str:
    if undo and not undo.flaw:
        return "sound"
    return "irreversible" if draft.hazard else draft.level if undo else "sound"


def _flaw(draft: Draft, undo: Undo | None) -> dict[str, str | None]:
    """What is wrong, the law and the drift that show it, and the level of a plan that repairs it."""
    if draft.hazard or not undo or not undo.flaw:
        law = "drift after" if draft.hazard == "stranded" else "drift before" if draft.earlier else "round trip"
        drift = draft.earlier if law == "drift before" else None
        return {"name": draft.hazard, "law": law, "drift": drift, "level": None}
    law = FLAWS[undo.flaw]
    drift = {"drift before": draft.earlier, "drift after": draft.later}.get(law)
    return {"name": undo.flaw, "law": law, "drift": drift, "level": draft.level}
