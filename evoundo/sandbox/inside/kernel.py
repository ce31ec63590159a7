"""System calls by number, so that no library is needed."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Callable
from functools import cache, partial

# Each row has x86-64's number, then arm64's. arm64 lacks the calls that an `...at` form replaced.
TABLE: dict[str, tuple[int, int | None]] = {
    "bind": (49, 200),
    "capget": (125, 90),
    "capset": (126, 91),
    "chmod": (90, None),
    "chown": (92, None),
    "connect": (42, 203),
    "creat": (85, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "file_setattr": (469, 469),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "fstat": (5, 80),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "kill": (62, 129),
    "landlock_add_rule": (445, 445),
    "landlock_create_ruleset": (444, 444),
    "landlock_restrict_self": (446, 446),
    "lchown": (94, None),
    "link": (86, None),
    "linkat": (265, 37),
    "listen": (50, 201),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "mount": (165, 40),
    "mount_setattr": (442, 442),
    "newfstatat": (262, 79),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "pidfd_open": (434, 434),
    "pidfd_send_signal": (424, 424),
    "prctl": (157, 167),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "rmdir": (84, None),
    "seccomp": (317, 277),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setns": (308, 268),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "unshare": (272, 97),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}
# Each machine's column in the table, and its name in a seccomp filter.
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

_column, ARCHITECTURE = MACHINES[os.uname().machine]
NUMBERS = {name: number for name, row in TABLE.items() if (number := row[_column]) is not None}
_STATUS_SIZE = (144, 128)[_column]

PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 4, 36, 38

# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, NET_BIND_SERVICE, SETFCAP: root stays root for files only.
# Without the last, root cannot be itself in a user namespace, as bubblewrap needs.
_KEPT_CAPABILITIES = sum(1 << bit for bit in (0, 1, 3, 4, 5, 6, 7, 10, 31))

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long


def call(name: str, *arguments: int | str | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    converted = [
        ctypes.c_long(value) if isinstance(value, int) else os.fsencode(value) if isinstance(value, str) else value
        for value in (NUMBERS[name], *arguments)
    ]
    result: int = _syscall(*converted)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def file_status(path: str) -> bytearray:
    """The kernel's own `struct stat`."""
    result = ctypes.create_string_buffer(_STATUS_SIZE)
    call("newfstatat", -1, path, result, 0)
    return bytearray(result)


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


@cache
def privilege_dropper() -> Callable[[], object]:
    """For a child to call. From now on, nothing that a child executes can give it privileges back."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    header, sets = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    call("capget", header, sets)
    kept = struct.unpack_from("II", sets)[1] & _KEPT_CAPABILITIES
    return partial(call, "capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
