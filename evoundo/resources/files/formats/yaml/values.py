"""The values and comments of YAML, built from a parser's events.

PyYAML's own composer would crash the process on deep nesting, refuse unknown tags, and hide a key that stands twice.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml

from evoundo.resources.files.formats.yaml.parsers import events_of
from evoundo.resources.files.oracle.values import ParsedValues, Tagged, unique

_COMMENT = re.compile(r"#[^\r\n]*")


def read_yaml(text: str) -> ParsedValues:
    reader = _YamlValues(text)
    values = [reader.value(next(reader.events)) for e in reader.events if isinstance(e, yaml.DocumentStartEvent)]
    reader.comments_up_to(len(text))
    return ParsedValues(values[0] if len(values) == 1 else values or None, reader.comments)


class _YamlValues:
    def __init__(self, text: str) -> None:
        self.text = text
        self.events: Iterator[Any] = iter(events_of(text))
        self.comments: list[str] = []
        self._seen = 0
        self._scalars = yaml.SafeLoader("")

    def comments_up_to(self, end: int) -> None:
        self.comments += _COMMENT.findall(self.text, self._seen, end)

    def value(self, event: Any) -> Any:
        # An alias is compared by name and an anchor where it is set, so nothing is ever expanded.
        if isinstance(event, yaml.AliasEvent):
            return Tagged(f"*{event.anchor}", None)
        if isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event)
        else:
            value = []
            while not isinstance(inner := next(self.events), yaml.CollectionEndEvent):
                value.append(self.value(inner))
            if isinstance(event, yaml.MappingStartEvent):
                keys = (repr(key) if isinstance(key, list | dict | Tagged) else key for key in value[::2])
                value = unique(zip(keys, value[1::2], strict=True))
        label = " ".join(filter(None, [event.anchor and f"&{event.anchor}", event.tag]))
        return Tagged(label, value) if label else value

    def scalar(self, event: Any) -> Any:
        start = event.start_mark.index
        if event.style in ("|", ">") and (header := self.text.find("\n", start)) >= 0:
            start = header  # a comment may follow the indicator
        self.comments_up_to(start)
        self._seen = event.end_mark.index
        tag = self._scalars.resolve(yaml.ScalarNode, event.value, event.implicit)  # type: ignore[no-untyped-call]
        try:
            return self._scalars.yaml_constructors[tag](self._scalars, yaml.ScalarNode(tag, event.value))
        except (KeyError, ValueError):  # `<<`, or a date that does not exist
            return event.value
