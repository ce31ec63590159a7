"""For data that cannot be carried mechanically: what a conversion may write, and what its author needs to know."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from posixpath import basename, splitext

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.roles import role_of
from evoundo.model.secrets import Secrets
from evoundo.model.state import File, Folder, Image, State
from evoundo.model.stranded import Stranded
from evoundo.model.text import shorten
from evoundo.resources.table import DATASETS
from evoundo.stranding.carry.routes import Route, routes
from evoundo.stranding.later import Moments
from evoundo.stranding.records import text_of

# The most that a request shows: of lines, rows and a line's characters, that many from each end.
_FILES, _LINES, _ROWS, _LINE, _DIFF = 6, 12, 3, 200, 6000
_MASKED_LINES = 300  # enough to hold all of a private key


class DataPlaces:
    """Where the stranded data is, and where the old agent may look for it."""

    def __init__(self, moments: Moments, findings: Sequence[Stranded]) -> None:
        self._moments, self._findings = moments, findings
        self._routes, self._words = routes(moments, findings)
        self.paths = list(dict.fromkeys(path for route in self._routes for path in self._paths_of(route)))

    def _paths_of(self, route: Route) -> Iterator[str]:
        yield from (route.source, route.home)
        if any(finding.home for finding in route.findings):
            return
        before, stem = self._moments.before, splitext(route.source)[0]
        returning = "\n".join(line for cause in self._words.causes for line in cause.returning)
        yield from (
            path
            for path in before
            if (splitext(path)[0] == stem or (not isinstance(before[path], Folder) and basename(path) in returning))
            if not self._is_program(path)
        )

    def _is_program(self, path: str) -> bool:
        is_cause = any(cause.path == path and cause.with_change and cause.without for cause in self._words.causes)
        return (
            is_cause or path == "evoundo.toml" or role_of(path, text_of(self._moments.undone.get(path)) or "") == "code"
        )

    def _has(self, path: str) -> bool:
        return any(
            address.covers(address.join(own), address.join(path)) for own in self.paths
        ) and not self._is_program(path)

    @property
    def shown(self) -> list[str]:
        tables = [one.address for one in self._findings if one.noun == "row"]
        return [*tables, *(path for path in self.paths if not any(address.within(one, path) for one in tables))]

    def files_in(self, state: State) -> list[str]:
        return sorted(path for path, one in state.items() if isinstance(one, File | Image) and self._has(path))

    def others_in(self, change: Change) -> list[str]:
        """The addresses that a conversion has changed, and that are none of these."""
        found = [address.join(path) for path in change.file_paths if not self._has(path)]
        for route in (route for route in self._routes if route.source == route.home):
            if isinstance(old := change.before.get(route.home), Image) and (tables := self._tables(route, old)):
                own = Change(change.before, change.before.edit({route.home: change.after.get(route.home)}))
                places = (effect.address for effect in planner.effects(own))
                found += [
                    one
                    for one in places
                    if ":" not in (table := _table(one)) and table not in tables and not self._words.touches(table)
                ]
        return found

    def _tables(self, route: Route, image: Image) -> set[str]:
        tables = {_table(place) for one in route.findings for place in (one.address, one.home) if place} - {""}
        ties = DATASETS[image.kind].merger.tied_tables(image.content)
        return tables | {table for pair in ties if tables & {*pair} for table in pair}

    def request(self, undone: State, secrets: Secrets) -> str:
        """The findings, the diff of the code and settings, and the first and last lines of the data. All is masked."""
        before, now = self._moments.before, self._moments.now
        program = Change(now, now.edit({cause.path: undone.get(cause.path) for cause in self._words.causes}))
        parts = [*map(str, self._findings), f"The script may write only to: {', '.join(self.shown)}"]
        parts.append(f"The undo makes this change to the agent:\n{shorten(planner.diff(program, secrets), _DIFF)}")
        moments = {
            "before the change, in the form that the old agent reads": before,
            "with the later data, also in $EVOUNDO_WITNESS/now/": now,
            "as the script finds it": undone,
        }
        for when, state in moments.items():
            paths = self.files_in(state)
            for path in paths if len(paths) <= _FILES else (*paths[: _FILES // 2], *paths[-_FILES // 2 :]):
                is_shown = state is undone and undone[path] == now.get(path)
                parts.append(
                    f"{path}, {when}:\n{'(as with the later data)' if is_shown else _sample(state, path, secrets)}"
                )
        return secrets.mask("\n\n".join(parts))


def _table(place: str) -> str:
    return address.split(place)[1].partition("/")[0]


def _sample(state: State, path: str, secrets: Secrets) -> str:
    """Masked before it is cut, since half of a secret is no longer recognised."""
    secrets.learn(state, [path])
    if not isinstance(image := state[path], Image):
        if (text := text_of(image)) is None:
            return "(binary, or very large)"
        masked = secrets.mask_at(address.join(path), "\n".join(_ends(text.rstrip("\n").split("\n"), _MASKED_LINES)))
        return "\n".join("".join(_ends(line, _LINE)) for line in _ends(masked.split("\n"), _LINES))
    merger, parts = DATASETS[image.kind].merger, []
    for table in merger.own_tables(image.content)[: 2 * _FILES]:
        rows = [*(merger.rows(image.content, table) or {})]
        places = [table, *(rows if len(rows) <= 2 * _ROWS else (*rows[:_ROWS], *rows[-_ROWS:]))]
        values = (
            secrets.mask_at(address.join(path, one), merger.value_at(path, image.content, one) or "") for one in places
        )
        parts += [shorten(" ".join(value.split()), 2 * _LINE) for value in values]
    return "\n".join(parts)


def _ends(items: Sequence[str], count: int) -> Sequence[str]:
    return items if len(items) <= 2 * count else [*items[:count], "…", *items[-count:]]
