"""What to do where an agent has written a new file at the path of one that a disaster took.

The old one comes back, since the new one is most often a default. Notes and rows are added to it. Whatever cannot be
added is kept beside it.
"""

from __future__ import annotations

import re
from dataclasses import replace

from evoundo.model.content import Content
from evoundo.model.state import File, Image, Inode
from evoundo.resources.inodes import same
from evoundo.resources.table import DATASETS, FILES

_TEXT = re.compile(r"(?i)(\.(md|markdown|txt)|(^|/)[^./]+)$")
_RECORDS = re.compile(r"(?i)\.(jsonl|ndjson|log)$")
_TABLE = re.compile(r"(?i)\.(csv|tsv)$")
_MEMORY = re.compile(r"(?i)(^|[/_-])(memor(y|ies)|notes?|journal|diary)([/._-]|$)")
_ITEM = re.compile(r"\s*([-*+]\s|$)")
_ENTRIES = "\n§\n"


def combined(path: str, old: Inode, new: Inode) -> tuple[Inode, bool]:
    """What is to stand at the path, and whether it has all that `new` has."""
    if isinstance(old, Image) and isinstance(new, Image) and old.kind == new.kind:
        content, has_all = DATASETS[old.kind].merger.combined(path, old.content, new.content)
        return replace(old, content=content), has_all
    if same(old, new) or (isinstance(new, File) and not new.content.size):
        return old, True
    if not (isinstance(old, File) and isinstance(new, File)) or max(old.content.size, new.content.size) > FILES.largest:
        return old, False
    texts = [one.content.read().decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n") for one in (old, new)]
    if any("\0" in text for text in texts):
        return old, False
    between = _ENTRIES if any(_ENTRIES in text for text in texts) or _is_hermes_memory(path, texts[0]) else "\n"
    had, has = (text.removesuffix("\n").split(between) if text else [] for text in texts)
    known = set(had)
    added = [part for part in has if part not in known]
    if not _can_append(path, had, has, added):
        return old, old.content == new.content
    if known <= set(has):
        return (new if added else old), True
    return replace(old, content=Content(_extended(old.content.read(), added, between))) if added else old, True


def _can_append(path: str, had: list[str], has: list[str], added: list[str]) -> bool:
    if _TABLE.search(path):
        return had[:1] == has[:1]  # the same columns
    # Other lines would mean something else at the end of a script, or of a page with front matter.
    is_notes = _MEMORY.search(path) and not any(line.startswith(("#!", "---")) for line in had[:1] + has[:1])
    return bool(_RECORDS.search(path) or (_TEXT.search(path) and (is_notes or all(map(_ITEM.match, added)))))


def _is_hermes_memory(path: str, text: str) -> bool:
    """With one entry it has no `§` yet, and no final newline."""
    return path.endswith(("memories/MEMORY.md", "memories/USER.md")) and not text.endswith("\n")


def _extended(data: bytes, parts: list[str], between: str) -> bytes:
    newline = "\r\n" if b"\r\n" in data else "\n"
    body = data.removesuffix(newline.encode())
    added = "".join(between + part for part in parts).replace("\n", newline)
    return body + added.encode(errors="surrogateescape") + data[len(body) :]
