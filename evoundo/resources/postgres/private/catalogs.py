"""What Postgres itself holds, apart from any image: the rows of every catalog, and a digest of every table.

The server lists its own catalogs. One that this module does not know is compared column by column, so a change to it
that an edit cannot repeat always shows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evoundo.resources.postgres.client.catalog import settled
from evoundo.resources.postgres.image import quote

if TYPE_CHECKING:
    from psycopg import Connection

Facts = dict[tuple[str, str], str]  # by the name of the thing, and where the fact is from
Census = list[tuple[str, int, str | None]]  # for each catalog: how many old rows it has, and which new ones

_OLDER = "something that came with the server or with an extension"
# What follows from other catalogs or from the rows.
_DERIVED = ("pg_statistic", "pg_statistic_ext_data", "pg_shdepend", "pg_depend", "pg_largeobject")
# Storage, statistics, hints, positions of columns, and parse trees, for which `_IN_WORDS` stands in.
_LEFT_OUT = """
    oid relacl relfilenode relpages reltuples relallvisible relallfrozen reltoastrelid relhasindex relhasrules
    relhastriggers relhassubclass relnatts relfrozenxid relminmxid relpartbound datfrozenxid datminmxid attnum
    attndims atthasmissing attmissingval adnum adbin conkey confkey confdelsetcols conbin indkey indexprs indpred
    indcheckxmin indislive ev_qual ev_action tgattr tgqual proargdefaults prosqlbody typdefaultbin polqual
    polwithcheck enumsortorder objoid classoid objsubid partattrs partexprs stxkeys stxexprs inhseqno
"""
_OWNING_COLUMNS = """ARRAY(SELECT pg_describe_object(refclassid, refobjid, refobjsubid) FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = seqrelid AND deptype IN ('a', 'i'))"""
# Once a grant is revoked, the owner's rights are spelled out.
_RIGHTS = """ARRAY(SELECT item::text FROM unnest(coalesce(relacl,
    acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))) item ORDER BY 1)"""
_IN_WORDS = {
    "pg_class": f"pg_get_expr(relpartbound, c.oid), {_RIGHTS}",
    "pg_attrdef": "pg_get_expr(adbin, adrelid)",
    "pg_constraint": "pg_get_constraintdef(c.oid)",
    "pg_index": "pg_get_indexdef(indexrelid)",
    "pg_rewrite": "pg_get_ruledef(c.oid)",
    "pg_trigger": "pg_get_triggerdef(c.oid)",
    "pg_proc": "pg_get_function_arguments(c.oid), pg_get_function_sqlbody(c.oid)",
    "pg_policy": "pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)",
    "pg_enum": "(SELECT count(*) FROM pg_enum e WHERE e.enumtypid = c.enumtypid AND e.enumsortorder < c.enumsortorder)",
    "pg_partitioned_table": "pg_get_partkeydef(partrelid)",
    "pg_statistic_ext": "pg_get_statisticsobjdef(c.oid)",
    "pg_sequence": _OWNING_COLUMNS,
}
# For the rows that are no objects themselves.
_NAMES = {
    "pg_attribute": "pg_describe_object('pg_class'::regclass, attrelid, attnum)",
    "pg_description": "'the comment on ' || pg_describe_object(classoid, objoid, objsubid)",
    "pg_enum": "'type ' || enumtypid::regtype",
    "pg_index": "'index ' || indexrelid::regclass",
    "pg_sequence": "'sequence ' || seqrelid::regclass",
    "pg_largeobject_metadata": "'large object ' || c.oid",
    "pg_db_role_setting": "'the settings of a role or database'",
    "pg_auth_members": "'the members of a role'",
}
_WANTED = {
    "pg_class": "(relnamespace <> 'pg_toast'::regnamespace OR reloptions IS NOT NULL)",
    "pg_index": "indexrelid::regclass::text NOT LIKE 'pg\\_toast.%'",
    "pg_attribute": "attnum > 0 AND NOT attisdropped"
    " AND (SELECT relkind NOT IN ('i', 'I', 't', 'S') FROM pg_class WHERE oid = attrelid)",
    "pg_namespace": "nspname !~ '^pg_(toast_)?temp_'",
    "pg_constraint": "(contype <> 'n' OR NOT convalidated)",  # the column says NOT NULL, and the name is made up
    "pg_trigger": "(NOT tgisinternal OR tgenabled <> 'O')",
}
_COLUMNS = """
    SELECT relname, attname, k.pktable::text, k.is_array FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    LEFT JOIN pg_get_catalog_foreign_keys() k ON fktable = c.oid AND fkcols = ARRAY[attname::text] AND pkcols = '{oid}'
    WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND attnum > 0 ORDER BY relname, attnum
