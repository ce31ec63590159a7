"""Holds an effect against what the proposal declared and what the policy protects, reviews and ignores."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from evoundo.model import address
from evoundo.model.change import Change, Effect
from evoundo.model.patterns import RuleSet
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import Scope, is_reserved
from evoundo.model.state import Folder, Inode, Link, parents
from evoundo.model.text import plural
from evoundo.model.verdict import Finding
from evoundo.resources.files.dead_patterns import rule_warnings
from evoundo.resources.files.followed import followed_hits
from evoundo.verify.guarded import places_touched, through_links, whole_file
from evoundo.verify.linked import LinkedFolders
from evoundo.verify.wording import ReviewWording

_LISTED = 5


class PolicyCheck:
    def __init__(
        self, change: Change, effects: Sequence[Effect], untracked: Mapping[str, Inode | None], scope: Scope
    ) -> None:
        self._change, self._untracked, self._scope = change, untracked, through_links(scope, change)
        self._as_written, self._wording = scope, ReviewWording(change, effects, scope)
        self._addresses = list(dict.fromkeys(place for e in effects for place in (e.address, e.source) if place))
        # One effect stands for a whole bundle or a moved folder, and the policy may name something inside it.
        named = {address.split(place)[0] for place in self._addresses}
        holders = {folder for path in change.paths for folder in parents(path)}
        self._inner = [address.join(path) for path in change.paths if path not in named and path not in holders]
        roots = dict.fromkeys(address.bundles_among(sorted(named), change.before, change.after).values())
        self._touched = [*self._addresses, *map(address.join, roots), *self._inner, *map(address.join, untracked)]

    def breaches(self, touches: Sequence[str] | None) -> Iterator[Finding]:
        hint = f"Leave it as it is. Only a person may change it, or `protect` in {POLICY_FILE}."
        for place, why in self._hits(self._scope.protected, self._scope.protect):
            yield Finding("protected", place, why or "The policy protects it.", hint=hint)
        for place in self._addresses if touches is not None else ():
            if not self._is_declared(place, touches or ()):
                hint = "Leave it as it is, or add it to `touches`."
                yield Finding(
                    "undeclared", place, "It changed, and the proposal's `touches` does not cover it.", hint=hint
                )

    def holds(self) -> Iterator[Finding]:
        hint = "A person must approve or reject it: see `evoundo review`."
        for place, why in self._hits(self._scope.review.cover, self._scope.review):
            yield Finding("review", place, why or self._wording.reason(place), hint=hint)
        gone = [
            address.join(path) for path, inode in self._untracked.items() if inode is None and not is_reserved(path)
        ]
        for place in _outermost(gone):
            yield Finding("review", place, "It is ignored, so once deleted it could not be brought back.", hint=hint)

    def not_checked(self, ignored_places: Sequence[str] = ()) -> Iterator[str]:
        yield from rule_warnings(self._as_written, self._change.before, self._change.paths)
        written = sorted(p for p, inode in self._untracked.items() if not (isinstance(inode, Folder) or is_reserved(p)))
        for noun, names in ("paths", written), ("places", ignored_places):
            if names:
                more = f" and {plural(len(names) - _LISTED, 'other')}" if len(names) > _LISTED else ""
                yield f"Ignored {noun} are carried over and never undone: {', '.join(names[:_LISTED])}{more}."

    def _hits(self, covers: Callable[[str, bool], bool], rules: RuleSet) -> Iterator[tuple[str, str]]:
        """The guarded addresses that the change touches. Each has a reason, unless that is evident."""
        hits = dict.fromkeys((p for p in self._touched if covers(address.split(p)[0], self._is_folder(p))), "")
        for path in (*self._change.paths, *self._untracked):
            inodes = self._change.before.get(path), self._change.after.get(path), self._untracked.get(path)
            is_folder = any(inodes) and all(isinstance(inode, Folder | None) for inode in inodes)
            if is_folder or not (inside := rules.inside(path)) or covers(path, self._is_folder(address.join(path))):
                continue
            if path in self._untracked:
                hits |= whole_file(path, "is ignored, and what it held is not known", inside)
            else:
                hits |= places_touched(self._change, path, rules.places_in(path))
        linked = LinkedFolders(self._change, self._untracked, rules, self._scope)
        for place, why in self._behind_links(linked, rules):
            hits.setdefault(linked.origin(place), why)
        for place, why in followed_hits(linked.seen, self._untracked, rules, self._scope.settings):
            hits.setdefault(linked.origin(place), why)
        return ((place, hits[place]) for place in _outermost(list(hits)))

    def _behind_links(self, linked: LinkedFolders, rules: RuleSet) -> Iterator[tuple[str, str]]:
        for path in linked.paths:
            if isinstance(linked.seen.after.get(path) or linked.seen.before.get(path), Folder):
                continue
            if rules.cover(path):
                yield address.join(path), f"A link makes it {path}, which the policy guards."
            elif rules.inside(path):
                for place, why in places_touched(linked.seen, path, rules.places_in(path)).items():
                    yield place, f"A link makes it {place}, which the policy guards. {why}".rstrip()
        for link in linked.unseen() if self._scope.settings.follow else ():
            yield address.join(link), "It is a link to what the guard does not track, and the agent will load that."

    def _is_declared(self, place: str, touches: Sequence[str]) -> bool:
        """A folder that stands for all in it is declared if all that is."""

        def covered(place: str) -> bool:
            return any(address.covers(pattern, place) for pattern in touches)

        if covered(place):
            return True
        folder = place.partition("#")[0]  # a package's place is in the folder of its environment
        others = (one for one in (*self._inner, *self._addresses) if one != folder and "#" not in one)
        inside = [inner for inner in others if address.within(inner, folder)]
        return bool(inside) and all(map(covered, inside))

    def _is_folder(self, place: str) -> bool:
        path = address.split(place)[0]
        inodes = self._change.before.get(path), self._change.after.get(path), self._untracked.get(path)
        # A link may stand for a folder. What an ignored path was before it was deleted is not known.
        return any(isinstance(inode, Folder | Link) for inode in inodes) or not any(inodes)


def _outermost(places: list[str]) -> list[str]:
    known = set(places)
    return [place for place in dict.fromkeys(places) if known.isdisjoint(parents(place))]
