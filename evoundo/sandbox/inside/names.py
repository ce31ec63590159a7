"""Just enough of DNS (RFC 1035) to read a question and answer it with addresses."""

from __future__ import annotations

import socket
import struct

_FAMILIES = {1: socket.AF_INET, 28: socket.AF_INET6}  # records A and AAAA
_ANSWER, _NO_SUCH_NAME, _MOST_RECORDS = 0x8180, 3, 8


def question(packet: bytes) -> tuple[str, bytes] | None:
    """The name asked for, and the packet up to the end of the question. None if it is no question."""
    labels, at = [], 12
    while at < len(packet) and 0 < packet[at] < 64:
        labels.append(packet[at + 1 : at + 1 + packet[at]].decode("ascii", "replace"))
        at += 1 + packet[at]
    if not labels or at + 5 > len(packet) or packet[at]:
        return None
    return ".".join(labels).lower(), packet[: at + 5]


def answer(asked: bytes, addresses: list[str]) -> bytes:
    kind = int.from_bytes(asked[-4:-2], "big")
    family = _FAMILIES.get(kind)
    packed = [
        socket.inet_pton(family, address)
        for address in addresses
        if family and (":" in address) == (family == socket.AF_INET6)
    ][:_MOST_RECORDS]
    header = asked[:2] + struct.pack("!5H", _ANSWER | _NO_SUCH_NAME * (not addresses), 1, len(packed), 0, 0)
    return header + asked[12:] + b"".join(struct.pack("!3HIH", 0xC00C, kind, 1, 30, len(one)) + one for one in packed)
