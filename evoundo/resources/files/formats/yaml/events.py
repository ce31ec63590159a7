"""A parser of YAML 1.2, for the files that libyaml refuses because it knows only 1.1. It gives the same events.

Like libyaml, and unlike the standard, it does not ask how far the lines inside brackets or quotes are indented.
"""

from __future__ import annotations

import re
from typing import Any

import yaml

from evoundo.resources.files.formats.node import MAX_DEPTH, Malformed, TooDeep, take
from evoundo.resources.files.formats.yaml import scalars

_ENDED = r"(?![^ \t\r\n])"  # before white space or the end of the text
_MARKER = rf"(?<![^\n])(?:---|\.\.\.){_ENDED}"
_DOCUMENT_MARKER = re.compile(_MARKER)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_BLANK = re.compile(r"(?:[ \t\r\n]++|#[^\n]*+)*")
_SPACES = re.compile(r" *+")
_MARGIN = re.compile(r"[ \t]*+")
_LINE_END = re.compile(r"[ \t]*+(?:#[^\n]*+|\r)?(?:\n|\Z)")
_DIRECTIVE = re.compile(r"%(?:TAG[ \t]++(\S++)[ \t]++(\S++)|YAML[ \t]++1\.\d++|(?!(?:TAG|YAML)\s)\S[^\n]*+)")
_INDICATOR = re.compile(rf"[-?:]{_ENDED}")
_COLON = re.compile(rf"[ \t]*+:{_ENDED}")
_FLOW_COLON = re.compile(r":(?![^ \t\r\n,\[\]{}])")
_NAME = r"[^ \t\r\n,\[\]{}]"
_ALIAS = re.compile(rf"\*{_NAME}++")
_PROPERTY = re.compile(rf"(?:&(?P<anchor>{_NAME}++)|!<(?P<uri>[^>\s]++)>|(![\w-]*+!|!)({_NAME}*+))(?![\[{{])")
_QUOTED = re.compile(r""""(?:[^"\\]++|\\[\s\S])*"|'(?:[^']++|'')*'(?!')""")
_BLOCK_HEADER = re.compile(r"([|>])(?=[+-]?([1-9])?)(?=[1-9]?([+-])?)(?:[1-9][+-]?|[+-][1-9]?)?")
_BREAKS = re.compile(rf"(?>(?:[ \t\r]*+\n)+)(?!{_MARKER})( *+)[ \t]*+(?!#)")


