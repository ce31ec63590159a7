"""Undoes one entry with an eye on the data that was written under it: finds it, and carries it or leaves it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal, Protocol

from evoundo.guard.conversion import Conversion, request_for
from evoundo.model import address
from evoundo.model.change import Obstacle, OnConflict, Outcome
from evoundo.model.secrets import Secrets
from evoundo.model.state import State
from evoundo.model.stranded import Stranded

if TYPE_CHECKING:
    from evoundo.stranding import Moments
    from evoundo.verify.recall_rehearsal import Recalled

# "offer" only tries whether "carry" would work, and makes do with a sample of a large dataset.
# "skip" is for a trial that asks only for the conflicts, and looks for data only where a conflict may consist of it.
OnStranded = Literal["raise", "carry", "leave", "offer", "skip"]
_CONVERTED = "The undo that came with the change takes the later data along."


class KnownWrites(Protocol):
    """What was written since a change, as a journal shows it (`LaterWrites`) or an audited log."""

    sampled: set[str]

    def stranded(self, now: State, undone: State) -> tuple[Stranded, ...]: ...

    def moments(self, now: State, undone: State, whole: Collection[str] = ()) -> Moments | None: ...

    def not_looked_at(self) -> list[str]: ...


@dataclass(frozen=True, slots=True)
class DataOutcome:
    """What becomes of the later data."""

    stranded: tuple[Stranded, ...] = ()  # out of the agent's reach after the undo, for sure or perhaps
    carried: tuple[Stranded, ...] = ()
    done: tuple[str, ...] = ()  # what was carried, in words
    uncarried: tuple[tuple[Stranded, str], ...] = ()  # those of `stranded` that were to be carried, and why not
    kept: tuple[Obstacle, ...] = ()  # conflicts of the merge that consist of this data, which stays as it is
    not_looked_at: tuple[str, ...] = ()
    failed_recalls: tuple[Obstacle, ...] = ()
    conversion_request: Callable[[Secrets], str] | None = None  # tells a model of what could not be carried

    @property
    def sure(self) -> list[Stranded]:
        return [one for one in self.stranded if one.is_sure]

    def followed_by(self, other: DataOutcome) -> DataOutcome:
        return DataOutcome(
            _once_each([*other.stranded, *self.stranded]),
            self.carried + other.carried,
            self.done + other.done,
            self.uncarried + other.uncarried,
            self.kept + other.kept,
            tuple(dict.fromkeys(self.not_looked_at + other.not_looked_at)),
            conversion_request=self.conversion_request or other.conversion_request,
        )


def with_later_data(
    merge: Callable[[OnConflict], Outcome],
    writes: KnownWrites,
    now: State,
    on_conflict: OnConflict,
    on_stranded: OnStranded,
    conversion: Conversion | None = None,
    unanswered: Callable[[], Outcome] | None = None,
) -> tuple[Outcome, DataOutcome]:
    """`merge` undoes the entry on `now`. A conflict that consists of stranded data stops nothing here.

    `unanswered` gives the merge that keeps all later work, which still shows the data that an answer overwrites.
    """
    merged = merge(on_conflict)
    keeping = merge("keep-later") if merged.conflicts and on_conflict != "keep-later" else merged
    found = writes.stranded(now, keeping.state)
    if unanswered and (restored := [one.obstacle for one in keeping.answered if one.answer.how == "restore"]):
        lost = [one for one in writes.stranded(now, unanswered().state) if any(holds(c, one) for c in restored)]
        found = _once_each([*found, *lost])
    passing = [one for one in found if one.is_sure or on_stranded != "raise"]
    kept = [conflict for conflict in keeping.conflicts if any(holds(conflict, one) for one in passing)]

    if on_conflict == "force" and merged.conflicts:
        # Force overwrites the data like any later work, unless a flag says what is to become of it.
        paths = {_path(conflict.address) for conflict in kept if on_stranded != "raise"}
        kept = [conflict for conflict in keeping.conflicts if _path(conflict.address) in paths]
        others = tuple(conflict for conflict in merged.conflicts if _path(conflict.address) not in paths)
        state = merged.state.edit({path: keeping.state.get(path) for path in paths})
        outcome = replace(merged, state=state, conflicts=others)
        found = _once_each([*writes.stranded(now, outcome.state), *found])
    else:
        others, also = (
            tuple(conflict for conflict in side.conflicts if not any(holds(conflict, one) for one in passing))
            for side in (merged, keeping)
        )
        outcome = replace(keeping, conflicts=others or also, answered=(merged if others else keeping).answered)

    data = DataOutcome(found, kept=tuple(kept), not_looked_at=tuple(writes.not_looked_at()))
    if outcome.conflicts and on_conflict == "raise":
        return replace(outcome, state=now, warnings=()), data
    if found and on_stranded in ("carry", "offer"):
        is_offer = on_stranded == "offer"
        return _carried(
            writes, now, outcome, data, writes.sampled if is_offer else (), None if is_offer else conversion
        )
    return outcome, data


def by_its_own_undo(converted: Outcome, writes: KnownWrites, now: State) -> tuple[Outcome, DataOutcome] | None:
    """For an entry whose plan strands data: the result of its supplied undo, which passed too, if that does not."""
    outcome, data = with_later_data(lambda _: converted, writes, now, "raise", "raise")
    return None if converted.conflicts or data.sure else (outcome, replace(data, done=(_CONVERTED,)))


def holds(conflict: Obstacle, data: Stranded) -> bool:
    """Whether the conflict is where this data is."""
    if data.files:
        return _path(conflict.address) in data.files
    # A conflict names a section with the headings above it.
    (path, place), (own, section) = address.split(conflict.address), address.split(data.address)
    is_in_section = path == own and data.noun == "note" and f"{address.pointer(section)}/" in f"/{place}/"
    return is_in_section or address.overlap(conflict.address, data.address)


def _carried(
    writes: KnownWrites,
    now: State,
    undone: Outcome,
    data: DataOutcome,
    samples: Collection[str],
    conversion: Conversion | None,
) -> tuple[Outcome, DataOutcome]:
    from evoundo.stranding.carry import carry

    places = [_path(place) for one in data.stranded for place in (one.address, one.home) if place]
    moments = writes.moments(now, undone.state, whole=[path for path in places if path not in samples])
    assert moments
    try:
        result = carry(moments, data.stranded)
    except Exception as error:  # the other ways on must stay open
        why = f"the attempt broke with {type(error).__name__}"
        return undone, replace(data, uncarried=tuple((one, why) for one in data.stranded))
    if conversion and result.refused:
        result = conversion.run(moments, result)
    left = tuple(one for one, _ in result.refused)
    written = (path for path in moments.undone.differing(result.state) if path not in samples)
    state = undone.state.edit({path: result.state.get(path) for path in written})
    return replace(undone, state=state), replace(
        data,
        stranded=left,
        carried=tuple(one for one in data.stranded if one not in left),
        done=result.done,
        uncarried=result.refused,
        conversion_request=partial(request_for, moments, result) if left else None,
        kept=tuple(conflict for conflict in data.kept if not result.settles(conflict.address)),
    )


def as_recalled(recalled: Recalled, outcome: Outcome, data: DataOutcome) -> tuple[Outcome, DataOutcome]:
    """A failing recall makes a finding sure. A passing one speaks only for the places to which its workload writes.

    `outcome` keeps later work at its conflicts. Those that the recall shows to be harmless move to `data.kept`.
    """
    failures = tuple(recalled.obstacles)
    stranded = [
        replace(one, is_sure=True) if _is_named(one, failures) else one
        for one in data.stranded
        if _is_named(one, failures) or not recalled.clears(one)
    ]
    unexplained = [failure for failure in failures if not any(_is_named(one, [failure]) for one in stranded)]
    stranded += _counted(recalled, unexplained)

    conflicts = (*outcome.conflicts, *data.kept)
    kept = tuple(conflict for conflict in conflicts if any(holds(conflict, one) for one in stranded))
    others = tuple(conflict for conflict in conflicts if conflict not in kept)
    if others and recalled.keeps(others):
        kept, others = conflicts, ()
    data = replace(data, stranded=tuple(stranded), kept=kept, failed_recalls=failures)
    return replace(outcome, conflicts=others, warnings=(*outcome.warnings, *recalled.warnings)), data


def _is_named(data: Stranded, failures: Sequence[Obstacle]) -> bool:
    return any(address.overlap(data.address, failure.address) for failure in failures)


def _counted(recalled: Recalled, failures: Sequence[Obstacle]) -> Iterator[Stranded]:
    from evoundo.stranding import later_data

    later = later_data(recalled.moments) if failures else []
    for failure in failures:
        if inside := [one for one in later if address.within(one.address, failure.address)]:
            files = tuple(dict.fromkeys(one.path for one in inside if address.join(one.path) != failure.address))
            count, reason = sum(len(one.later) for one in inside), "After the undo, the workload's recall fails."
            yield Stranded(failure.address, count, "record", reason, files=files)


def _once_each(found: Sequence[Stranded]) -> tuple[Stranded, ...]:
    """For each address the first finding, or the first sure one."""
    chosen: dict[str, Stranded] = {}
    for one in sorted(found, key=lambda one: not one.is_sure):
        chosen.setdefault(one.address, one)
    return tuple(chosen.values())


def _path(place: str) -> str:
    return address.split(place)[0]
