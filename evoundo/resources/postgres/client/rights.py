"""The rights that the attached role lacks, for `doctor`."""

from __future__ import annotations

from collections.abc import Collection

from evoundo.model.server import Need
from evoundo.resources.postgres.client.catalog import list_tables
from evoundo.resources.postgres.client.connection import Session, transaction

# What is needed, a condition on the table `c`, and the way on.
_NEEDS = (
    (
        "SELECT on every row, to copy the database",
        "has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')"
        " AND NOT row_security_active(c.oid)",
        "Grant it, use a role that row-level security does not limit, or leave the tables out with `only`.",
    ),
    (
        "INSERT, UPDATE and DELETE, to commit and undo changes to rows",
        " AND ".join(f"has_table_privilege(c.oid, '{right}')" for right in ("INSERT", "UPDATE", "DELETE")),
        "Grant them, or leave the tables out with `only`.",
    ),
    (
        "USAGE on the sequences of tables, to keep them ahead of the ids in a commit",
        "NOT EXISTS (SELECT FROM pg_depend JOIN pg_sequence ON seqrelid = objid AND classid = c.tableoid"
        " WHERE refobjid = c.oid AND NOT has_sequence_privilege(seqrelid, 'USAGE'))",
        "Grant it with GRANT USAGE ON ALL SEQUENCES IN SCHEMA.",
    ),
    (
        "ownership of the tables that have triggers, so that none fires twice",
        "pg_has_role(relowner, 'USAGE')"
        " OR NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)",
        "Attach the database as their owner.",
    ),
)


def needs(session: Session, only: Collection[str]) -> list[Need]:
    found = []
    with transaction(session, "READ COMMITTED READ ONLY"):
        names = {table.oid: name for name, table in list_tables(session, only).items()}
        for what, condition, hint in _NEEDS:
            query = f"SELECT c.oid FROM pg_class c WHERE c.oid = ANY (%s::oid[]) AND NOT ({condition})"
            lacking = sorted(names[oid] for (oid,) in session.execute(query, [list(names)]))
            found.append(Need(what, f"The role lacks that for {', '.join(lacking)}. {hint}" if lacking else ""))
    return found
