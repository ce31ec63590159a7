"""YAML, from the events of a parser. Anchors, aliases and tags count as part of a value and are never expanded."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from string import punctuation
from typing import Any, Literal

import yaml

from evoundo.resources.files.formats.json import reader as json
from evoundo.resources.files.formats.node import (
    COMMENT,
    MAX_DEPTH,
    Frame,
    Malformed,
    Node,
    TooDeep,
    indent_at,
    quote,
    segment,
    string,
    take,
)
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.trivia import HASH, entry
from evoundo.resources.files.formats.yaml import events

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_ENDS: tuple[type, ...] = (yaml.MappingEndEvent, yaml.SequenceEndEvent)
_RESOLVER = yaml.resolver.Resolver()
_PROPERTIES = re.compile(r"(?:(?:\s|#[^\n]*+)*[&!][^\s\[\]{}]*+)*")
_LEAD = re.compile(r"(?:\s|#[^\n]*+|[&!]\S*+)*(?:[|>][^\n]*+)?")  # all that stands before a scalar's text
_COMMENT = re.compile(r"#[^\r\n]*+")
_EXPLICIT_KEY = re.compile(r"\?\s")
_MARKER = re.compile(r"(?:\.\.\.\s(?:\s|#[^\n]*+)*)*(?:(?:%[^\n]*\n(?:\s|#[^\n]*+)*)*---(?=\s))?")
_DOCUMENT_END = re.compile(r"\.\.\.(?=\s)")
# A number to only one of YAML 1.1 and 1.2, and a string to the other.
_DISPUTED = re.compile(r"[-+]?(?:0o[0-7]+|0\d*[89]\d*|\d+(?::[0-5]?\d)+|\d+[eE][-+]?\d+|\d*\.\d+[eE]\d+)")
_PLAIN_KEY = re.compile(r"[A-Za-z_][\w.-]*")
# libyaml refuses the bytes of a legacy encoding, so they pass through it as private-use characters.
_HIDE = {0xDC00 + byte: 0x10FE00 + byte for byte in range(128, 256)}
_PUNCTUATION = {ord(mark): 0x10FE00 + ord(mark) for mark in punctuation}
_SHOW = {hidden: shown for shown, hidden in (_HIDE | _PUNCTUATION).items()}
_MAX_SLOW = 1 << 20  # a larger file is left to libyaml
_LEGACY = re.compile("[\udc80-\udcff]")


def read(text: str, source: str | None = None) -> Node:
    """`source` is what the parser is given: the text, with stand-ins for some of its characters."""
    source = source or text
    if not source.isascii() and _LEGACY.search(source):
        source = source.translate(_HIDE)
    try:
        return _YamlTree(text, _LOADER(source).get_event, stand_ins=source != text).stream()
    except yaml.YAMLError as error:
        if len(text) > _MAX_SLOW:
            if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
                raise Malformed.at(text, error.problem_mark.index, str(error.problem)) from None
            raise Malformed(str(error).splitlines()[0]) from None
    return _YamlTree(text, iter(events.parse(source)).__next__, stand_ins=source != text).stream()


def as_plain_text(value: str) -> str:
    """For a `source`: the value with stand-ins for all that YAML could take as syntax."""
    return value.translate(_PUNCTUATION)


def spell(node: Node) -> str:
    return " " + json.spell(_as_written(node))


def spell_entry(node: Node, frame: Frame) -> str:
    if node.key is None:
        return spell(node)[1:] if frame.flow else "-" + spell(node)
    plain = _PLAIN_KEY.fullmatch(node.key) and _typed(node.key) is None
    return f"{node.key if plain else quote(node.key)}:{spell(node)}"


def _as_written(node: Node) -> Node:
    """`no` and `010` keep their spelling, because YAML 1.1 and 1.2 disagree on what they mean."""
    if node.frame:
        return replace(node, children=list(map(_as_written, node.children)))
    written = node.body.strip()
    return replace(node, value=written) if node.string is None and _typed(written) == node.value and written else node


class _YamlTree:
    def __init__(self, text: str, next_event: Callable[[], Any], *, stand_ins: bool) -> None:
        self.text, self.next, self.stand_ins = text, next_event, stand_ins
        self.anchors: set[str] = set()

    def stream(self) -> Node:
        text, at = self.text, 0
        documents: list[Node] = []
        self.next()
        while isinstance(self.next(), yaml.DocumentStartEvent):
            self.anchors.clear()
            start = HASH.skip(text, at)
            marker = take(_MARKER, text, start)
            value = self.value(self.next(), start + len(marker), 0)
            at = value.end
            if self.next().explicit:
                at = HASH.skip(text, at)
                at += len(take(_DOCUMENT_END, text, at))
                _extend(value, text[value.end : at])
            documents.append(entry(text, start, value, None, f"/{len(documents)}"))
        if not documents:  # most often settings that are all left at their defaults
            return self.spread("map", [])
        if len(documents) == 1:
            documents[0].label = ""
            frame = documents[0].frame
            if frame and not (frame.flow or documents[0].head or (frame.open + frame.close).strip()):
                return self.spread(frame.kind, [child for child in documents[0].children if child.group != COMMENT])
        return HASH.container(text, "list", documents, start=0, inside=0, end=len(text))

    def spread(self, kind: Literal["map", "list"], entries: list[Node]) -> Node:
        """The only document takes in the comments around it, so that a new first or last key does not move them."""
        empty = "[]" if kind == "list" else ""
        end = max([len(self.text.removesuffix("\n").removesuffix("\r")), *(last.end for last in entries[-1:])])
        inner = HASH.container(self.text, kind, entries, start=0, inside=0, end=end, empty=empty)
        inner.label = ""
        return Node("", self.text, f"[{inner.value}]", frame=Frame("list", close=self.text[end:]), children=[inner])

    def value(self, event: Any, start: int, depth: int) -> Node:
        """The node that `event` begins. Its body takes in everything from `start`."""
        if depth > MAX_DEPTH:
            raise TooDeep
        kind = type(event)
        if kind is yaml.AliasEvent:
            if event.anchor not in self.anchors:
                raise Malformed.at(self.text, event.start_mark.index, f"there is no anchor for *{event.anchor}")
            return Node("", self.text[start : event.end_mark.index], f"*{event.anchor} ", start=start)
        mark = f"!<{event.tag}> " if event.tag else ""
        if event.anchor:
            self.anchors.add(event.anchor)
            mark = f"&{event.anchor} {mark}"
        if kind is yaml.ScalarEvent:
            return self.scalar(event, start, mark)
        return self.collection(event, start, mark, depth + 1)

    def scalar(self, event: Any, start: int, mark: str) -> Node:
        written = self.text[start : event.end_mark.index] if event.value or event.style or mark else ""
        if event.style in ("|", ">"):
            last = written.find("\n", len(written.rstrip()))
            written = written if last < 0 else written[:last].removesuffix("\r")
        typed = None if event.style else _typed(event.value)
        value = event.value.translate(_SHOW) if self.stand_ins else event.value
        node = (
            Node("", written, mark + (typed or quote(value)), start=start)
            if typed or mark
            else string(value, written, start)
        )
        if "#" in written:
            node.aside = "\n".join(_COMMENT.findall(take(_LEAD, written, 0)))
        return node

    def collection(self, event: Any, start: int, mark: str, depth: int) -> Node:
        text, flow, is_map = self.text, bool(event.flow_style), isinstance(event, yaml.MappingStartEvent)
        inside = start + len(take(_PROPERTIES, text, start)) if mark else start
        bracket = flow and text.startswith(("[", "{"), event.end_mark.index - 1) and event.end_mark.index > start
        if bracket:
            inside = event.end_mark.index
        if inside > start or (start and text[start - 1] in ":-"):
            inside = HASH.line_end(text, inside)
        entries: list[Node] = []
        at = inside
        while type(item := self.next()) not in _ENDS:
            at = HASH.skip(text, at)
            if flow and entries:
                at = HASH.skip(text, at + 1)
            indent = indent_at(text, at) if flow else " " * (at - text.rfind("\n", 0, at) - 1)
            if is_map:
                key, value_at = self.key(item, at, depth)
                entries.append(entry(text, at, self.value(self.next(), value_at, depth), key, segment(key), indent))
            else:
                value = self.value(item, at if flow else at + 1, depth)
                entries.append(entry(text, at, value, None, f"/{len(entries)}", indent))
            at = entries[-1].end
        at = at if flow else HASH.line_end(text, at)
        end, empty = (item.end_mark.index, "") if bracket else (at, f" {mark}{'{}' if is_map else '[]'}")
        kind: Literal["map", "list"] = "map" if is_map else "list"
        return HASH.container(
            text, kind, entries, start=start, inside=inside, end=end, flow=flow, mark=mark, empty=empty
        )

    def key(self, event: Any, start: int, depth: int) -> tuple[str, int]:
        """The key that `event` begins, and the offset past its colon."""
        if type(event) is yaml.ScalarEvent and self.text.startswith(event.value + ":", start) and event.value:
            return event.value, start + len(event.value) + 1
        key = self.value(event, start + bool(take(_EXPLICIT_KEY, self.text, start)), depth)
        colon = key.end if self.text.startswith(":", key.end) else HASH.skip(self.text, key.end)
        name = key.string if key.string is not None else key.value if key.frame else key.body.strip()
        return name, colon + 1 if self.text.startswith(":", colon) else key.end


def _extend(node: Node, marker: str) -> None:
    """A document's closing `...` becomes part of its frame."""
    if frame := node.frame:
        node.frame = replace(frame, close=frame.close + marker, empty="")
    node.body += marker


def _typed(plain: str) -> str | None:
    """The usual spelling of an unquoted null, truth value, number or date; None for a string."""
    return _resolved(plain) if len(plain) < 64 else None


@lru_cache(maxsize=4096)
def _resolved(plain: str) -> str | None:
    if _DISPUTED.fullmatch(plain):
        return plain
    tag = _RESOLVER.resolve(yaml.ScalarNode, plain, (True, False))  # type: ignore[no-untyped-call]
    kind = tag.rpartition(":")[2]
    if kind not in ("null", "bool", "int", "float"):
        return plain if kind == "timestamp" else None
    try:
        value = yaml.constructor.SafeConstructor().construct_object(yaml.ScalarNode(tag, plain))
    except ValueError:
        return plain
    return yaml.representer.SafeRepresenter().represent_data(value).value  # type: ignore[no-any-return]


READER = FormatReader(read, spell, spell_entry)
