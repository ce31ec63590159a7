"""A Postgres database, as an attached server."""
