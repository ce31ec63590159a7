"""The oracle's events of YAML: from libyaml, or from ruamel.yaml for what only YAML 1.2 allows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import yaml

from evoundo.resources.files.oracle.outline import MAX_DEPTH, Unreadable

LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MAX_SLOW = 256 << 10  # ruamel.yaml is written in Python, and each drifted state is read again


def events_of(text: str) -> list[Any]:
    """Raises Unreadable."""
    try:
        return _shallow(yaml.parse(text, LOADER))
    except (yaml.YAMLError, UnicodeError):
        if len(text) > _MAX_SLOW:
            raise Unreadable from None
    from evoundo.resources.files.formats.yaml.ruamel_events import parse

    return _shallow(parse(text))


def check_yaml(text: str) -> None:
    """Raises Unreadable."""
    if text.count("[") + text.count("{") <= MAX_DEPTH:
        try:
            LOADER(text).raw_parse()  # libyaml alone, with no Python object for each event
            return
        except (yaml.YAMLError, UnicodeError, AttributeError):
            pass
    events_of(text)


def _shallow(events: Iterable[Any]) -> list[Any]:
    """Stops early, because both parsers take time by the square of the depth."""
    found, depth = [], 0
    for event in events:
        found.append(event)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise Unreadable
    return found
