"""What no edit makes: objects that cannot be taken back, and code that would gain rights on the live server."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from evoundo.model.errors import MachineError
from evoundo.resources.postgres.client.connection import Session, value_of

_IS_ORDINARY = """
    SELECT NOT bool_or(rolsuper OR rolcreaterole OR rolcreatedb OR rolreplication OR rolbypassrls
            OR rolname NOT IN (session_user, 'pg_database_owner'))
        AND NOT EXISTS (SELECT FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace AND proacl IS NOT NULL
            AND has_function_privilege(oid, 'EXECUTE') AND NOT has_function_privilege('public', oid, 'EXECUTE'))
    FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')"""
# A function is harmless if it is compiled in, and can do nothing but compute a value or run as a trigger.
_RISKY_FUNCTIONS = """
    SELECT proname FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE proname = ANY (%s)
    AND prorettype NOT IN ('trigger'::regtype, 'index_am_handler'::regtype, 'tsm_handler'::regtype)
    AND (lanname NOT IN ('internal', 'c') AND pronamespace <> 'pg_catalog'::regnamespace
        OR proname ~ '^pg_|_to_xml|^current_setting$'
        OR provolatile = 'v' AND proname !~ '^(nextval|random|clock_timestamp|gen_random_.*|uuid_generate_.*|uuidv.)$')
    ORDER BY 1"""
_CALL = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")*)"(\()?|([\w$]+)\(""")


class UnsupportedEdit(MachineError):
    def __init__(self, reason: str, hint: str = "Nothing was changed. Make that part of the change by hand.") -> None:
        super().__init__(f"Cannot edit the Postgres database: {reason}.", hint)
        self.reason = reason


def may_add_code(session: Session, only: Collection[str]) -> bool:
    """Whether the role can do no more on this server than a command can in the private copy."""
    return not only and bool(value_of(session, _IS_ORDINARY))


def refuse_code(what: str) -> UnsupportedEdit:
    return UnsupportedEdit(
        f"{what}, which would run with more rights on the live server than in the private copy",
        "Attach the whole database as an ordinary role that owns it, or make that part of the change by hand.",
    )


def check_calls(session: Session, expressions: Iterable[tuple[str, str]]) -> None:
    """Each expression comes after the name of its object, and is as Postgres prints it: a call is always `name(`."""
    callers = {
        bare or quoted.replace('""', '"'): name
        for name, sql in expressions
        for quoted, bracket, bare in _CALL.findall(sql)
        if bare or bracket
    }
    if callers and (risky := session.execute(_RISKY_FUNCTIONS, [list(callers)]).fetchone()):
        raise refuse_code(f"{callers[risky[0]]} calls {risky[0]}()")
