"""Reads and edits the test databases through the client of Postgres."""

from collections import Counter

from evoundo.model.server import Server
from evoundo.resources.postgres import client, image
from evoundo.resources.sqlite.merge import excerpt as excerpts

__all__ = ["NOTES", "attached", "commit", "contents", "excerpts", "read"]

NOTES = "create table notes (id serial primary key, body text); insert into notes (body) values ('a'), ('b');"


def attached(database, *only):
    return Server("@memory", "DATABASE_URL", database.url, only)


def read(database, *only):
    return client.read(attached(database, *only), None).content


def commit(database, before, after, *only):
    """The conflicts, as text."""
    with client.prepare(attached(database, *only), before, after) as prepared:
        if not prepared.conflicts:
            prepared.commit()
        return [str(conflict) for conflict in prepared.conflicts]


def contents(content):
    """All but the counters, and the order of rows and columns."""
    with image.opened(content) as db:
        schema = image.schema_in(db)
        found = dict(schema.objects)
        for name, columns in schema.tables.items():
            listed = ", ".join(image.quote(column.name) for column in sorted(columns))
            found[name] = sorted(columns), Counter(db.execute(f"SELECT {listed} FROM {image.quote(name)}"))
    return found
