"""The real contents of the files that a program loads as its settings."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress

from evoundo.model import address
from evoundo.model.state import File, Folder, State
from evoundo.model.suffixes import holds_settings
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.node import Malformed, Node
from evoundo.resources.files.formats.table import FORMATS, format_of
from evoundo.resources.files.oracle.documents import document
from evoundo.resources.files.oracle.values import Tagged
from evoundo.stranding.code.values import NOTHING, Fields, Items, Term, Value, frozen, known, string

MAX_SETTINGS = 1 << 17
MAX_PLAIN = 1 << 12
PROSE_AND_RECORDS = (".md", ".markdown", ".mdc", ".mdx", ".jsonl", ".ndjson", ".log", ".csv", ".tsv")
_LINE = re.compile(r"(?m)^[ \t]*+(?:export )?([\w.-]++) *+[=:] *+(.*)")


class SettingFiles:
    def __init__(self, state: State, is_data: Callable[[str], bool]) -> None:
        self.state, self.is_data = state, is_data
        self.asked: set[str] = set()
        self.values: dict[str, object] = {}  # by address
        self._anchors: dict[str, Value] = {}

    def text(self, path: str) -> Term | None:
        """None for the data in question, of which we follow the shape and not today's contents."""
        self.asked.add(path)
        inode = self.state.get(path)
        if self.is_data(path) or not isinstance(inode, File | None):
            return None
        if inode is None:
            return NOTHING
        self.values[address.join(path)] = inode.content
        origins = frozenset([address.join(path)])
        limit = MAX_SETTINGS if holds_settings(path) or format_of(path) is FORMATS["env"] else MAX_PLAIN
        is_small = 0 < inode.content.size <= limit and not path.lower().endswith(PROSE_AND_RECORDS)
        if is_small and (documents := decode(inode.content.read())):
            return Term("known", (), documents[0].text.removesuffix("\n"), origins)
        return Term("contents", (), inode.content.id, origins)

    def is_folder(self, path: str) -> bool | None:
        """A name with a suffix is not going to be one."""
        inode = self.state.get(path)
        return isinstance(inode, Folder) if inode or re.search(r"\w\.\w+$", path) else None

    def lines(self, text: Value) -> list[tuple[Term, Term, Term]]:
        """Each `KEY=value` or `key: value` in a file's text: the line, the key and the value."""
        origin = min((one for one in frozen(text).origins if "#" not in one), default="") if string(text) else ""
        found = []
        for line in _LINE.finditer(string(text) or "") if origin else ():
            value = line[2].partition(" #")[0].strip("\"' ")
            found.append((known(line[0], frozen(text)), known(line[1]), known(value, frozen(text))))
        return found

    def parse(self, text: Term, format: str) -> Value:
        """`format` is "ini", "env", or any other word for what the file's name says."""
        path = address.split(min(text.origins, default=""))[0]
        if format in ("ini", "env"):
            with suppress(Malformed):
                return self._value(_plain(FORMATS[format].reader.read(text.value + "\n")), path)
        elif format_of(path) is FORMATS["env"]:
            return self.parse(text, "env")
        elif parsed := document(path if holds_settings(path) else "settings.yaml", text.value):
            return self._value(parsed.value, path)
        return Term("parse", (text,))

    def _value(self, value: object, path: str, *keys: str | int) -> Value:
        if isinstance(value, Tagged):
            if value.label.startswith("*"):
                return self._anchors.get(value.label[1:], NOTHING)
            found = self._anchors[value.label.partition(" ")[0][1:]] = self._value(value.value, path, *keys)
            return found
        if isinstance(value, dict):
            fields = Fields({known(key): self._value(one, path, *keys, key) for key, one in value.items()})
            base = fields.pairs.pop(known("<<"), None)
            return Fields(base.pairs | fields.pairs) if isinstance(base, Fields) else fields
        if isinstance(value, list):
            return Items([self._value(one, path, *keys, at) for at, one in enumerate(value[:100])], len(value) > 100)
        origin = address.join(path, address.pointer(*keys))
        self.values[origin] = value
        return Term("known", (), value, frozenset([origin]))


def _plain(node: Node) -> object:
    if node.string is None:
        return {child.key: _plain(child) for child in node.children if child.key}
    value = node.string.strip()
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value
