"""The languages that can be followed. A new one is a module that defines LANGUAGE, and a row here."""

from __future__ import annotations

from functools import lru_cache
from importlib import import_module
from typing import cast

from evoundo.model.content import Content
from evoundo.model.suffixes import named
from evoundo.resources.files.formats.encoding import decode
from evoundo.stranding.code.tree import Language, Statement

_MODULES = {
    "python": "py",
}
_BY_SUFFIX = {suffix: module for module, row in _MODULES.items() for suffix in row.split()}


def language_of(path: str) -> Language | None:
    module = _BY_SUFFIX.get(named(path).rpartition(".")[2].lower())
    return _language(module) if module else None


def is_followed(path: str) -> bool:
    """As `language_of`, without loading a parser."""
    return "." in named(path) and named(path).rpartition(".")[2].lower() in _BY_SUFFIX


@lru_cache
def _language(module: str) -> Language:
    return cast(Language, import_module(f".{module}", __package__).LANGUAGE)


@lru_cache(maxsize=128)
def lowered(path: str, content: Content) -> tuple[Statement, ...] | None:
    language, documents = language_of(path), decode(content.read())
    return language.lower(path, documents[0].text) if language and documents else None
