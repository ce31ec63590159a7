"""The clients of SQL databases, by the statements that they are given."""

from __future__ import annotations

import re

from evoundo.audit.readers.foreign.calls import Act, UnknownCause
from evoundo.audit.readers.foreign.shell.arguments import Arguments

_TEXT = re.compile(r"""'[^']*'|"[^"]*"|--.*|/\*[\s\S]*?\*/""")
_ASKS = re.compile(
    r"(?is)\s*(select\b.*|with\b.*|values\b.*|explain\b.*|show\b.*|desc(ribe)?\b.*|use \w+|\\(d\w*|l|x|conninfo)\b.*|"
    r"\.(tables?|schema|fullschema|indexes|indices|databases|dbinfo|dump|mode|headers?|width|separator|timeout|quit)\b.*|"
    r"pragma\s+(\w+_x?(info|list|check)\b.*|journal_mode|\w+_(version|count|size)|foreign_keys))?\s*"
)
_ACTS = re.compile(
    r"(?i)\b(insert|update|delete|merge|create|execute|into|writefile|edit|load_extension|setval|nextval|set_config|lo_\w+|dblink\w*|"
    r"pg_(terminate|cancel|reload|drop|create|stat_reset)\w*)\b|\\[!ogiw]|"
    # A function that is called for no table is called for what it does.
    r"\bselect\s+(?!(version|now|date\w*|current_\w+|sqlite_\w+|pg_\w*size\w*|database|user)\()[\w.]+\((?![^;]*\bfrom\b)"
)
_LOSES_ROWS = re.compile(r"(?i)\b(drop\s+(table|database|schema|column)|delete\s+from|truncate|update\s+\S+\s+set)\b")


def sql_acts(program: str, words: list[str], stdin: str) -> list[Act] | None:
    if program in ("sqlite3", "duckdb"):  # their long options have one dash
        words = [re.sub(r"^-(?=\w)", "--", word) for word in words]
        given = Arguments(words, "cmd c init separator newline nullvalue")
        name, scripts, reads_file = given.operands[:1], [*given.values("cmd c"), *given.operands[1:]], given.has("init")
    else:
        words = [word for word in words if program == "psql" or not word.startswith("-p")]  # a password
        given = Arguments(words, "c command e execute d dbname U u h p P f o L")
        name, scripts = given.values("d dbname")[:1], given.values("c command e execute")
        scripts += ["\\l"] * given.has("l list")
        reads_file = given.has("f file o output L")
    sql = _TEXT.sub(lambda text: "''" * (text[0][0] in "'\""), ";".join(scripts or [stdin]))
    target = " ".join([program, *(word for word in name if "://" not in word and "=" not in word)])
    if _LOSES_ROWS.search(sql):
        file = "".join(name) if program in ("sqlite3", "duckdb") else ""
        return [Act("discard", target, file, note="It deleted or replaced rows with no saved original.")]
    statements = re.split(r";|\n(?=\s*[.\\])", re.sub(r"(?m)^\s*[.\\].*", r"\g<0>;", sql))
    if sql.strip() and not reads_file and not _ACTS.search(sql) and all(map(_ASKS.fullmatch, statements)):
        return []
    return [Act("run", target, note=UnknownCause.CODE)]