def _plain_patterns(stops: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """The first line of a scalar without quotes, and a later one."""
    safe = rf"[^ \t\r\n{stops}]"
    word = rf"(?>(?:[^ \t\r\n:{stops}]++|:(?={safe}))+)"
    line = rf"{word}(?:[ \t]++(?!#){word})*"
    return re.compile(rf"""(?=[^-?:,\[\]{{}}#&*!|>'"%@`]|[-?:]{safe}){line}"""), re.compile(line)


_PLAIN = {False: _plain_patterns(""), True: _plain_patterns(r",\[\]{}")}

Properties = dict[str, str]  # the anchor and the tag


def parse(text: str) -> list[Any]:
    """Raises Malformed. Of an event's marks, only `index` is set."""
    if control := _CONTROL.search(text):
        raise Malformed.at(text, control.start(), "control characters are not allowed")
    return _YamlParser(text).stream()


class _YamlParser:
    """`indent` is always the column of the block collection around a node, or -1. Inside brackets it is None."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.events: list[Any] = [yaml.StreamStartEvent()]
        self.handles: dict[str, str] = {}

    def stream(self) -> list[Any]:
        while self.skip() < len(self.text):
            if not self.accept("..."):
                self.document()
        return [*self.events, yaml.StreamEndEvent()]

    def document(self) -> None:
        self.handles, start = {"!": "!", "!!": "tag:yaml.org,2002:"}, self.at
        while directive := _DIRECTIVE.match(self.text, self.at):
            self.handles |= {directive[1]: directive[2]} if directive[1] else {}
            self.at = directive.end()
            self.end_line()
            self.skip()
        if not self.accept("---") and self.at > start:
            raise self.error("expected --- after the directives")
        self.events.append(yaml.DocumentStartEvent())
        self.block_node(-1, 0)
        self.skip()
        if not self.at_document_end():
            raise self.error("this is indented like no key or item above it, or with a tab")
        self.events.append(yaml.DocumentEndEvent(explicit=self.accept("...")))

    def block_node(self, indent: int, depth: int, *, compact: bool = False, in_map: bool = False) -> None:
        """A `compact` collection may begin on this line. A list `in_map` need not be indented."""
        properties: Properties = {}
        while True:
            end = self.at
            self.skip()
            line = self.text.rfind("\n", 0, self.at) + 1
            column, first = self.at - line, line + len(take(_MARGIN, self.text, line)) == self.at
            least = indent if in_map and self.indicator() == "-" else indent + 1
            if self.at_document_end() or (first and len(take(_SPACES, self.text, line)) < least):
                self.at = end
                return self.scalar(properties, "", "")
            if (first or (compact and not properties)) and "\t" not in self.text[line : self.at]:  # a tab never indents
                if self.indicator() == "-":
                    return self.block_collection(column, depth + 1, properties, is_map=False)
                if self.indicator() or self.at_key(depth):
                    return self.block_collection(column, depth + 1, properties, is_map=True)
            if not self.property(properties):
                break
        if header := _BLOCK_HEADER.match(self.text, self.at):
            return self.block_scalar(header, indent, properties)
        self.content(indent, depth, properties)
        if not _LINE_END.match(self.text, self.at):
            colon = _COLON.match(self.text, self.at)
            raise self.error(
                "a key cannot stand here (quote a value that holds `: `)" if colon else "more follows the value"
            )
        return None

    def block_collection(self, column: int, depth: int, properties: Properties, *, is_map: bool) -> None:
        self.open(is_map, depth, properties, flow=False)
        while True:
            if is_map:
                self.block_pair(column, depth)
            else:
                self.at += 1
                self.block_node(column, depth, compact=True)
            end = self.at
            if not self.next_line_at(column) or (self.indicator() == "-") == is_map:
                self.at = end
                return self.close(is_map)

    def block_pair(self, column: int, depth: int) -> None:
        explicit = self.indicator() == "?"
        if explicit:
            self.at += 1
            self.block_node(column, depth, compact=True, in_map=True)
            end = self.at
            if not (self.next_line_at(column) and self.indicator() == ":"):
                self.at = end
                return self.scalar({}, "", "")
        elif self.indicator() == ":":
            self.scalar({}, "", "")
        elif self.at_key(depth):
            self.flow_node(len(self.text), depth)
        else:
            raise self.error("expected a key and a colon")
        self.at += len(take(_COLON, self.text, self.at))
        return self.block_node(column, depth, compact=explicit, in_map=True)

    def block_scalar(self, header: re.Match[str], indent: int, properties: Properties) -> None:
        style, step, chomping = header.groups()
        self.at = header.end()
        self.end_line()
        margin = max(indent, 0) + int(step) if step else None
        lines: list[str] = []
        widest = 0  # the first line with text is indented at least as far as the blank ones above it
        while not self.at_document_end():
            end = self.text.find("\n", self.at) + 1 or len(self.text)
            line = self.text[self.at : end].rstrip("\r\n")
            if line.strip(" "):
                spaces = len(take(_SPACES, line, 0))
                margin = max(spaces, indent + 1, widest) if margin is None else margin
                if spaces < margin and line[spaces] == "\t":
                    raise self.error("a tab cannot indent")
                if spaces < margin:
                    break
            widest = max(widest, len(line))
            lines.append("" if margin is None else line[margin:])
            self.at = end
        self.scalar(properties, scalars.block(lines, folded=style == ">", chomping=chomping), style)

    def flow_node(self, indent: int | None, depth: int) -> None:
        """Also a key of a block map, for which `indent` is too large to let it go on in the next line."""
        properties: Properties = {}
        end = self.at
        while self.property(properties):
            end = self.at
            self.skip()
        if properties and (self.text.startswith((",", "]", "}"), self.at) or _FLOW_COLON.match(self.text, self.at)):
            self.at = end
            self.scalar(properties, "", "")
        else:
            self.content(indent, depth, properties)

    def content(self, indent: int | None, depth: int, properties: Properties) -> None:
        text, start = self.text, self.at
        first_line, next_line = _PLAIN[indent is None]
        if text.startswith(("[", "{"), start):
            self.flow_collection(depth + 1, properties)
        elif not properties and (alias := take(_ALIAS, text, start)):
            self.at += len(alias)
            self.events.append(yaml.AliasEvent(alias[1:], _mark(start), _mark(self.at)))
        elif (quoted := take(_QUOTED, text, start)) and not _DOCUMENT_MARKER.search(quoted):
            try:
                value = scalars.unquoted(quoted)
            except ValueError:
                raise self.error("this string has an unknown escape") from None
            self.at += len(quoted)
            self.scalar(properties, value, quoted[0])
        elif not self.at_document_end() and (line := first_line.match(text, start)):
            while line:
                self.at = line.end()
                breaks = _BREAKS.match(text, self.at)
                indented = breaks and (indent is None or len(breaks[1]) > indent)
                line = next_line.match(text, breaks.end()) if breaks and indented else None
            self.scalar(properties, scalars.folded(text[start : self.at]), "")
        else:
            raise self.error("this quote is never closed" if text.startswith(("'", '"'), start) else "expected a value")

    def flow_collection(self, depth: int, properties: Properties) -> None:
        closer = "}" if self.text[self.at] == "{" else "]"
        self.at += 1
        self.open(closer == "}", depth, properties, flow=True)
        while not self.text.startswith(closer, self.skip()):
            self.flow_entry(depth, in_map=closer == "}")
            if self.text.startswith(",", self.skip()):
                self.at += 1
            elif not self.text.startswith(closer, self.at):
                raise self.error(f"expected , or {closer}")
        self.at += 1
        self.close(closer == "}")

    def flow_entry(self, depth: int, *, in_map: bool) -> None:
        """In a list, an entry with a key is a map of its own."""
        text, start, first = self.text, self.at, len(self.events)
        if explicit := self.indicator() == "?":
            self.at += 1
            self.skip()
        if _FLOW_COLON.match(text, self.at) or (explicit and text.startswith((",", "]", "}"), self.at)):
            self.scalar({}, "", "")
        else:
            self.flow_node(None, depth)
        colon = text.startswith(":", self.skip()) and (in_map or explicit or "\n" not in text[start : self.at])
        if not (colon or in_map or explicit):
            return
        self.at += colon
        if not colon or text.startswith((",", "]", "}"), self.skip()):
            self.scalar({}, "", "")
        else:
            self.flow_node(None, depth)
        if not in_map:
            self.events.insert(first, yaml.MappingStartEvent(None, None, True, _mark(start), _mark(start), True))
            self.close(True)

    def property(self, properties: Properties) -> bool:
        """Takes an anchor or a tag, if one stands here and the node has none yet."""
        found = _PROPERTY.match(self.text, self.at)
        if not found or (kind := "anchor" if found["anchor"] else "tag") in properties:
            return False
        anchor, uri, handle, suffix = found.groups()
        if handle and handle not in self.handles:
            raise self.error(f"the tag handle {handle} is not defined")
        properties[kind], self.at = anchor or uri or self.handles[handle] + suffix, found.end()
        return True

    def at_key(self, depth: int) -> bool:
        """Whether a node and a colon follow on this line."""
        start, known = self.at, len(self.events)
        try:
            self.flow_node(len(self.text), depth)
            return "\n" not in self.text[start : self.at] and bool(_COLON.match(self.text, self.at))
        except TooDeep:
            raise
        except Malformed:
            return False
        finally:
            self.at, self.events[known:] = start, []

    def next_line_at(self, column: int) -> bool:
        """Goes to what comes next, and says whether it stands behind exactly so many spaces."""
        self.skip()
        return not self.at_document_end() and self.text.endswith("\n" + " " * column, 0, self.at)

    def at_document_end(self) -> bool:
        return self.at == len(self.text) or bool(_DOCUMENT_MARKER.match(self.text, self.at))

    def indicator(self) -> str:
        return take(_INDICATOR, self.text, self.at)

    def accept(self, marker: str) -> bool:
        if found := take(_DOCUMENT_MARKER, self.text, self.at) == marker:
            self.at += len(marker)
            if marker == "...":
                self.end_line()
        return found

    def skip(self) -> int:
        self.at += len(take(_BLANK, self.text, self.at))
        return self.at

    def end_line(self) -> None:
        if not (end := _LINE_END.match(self.text, self.at)):
            raise self.error("expected the end of the line")
        self.at = end.end()

    def scalar(self, properties: Properties, value: str, style: str) -> None:
        anchor, tag, mark = properties.get("anchor"), properties.get("tag"), _mark(self.at)
        self.events.append(yaml.ScalarEvent(anchor, tag, (False, False), value, mark, mark, style))

    def open(self, is_map: bool, depth: int, properties: Properties, *, flow: bool) -> None:
        if depth > MAX_DEPTH:
            raise TooDeep
        event, mark = yaml.MappingStartEvent if is_map else yaml.SequenceStartEvent, _mark(self.at)
        self.events.append(event(properties.get("anchor"), properties.get("tag"), True, mark, mark, flow))

    def close(self, is_map: bool) -> None:
        self.events.append((yaml.MappingEndEvent if is_map else yaml.SequenceEndEvent)(None, _mark(self.at)))

    def error(self, problem: str) -> Malformed:
        return Malformed.at(self.text, self.at, problem)


def _mark(index: int) -> Any:
    return yaml.Mark("", index, 0, 0, None, 0)