"""
_TABLES = """
    SELECT oid::regclass::text, EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary),
        ARRAY(SELECT quote_ident(attname) FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attname)
    FROM pg_class c WHERE relkind = 'r' AND relpersistence <> 't' AND pg_get_userbyid(relowner) = current_user
"""


def next_transaction(db: Connection[Any]) -> str:
    """A number for `_is_since`, which no row has yet."""
    return str(db.execute("SELECT pg_current_xact_id()::xid::text").fetchall()[0][0])


def _is_since(transaction: str) -> str:
    return f"age(c.xmin) < age('{int(transaction)}'::xid)"


class Catalogs:
    """Describes what was made or changed since this was made. What was there before is only counted."""

    def __init__(self, admin: Connection[Any]) -> None:
        self._admin = admin
        columns: dict[str, dict[str, str]] = {}
        for catalog, column, target, is_array in admin.execute(_COLUMNS):
            if catalog not in _DERIVED:
                columns.setdefault(catalog, {})[column] = _value(f"c.{quote(column)}", target, is_array)
        is_new = _is_since(next_transaction(admin))
        self._selects = {catalog: _select(catalog, values, is_new) for catalog, values in columns.items()}
        census = " UNION ALL ".join(
            f"SELECT '{catalog}', count(*) FILTER (WHERE NOT {is_new}), "
            f"string_agg(c.ctid::text || c.xmin::text, '') FILTER (WHERE {is_new}) "
            f"FROM {catalog} c WHERE NOT {is_new} OR {_WANTED.get(catalog, 'true')}"
            for catalog in columns
        )
        admin.execute(f"PREPARE census AS {census}")

    def census(self) -> Census:
        """While it is the same, nothing has changed. It costs less than `facts`."""
        return sorted(self._admin.execute("EXECUTE census"))

    def facts(self, census: Census | None = None) -> Facts:
        census = census or self.census()
        facts = {(_OLDER, name): str(older) for name, older, _ in census}
        if selects := [self._selects[name] for name, _, newer in census if newer]:
            for name, catalog, row, words in sorted(self._admin.execute(" UNION ALL ".join(selects))):
                facts[name, catalog] = facts.get((name, catalog), "") + row + settled(words)
        return facts


def _value(column: str, target: str | None, is_array: bool) -> str:
    """An object that is made again has another id, so a reference is compared by the name that it leads to."""
    if is_array and target:
        return f"ARRAY(SELECT pg_describe_object('{target}'::regclass, nullif(id, 0), 0) FROM unnest({column}) id)"
    return f"pg_describe_object('{target}'::regclass, nullif({column}, 0), 0)" if target else column


def _select(catalog: str, values: dict[str, str], is_new: str) -> str:
    own = f"pg_describe_object('{catalog}'::regclass, c.oid, 0)" if "oid" in values else "NULL"
    kept = [value for column, value in values.items() if column not in _LEFT_OUT.split()]
    return (
        f"SELECT coalesce({_NAMES.get(catalog, own)}, 'a row of {catalog}'), '{catalog}', "
        f"ROW({', '.join(kept)})::text, concat_ws(' ', {_IN_WORDS.get(catalog, 'NULL')}) "
        f"FROM {catalog} c WHERE {is_new} AND {_WANTED.get(catalog, 'true')}"
    )


def digests(db: Connection[Any], since: str | None = None, *, only_counts: bool = False) -> Facts:
    """How many rows each table of this role has, and a sum over them.

    With `since`, that sum leaves out the older rows of a table with a key, which cannot have changed.
    """
    facts = {}
    for table, has_key, columns in db.execute(_TABLES).fetchall():
        row = f"""ROW({", ".join(f"c.{column}" for column in columns)})::text COLLATE "C" """
        wanted = _is_since(since) if since and has_key else "true"
        total = "NULL" if only_counts else f"sum(hashtextextended({row}, 0)) FILTER (WHERE {wanted})"
        facts[f"the rows of {table}", "rows"] = str(
            db.execute(f"SELECT count(*), {total} FROM ONLY {table} c").fetchall()
        )
    return facts


def differing(one: Facts, other: Facts) -> list[str]:
    """The names of the things, with the shortest first, since a table says more than its columns."""
    names = {name for name, source in one.keys() | other.keys() if one.get((name, source)) != other.get((name, source))}
    return sorted(names - {_OLDER} or names, key=lambda name: (len(name), name))
