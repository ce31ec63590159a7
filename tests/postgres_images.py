"""Changes to a real Postgres database, as the store keeps them, and their undos through the merger and the client."""

import pytest

from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.server import Server
from evoundo.model.state import Excerpt, Image, State
from evoundo.resources.table import SERVERS

POSTGRES = SERVERS["postgres"]
TOP = "@memory"


class Memory:
    def __init__(self, database):
        self.database, self.server, self.known = database, Server(TOP, "DATABASE_URL", database.url), None

    def sql(self, *query):
        self.known = None
        return self.database(*query)

    @classmethod
    def with_vectors(cls, daemon):
        database = daemon.new_database()
        if not database.admin("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
            pytest.skip("needs pgvector")
        database.admin("CREATE SCHEMA kept; GRANT USAGE ON SCHEMA kept TO PUBLIC; CREATE EXTENSION vector SCHEMA kept")
        database("ALTER ROLE CURRENT_USER SET search_path = public, kept")
        return cls(database)

    def reset(self, sql):
        self.sql(f"DROP SCHEMA IF EXISTS other, public CASCADE; CREATE SCHEMA public; {sql}")

    def state(self):
        self.known = self.known or POSTGRES.client.read(self.server, None).content
        return State({TOP: Image("postgres", self.known, 0o600)})

    def change(self, sql):
        before = self.state()
        self.sql(sql)
        return Change(before, self.state())

    def undo(self, change, way="raise", **options):
        """Gives the conflicts. Whatever the merger makes, the server must take, and then be just like it."""
        stored, now = change.with_datasets(Excerpt, lambda _, *pair: POSTGRES.merger.excerpt(*pair)), self.state()
        outcome = planner.revert(planner.plan(stored), stored, now, way, **options)
        if outcome.state != now:
            excerpts = POSTGRES.merger.excerpt(now[TOP].content, outcome.state[TOP].content)
            with POSTGRES.client.prepare(self.server, *excerpts) as prepared:
                assert not prepared.conflicts, prepared.conflicts
                prepared.commit()
            self.known = None
            assert not (found := mismatches(outcome.state, live := self.state())), found
            assert POSTGRES.merger.same(outcome.state[TOP].content, live[TOP].content)
        return outcome.conflicts


def mismatches(expected, actual):
    return list(POSTGRES.oracle.mismatches(TOP, expected[TOP].content, actual[TOP].content, exact=False))
