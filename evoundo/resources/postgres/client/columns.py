"""Changes a column in two halves, between which the rows are written. Until then, one whose type changes is text."""

from __future__ import annotations

from evoundo.model.content import Content
from evoundo.resources.postgres import image
from evoundo.resources.postgres.client.connection import Session, value_of
from evoundo.resources.postgres.client.loading import column_sql
from evoundo.resources.postgres.client.refusals import Misfit
from evoundo.resources.postgres.client.staging import text_of
from evoundo.resources.postgres.image import PostgresColumn, literal
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.comparison import compare


def alter(session: Session, table: str, *actions: str) -> None:
    session.execute(f"ALTER TABLE {image.sql_name(table)} {', '.join(actions)}")


def _has_row(session: Session, table: str, condition: str) -> bool:
    return bool(value_of(session, f"SELECT EXISTS (SELECT FROM {image.sql_name(table)} WHERE {condition})"))


def stays(column: PostgresColumn, wanted: PostgresColumn) -> bool:
    """A generated column that changes is dropped and added."""
    return not (column.generated or wanted.generated)


def is_retyped(column: PostgresColumn, wanted: PostgresColumn) -> bool:
    return (column.type, column.collation) != (wanted.type, wanted.collation)


def misplaced(before: Content, after: Content) -> list[str]:
    """The tables whose columns the edit between two excerpts cannot put in order, since Postgres adds each last."""
    with compare(before, after) as comparison:
        found = []
        for pair in comparison.tables:
            new = list(pair.new.columns) if pair.old and pair.new else []
            kept = [name for name in pair.old.columns if name in new] if pair.old else []
            found += [pair.name] * (kept != new[: len(kept)])
        return found


def add(session: Session, table: str, column: PostgresColumn, value: object) -> None:
    """`value` is what the image gives a row that the edit does not name."""
    added = column._replace(default="NULL" if value is None else literal(str(value)), required=False)
    alter(session, table, f"ADD {column_sql(added)}")


def loosen(session: Session, table: str, column: PostgresColumn, wanted: PostgresColumn | None) -> None:
    name, kept = column.sql_name, wanted if wanted and stays(column, wanted) else None
    if column.generated:
        alter(session, table, f"DROP {name}")
    elif column.required and not (kept and kept.required):
        alter(session, table, f"ALTER {name} DROP NOT NULL")
    if kept and column.type != kept.type:
        alter(session, table, f"ALTER {name} DROP DEFAULT", f"ALTER {name} TYPE text USING {text_of(name)}")


def check_is_blank(session: Session, table: str, column: PostgresColumn, blank: object) -> None:
    """By now it is blank in the rows that the edit names."""
    text = text_of(column.sql_name)
    if _has_row(session, table, f"{text} IS NOT NULL" if blank is None else f"{text} <> {literal(str(blank))}"):
        raise Misfit(places.of_column(table, column.name), "holds later values, which would be lost with it")


def tighten(session: Session, table: str, column: PostgresColumn, wanted: PostgresColumn | None) -> None:
    name = column.sql_name
    if not (wanted and stays(column, wanted)):
        alter(session, table, f"DROP {name}", *([f"ADD {column_sql(wanted)}"] if wanted else []))
        return
    if is_retyped(column, wanted):
        cast, collation = f"{name}::{wanted.type}", f"COLLATE {wanted.collation}" if wanted.collation else ""
        if _has_row(session, table, f"{text_of(cast)} <> {text_of(name)}"):
            raise Misfit(places.of_column(table, column.name), f"holds later values, which {wanted.type} would alter")
        alter(session, table, f"ALTER {name} TYPE {wanted.type} {collation} USING {cast}")
    if column.default != wanted.default:
        alter(session, table, f"ALTER {name} {f'SET DEFAULT {wanted.default}' if wanted.default else 'DROP DEFAULT'}")
    if wanted.required and not column.required:
        alter(session, table, f"ALTER {name} SET NOT NULL")
