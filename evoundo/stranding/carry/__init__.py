"""Takes later data back with an undo, to where and how the old agent reads it, where the way is mechanical.

`routes.py` says which data goes where, `evidence.py` learns the old names, and `files.py` or `tables.py` moves the
records. `checks.py` then counts them with other parsers. Whatever is in doubt raises NotMechanical, and stays.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.state import Dataset, Inode, State, parents
from evoundo.model.stranded import Stranded
from evoundo.stranding.carry import checks, files, tables
from evoundo.stranding.carry.routes import routes
from evoundo.stranding.carry.values import NotMechanical
from evoundo.stranding.later import Moments


@dataclass(frozen=True, slots=True)
class Carried:
    state: State  # the change is undone, and the data that could be carried is at home
    done: tuple[str, ...] = ()  # sentences
    refused: tuple[tuple[Stranded, str], ...] = ()  # with a clause that can follow "because"
    paths: tuple[str, ...] = ()  # that were worked out anew

    def settles(self, place: str) -> bool:
        """Whether a conflict of the plain undo at this address is dealt with."""
        return address.split(place)[0] in self.paths


def carry(moments: Moments, findings: Sequence[Stranded]) -> Carried:
    """All that one file, folder or database holds is carried, or none of it."""
    state, done, refused, paths = moments.undone, list[str](), list[tuple[Stranded, str]](), list[str]()
    all_routes, words = routes(moments, findings)
    for route in all_routes:
        try:
            route.check(moments, words)
            is_dataset = isinstance(moments.now.get(route.source), Dataset)
            way = (tables if is_dataset else files).carried(moments, route, words, state, paths)
            checks.all_tracked(way, route, moments.policy)
            checks.stores_stay_whole(Change(state, state.edit(way.edits)), moments.now)
            checks.same_program(way, route, words, state.edit(way.edits))
        except NotMechanical as why:
            refused += [(finding, str(why)) for finding in route.findings]
            continue
        edits = {**way.edits, **_emptied(state.edit(way.edits), way.edits, moments.before)}
        state = state.edit(edits)
        done += route.sentences(way)
        paths += edits
    return Carried(state, tuple(done), tuple(refused), tuple(dict.fromkeys(paths)))


def _emptied(state: State, edits: Mapping[str, Inode | None], before: State) -> dict[str, None]:
    """The folders that held nothing but the carried files."""
    folders = {folder for path, inode in edits.items() if not inode for folder in parents(path) if folder not in before}
    used = (folder for path in (state if folders else ()) if path not in folders for folder in parents(path))
    return dict.fromkeys(folders.difference(used))
