"""Text as people save it: policies, proposals and logs."""

from __future__ import annotations

import codecs
import json
import math
import re
from collections.abc import Sequence

from evoundo.model.errors import InputError

# In Western text accents stand nearly alone. Other code pages give long runs of high bytes, and a valid UTF-8 pair
# means a torn or mixed file. Misread as Windows-1252, a pattern in the policy would silently protect nothing.
NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2-\xdf][\x80-\xbf]|[\x81-\x83\x86-\x90\x98\x9a\x9b\x9d-\x9f]")


def decode(data: bytes, name: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a BOM, or Windows-1252. What could be misread is refused."""
    from charset_normalizer import from_bytes

    # Only whether the bytes are valid counts. The library's statistics, which the last four arguments switch off,
    # refuse short Western files and take some valid UTF-8 for Windows-1252.
    encodings = [json.detect_encoding(data).removesuffix("-sig"), "cp1252"]
    found = from_bytes(
        data, cp_isolation=encodings, steps=1, chunk_size=1, threshold=math.inf, preemptive_behaviour=False
    ).best()
    if found is None or (found.encoding == "cp1252" and NOT_WESTERN.search(data)):
        raise InputError(f"{name} is not valid {encodings[0]}.", "Save it as UTF-8.")
    return str(found)


def lossless_decoder(start: bytes) -> codecs.IncrementalDecoder:
    """For a patch or a stream that starts so. What is no character, such as a byte of a torn line, is kept as it is."""
    encoding = json.detect_encoding(start)
    return codecs.getincrementaldecoder(encoding)("surrogateescape" if "utf-8" in encoding else "surrogatepass")


def shorten(text: str, limit: int = 300) -> str:
    """Text cut for a message. Mask secrets first: half of one is no longer recognised."""
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def sentence(clause: str) -> str:
    """It keeps the case of a first word that is a name, such as `notes.md`."""
    is_word = clause.partition(" ")[0].isalpha()
    return (clause[:1].upper() if is_word else clause[:1]) + clause[1:] + "." * (not clause.endswith("."))


def listed(names: Sequence[str], limit: int = 20) -> str:
    return ", ".join(names[:limit]) + f" and {len(names) - limit:,} more" * (len(names) > limit)


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    """For how many items the two are alike."""
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else re.sub(r'(?<![aeou])y$', 'ie', noun) + 's'}"
