"""What `protect` and `review` reach besides the addresses that they spell: link targets, and keys inside a value."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from evoundo.model import address
from evoundo.model.change import Change, Effect
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import Scope
from evoundo.model.state import Link, State, parents
from evoundo.resources.files.oracle.documents import document
from evoundo.resources.files.oracle.encoding import text_of
from evoundo.resources.files.oracle.values import Tagged

_MAX_LINKS = 40


def through_links(scope: Scope, state: State) -> Scope:
    """A write through a link is observed at its target, so a pattern that names a link must guard that too."""
    settings = scope.settings
    protect, review = (tuple(_targets(p, state)) for p in ((POLICY_FILE, *settings.protect), settings.review))
    if not (protect or review):
        return scope
    return Scope(replace(settings, protect=settings.protect + protect, review=settings.review + review))


def _targets(patterns: Iterable[str], state: State) -> Iterator[str]:
    """Each link on the way, and where it leads in the harness."""
    for pattern in patterns:
        path, mark, place = pattern.removeprefix("./").strip("/").partition("#")
        for _ in range(_MAX_LINKS):
            steps = ((step, state.get(step)) for step in [path, *parents(path)])
            if not (found := next(((step, link) for step, link in steps if isinstance(link, Link)), None)):
                break
            step, link = found
            path = posixpath.normpath(posixpath.join(posixpath.dirname(step), link.target)) + path.removeprefix(step)
            yield f"/{step}"
            if path.partition("/")[0] in ("", ".", ".."):
                break
            yield f"{path}#{place}" if mark else f"/{path}"


def keys_inside(change: Change, effects: Sequence[Effect]) -> Iterator[str]:
    """The address of every key and item inside a value that came, went or was replaced as a whole."""
    for state, unseen in ((change.before, "created"), (change.after, "deleted")):
        places = {effect.address for effect in effects if effect.change != unseen and "#/" in effect.address}
        for path in sorted({address.split(place)[0] for place in places}):
            if (text := text_of(state.get(path))) and (parsed := document(path, text.text)):
                yield from _below(places, address.join(path) + "#", parsed.value, inside=False)


def _below(places: set[str], place: str, value: Any, *, inside: bool) -> Iterator[str]:
    if inside:
        yield place
    value = value.value if isinstance(value, Tagged) else value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from _below(places, place + address.pointer(key), item, inside=inside or place in places)
