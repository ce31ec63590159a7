"""The outline of YAML, from the events of a parser."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml

from evoundo.resources.files.formats.yaml.parsers import events_of
from evoundo.resources.files.oracle.outline import OutlineNode

_ATOM = re.compile(r"(?i)[-+]?\.?\d[\d_.e+-]*|true|false|null|~")
_QUESTION_MARK = re.compile(r"(?<![^\s,\[{])\?\s+(?:#.*\s+)*\Z")
_DASH = re.compile(r"-\s+\Z")


def yaml_outline(text: str, offset: int = 0, source: str | None = None) -> OutlineNode:
    """`source` is parsed in place of `text[offset:]`. Several documents are one map, to which nothing is added."""
    events = iter(events_of(text[offset:] if source is None else source))
    reader = _YamlOutline(text, offset, events)
    documents = [reader.node(next(events)) for event in events if isinstance(event, yaml.DocumentStartEvent)]
    if len(documents) == 1:
        return documents[0]
    for number, document in enumerate(documents):
        document.key = str(number)
    return OutlineNode("map", offset, len(text), offset, children=documents, leads=True)


class _YamlOutline:
    def __init__(self, text: str, offset: int, events: Iterator[Any]) -> None:
        self.text, self.offset, self.events = text, offset, events

    def node(self, event: Any) -> OutlineNode:
        start, end = self.offset + event.start_mark.index, self.offset + event.end_mark.index
        node = OutlineNode("opaque", start, end, start, pinned=bool(event.anchor or getattr(event, "tag", None)))
        if not isinstance(event, yaml.CollectionStartEvent):
            node.raw = self.text[start:end].rstrip()
            node.end = start + len(node.raw)
            # A block that keeps its last blank lines would lose them to a neighbour put right behind it.
            node.pinned |= bool(re.match(r"[|>]\d?\+", node.raw))
            if node.raw and isinstance(event, yaml.ScalarEvent):
                node.kind = "atom" if _ATOM.fullmatch(node.raw) else "text"
            return node
        node.kind, node.commas = "map" if isinstance(event, yaml.MappingStartEvent) else "list", bool(event.flow_style)
        for event in self.events:
            if isinstance(event, yaml.CollectionEndEvent):
                node.end = (
                    self.offset + event.end_mark.index if node.commas and event.end_mark else node.children[-1].end
                )
                break
            child = self.node(event)
            node.children.append(self.pair(child) if node.kind == "map" else self.item(child, node))
        node.pinned |= any(child.start < 0 for child in node.children)
        return node

    def pair(self, key: OutlineNode) -> OutlineNode:
        node = self.node(next(self.events))
        quoted = key.raw.startswith(("'", '"'))
        node.start, node.key = key.start, key.raw.strip("\"'")
        node.key_span = key.start + quoted, key.end - quoted
        # The `?` of an explicit key stands outside the pair, and would be left behind.
        explicit = _QUESTION_MARK.search(self.text, max(key.start - 200, 0), key.start)
        node.pinned |= key.pinned or key.nests or not key.raw or bool(explicit)
        return node

    def item(self, node: OutlineNode, parent: OutlineNode) -> OutlineNode:
        if not parent.commas:
            dash = _DASH.search(self.text, max(node.start - 200, 0), node.start)
            node.start = dash.start() if dash else -1
        return node
