"""The formats. A new one is a folder beside this file, and a row here.

The merger uses a format's reader and the checker uses its oracle. Each has a parser of its own, so that a fault in one
cannot hide in both. A row names their modules without importing them: a command pays only for the parsers it needs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, cast

from evoundo.model import suffixes

if TYPE_CHECKING:
    from evoundo.model.change import Change, Dependent
    from evoundo.model.state import State
    from evoundo.resources.files.formats.reader import FormatReader
    from evoundo.resources.files.oracle.format import FormatOracle


@dataclass(frozen=True)
class Format:
    suffixes: str  # in lower case, with spaces between them
    reader_module: str  # defines READER
    oracle_module: str  # defines ORACLE
    dependents: Callable[[Change, State, Callable[[str], str]], list[Dependent]] | None  # see `Merger.broken_uses`

    @cached_property
    def reader(self) -> FormatReader:
        return cast("FormatReader", import_module(f".{self.reader_module}", __package__).READER)

    @cached_property
    def oracle(self) -> FormatOracle:
        return cast("FormatOracle", import_module(f".{self.oracle_module}", __package__).ORACLE)


def _python_dependents(edit: Change, target: State, origin_of: Callable[[str], str]) -> list[Dependent]:
    from evoundo.resources.files.code.python.dependents import broken_uses

    return broken_uses(edit, target, origin_of)


def _typescript_dependents(edit: Change, target: State, origin_of: Callable[[str], str]) -> list[Dependent]:
    from evoundo.resources.files.code.typescript.dependents import broken_uses

    return broken_uses(edit, target, origin_of)


FORMATS = {
    "json": Format(suffixes.JSON, "json.reader", "json.oracle", dependents=None),
    "jsonl": Format("jsonl ndjson", "jsonl.reader", "jsonl.oracle", dependents=None),
    "yaml": Format(suffixes.YAML, "yaml.reader", "yaml.oracle", dependents=None),
    "toml": Format(suffixes.TOML, "toml.reader", "toml.oracle", dependents=None),
    "env": Format("env", "env.reader", "env.oracle", dependents=None),
    "ini": Format(suffixes.INI, "ini.reader", "ini.oracle", dependents=None),
    "python": Format(suffixes.PYTHON, "python.reader", "python.oracle", dependents=_python_dependents),
    "typescript": Format(
        suffixes.TYPESCRIPT, "typescript.reader", "typescript.oracle", dependents=_typescript_dependents
    ),
    "markdown": Format("md markdown mdc mdx", "markdown.reader", "markdown.oracle", dependents=None),
    "prompt": Format(
        "txt prompt cursorrules clinerules windsurfrules", "prompt.reader", "text.oracle", dependents=None
    ),
    "text": Format("", "text.reader", "text.oracle", dependents=None),
}
_BY_SUFFIX = {suffix: row for row in FORMATS.values() for suffix in row.suffixes.split()}


def format_of(path: str) -> Format:
    name = suffixes.named(path).rpartition("/")[2].lower()
    _, dot, suffix = name.rpartition(".")
    return _BY_SUFFIX.get(suffix if dot else "") or FORMATS["env" if name.startswith(".env.") else "text"]
