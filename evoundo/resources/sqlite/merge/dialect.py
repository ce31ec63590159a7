"""The parts of a merge that another database replaces, if it keeps its image in a SQLite file."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from evoundo.model.content import Content
from evoundo.resources.sqlite.merge.attempt import EditAttempt
from evoundo.resources.sqlite.merge.comparison import ImageComparison
from evoundo.resources.sqlite.merge.definitions import merged_definition
from evoundo.resources.sqlite.merge.dependents import SchemaObjectMerge
from evoundo.resources.sqlite.merge.describe import DescribedChange, describe
from evoundo.resources.sqlite.merge.images import reading
from evoundo.resources.sqlite.merge.row_merge import RowMerge
from evoundo.resources.sqlite.merge.schema import Table


@dataclass(frozen=True)
class MergeDialect:
    comparison: Callable[[sqlite3.Connection], ImageComparison]
    describe: Callable[[ImageComparison], Iterable[DescribedChange]]
    definition: Callable[[EditAttempt, Table, Table, Table, Callable[[str], bool]], str]
    rows: type[RowMerge]
    objects: type[SchemaObjectMerge]
    # From the definition of a table: the required columns whose default only the dialect knows, with an expression.
    defaults: Callable[[str], Iterable[tuple[str, str]]] = lambda sql: ()

    @contextmanager
    def compare(self, base: Content, target: Content) -> Iterator[ImageComparison]:
        with reading(base=base, target=target) as db:
            yield self.comparison(db)


SQLITE = MergeDialect(ImageComparison, describe, merged_definition, RowMerge, SchemaObjectMerge)
