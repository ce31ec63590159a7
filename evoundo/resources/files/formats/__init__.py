"""Text to a tree of addressed nodes. A format is one module, and one row of the table below."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module

from evoundo.resources.files.formats import markdown, memory, text
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.node import Frame, Malformed, Node

MAX_SIZE = 16 << 20
_CACHED_SIZE = 256 << 10


@dataclass(frozen=True)
class Format:
    """Modules are named, not imported, so that a command pays only for the parsers that it needs."""

    module: str
    reader: str = "read"
    speller: str = ""  # the module that writes its values, if not its own
    outline: text.Outline = text.outline
    prose: bool = False  # lines say more than its tree does, so they are merged first
    spaced: bool = False  # its blank lines count as content, and a merge of lines keeps them best

    def read(self, content: str) -> Node:
        """Raises Malformed."""
        return (_read_cached if len(content) <= _CACHED_SIZE else _read)(self.module, self.reader, content)

    def spell(self, node: Node) -> str:
        """A body that means what the node does."""
        return str(import_module(f"{__name__}.{self.speller or self.module}").spell(node))

    def spell_entry(self, node: Node, frame: Frame) -> str:
        """A head and a body that mean what the node does, for a container written in another style than its own."""
        return str(import_module(f"{__name__}.{self.speller or self.module}").spell_entry(node, frame))


JSON, JSON_LINES = Format("json"), Format("json", "read_lines")
ENV = Format("ini", "read_env", spaced=True)
TEXT = Format("text", prose=True)
MARKDOWN = Format("markdown", speller="yaml", outline=markdown.outline, prose=True)
MEMORY = Format("memory", speller="yaml", outline=markdown.outline)
_SUFFIXES = {
    suffix: format
    for suffixes, format in {
        "json jsonc json5": JSON,
        "jsonl ndjson": JSON_LINES,
        "yaml yml": Format("yaml"),
        "toml": Format("toml"),
        "env": ENV,
        "ini cfg": Format("ini", spaced=True),
        "md markdown mdc mdx": MARKDOWN,
        "txt prompt cursorrules clinerules windsurfrules": Format("text", outline=markdown.outline, prose=True),
        "py pyi": Format("python.reader", speller="ini", spaced=True),
    }.items()
    for suffix in suffixes.split()
}


def format_of(path: str, *texts: str) -> Format:
    """The name decides, except that only `texts`, some versions of the file, can show prose to be a memory."""
    name = path.rpartition("/")[2].lower()
    _, dot, suffix = name.rpartition(".")
    format = _SUFFIXES.get(suffix if dot else "", ENV if name.startswith(".env.") else TEXT)
    return MEMORY if format.prose and memory.holds_entries(path, texts) else format


def syntax_error(path: str, data: bytes, *, was: bytes | None = None) -> str | None:
    """Why a file does not parse. None if it does, has no syntax, or is larger than MAX_SIZE.

    `was` is an earlier version. A `.json` file may hold comments or JSON5, but not if it was plain JSON: whatever
    reads it may know nothing else.
    """
    format = format_of(path)
    if format.module in ("text", "ini") or len(data) > MAX_SIZE:
        return None
    if not (documents := decode(data)):
        return "is not text"
    try:
        format.read(documents[0].text)
    except Malformed as error:
        return str(error)
    if was is not None and path.lower().endswith(".json") and (earlier := decode(was)):
        from evoundo.resources.files.formats.json import strict_error

        return None if strict_error(earlier[0].text) else strict_error(documents[0].text)
    return None


def _read(module: str, reader: str, content: str) -> Node:
    read: Callable[[str], Node] = getattr(import_module(f"{__name__}.{module}"), reader)
    return read(content)


_read_cached = lru_cache(maxsize=48)(_read)
