"""Text as people save it: policies, proposals and logs."""

from __future__ import annotations

import json
import re

from evoundo.model.errors import InputError

# Windows' "ANSI" is taken for Western text only: there, accents stand nearly alone. Other code pages give long runs of
# high bytes, and a valid UTF-8 pair means a torn or mixed file.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2-\xdf][\x80-\xbf]|[\x81-\x83\x86-\x90\x98\x9a\x9b\x9d-\x9f]")


def decode(data: bytes, name: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a BOM, or Windows-1252. What could be misread is refused."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and not _NOT_WESTERN.search(data):
            return data.decode("cp1252")
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name} is not valid {encoding} at line {line}.", "Save it as UTF-8.") from None


def shorten(text: str, limit: int = 300) -> str:
    """Text cut for a message. Mask secrets first: half of one is no longer recognised."""
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else re.sub(r'(?<![aeou])y$', 'ie', noun) + 's'}"
