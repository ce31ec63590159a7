"""Merges all that is no table: constraints, indexes, views, sequences and the rest. It comes after the tables."""

from __future__ import annotations

from dataclasses import replace

from evoundo.resources.postgres import image
from evoundo.resources.postgres.image import COUNTERS, OBJECTS, PostgresObject, PostgresSchema
from evoundo.resources.postgres.merge import counters, limits
from evoundo.resources.postgres.merge.comparison import PostgresComparison, place_of
from evoundo.resources.postgres.merge.uses import Name, NameUser, names_in, user_of, users_in
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.attempt import EditAttempt, Retry, fate_of
from evoundo.resources.sqlite.merge.dependents import SchemaObjectMerge
from evoundo.resources.sqlite.merge.schema import Schema


class PostgresObjectMerge(SchemaObjectMerge):
    def __init__(self, attempt: EditAttempt, now: Schema) -> None:
        super().__init__(attempt, now)
        assert isinstance(attempt.comparison, PostgresComparison)
        self._comparison, self._was = attempt.comparison, image.schema_in(attempt.db)

    def in_use(self, place: str, table: str, column: str | None = None) -> bool:
        """That shows once all else is decided."""
        return False

    def create(self) -> None:
        db, final = self.attempt.db, image.schema_in(self.attempt.db)
        for name, sql in image.OWN_TABLES.items():
            db.execute(sql.replace(name, f"IF NOT EXISTS {name}", 1))
        if self._comparison.is_redefined:
            staying = names_in(final).keys() - names_in(self._comparison.target).keys()
            staying &= names_in(replace(self._comparison.base, objects={})).keys()
            going = (old for old, new in self._comparison.objects if old and not new)
            held = {made.name for made in going if any(map(user_of(made).uses, staying))}  # a sequence with its owner
            for old, new in self._comparison.objects:
                if self._is_wanted(old, new, final) and (new or not old or old.name not in held):
                    self._merge(old, new, final)
            while self._dropped_a_user(final):
                pass
        if final.objects != self._was.objects:
            db.execute(f"DELETE FROM {OBJECTS}")
            db.executemany(f"INSERT INTO {OBJECTS} VALUES (?, ?, ?, ?)", sorted(final.objects.values()))
        limits.bar_breaches(self.attempt, self._was, self._comparison.target, final)
        if (merged := counters.merged(self.attempt, self._comparison, final)) != final.counters:
            db.execute(f"DELETE FROM {COUNTERS}")
            db.executemany(f"INSERT INTO {COUNTERS} VALUES (?, ?)", sorted(merged.items()))

    def _is_wanted(self, old: PostgresObject | None, new: PostgresObject | None, final: PostgresSchema) -> bool:
        """What goes with a table comes, goes and stays with that."""
        attempt, base, target = self.attempt, self._comparison.base.tables, self._comparison.target.tables
        sides = [made for made in (old, new) if made]
        tables = {made.relation for made in sides if made.relation}
        if not attempt.barred.keys().isdisjoint([*map(place_of, sides), *map(places.of_table, tables)]):
            return False
        if moving := [table for table in tables if (table in base) != (table in target)]:
            if any((table in final.tables) != (table in target) for table in moving):
                return False
            if not new or old or place_of(new).endswith("/."):
                return True
        return any(attempt.selected(place_of(made)) for made in sides)

    def _merge(self, old: PostgresObject | None, new: PostgresObject | None, final: PostgresSchema) -> None:
        one = new or old
        assert one
        attempt, place, mine = self.attempt, place_of(one), final.objects.get(one[:2])
        if mine == new:
            attempt.already(place)
            return
        target, base, now = (made.sql if made else None for made in (new, old, mine))
        if mine == old or attempt.meet(place, fate_of(base, now), target, base, now):
            attempt.made += 1
            if new:
                final.objects[one[:2]] = new
            else:
                del final.objects[one[:2]]

    def _dropped_a_user(self, final: PostgresSchema) -> bool:
        """Finds what needs a name that is not there, which is a conflict. Force may drop the one that needs it."""
        attempt, comparison, present = self.attempt, self._comparison, names_in(final)
        going = names_in(comparison.base) | names_in(self._was)
        absent = {name: place for name, place in (names_in(comparison.target) | going).items() if name not in present}
        earlier, wanted = ({user[:3] for user in users_in(side)} for side in (self._was, comparison.target))
        for user in users_in(final) if absent else ():
            for name in filter(user.uses, sorted(absent, key=len)):
                if user.made and user.made.kind == "function" and user[:3] in wanted:
                    continue  # Postgres lets the body of a function name what is not there
                if user[:3] not in earlier and user[:3] in wanted:
                    is_new = user.table and user.table not in self._was.tables
                    place = places.of_table(user.table) if is_new else user.place
                    attempt.bar(place, f"needs {absent[name]}, which is not there", user.sql if user.made else None)
                    raise Retry
                if self._has_taken_away(name) and self._overrules(user, name, absent[name]):
                    assert user.made
                    del final.objects[user.made[:2]]
                    return True
        return False

    def _has_taken_away(self, name: Name) -> bool:
        return name in names_in(self._was) or self._renamed(name) is not None

    def _renamed(self, name: Name) -> str | None:
        """The table that must be left alone for this name to stay, if the edit renames it."""
        for rename in self._comparison.renames:
            table = rename.table or rename.new
            own = (*image.split_name(table), image.unescaped(rename.old)) if rename.table else None
            if name == own or (not rename.table and name[:2] == image.split_name(rename.old)):
                return None if places.of_table(table) in self.attempt.barred else table
        return None

    def _overrules(self, user: NameUser, name: Name, place: str) -> bool:
        """Whether the user is to go. If it stays, so does what it needs, unless it is a function."""
        attempt, made = self.attempt, user.made
        own = (
            f"the {made.kind} {made.name.removeprefix('public.')}" if made and user.place.endswith("/.") else user.place
        )
        reason = f"is used by {own}"
        if table := self._renamed(name):
            place, reason = places.of_table(table), f"cannot be renamed as needed: {place} {reason}"
        is_foreign = user.is_foreign_key and image.split_name(user.table) != name[:2]
        if made and not is_foreign and attempt.restores(place):
            attempt.meet(place, reason, None, None, user.sql)
            return made.kind != "function"
        attempt.bar(place, reason, None, None, made and user.sql, can_restore=bool(made and not is_foreign))
        raise Retry
