"""The part of the catalog that an edit may touch. Whatever others do to the rest meanwhile must stay."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from evoundo.resources.postgres.client.catalog import Key, PostgresCatalog
from evoundo.resources.postgres.client.connection import Session
from evoundo.resources.postgres.image import PostgresObject

PG_CLASS = 1259
ATTRIBUTES = ("setting", "comment", "grant", "owner")  # these have the address of the object that they describe
_DEPENDENTS = """
    WITH RECURSIVE links AS (
        SELECT classid, objid, objsubid, refclassid, refobjid, refobjsubid FROM pg_depend WHERE objid >= 16384
        UNION ALL SELECT 'pg_class'::regclass, ev_class, 0, tableoid, oid, 0 FROM pg_rewrite WHERE rulename = '_RETURN'
    ), found (class, id, part) AS (
        SELECT * FROM unnest(%s::oid[], %s::oid[], %s::int[])
        UNION SELECT classid, objid, objsubid FROM links JOIN found ON (refclassid, refobjid) = (class, id)
        WHERE part IN (0, refobjsubid)
    ) TABLE found"""

Part = tuple[int, int, int]  # the catalog and the oid of an object, and the number of a column or 0


def dependents(session: Session, catalog: PostgresCatalog, keys: Iterable[Key], parts: Iterable[Part]) -> set[Part]:
    """Those objects and parts, and all that depends on them."""
    seeds = [*parts, *((*catalog.live[key].address, 0) for key in keys if key[0] not in ATTRIBUTES)]
    return set(session.execute(_DEPENDENTS, [[seed[n] or 0 for seed in seeds] for n in range(3)]))


class EditReach:
    """What the edit changes, and what depended on that when it began."""

    def __init__(self, session: Session, catalog: PostgresCatalog, keys: Collection[Key], tables: Collection[str]):
        whole = [(PG_CLASS, table.oid, 0) for name, table in catalog.tables.items() if name in tables]
        found = dependents(session, catalog, [key for key in keys if key in catalog.live], whole)
        self._addresses: set[tuple[int | None, int | None]] = {part[:2] for part in found if not part[2]}
        self._keys = set(keys)
        retyped = {oid for _, oid, column in found if column}
        self.tables = {*tables, *(name for name, table in catalog.tables.items() if table.oid in retyped)}

    def objects(self, catalog: PostgresCatalog) -> dict[Key, PostgresObject]:
        """An object is followed by its name when it is made anew, and by its address when it is renamed."""
        self._addresses |= {
            live.address
            for key, live in catalog.live.items()
            if key in self._keys and key[0] not in ATTRIBUTES and live.address[1]
        }
        self._keys |= {
            key
            for key, made in catalog.objects.items()
            if catalog.live[key].address in self._addresses or made.relation in self.tables
        }
        return {key: made for key, made in catalog.objects.items() if key in self._keys}
