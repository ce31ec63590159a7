"""What the private copy takes from the live server besides the image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from evoundo.model.server import Server
from evoundo.resources.postgres.client import refusals
from evoundo.resources.postgres.client.connection import connected, transaction
from evoundo.resources.postgres.image import is_covered

# Those that change what a statement means or prints.
_SETTINGS = """
    search_path TimeZone DateStyle IntervalStyle extra_float_digits bytea_output default_text_search_config
    standard_conforming_strings default_transaction_isolation transform_null_equals
"""
_EXTENSIONS = """
    SELECT extname, nspname FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace
    WHERE extname <> 'plpgsql' ORDER BY e.oid
"""
# A partition goes with its table, and a sequence with each table that owns it or takes its values.
_RELATIONS = """
    WITH ties (part, whole) AS (
        SELECT oid, coalesce(pg_partition_root(oid), oid)::oid FROM pg_class
        UNION SELECT objid, refobjid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
        WHERE classid = 'pg_class'::regclass AND refclassid = classid
        UNION SELECT seqrelid, adrelid FROM pg_depend JOIN pg_sequence ON seqrelid = refobjid
        JOIN pg_attrdef d ON (classid, objid) = (d.tableoid, d.oid) WHERE refclassid = 'pg_class'::regclass
    )
    SELECT n.nspname, c.relname, array_agg(ARRAY[wn.nspname, w.relname]::text[])
    FROM ties JOIN pg_class c ON c.oid = part JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_class w ON w.oid = whole JOIN pg_namespace wn ON wn.oid = w.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
    GROUP BY 1, 2
"""
_ROLE = """
    SELECT rolsuper OR rolbypassrls, ARRAY(SELECT rolname::text FROM pg_roles WHERE rolname !~ '^pg_'),
        ARRAY(SELECT DISTINCT relname::text FROM pg_class c, unnest('{INSERT,UPDATE,DELETE,TRUNCATE}'::text[]) wanted
            WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'v') AND NOT has_table_privilege(c.oid, wanted))
    FROM pg_roles WHERE rolname = current_user
"""


@dataclass(frozen=True, slots=True)
class OriginalDatabase:
    major: int
    encoding: str
    locale: dict[str, str]  # as CREATE DATABASE takes it
    settings: dict[str, str]
    extensions: dict[str, str]  # the schema of each
    outside: list[tuple[str, str]]  # the schema and name of each table, view and sequence that `only` leaves out
    may_add_code: bool
    sees_all_rows: bool  # whatever row security says
    roles: list[str]
    restricted: list[str]  # the tables that the live server does not let the role write to as it likes


def original_of(server: Server) -> OriginalDatabase:
    with connected(server) as db, transaction(db, "READ COMMITTED READ ONLY"):
        query = (
            "SELECT to_jsonb(d), pg_encoding_to_char(encoding) FROM pg_database d WHERE datname = current_database()"
        )
        row, encoding = db.execute(query).fetchall()[0]
        settings = dict(db.execute("SELECT name, reset_val FROM pg_settings WHERE name = ANY(%s)", [_SETTINGS.split()]))
        relations = db.execute(_RELATIONS).fetchall() if server.only else []
        outside = [
            row[:2] for row in relations if not any(is_covered(schema, name, server.only) for schema, name in row[2])
        ]
        extensions = dict(db.execute(_EXTENSIONS).fetchall())
        major, may_add_code = db.info.server_version // 10000, refusals.may_add_code(db, server.only)
        role = db.execute(_ROLE).fetchall()[0]
        return OriginalDatabase(major, encoding, _locale(row), settings, extensions, outside, may_add_code, *role)


def _locale(row: dict[str, Any]) -> dict[str, str]:
    options = {"LC_COLLATE": row["datcollate"], "LC_CTYPE": row["datctype"]}
    if provider := {"i": "icu", "b": "builtin"}.get(row.get("datlocprovider", "")):
        name = row.get("datlocale") or row["daticulocale"]
        options |= {"LOCALE_PROVIDER": provider, f"{provider.upper()}_LOCALE": name}
    return options
