"""Streams the JSON values of a file: JSON Lines, an array's items, or whole documents one after another."""

from __future__ import annotations

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evoundo.model.errors import InputError
from evoundo.model.text import decode, lossless_decoder

MAX_VALUE = 64 << 20  # characters
_CHUNK = 1 << 18
_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,\ufeff\x1a]*")  # a BOM is left mid-file by `cat`, a Ctrl-Z at the end by Windows' `copy`
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*[{\]]")
_SPREAD_OUT = re.compile(r"\{[ \t]*\n")
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or one to skip as pzstd writes first
_RAW_BYTE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True, slots=True)
class Value:
    """`problem` says why the text that starts at `line` cannot be read; `data` is then None."""

    line: int
    data: Any = None
    problem: str = ""
    size: int = 0  # characters


class TextWindow:
    """A window on a stream that may be compressed, in any Unicode encoding, with any line ends."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self.buffer, self.at, self.line = "", 0, 1
        self.damage = ""  # why the stream ended early
        self.keeps_bytes = True  # whether a lone surrogate stands for a byte that is not UTF-8
        self._chunks = self._decoded(stream)

    def extend(self, count: int) -> bool:
        """Reads until `count` characters lie ahead. False if there was no more to read."""
        parts, ahead = [], len(self.buffer) - self.at
        while ahead < count and (chunk := next(self._chunks, None)) is not None:
            parts.append(chunk)
            ahead += len(chunk)
        if parts:
            self.buffer, self.at = "".join([self.buffer[self.at :], *parts]), 0
        return bool(parts)

    def peek(self, count: int) -> str:
        self.extend(count)
        return self.buffer[self.at : self.at + count]

    def move_to(self, at: int) -> None:
        self.line += self.buffer.count("\n", self.at, at)
        self.at = at

    def skip(self, run: re.Pattern[str]) -> str:
        """Passes a run of characters of any length, and returns its last part."""
        passed = ""
        while self.peek(1) and (match := run.match(self.buffer, self.at)) and match[0]:
            passed = match[0]
            self.move_to(match.end())
        return passed

    def skip_line(self) -> None:
        self.skip(re.compile("[^\n]*"))
        self.move_to(self.at + len(self.peek(1)))

    def _decoded(self, stream: io.BufferedIOBase) -> Iterator[str]:
        packing = ""
        faults: tuple[type[Exception], ...] = (EOFError, gzip.BadGzipFile, zlib.error)
        try:
            start = stream.read(4)
            if start.startswith(b"\x1f\x8b"):
                packing, stream = "gzip", gzip.GzipFile(fileobj=_Rewound(start, stream))
            elif _ZSTD.match(start):
                if sys.version_info >= (3, 14):
                    from compression import zstd
                else:
                    from backports import zstd
                packing, stream, faults = "zstd", zstd.ZstdFile(_Rewound(start, stream)), (EOFError, zstd.ZstdError)
            if packing:
                start = stream.read(4)
            characters = lossless_decoder(start)
            self.keeps_bytes = characters.errors == "surrogateescape"
            decoder = io.IncrementalNewlineDecoder(characters, translate=True)
            yield decoder.decode(start)
            while chunk := stream.read1(_CHUNK):
                yield decoder.decode(chunk)
            yield decoder.decode(b"", final=True)
        except faults:
            self.damage = f"the {packing} stream is cut short or damaged here, and what followed is lost"
        except UnicodeDecodeError as error:
            self.damage = f"the file stops being valid {error.encoding} here, and what followed was not read"


class _Rewound(io.BytesIO):
    """A pipe cannot seek, so the bytes that showed it to be compressed are put back in front."""

    def __init__(self, start: bytes, rest: io.BufferedIOBase) -> None:
        super().__init__(start)
        self._rest = rest

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size) or self._rest.read(size)


def values(text: TextWindow) -> Iterator[Value]:
    """Never raises for bad text: each stretch that cannot be read is one value with a problem."""
    array_line, first = 0, True
    while True:
        indent = len(text.skip(_BETWEEN).rpartition("\n")[2])
        start = text.peek(1)
        if array_line and start == "]":
            array_line = 0
            text.move_to(text.at + 1)
        elif not array_line and start == "[" and (first or _ARRAY_OF_OBJECTS.match(text.peek(200))):
            array_line = text.line
            text.move_to(text.at + 1)
        elif start:
            value = _value(text) if array_line or start in "{[" else Value(text.line, problem="this is not JSON")
            if value.problem and not value.size:
                _skip_bad(text, indent)
                if value.line == array_line or not text.peek(1):
                    array_line = 0
                if not text.peek(1) and text.damage:
                    yield Value(value.line, problem=text.damage)
                    return
            yield value
        else:
            if problem := text.damage or (array_line and "the array is never closed, so its end may be lost"):
                yield Value(text.line, problem=problem)
            return
        first = False


def _value(text: TextWindow) -> Value:
    """The value at the cursor. The cursor passes it, unless its end cannot be found: then its size is 0."""
    while True:
        try:
            data, end = _DECODER.raw_decode(text.buffer, text.at)
            break
        except json.JSONDecodeError as error:
            ahead = len(text.buffer) - text.at
            # No token spans lines, so only an error in the last line read can be cured by reading on.
            if text.buffer.find("\n", error.pos) < 0:
                if ahead > MAX_VALUE:
                    return _too_large(text.line, 0)
                if text.extend(min(2 * ahead, MAX_VALUE + 1)):
                    continue
            cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
            if text.buffer[error.pos : error.pos + 1] in "\n" or cause == "unterminated string":
                cause = "it is cut short"
            return Value(text.line, problem=f"this is not valid JSON ({cause})")
        except (RecursionError, ValueError):
            return Value(text.line, problem="this JSON is nested too deeply or holds a number that is too long")
    line, raw = text.line, text.buffer[text.at : end]
    text.move_to(end)
    if len(raw) > MAX_VALUE:
        return _too_large(line, len(raw))
    if not raw.isascii() and text.keeps_bytes and _RAW_BYTE.search(raw):
        try:
            data = json.loads(decode(raw.encode(errors="surrogateescape"), "the log"))
        except InputError:
            return Value(line, problem="this is not valid UTF-8", size=len(raw))
    return Value(line, data, size=len(raw))


def _too_large(line: int, size: int) -> Value:
    return Value(line, problem=f"this is larger than the limit of {MAX_VALUE:,} characters", size=size)


def _skip_bad(text: TextWindow, indent: int) -> None:
    """Passes one line, or all the lines of an object that is laid out with indentation."""
    spread_out = _SPREAD_OUT.match(text.peek(200))
    text.skip_line()
    inside = re.compile(rf'[ \t]{{{indent + 1}}}|[ \t]*[\n"]')
    while spread_out and inside.match(text.peek(indent + 200)):
        text.skip_line()
    if spread_out and (closing := re.match(r"[ \t]*\}", text.peek(indent + 1))):
        text.move_to(text.at + closing.end())
