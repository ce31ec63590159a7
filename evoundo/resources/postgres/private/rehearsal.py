"""Tries the client's edit on the private copy, backwards and then forwards, and asks Postgres whether it was right."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import psycopg

from evoundo.model.change import Obstacle
from evoundo.model.content import Content
from evoundo.model.text import listed
from evoundo.resources.postgres.client.connection import Session, configure, reason_of
from evoundo.resources.postgres.client.refusals import UnsupportedEdit
from evoundo.resources.postgres.private.catalogs import Facts, differing


class RehearsedSide(NamedTuple):
    excerpt: Content
    facts: Facts  # what Postgres held
    find: Callable[[], Facts]  # the same of what it holds now


def fault_of(
    session: Session, edit: Callable[[Content, Content], list[Obstacle]], before: RehearsedSide, after: RehearsedSide
) -> str | None:
    """Why the change cannot be left to an edit, as a phrase. Without a fault, the copy ends as it began."""
    for name, verb, start, end in (("undo", "restore", after, before), ("commit", "repeat", before, after)):
        try:
            with session.transaction():
                if obstacles := edit(start.excerpt, end.excerpt):
                    return f"its {name} stops at {obstacles[0].address}, which {obstacles[0].reason}"
        except UnsupportedEdit as refusal:
            return refusal.reason
        except psycopg.Error as error:
            return f"Postgres refuses its {name}: {reason_of(error)}"
        configure(session)
        if wrong := differing(end.facts, end.find()):
            return f"its {name} would not {verb} {listed(wrong, 3)}"
    return None
