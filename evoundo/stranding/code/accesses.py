"""All that one program reads and writes, by place. A place is an address, and may be a glob."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from evoundo.model import address
from evoundo.stranding.code import places
from evoundo.stranding.code.budget import spend
from evoundo.stranding.code.handling import Handling
from evoundo.stranding.code.values import Access, Term


class Accesses:
    def __init__(self, found: Sequence[Access]) -> None:
        self.all = found
        self.reads = [one for one in found if one.kind == "read"]
        self.writes = [one for one in found if one.kind == "write"]

    @cached_property
    def written(self) -> list[str]:
        return places_of(self.writes)

    @cached_property
    def lost_reads(self) -> set[Term]:
        """The paths that we lost track of. One that is only passed in, as to a tool, is not among them."""
        return {one.path for one in self.reads if places.is_vague(one) and not one.table and one.path.name != "input"}

    def at(self, place: str) -> Handling:
        spend(len(self.all) // 8)
        path, table = address.split(place)
        reads, writes = (
            [one for one in kind if places.reaches(one, path, table)] for kind in (self.reads, self.writes)
        )
        return Handling(reads, writes, self.writes)

    def may_do_more(self, place: str) -> bool:
        """Whether more may deal with the place than surely does."""
        path, table = address.split(place)
        is_sure = (one.kind != "handed" and places.reaches(one, path, table) for one in self.all)
        return any(not sure and places.may_reach(one, path, table) for one, sure in zip(self.all, is_sure, strict=True))

    def may_open(self, path: str) -> bool:
        return any(one.kind != "write" and places.reaches(one, path, "") for one in self.all)


def places_of(accesses: Iterable[Access]) -> list[str]:
    return list(dict.fromkeys(place for one in accesses for place in _places(one)))


def within(accesses: Iterable[Access], wider: Sequence[Access]) -> list[Access]:
    """Those that have a place which one of the others takes in."""
    return [
        one
        for one in accesses
        if any(places.reaches(other, *address.split(place)) for place in _places(one) for other in wider)
    ]


def _places(access: Access) -> Iterator[str]:
    spend()
    tables = places.spellings(access.table) if access.table else [""]
    for glob in () if places.is_vague(access) else places.globs(access.path):
        yield from (address.join(glob.lstrip("/"), table.replace(places.ANY, "*")) for table in tables)
