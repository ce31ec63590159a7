"""The filter that holds a command's system calls for the observer, and the notices that it gives."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import socket
import struct
from contextlib import suppress

from . import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Descriptors that the observer hands out get these numbers, so that the filter need not hold every `fstat`.
_GIVEN = range(896, 1024)

_LOAD, _EQUAL, _AT_LEAST, _ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _NOTIFY, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
# Marks the one sendmsg that must not be held: the one that hands over the listener.
_HANDOVER = socket.MSG_DONTROUTE | socket.MSG_EOR | socket.MSG_NOSIGNAL
_NAMES = {number: name for name, number in kernel.NUMBERS.items()}

Instruction = tuple[int, int, int, int]


def _if_argument(index: int, test: int, value: int, then: int, otherwise: int) -> list[Instruction]:
    return [(_LOAD, 0, 0, 16 + 8 * index), (test, 0, 1, value), (_RETURN, 0, 0, then), (_RETURN, 0, 0, otherwise)]


def _if_given_descriptor(index: int) -> list[Instruction]:
    tests = [(_AT_LEAST, 0, 2, _GIVEN.start), (_AT_LEAST, 1, 0, _GIVEN.stop)]
    return [(_LOAD, 0, 0, 16 + 8 * index), *tests, (_RETURN, 0, 0, _NOTIFY), (_RETURN, 0, 0, _ALLOW)]


def program(observed: Iterable[str], *, reads: bool) -> bytes:
    rules = {name: [(_RETURN, 0, 0, _NOTIFY)] for name in observed}
    rules["io_uring_setup"] = [(_RETURN, 0, 0, _ERRNO | errno.ENOSYS)]  # its operations would pass unseen
    rules["prctl"] = _if_argument(0, _EQUAL, kernel.PR_SET_DUMPABLE, _ERRNO, _ALLOW)  # memory must stay readable
    rules["sendmsg"] = _if_argument(2, _EQUAL, _HANDOVER, _ALLOW, _NOTIFY)
    rules["sendto"] = _if_argument(5, _EQUAL, 0, _ALLOW, _NOTIFY)
    for name in ("fstat", "newfstatat"):
        rules[name] = _if_given_descriptor(0)
    if not reads:
        rules["open"] = _if_argument(1, _ANY_BIT, WRITING, _NOTIFY, _ALLOW)
        rules["openat"] = _if_argument(2, _ANY_BIT, WRITING, _NOTIFY, _ALLOW)
    other_abi = (_RETURN, 0, 0, _ERRNO | errno.ENOSYS)
    code = [(_LOAD, 0, 0, 4), (_EQUAL, 1, 0, kernel.ARCHITECTURE), other_abi]
    code += [(_LOAD, 0, 0, 0), (_AT_LEAST, 0, 1, 0x40000000), other_abi]
    for name, rule in rules.items():
        if name in kernel.NUMBERS:
            code += [(_EQUAL, 0, len(rule), kernel.NUMBERS[name]), *rule]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*code, (_RETURN, 0, 0, _ALLOW)])


def install(code: bytes, observer: socket.socket) -> None:
    """Puts this process under the filter, and sends the listener to the observer."""
    buffer = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    try:
        listener = kernel.call("seccomp", 1, _NEW_LISTENER | _WAIT_KILLABLE, header)
    except OSError:  # before Linux 5.19
        listener = kernel.call("seccomp", 1, _NEW_LISTENER, header)
    observer.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))], _HANDOVER)


def accept(command: socket.socket) -> int:
    """The listener that `install` sent. Anything else that was sent is the reason why it failed."""
    text, listeners, _, _ = socket.recv_fds(command, 4096, 1)
    if not listeners:
        raise OSError(text.decode(errors="replace") or "the command died before it started")
    with suppress(OSError):  # since Linux 6.6, a notice can wake the observer on the same core
        fcntl.ioctl(listeners[0], _SET_FLAGS, 1)
    return listeners[0]


class Notice:
    """One system call that waits for an answer."""

    def __init__(self, listener: int) -> None:
        buffer = bytearray(80)
        fcntl.ioctl(listener, _RECEIVE, buffer)
        fields: tuple[int, ...] = struct.unpack("QIIiIQ6Q", buffer)
        self._listener, self._id = listener, fields[0]
        self.pid, self.name, self.arguments = fields[1], _NAMES[fields[3]], fields[6:]

    def integer(self, index: int) -> int:
        return ctypes.c_int(self.arguments[index]).value

    def descriptor(self, index: int) -> str:
        return f"/proc/{self.pid}/fd/{self.integer(index)}"

    def about_descriptor(self, index: int) -> dict[str, str]:
        with open(f"/proc/{self.pid}/fdinfo/{self.integer(index)}") as lines:
            return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address & (1 << 56) - 1)  # arm64 keeps a tag in the top byte
        finally:
            os.close(memory)

    def write(self, address: int, data: bytearray) -> None:
        with open(f"/proc/{self.pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address & (1 << 56) - 1)

    def string(self, index: int) -> str:
        return os.fsdecode(self.read(self.arguments[index], 4096).partition(b"\0")[0])

    def proceed(self) -> None:
        self._answer(0, 1)

    def finish(self, error: int = 0) -> None:
        """Ends the call without running it."""
        self._answer(-error, 0)

    def replace_socket(self, replacement: socket.socket) -> None:
        """Ends a `connect` by putting a socket that is connected already in place of the caller's."""
        flags = int(self.about_descriptor(0)["flags"], 8)
        replacement.setblocking(not flags & os.O_NONBLOCK)
        self._put_descriptor(replacement.fileno(), self.integer(0), flags & os.O_CLOEXEC)
        self.finish()

    def give_descriptor(self, descriptor: int, flags: int) -> None:
        """Ends an `open` with a file that is open already."""
        taken = set(map(int, os.listdir(f"/proc/{self.pid}/fd")))
        if (number := next((number for number in _GIVEN if number not in taken), None)) is None:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        self._put_descriptor(descriptor, number, flags)
        self._answer(0, 0, number)

    def _put_descriptor(self, descriptor: int, number: int, flags: int) -> None:
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, struct.pack("QIIII", self._id, 1, descriptor, number, flags))

    def _answer(self, error: int, flags: int, result: int = 0) -> None:
        with suppress(FileNotFoundError):  # the caller was killed meanwhile
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, result, error, flags))
