"""The events of ruamel.yaml, as PyYAML's classes. Its scanner is taught the tabs and long keys of YAML 1.2."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.reader import Reader
from ruamel.yaml.scanner import Scanner

from evoundo.resources.files.oracle.outline import MAX_DEPTH, Unreadable

_FIELDS = ("start_mark", "end_mark", "anchor", "tag", "value", "style", "flow_style")


def parse(text: str) -> Iterator[Any]:
    """Raises Unreadable."""
    loader = YAML(typ="safe", pure=True)
    loader.Reader, loader.Scanner = _AnyCharacter, _TabScanner
    try:
        for found in loader.parse(text):
            event = object.__new__(getattr(yaml, type(found).__name__))
            vars(event).update({field: getattr(found, field, None) for field in _FIELDS})
            event.implicit = not (event.style or event.tag), False
            yield event
    except (YAMLError, AssertionError, OverflowError):  # it asserts the version that a directive names
        raise Unreadable from None


class _AnyCharacter(Reader):
    NON_PRINTABLE: Any = re.compile("[\0-\b\v\f\x0e-\x1f]")


class _TabScanner(Scanner):
    def scan_to_next_token(self) -> None:
        """A tab parts two things on a line, but no key or item may begin behind one."""
        super().scan_to_next_token()
        while self.reader.peek() == "\t":
            indented = self.flow_level or self.reader.column > self.indent
            self._blanks()
            if not indented and self.reader.peek() not in "#\r\n\0":
                raise Unreadable
            self.allow_simple_key &= bool(self.flow_level)
            super().scan_to_next_token()

    def scan_plain_spaces(self, indent: int, start_mark: Any) -> list[str]:
        blanks, breaks = self._blanks(), 0
        while self.reader.peek() in "\r\n":
            self.scan_line_break()
            breaks, self.allow_simple_key = breaks + 1, True
            if self.check_document_start() or self.check_document_end():
                return []
            while self.reader.peek() == " ":
                self.reader.forward()
            if self.reader.column >= indent or self.flow_level:
                self._blanks()
        return ["\n" * (breaks - 1) or " "] if breaks else [blanks] if blanks else []

    def stale_possible_simple_keys(self) -> None:
        """Between braces, the colon may stand on a later line than its key."""
        kept = {
            level: self.possible_simple_keys.pop(level)
            for level, bracket in enumerate(self.flow_context, 1)
            if bracket == "{" and level in self.possible_simple_keys
        }
        super().stale_possible_simple_keys()
        self.possible_simple_keys.update(kept)
        if self.flow_level > MAX_DEPTH:
            raise Unreadable

    def _blanks(self) -> str:
        length = 0
        while self.reader.peek(length) in " \t":
            length += 1
        blanks: str = self.reader.prefix(length)
        self.reader.forward(length)
        return blanks
