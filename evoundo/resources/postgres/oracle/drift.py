"""Drift in the image of a Postgres database: SQLite's, with values of the right types, and inside JSONB too."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from evoundo.model.draw import Draw
from evoundo.model.drift import Aim, Edit
from evoundo.resources.postgres import image
from evoundo.resources.postgres.documents import JsonNumber, parsed, printed
from evoundo.resources.postgres.image import COUNTERS, OBJECTS, PostgresColumn, PostgresObject
from evoundo.resources.postgres.oracle import values
from evoundo.resources.postgres.oracle.rows import PostgresRows
from evoundo.resources.postgres.statements import bare, label, made_by_default, tokens
from evoundo.resources.sqlite.oracle.drift import DatabaseDrifts
from evoundo.resources.sqlite.oracle.rows import Cells, DatabaseRows, Statement, update
from evoundo.resources.sqlite.oracle.tables import StoredTable, opened, place, quoted

_TYPES = ("schema", "extension", "enum", "domain", "type")
_OF_A_TABLE = ("sequence", "sequence owner", "identity", "key")
_GUESSES = 6  # rows that are made of a table's defaults and of the values that its checks name
_KEEP_LENGTH = "Vectors that are added later must fit the old column too. Put those of the new length in a new column."


class PostgresDrifts(DatabaseDrifts):
    world = PostgresRows
    old: PostgresRows
    new: PostgresRows

    def aims(self) -> Iterator[Aim]:
        yield from super().aims()
        old, new = self.old.schema.objects, self.new.schema.objects
        for key, made in (old | new).items():
            is_plain = made.sql.startswith("CREATE INDEX") and not re.search(r"\(.*\(", made.sql)
            is_settled = self.old.columns.get(made.relation) == self.new.columns.get(made.relation)
            if is_plain and is_settled and (key in old) != (key in new) and (named := label(made)):
                where = f"index:{place(named[1])}"
                if key in old:
                    gone = f"DELETE FROM {OBJECTS} WHERE kind = 'index' AND name = ? OR instr(sql, ?)"
                    yield self._aim("absent", "own", self._plain, where, "is absent", [(gone, [made.name, named[1]])])
                elif (types := self._new_types()) is not None:
                    statements = self._adding([*types, made])
                    yield self._aim("exists already", "own", self._plain, where, "exists already", statements)

    def _table_aims(self, table: StoredTable, theirs: StoredTable) -> Iterator[Aim]:
        yield from super()._table_aims(table, theirs)
        name, key = table.name, table.key if table.key == theirs.key else ()
        later = {tuple(row[column] for column in key): row for row in self.new.rows[name]} if key else {}
        pairs = [(row, later[own]) for row in self.old.rows[name] if (own := tuple(row[c] for c in key)) in later]
        for column in (column for column in table.columns if column in theirs.columns):
            types = self._types(table, column)
            if types == {"jsonb"} and column not in key:
                edited = [(old, new) for old, new in pairs if old[column] != new[column]]
                if edited := [pair for pair in edited if all(str(row[column])[0] == "{" for row in pair)]:
                    make = partial(self._sibling_key, table, column, edited)
                    yield Aim("sibling key", self.path, make, plans_only=True)
            is_resized = len(types) > 1 and all(re.search(r"\.(vector|halfvec)\(", type) for type in types)
            if is_resized and column in self.new.required[name]:
                make = partial(PostgresDrifts(self.path, self.new, self.new, self.after)._later_row, theirs, self.old)
                yield Aim("new row", self.path, make, "mutated", hint=_KEEP_LENGTH)

    def _later_row(self, table: StoredTable, without: PostgresRows, draw: Draw) -> Edit | None:
        edit = self._new_row(table, list(table.columns), self.new.rows[table.name], draw)
        return edit and Edit(edit.words, self.path, without.inode, edit.mutated)

    def _unnamed(self, world: DatabaseRows, table: StoredTable, draw: Draw) -> Cells:
        """Postgres puts a time or a random id into a column that the mutation added."""
        cells, old = Cells(), self.old.columns.get(table.name, {})
        for name, column in self.new.columns[table.name].items() if world is self.new else ():
            if name not in old and made_by_default(column):
                cells[name] = self._fresh(draw, table, name) if column.type == "uuid" else values.today(column.type)
        return cells

    def _sibling_key(
        self, table: StoredTable, column: str, edited: list[tuple[Cells, Cells]], draw: Draw
    ) -> Edit | None:
        """A key that the mutation left alone is added, changed or removed. A list that it grew gains an item."""
        old, new = draw.pick(edited)
        sides = [parsed(row[column]) for row in (old, new)]
        if not (shared := list(values.objects_in_both(*sides))):
            return None
        one, other = draw.pick(shared)
        alike = [key for key in one if key in other and printed(one[key]) == printed(other[key])]
        key, value = draw.pick([draw.word(), *alike[:2]]), draw.pick([draw.word(), JsonNumber("1.10"), None])
        for side in one, other:
            side[key] = value
            if value is None and key in alike:
                del side[key]
        item = draw.word()
        for lists in ((one[key], other[key]) for one, other in shared for key in one if key in other):
            for items in lists if values.has_grown(*lists) else ():
                items.append(item)
        is_stamped = "updated_at" in old.keys() & new.keys() and "updated_at" in self._free(table, ["updated_at"])
        stamp = {"updated_at": self._fresh(draw, table, "updated_at")} if is_stamped else {}
        mine, theirs = (update(table, old, {column: printed(document), **stamp}) for document in sides)
        return self._both(f"{self._at(table, old)} has another key in {column}", mine, theirs)

    def _types(self, table: StoredTable, column: str) -> set[str]:
        worlds = (world.columns.get(table.name, {}) for world in (self.old, self.new))
        return {columns[column].type for columns in worlds if column in columns}

    def _fresh(self, draw: Draw, table: StoredTable, column: str) -> Any:
        """One that both worlds can hold. It is made up if the type is known, and else taken from a row. Or None."""
        worlds = [world for world in (self.old, self.new) if column in world.columns.get(table.name, ())]
        held = [[row[column] for row in world.rows[table.name] if row[column] is not None] for world in worlds]
        types, known = self._types(table, column), [value for side in held for value in side]
        limits = {type: found[1] for type in types if (found := values.TEXTS.fullmatch(type))}
        if limits.keys() == types:
            return values.made_up(draw, min(types, key=lambda type: int(limits[type] or 1 << 30)), known)
        if (numbers := types & values.LARGEST.keys()) and not any(limits.values()) and types <= {*numbers, *limits}:
            return values.made_up(draw, min(numbers, key=values.LARGEST.__getitem__), known)
        if len(types) == 1 and (value := values.made_up(draw, min(types), known)) is not None:
            return value
        for at, world in enumerate(worlds):
            if enum := world.schema.objects.get(("enum", world.columns[table.name][column].type)):
                held[at] = [word[1:-1].replace("''", "'") for word in tokens(enum.sql) if word[0] == "'"]
        choices = [value for value in held[0] if value in held[-1]]
        return draw.pick(choices) if choices else None

    def _free(self, table: StoredTable, columns: Sequence[str]) -> list[str]:
        free = super()._free(table, columns)
        return [column for column in free if self._fresh(Draw(0, 0), table, column) is not None]

    def _rows(self, draw: Draw, table: StoredTable, columns: Sequence[str], models: Sequence[Cells]) -> Iterator[Cells]:
        """After SQLite's, some with a parent of their own, and with values that a check may take."""
        world = self.old if table.name in self.old.tables else self.new
        own = world.columns[table.name] | self.new.columns.get(table.name, {})
        rows = list(super()._rows(draw, table, columns, models))
        for _ in range(_GUESSES * bool(world.links[table.name] or world.conditions[table.name])):
            row = rows[0] | self._parents(draw, world, table)
            for column in (column for column in columns if column not in world.links[table.name]):
                conditions = [one for one in world.conditions[table.name] if quoted(column) in one]
                if conditions and (len(types := self._types(table, column)) == 1 or types <= {*image.INTEGERS}):
                    row[column] = draw.pick([row[column], *_guesses(own[column], conditions)])
            rows.append({column: row[column] for column in columns})
        # A domain may refuse NULL.
        strict = [c for c in columns if any(("domain", own[c].type) in w.schema.objects for w in (self.old, self.new))]
        return (row for row in rows if all(row[column] is not None for column in strict))

    def _parents(self, draw: Draw, world: PostgresRows, table: StoredTable) -> Cells:
        with opened(world.inode.content) as db:
            links = db.execute('SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?)', [table.name])
            found, chosen = Cells(), dict[int, Cells]()
            for id, parent, column, target in links:
                row = chosen.setdefault(id, draw.pick(world.rows.get(parent) or [{}]))
                found[column] = row.get(target)
        return found

    def _exists(self, table: StoredTable, shared: list[str], created: list[Cells], draw: Draw) -> Edit | None:
        """A value of a type that the mutation changed may not fit the old one."""
        old, new = self.old.schema.objects, self.new.schema.objects
        changed = {made.name for key, made in old.items() if made != new.get(key)}
        types = {column: {type.removesuffix("[]") for type in self._types(table, column)} for column in shared}
        unfit = {c: self._fresh(draw, table, c) for c in shared if len(self._types(table, c)) > 1 or types[c] & changed}
        return super()._exists(table, shared, [row | unfit for row in created], draw)

    def _succeeds(self, new: StoredTable, old: StoredTable) -> bool:
        """The text of a definition does not show a rename, so only rows do."""
        return bool(self.old.rows[old.name]) and super()._succeeds(new, old)

    def _with_a_note(self, name: str, note: str) -> list[Statement]:
        sql = image.table_sql(name, [PostgresColumn("note", "text")])
        return [(sql, ()), (f"INSERT INTO {quoted(name)} VALUES (?)", [note])]

    def _dropping(self, table: StoredTable) -> list[Statement]:
        """Only if nothing else needs the table or its sequences."""
        schema, name = self.old.schema, table.name
        own = [made for made in schema.objects.values() if made.relation == name]
        words = {image.split_name(name)[1], *(bare(tokens(made.name)[-1]) for made in own)}
        others = [made.sql for made in schema.objects.values() if made.relation != name]
        others += [c.definition for other, columns in schema.tables.items() if other != name for c in columns]
        if any(re.search(rf"\.\"?{re.escape(word)}\b", sql) for sql in others for word in words):
            return []
        return [
            (f"DROP TABLE {quoted(name)}", ()),
            (f"DELETE FROM {COUNTERS} WHERE name IN (SELECT name FROM {OBJECTS} WHERE relation = ?)", [name]),
            (f"DELETE FROM {OBJECTS} WHERE relation = ?", [name]),
        ]

    def _creating(self, table: StoredTable) -> list[Statement]:
        """With its keys, sequences and types. Only if it needs nothing else that is new, and its names are free."""
        old, new, types = self.old.schema.objects, self.new.schema.objects, self._new_types()
        mine = [made for made in new.values() if made.relation == table.name]
        own = [made for made in mine if made.kind in _OF_A_TABLE]
        taken = {bare(tokens(name)[-1]) for _, name in old}
        needed = [made.name.partition("(")[0] for key, made in new.items() if key not in old and made not in mine]
        needed += [".".join(image.split_name(name)) + "'" for name in self.new.tables if name not in self.old.tables]
        is_free = taken.isdisjoint([image.split_name(table.name)[1], *(bare(tokens(made.name)[-1]) for made in own)])
        is_plain = all(made.kind != "partitioning" and "EXCLUDE" not in made.sql for made in mine)
        lacking = set(needed) - {made.name for made in types or ()}
        if types is None or not (is_free and is_plain) or any(name in table.sql for name in lacking):
            return []
        return [(table.sql, ()), *self._adding([*types, *own])]

    def _new_types(self) -> list[PostgresObject] | None:
        """None if the mutation changed one, or made one that may need more."""
        old, new = self.old.schema.objects, self.new.schema.objects
        types = [made for key, made in new.items() if made.kind in _TYPES and made != old.get(key)]
        return None if any(made[:2] in old or made.kind in ("domain", "type") for made in types) else types

    def _adding(self, objects: list[PostgresObject]) -> list[Statement]:
        counters = {made.name: self.new.schema.counters.get(made.name) for made in objects}
        return [
            *((f"INSERT INTO {OBJECTS} VALUES (?, ?, ?, ?)", made) for made in objects),
            *((f"INSERT INTO {COUNTERS} VALUES (?, ?)", pair) for pair in counters.items() if pair[1] is not None),
        ]


def _guesses(column: PostgresColumn, conditions: list[str]) -> list[Any]:
    """Values of its type that these checks name, or that most checks take."""
    words = [word for condition in conditions for word in tokens(condition)]
    found: list[Any] = [column.constant] if column.constant is not None or not column.required else []
    if column.type in (*image.INTEGERS, "double precision", "numeric"):
        found += [1, *(int(word) for word in words if word.isdecimal() and len(word) < 5)]
    elif limit := values.TEXTS.fullmatch(column.type):
        texts = (word[1:-1].replace("''", "'") for word in words if word[0] == "'")
        found += [text for text in texts if len(text) <= int(limit[1] or len(text))]
    return found
