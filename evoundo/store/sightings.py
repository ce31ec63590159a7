"""What the store remembers of attachments. In a stored path, `@NAME` means whatever was attached at that time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from evoundo.model.attachments import Attached, Attachments
from evoundo.model.errors import MachineError

FORMAT_VERSION = 2  # version 1 has no servers


@dataclass(frozen=True, slots=True)
class Sighting:
    """An attachment as a scan last reached it. The numbers tell one that was deleted from one that is away."""

    attached: Attached
    own: tuple[int, ...] = ()  # its device and inode, if it was there
    since: int = 0  # when it was first seen with these numbers, in nanoseconds
    link: str = ""  # where the link stood, if its path ended in one


def attachments_of(sightings: Iterable[Sighting]) -> Attachments:
    return Attachments(tuple(sighting.attached for sighting in sightings))


def changed_meaning(paths: Iterable[str], then: Attachments, now: Attachments) -> Iterator[str]:
    """The paths that led to another place then than now, because `[[attach]]` or a link on its way has changed."""
    for path in paths if then or now else ():
        old, new = then.holding(path), now.holding(path)
        if (old or new) and not (old and new and new.continues(old)):
            yield path


def sightings_to_json(sightings: tuple[Sighting, ...]) -> dict[str, Any]:
    return {"version": FORMAT_VERSION, "sightings": [asdict(sighting) for sighting in sightings]}


def sightings_from_json(data: dict[str, Any]) -> tuple[Sighting, ...]:
    if data["version"] > FORMAT_VERSION:
        raise MachineError(
            f"The store has attachments of version {data['version']}; this release reads up to {FORMAT_VERSION}.",
            "Upgrade EvoUndo.",
        )
    return tuple(
        Sighting(Attached(**_with_tuples(one["attached"])), tuple(one["own"]), one["since"], one["link"])
        for one in data["sightings"]
    )


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
