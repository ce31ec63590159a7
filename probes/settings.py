"""Check of a change: a settings file still is a map of keys, and a new one is one that its agent loads."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from evoundo.model.change import Change
from evoundo.model.scope import Scope
from evoundo.model.state import File, Inode
from evoundo.probes.faults import Fault, matches
from evoundo.resources.files.formats.syntax import syntax_error
from evoundo.resources.files.includes import changed_among
from evoundo.resources.files.lookup import KeyedFile, NotByKey, format_name


def broken_settings(args: Sequence[str], change: Change, scope: Scope) -> Iterator[Fault]:
    for path in change.paths:
        old, new = change.before.get(path), change.after.get(path)
        if not (isinstance(new, File) and any(matches(path, os.path.normpath(arg)) for arg in args)):
            continue
        was, now = _shape(path, old), _shape(path, new)
        if was == "empty" and now != "empty":
            plain = None if path in changed_among(scope.settings.json5, change) else b"{}"
            if error := syntax_error(path, new.content.read(), was=plain):
                yield path, f"does not parse ({error.replace('no longer', 'not')})"
        if was in ("a map", "empty") and now not in ("a map", "empty", None):
            yield path, f"is {now}, where the agent expects a map of keys"
        elif was == "a map" and now == "empty" and format_name(path) == "yaml":
            yield path, "is empty, which YAML reads as null"


def _shape(path: str, inode: Inode | None) -> str | None:
    """None for one that cannot be read."""
    if not isinstance(inode, File) or not inode.content.read().strip():
        return "empty"
    with suppress(NotByKey):
        return KeyedFile(path, inode.content).shape
    return None
