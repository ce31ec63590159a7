"""Which paths of a harness are tracked, and which of its addresses the policy guards."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache, cached_property

from evoundo.model import address
from evoundo.model.attached_parts import ignore_inside
from evoundo.model.ignored_places import IgnoredPlaces, ignored_places
from evoundo.model.nested import Nested
from evoundo.model.patterns import Rule, RuleSet, path_matcher
from evoundo.model.policy import POLICY_FILE, HarnessSettings
from evoundo.model.state import parents
from evoundo.model.suffixes import ATTACHED_NAMES
from evoundo.model.vector_files import CHROMA_DATABASE, CHROMA_READS, deciding_paths

STORE = ".evoundo"
CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})


class Scope:
    """`is_folder` matters because a pattern that ends in `/` matches only folders."""

    def __init__(self, settings: HarnessSettings | None = None, *, cuts_stores: bool = False) -> None:
        """Earlier releases let `ignore` cut a vector store."""
        self._cuts_stores = cuts_stores
        self.settings = settings = settings or HarnessSettings()
        self._ignore = path_matcher(settings.ignore)
        self.nested = Nested(settings.nested)
        self.attachments = settings.location.attachments
        self._ignore_in = {one: ignore_inside(one, settings.ignore) for one in self.attachments}
        self._tables = {one.top for one in self.attachments if one.path.endswith(".lance")}
        self._secret = path_matcher(settings.secrets)
        self.protect = RuleSet(settings.protect, settings.location)
        self.review = RuleSet(settings.review, settings.location)
        self._ignored_in = cache(ignored_places(settings.ignore, [self.protect, self.review]))

    def name_attached_files(self) -> None:
        """From now on, in this thread or task, each attached file has the format that its own name gives it."""
        ATTACHED_NAMES.set({one.top: os.path.basename(one.path) for one in self.attachments if one.is_file})

    def tracked(self, path: str, is_folder: bool = False) -> bool:
        return not (is_noise(path) or self.reserved(path) or self.ignored(path, is_folder))

    def reserved(self, path: str) -> bool:
        """An attached folder may be a repository or a harness itself."""
        if self.private(path):
            return True
        return is_reserved(path.partition("/")[2] if self.attachments.holding(path) else path)

    def private(self, path: str) -> bool:
        """Whether it lies in EvoUndo's state folder or in a mirror, as it can where the harness is a home folder."""
        folders = self.settings.location.private
        return bool(folders) and (path in folders or not folders.isdisjoint(parents(path)))

    def ignored(self, path: str, is_folder: bool = False) -> bool:
        """Volatile: never stored or undone, but a mutation's writes there are carried over."""
        if not self._cuts_stores and (deciding := deciding_paths(path, self._tables)):
            return any(self._is_named(*one) for one in deciding)
        return self._is_named(path, is_folder)

    def _is_named(self, path: str, is_folder: bool) -> bool:
        if attached := self.attachments.holding(path):
            return not attached.variable and self._ignore_in[attached](path, is_folder)
        return path != POLICY_FILE and self._ignore(self.nested.as_at_top(path, is_folder) + "/" * is_folder)

    def ignored_at_or_above(self, path: str, is_folder: bool) -> bool:
        return self.ignored(path, is_folder) or any(self.ignored(folder, True) for folder in parents(path))

    def is_only_nested(self, path: str) -> bool:
        """Whether it is tracked for a name in it alone, and lies in a folder that is ignored."""
        if self.attachments.holding(path) or self.nested.as_at_top(path, True) == path:
            return False
        return self._ignore(path) or any(self._ignore(f"{folder}/") for folder in parents(path))

    def above_nested(self, paths: Iterable[str]) -> set[str]:
        """The folders above those of these paths that `nested` tracks. A state has them, though they are ignored."""
        found = (path for path in paths if self.nested.as_at_top(path, True) != path and self.tracked(path))
        return {folder for path in found for folder in parents(path)}

    def ignored_in(self, path: str) -> IgnoredPlaces:
        """The keys or tables of a tracked file that are volatile."""
        if path.rpartition("/")[2] == CHROMA_DATABASE:
            return IgnoredPlaces(((True, (CHROMA_READS,)),))
        return IgnoredPlaces() if path == POLICY_FILE else self._ignored_in(path)

    def is_partly_attached(self, path: str) -> bool:
        """Whether this is an attached file with `only`. Its rest is another program's business, and is never shown."""
        one = self.attachments.holding(path)
        return bool(one and one.top == path and one.is_file and one.only)

    def secret(self, path: str) -> bool:
        return self._secret(path)

    def protected(self, path: str, is_folder: bool = False) -> bool:
        """Whether all of what stands at this path is."""
        name = address.normal_name(path, ignore_case=self.settings.location.ignores_case)
        inner = name.partition("/")[2] if self.attachments.holding(path) else name  # it may be another harness
        return inner.partition("/")[0] == POLICY_FILE or self.reserved(name) or self.protect.cover(path, is_folder)

    def guarded(self, path: str) -> bool:
        """Whether a file, or a place in it, is protected or under review."""
        is_whole = self.protected(path) or self.review.cover(path)
        return is_whole or bool(self.protect.inside(path) or self.review.inside(path))

    @cached_property
    def ignored_rules(self) -> list[Rule]:
        """The rules that themselves name something ignored. One for a folder that merely has a log in it does not."""
        return [
            rule
            for rule in (*self.protect.rules, *self.review.rules)
            if self.ignored_at_or_above(rule.stem, rule.path.endswith("/"))
        ]

    def guarded_though_ignored(self, path: str) -> bool:
        """Whether such a rule names this path or something in it, so that no write there may skip the verdict."""
        stems = (rule.stem for rule in self.ignored_rules)
        return any(address.covers(stem, path) or address.within(stem, path) for stem in stems)


def is_noise(path: str) -> bool:
    """Caches that programs rebuild. They are never tracked, and a sandbox throws them away."""
    return "cache" in path and not CACHES.isdisjoint(path.split("/"))


def is_reserved(path: str) -> bool:
    """The store and the top `.git`: never tracked, always protected."""
    return path.partition("/")[0] in (STORE, ".git")
