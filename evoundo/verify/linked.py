"""An agent loads `skills/a/SKILL.md` also where `skills/a` is a link, so the rules for that path must see the file."""

from __future__ import annotations

import os
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.links import links_on_the_way
from evoundo.model.patterns import RuleSet
from evoundo.model.policy import Location
from evoundo.model.scope import Scope
from evoundo.model.state import Inode, Link, State, parents


class LinkedFolders:
    """For the links to folders that stand where a rule's glob looks. `seen` is the change with what lies behind each
    of them under the link's own path too, and `paths` are those of these files that differ."""

    def __init__(self, change: Change, untracked: Mapping[str, Inode | None], rules: RuleSet, scope: Scope) -> None:
        self._change, self._scope = change, scope
        self._folders = tuple(f"/{folder}/" for folder in rules.searched_folders)
        self._origins: dict[str, tuple[str, str]] = {}  # the link, and the real path
        self._after = change.after.edit(untracked)
        before, after = self._behind(change.before), self._behind(self._after)
        self.paths = [path for path in before | after if before.get(path) != after.get(path)]
        self.seen = Change(_with(change.before, before), _with(change.after, after)) if before or after else change
        self._written = {*change.paths, *untracked}

    def origin(self, place: str) -> str:
        """The address of what was changed: the file itself, or else the link."""
        path, inner = address.split(place)
        if path not in self._origins or path in self._written:
            return place
        link, real = self._origins[path]
        return address.join(real, inner) if real in self._written else address.join(link)

    def unseen(self) -> Iterator[str]:
        """The new links in place of a skill or the like, whose targets are not tracked."""
        for link in self._change.paths:
            inode = self._change.after.get(link)
            if isinstance(inode, Link) and any(
                f"/{path}/".endswith(self._folders) for path in (link, os.path.dirname(link))
            ):
                target = _target(self._after, link, self._scope.settings.location)
                if not target or (target not in self._after and self._scope.ignored(target, True)):
                    yield link

    def _behind(self, state: State) -> dict[str, Inode]:
        links_to: dict[str, list[str]] = defaultdict(list)
        for path in state if self._folders else ():
            is_searched = any(folder in f"/{path}/" for folder in self._folders)
            if is_searched and isinstance(state[path], Link) and not address.bundle_of(path, state):
                links_to[_target(state, path, self._scope.settings.location)].append(path)
        found: dict[str, Inode] = {}
        for real in state if links_to else ():
            for target in filter(links_to.__contains__, parents(real)):
                for link in links_to[target]:
                    found[path := link + real.removeprefix(target)] = state[real]
                    self._origins[path] = link, real
        return found


def _with(state: State, behind: Mapping[str, Inode]) -> State:
    return State(ChainMap(behind, state))  # type: ignore[arg-type]


def _target(state: State, link: str, location: Location) -> str:
    """Where a link ends in the harness or its attachments. Empty if it ends elsewhere."""
    return [path for _, path in links_on_the_way(state.get, link, location)][-1]
