"""What the name of a file, or the words around it, suggest that it is for. These are hints for where no code tells."""

from __future__ import annotations

import re
from typing import Literal

from evoundo.model.suffixes import CODE, holds_settings, named

Role = Literal["code", "settings", "prose", "records"]

MAX_TEXT = 1 << 20  # bytes: a larger file is no code, setting or prompt

_MARKDOWN = (".md", ".markdown", ".mdc", ".mdx")
_PROSE = (*_MARKDOWN, ".txt", ".rst", ".prompt", ".cursorrules", ".clinerules", ".windsurfrules")
_RECORDS = (".jsonl", ".ndjson", ".csv", ".tsv", ".log")
_SCRIPTS = (*CODE, ".sh", ".bash", ".zsh", ".awk", ".sql", ".rb", ".pl", ".lua", ".go", ".rs", ".php")
_MEDIA = ".png .jpg .jpeg .gif .webp .svg .ico .pdf .mp3 .mp4 .m4a .ogg .opus .wav .woff .woff2 .ttf .html .css"

MEMORY = re.compile(
    r"(?i)m[eé]m[oó]r|mémoire|note|journal|diary|(?<![a-z])fact(?!or)|knowledge|lesson|learn|histor"
    r"|ged(?:ä|ae)chtnis|notiz|wissen|(?<![a-z])notas|памят|заметк|记忆|記憶|笔记|日记|知识|メモ|기억|메모"
)
STORE = re.compile(rf"{MEMORY.pattern}|(?<![a-z])(?:data|store|state)")
CACHE = re.compile(r"(?i)(?<![a-z])(?:caches?|tmp)(?![a-z])|(?<![\w-])(?:temp|locks?|pid)(?=/|$)|缓存")
LOG = re.compile(r"(?i)\.log\b|(?<![a-z])(?:logs/|(?:debug|traces?|metrics|telemetry|usage|stats|audit)(?![a-z]))")
INDEX = re.compile(r"(?i)index|idx|vec|embed|count|fts|hash|seen")
READING = re.compile(r"(?i)(?<![a-z])(?:read(?!me|y)|recall|consult)")
WRITING = re.compile(
    r"(?i)\b(?:writ|wrote|sav|append|record|stor|log|keep|kept|add|note|remember|persist|put|go"
    r"|schreib|speicher|notier|escrib|guard[ae]|écri|enregistr|salv|запи[сш]|сохран)|写|存|记|記|書|저장|기록"
)
_SETTINGS = re.compile(r"(?i)conf|setting|option|param|schema|profile|env")
_SENTENCE = re.compile(r"(?m)[^\W\d][.!?。]\s*$|^(?:\S+ +){8}")
_OF_A_PROJECT = re.compile(
    r"(?i)(?:^|/)(?:\.(?:github|vscode|idea)/|(?:licen[cs]e|readme|changelog|contributing)(?:[.-][^/]*)?(?<!json)"
    r"(?<!jsonl)(?<!csv)$|(?:\.\w*(?:ignore|attributes)|\.(?:prettier|eslint|editorconfig)[^/]*"
    r"|(?:package|package-lock|tsconfig[^/]*)\.json|pyproject\.toml)$)|\.(?:lock|pyc)$"
)
_IN_A_PAGES_FOLDER = re.compile(
    r"(?i)(?:^|/)(?:skills|agents|commands|docs?|prompts|rules|templates|tests?|examples?)/"
)
_OWN_MEMORY = re.compile(r"(?i)(?<!templates)/(?:memory|memories|notes|journal|diary|learnings|lessons)(?:/|\.md$)")


def role_of(path: str, text: str) -> Role:
    """A text file is a setting if it has no sentence, as with a key, a model's name or a list of columns."""
    if holds_records(path):
        return "records"
    if _ends_with(path, _SCRIPTS) or text.startswith("#!"):
        return "code"
    is_one_value = "\n" not in text.strip() and len(text.split()) <= 8
    has_sentences = may_be_prose(path) and not is_one_value and _SENTENCE.search(text)
    return "prose" if is_markdown(path) or has_sentences else "settings"


def holds_records(path: str) -> bool:
    return _ends_with(path, _RECORDS)


def is_markdown(path: str) -> bool:
    return _ends_with(path, _MARKDOWN)


def may_be_prose(path: str) -> bool:
    return _ends_with(path, _PROSE)


def is_media(path: str) -> bool:
    return _ends_with(path, tuple(_MEDIA.split()))


def is_of_a_project(path: str) -> bool:
    """Whether it is a file for people or for a developer's tools, which neither steers the agent nor holds its data."""
    return bool(_OF_A_PROJECT.search(path))


def is_authored(path: str) -> bool:
    """Whether it is a picture, a skill or a page of documentation. An agent's own memory may lie among those."""
    is_a_page = is_markdown(path) and _IN_A_PAGES_FOLDER.search(path) and not _OWN_MEMORY.search(path)
    return bool(is_a_page) or is_media(path) or _ends_with(path, _SCRIPTS)


def is_store(path: str) -> bool:
    """Whether a file of this name is likely to hold records, and not a page or settings."""
    name = named(path).lower()
    is_for_people = may_be_prose(name) or (holds_settings(name) and ".json" not in name) or ".env" in name
    return not is_of_a_project(path) and (not is_for_people or bool(STORE.search(f"{path} {name}")))


def is_named_like_data(path: str) -> bool:
    """For a file that could hold settings too. People write YAML and TOML, so there only the folder counts."""
    folder, _, name = named(path).lower().rpartition("/")
    telling = folder if name.endswith((".yaml", ".yml", ".toml")) else f"{folder}/{name}"
    return not _SETTINGS.search(name) and any(words.search(telling) for words in (STORE, CACHE, LOG))


def is_config(path: str) -> bool:
    return holds_settings(path) and named(path).rpartition("/")[2].lower().startswith(("config.", "settings."))


def is_named_like_settings(path: str) -> bool:
    return bool(_SETTINGS.search(named(path).rpartition("/")[2]))


def _ends_with(path: str, suffixes: tuple[str, ...]) -> bool:
    return named(path).lower().endswith(suffixes)
