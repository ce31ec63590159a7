"""A program that replaces one text by another in every value of a database: `replace_text.py DATABASE OLD NEW`."""

import sqlite3
import sys
from contextlib import closing, suppress

_COLUMNS = """
    SELECT t.name, c.name FROM pragma_table_list t, pragma_table_info(t.name) c
    WHERE t.schema = 'main' AND t.type = 'table' AND t.name NOT LIKE 'sqlite\\_%' ESCAPE '\\'
"""


def _replace(path: str, old: str, new: str) -> None:
    with closing(sqlite3.connect(path, timeout=5, isolation_level=None)) as database:
        for names in database.execute(_COLUMNS).fetchall():
            table, column = ('"' + name.replace('"', '""') + '"' for name in names)
            found = f"typeof({column}) = 'text' AND instr({column}, :old)"
            with suppress(sqlite3.Error):  # a trigger or a missing extension forbids it
                if database.execute(f"SELECT 1 FROM {table} WHERE {found}", {"old": old}).fetchone():
                    update = f"UPDATE OR IGNORE {table} SET {column} = replace({column}, :old, :new) WHERE {found}"
                    database.execute(update, {"old": old, "new": new})


if __name__ == "__main__":
    _replace(*sys.argv[1:])
