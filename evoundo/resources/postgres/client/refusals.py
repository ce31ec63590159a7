"""What no edit makes: objects that cannot be taken back, and code that would gain rights on the live server."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable

from evoundo.model.errors import MachineError
from evoundo.resources.postgres.client.connection import Session, value_of
from evoundo.resources.postgres.image import PostgresSchema, sql_name

_IS_ORDINARY = """
    SELECT NOT bool_or(rolsuper OR rolcreaterole OR rolcreatedb OR rolreplication OR rolbypassrls
            OR rolname NOT IN (session_user, 'pg_database_owner'))
        AND NOT EXISTS (SELECT FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace AND proacl IS NOT NULL
            AND has_function_privilege(oid, 'EXECUTE') AND NOT has_function_privilege('public', oid, 'EXECUTE'))
    FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')"""
_NOW = r"(now\(\)|clock_timestamp\(\)|current_timestamp|localtimestamp)"
_TIME = rf"({_NOW}(\s+at\s+time\s+zone\s+'\w+')?|timezone\('\w+'(::text)?,\s*{_NOW}\))"
_SETS_THE_TIME = rf"""^\s*begin\s+(new\.(\w+|"\w+")\s*:?=\s*{_TIME}\s*;\s*)+return\s+new\s*;\s*end[;\s]*$"""
# A function is harmless if it can do nothing but compute a value: it is compiled, or only sets the time in a new row.
_RISKY_FUNCTIONS = """
    SELECT proname FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE proname = ANY (%s)
    AND CASE WHEN p.oid >= 16384 AND lanname NOT IN ('internal', 'c') THEN lanname <> 'plpgsql' OR prosrc !~* %s
        WHEN proname ~ '^(nextval|random|clock_timestamp|gen_random_.*|uuid_generate_.*|uuidv.|unaccent)$' THEN false
        WHEN proname ~ '^(moddatetime|tsvector_update_trigger.*|suppress_redundant_updates_trigger)$' THEN false
        WHEN p.oid >= 16384 THEN provolatile <> 'i'
        ELSE provolatile = 'v' OR proname ~ '^pg_|_to_xml|^current_setting$' END
    ORDER BY 1"""
_SYSTEM_TABLE = re.compile(r"(?<![\w.])pg_\w|information_schema")
_CALL = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")*)"(\()?|([\w$]+)\(""")


class Misfit(Exception):
    """Its arguments are a place, and why the edit does not fit there."""


class UnsupportedEdit(MachineError):
    def __init__(self, reason: str, hint: str = "Nothing was changed. Make that part of the change by hand.") -> None:
        super().__init__(f"Cannot edit the Postgres database: {reason}.", hint)
        self.reason = reason


def may_add_code(session: Session, only: Collection[str]) -> bool:
    """Whether the role can do no more on this server than a command can in the private copy."""
    return not only and bool(value_of(session, _IS_ORDINARY))


def check_can_be_made(old: PostgresSchema, new: PostgresSchema, keys: Iterable[tuple[str, str]]) -> None:
    """`keys` are those of the objects that change."""
    for kind, name in keys:
        if kind in ("other", "extension"):
            raise UnsupportedEdit(f"it cannot make or take back {'the extension ' * (kind != 'other')}{name}")
    # The image spells both names otherwise once there are two, which would read as a drop and a creation.
    spellings = {(sql_name(table), "", table) for side in (old, new) for table in side.tables}
    spellings |= {(t, c.sql_name, c.name) for side in (old, new) for t, own in side.tables.items() for c in own}
    for (table, column), uses in Counter(spelling[:2] for spelling in spellings).items():
        if uses > 1:
            raise UnsupportedEdit(f"it adds or removes a name that differs from {column or table} only in case")


def new_code(session: Session, old: PostgresSchema, new: PostgresSchema) -> str | None:
    """What a command has left in the private copy that could do more than compute a value, as a phrase.

    It is asked only of a command: what an undo brings back has been on the live server before. Definitions are as
    Postgres prints them, so a call is always `name(`, and so is the head of a function.
    """
    made = [one for key, one in new.objects.items() if old.objects.get(key) != one]
    for kind, name, _, sql in made:
        if kind == "rule" or ("view" in kind and _SYSTEM_TABLE.search(sql)):
            return f"it defines the {kind} {name}"
    expressions = [
        (f"the {one.kind} {one.name}", one.sql) for one in made if one.kind not in ("comment", "grant", "owner")
    ]
    for table, columns in new.tables.items():
        known = {column.default + column.generated for column in old.tables.get(table, ())}
        added = {column.default + column.generated for column in columns} - known
        expressions += [(f"a column of {table}", sql) for sql in added]
    callers = {
        bare or quoted.replace('""', '"'): name
        for name, sql in expressions
        for quoted, bracket, bare in _CALL.findall(sql)
        if bare or bracket
    }
    risky = session.execute(_RISKY_FUNCTIONS, [list(callers), _SETS_THE_TIME]).fetchone()
    if not risky:
        return None
    caller = callers[risky[0]]
    return f"it defines {caller}" if caller.startswith("the function ") else f"{caller} runs {risky[0]}()"
