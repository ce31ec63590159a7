"""Reads in the private server's log what a command tried, whatever it then did with the error."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from evoundo.model import address
from evoundo.model.server import Server
from evoundo.model.verdict import Finding
from evoundo.resources.postgres.image import table_names
from evoundo.resources.postgres.private.original import OriginalDatabase
from evoundo.resources.sqlite.merge import places

SETTINGS = """
lc_messages = C
log_checkpoints = off
log_line_prefix = '%e '
log_min_messages = debug1
log_statement = all
log_parameter_max_length = 0
trace_notify = on
track_functions = pl
"""
# The copy's materialized views are fresh when they are made, so a refresh shows nowhere else.
LOG_REFRESHES = """
    CREATE FUNCTION pg_catalog.evoundo_log() RETURNS event_trigger LANGUAGE plpgsql
    AS $$BEGIN RAISE LOG 'refreshed'; END$$;
    CREATE EVENT TRIGGER evoundo_log ON ddl_command_end WHEN TAG IN ('REFRESH MATERIALIZED VIEW')
    EXECUTE FUNCTION pg_catalog.evoundo_log();
    ALTER EXTENSION plpgsql ADD EVENT TRIGGER evoundo_log -- so that `pg_dump` leaves it out
"""
_MOST = 20
_LONGEST = 1 << 20
_ENTRY = re.compile(r"(\w{5}) (\w+):  (.*)", re.S)
# No right, no such database, a refused login, and a GRANT or REVOKE that only warns.
_REFUSALS = ("42501", "3D000", "28000", "28P01", "01006", "01007")
_NOT_COPIED = re.compile(
    r'(role|database|tablespace|server|large object) ("|\d).* does not exist'
    r'|extension ".*" is not available|could not open extension control file'
)
_OF_AN_EXTENSION = re.compile(
    r'(type|function|operator|access method|schema|language|relation "(pg_|\w+\.)).* does not exist|.*\bextension '
)
_RAISED = re.compile(r"PL/pgSQL function .* at RAISE\n")
_DENIED = re.compile(r"permission denied for (?:table|view) (.*)\n")
_COUNTER = re.compile(r"(?i)\b(?:(?:setval|nextval)\s*\(|RESTART\b)")
_CALLER = re.compile(r"PL/pgSQL function (.*) line ")
# An error that PL/pgSQL catches is never logged, so the text of such a block is all that there is to go by.
_BLOCK = re.compile(
    r"(?i)(?:^[^:]*:|;|\n|\*/)[ \t]*+"
    r"(?:DO\s*+(?:\$|E?'|LANGUAGE)|CREATE\s++(?:OR\s+REPLACE\s+)?(?:FUNCTION|PROCEDURE)\b)"
)
_CATCH = re.compile(
    r"(?i)\b(?:WHEN|OR)\s++(?:OTHERS|insufficient_privilege|wrong_object_type|undefined_object|SQLSTATE\s++'42(501|809))"
)
CALLED_FUNCTIONS = "SELECT prosrc FROM pg_proc WHERE oid >= 16384 AND pg_stat_get_function_calls(oid) > 0"
_BEYOND = re.compile(
    r"(?i)\b(?:(?:CREATE|ALTER|DROP)\s+(?:ROLE|USER|GROUP|DATABASE|EXTENSION|SYSTEM|TABLESPACE|SERVER|SUBSCRIPTION)\b"
    r"|COPY(?=\s[^;]{0,2000}\b(?:TO|FROM)\s+(?:PROGRAM|'))|lo_export|lo_import|dblink)"
)
_ELSEWHERE = (
    "No undo takes back roles, other databases, extensions, settings of the server or its files. Do that outside the "
    "guard, and propose only the changes to this database's tables."
)


@dataclass
class LoggedAttempts:
    escapes: dict[Finding, None] = field(default_factory=dict)
    undefined: list[str] = field(default_factory=list)  # the messages about something that does not exist
    may_need_extension: bool = False
    notifiers: set[str] = field(default_factory=set)  # for each NOTIFY, the functions that led to it
    has_refreshed: bool = False
    names_a_counter: bool = False
    shortage: str = ""  # an error that the machine caused, such as a full disk


def attempts_in(log: Path, called: Iterable[str], server: Server, original: OriginalDatabase) -> LoggedAttempts:
    """`called` has the source of each function that has run."""
    caught = (escape for code in called for escape in _in_block(code, server, original))
    found = LoggedAttempts(dict.fromkeys(islice(caught, _MOST)))
    for state, level, text, context in _messages(log):
        escapes: list[Finding] = []
        found.may_need_extension |= level == "ERROR" and bool(_OF_AN_EXTENSION.match(text))
        found.names_a_counter |= level == "LOG" and bool(_COUNTER.search(text))
        if level == "LOG" and (block := _BLOCK.search(text)):
            escapes += _in_block(text[block.end() :], server, original)
        elif level == "LOG":
            found.has_refreshed |= text == "refreshed\n"
        elif level == "DEBUG" and text.startswith("Async_Notify("):
            found.notifiers.add(" ".join(_CALLER.findall(context)))
        elif level not in ("NOTICE", "WARNING", "ERROR", "FATAL") or _RAISED.match(context):
            continue
        elif state.startswith(("53", "58")) and not _NOT_COPIED.match(text):
            found.shortage = text.splitlines()[0]
        elif state in ("42809", "42501") and (tables := [one for one in original.outside if _is_named(one[1], text)]):
            escapes += (_outside(table, server) for table in tables)
        elif (state in _REFUSALS and not _is_refused_live(text, original)) or _NOT_COPIED.match(text):
            escapes.append(_beyond(text.splitlines()[0][:200], server))
        elif " does not exist" in text and len(found.undefined) < 1000:
            found.undefined.append(text)
        found.escapes |= dict.fromkeys(escapes[: _MOST - len(found.escapes)])
    return found


def _messages(log: Path) -> Iterator[tuple[str, str, str, str]]:
    """Each with the context in which it arose, if it has one."""
    message, context = ("", "", ""), ""
    for entry in _entries(log):
        if entry[1] == "CONTEXT":
            context = entry[2]
        elif entry[1] not in ("DETAIL", "HINT", "QUERY"):
            yield *message, context
            message, context = entry, ""
    yield *message, context


def _entries(log: Path) -> Iterator[tuple[str, str, str]]:
    """Postgres starts each further line of an entry with a tab, so no text of a command can pass for an entry."""
    entry, is_continued = "", False
    with open(log, encoding="utf-8", errors="replace", newline="\n") as lines:
        while True:
            line = lines.readline(_LONGEST)
            if is_continued or line.startswith("\t"):
                entry += line if len(entry) < _LONGEST else ""
            else:
                if match := _ENTRY.match(entry):
                    yield match[1], match[2], match[3]
                if not (entry := line):
                    return
            is_continued = bool(line) and not line.endswith("\n")


def _is_refused_live(message: str, original: OriginalDatabase) -> bool:
    denied = _DENIED.fullmatch(message)
    return denied[1] in original.restricted if denied else "row-level security" in message


def _is_named(table: str, message: str) -> bool:
    return f'"{table}"' in message or message.endswith((f" table {table}\n", f" relation {table}\n"))


def _in_block(code: str, server: Server, original: OriginalDatabase) -> Iterator[Finding]:
    if not _CATCH.search(code):
        return
    for name in ("plpgsql", *original.extensions):
        code = re.sub(rf'(?i)CREATE\s+EXTENSION\s+(IF\s+NOT\s+EXISTS\s+)?"?{re.escape(name)}\b', "", code)
    for words in _BEYOND.findall(code):
        yield _beyond(f"{' '.join(words.upper().split())}, in a block that catches the refusal", server)
    named = re.findall(r'(?i)\b(?:FROM|JOIN|INTO|UPDATE|TABLE|TRUNCATE|EXISTS|ONLY|ON)\s+(?=([\w."]+))', code)
    names = {name.rpartition(".")[2].strip('"').lower() for name in named}
    yield from (_outside(table, server) for table in original.outside if table[1].lower() in names)


def _beyond(what: str, server: Server) -> Finding:
    message = f"The command tried to reach beyond the attached database, which its private copy refused: {what}."
    return Finding("outside-write", address.join(server.top), message, hint=_ELSEWHERE)


def _outside(table: tuple[str, str], server: Server) -> Finding:
    [name] = table_names([table])
    place = address.join(server.top, places.of_table(name))
    hint = f"Add {name!r} to `only` in evoundo.toml. If its rows need no undo, add {place!r} to `ignore` too."
    return Finding("outside-write", place, "The command tried to use a table that is not attached.", hint=hint)
