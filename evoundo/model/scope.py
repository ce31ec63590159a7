"""Which paths of a harness are tracked, and which of its addresses the policy guards."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from evoundo.model import address
from evoundo.model.errors import InputError
from evoundo.model.policy import POLICY_FILE, HarnessSettings

STORE = ".evoundo"
_CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})


class Scope:
    """`is_folder` matters because a pattern that ends in `/` matches only folders."""

    def __init__(self, settings: HarnessSettings | None = None) -> None:
        self.settings = settings = settings or HarnessSettings()
        self._ignore = _matcher(settings.ignore)
        self._secret = _matcher(settings.secrets)
        self._protect = _matcher([pattern for pattern in settings.protect if "#" not in pattern])
        self._review = _matcher([pattern for pattern in settings.review if "#" not in pattern])

    def tracked(self, path: str, is_folder: bool = False) -> bool:
        return not (is_noise(path) or is_reserved(path) or self.ignored(path, is_folder))

    def ignored(self, path: str, is_folder: bool = False) -> bool:
        """Volatile: never stored or undone, but a mutation's writes there are carried over."""
        return path != POLICY_FILE and self._ignore(path + "/" * is_folder)

    def secret(self, path: str) -> bool:
        return self._secret(path)

    def protected(self, place: str, is_folder: bool = False) -> bool:
        path = address.split(place)[0]
        always = address.within(path, POLICY_FILE) or is_reserved(path)
        return always or self._protect(path + "/" * is_folder) or _names(self.settings.protect, place)

    def under_review(self, place: str, is_folder: bool = False) -> bool:
        return self._review(address.split(place)[0] + "/" * is_folder) or _names(self.settings.review, place)


def is_noise(path: str) -> bool:
    """Caches that programs rebuild. They are never tracked, and a sandbox throws them away."""
    return "cache" in path and not _CACHES.isdisjoint(path.split("/"))


def is_reserved(path: str) -> bool:
    """The store and the top `.git`: never tracked, always protected."""
    return path.partition("/")[0] in (STORE, ".git")


def _names(patterns: Sequence[str], place: str) -> bool:
    """Whether a pattern for a place inside a file is hit, from within or by a change to something that holds it."""
    return any(
        address.covers(pattern, place)
        or address.within(pattern, place)
        or ("#" not in place and address.covers(pattern.partition("#")[0], place))
        for pattern in patterns
        if "#" in pattern
    )


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(
            pattern.removeprefix(".") if pattern[:2] == "./" else pattern for pattern in patterns
        ).match_file
    except ValueError as error:
        raise InputError(f"{POLICY_FILE} has a bad pattern: {error}", "Patterns follow gitignore syntax.") from None
    except re.error as error:
        raise InputError(f"{POLICY_FILE} has a bad pattern: {error.msg}", "A range goes upwards: [a-z].") from None
