"""Makes each Python that has this folder on its path look like one on a Mac."""

import ctypes
import errno
import fcntl
import importlib
import os
import resource
import select
import signal
import socket
import sys
import sysconfig
import time

sysconfig.get_config_vars()
ONLY_ON_LINUX = {
    os: "getxattr setxattr listxattr removexattr O_PATH O_TMPFILE O_NOATIME O_DIRECT ST_NOEXEC ST_NODEV pipe2 fdatasync"
    " sched_getaffinity sched_setaffinity memfd_create pidfd_open eventfd copy_file_range splice posix_fadvise"
    " posix_fallocate getrandom getresuid getresgid unshare setns waitid P_PIDFD",
    fcntl: "F_SETLEASE F_GETLEASE F_SETSIG F_GETSIG F_NOTIFY F_SETPIPE_SZ F_GETPIPE_SZ F_ADD_SEALS FICLONE",
    select: "epoll",
    signal: "pidfd_send_signal sigtimedwait sigwaitinfo SIGRTMIN SIGPWR",
    socket: "SO_PEERCRED SOCK_CLOEXEC SOCK_NONBLOCK MSG_CMSG_CLOEXEC AF_NETLINK",
    resource: "prlimit",
    time: "CLOCK_BOOTTIME",
}
for module, names in ONLY_ON_LINUX.items():
    for name in names.split():
        vars(module).pop(name, None)
        if name in getattr(module, "__all__", ()):
            module.__all__.remove(name)


def look_up(library, name, real=ctypes.CDLL.__getitem__):
    if name.startswith(("inotify", "renameat2", "syncfs", "prctl", "statx", "unshare", "syscall", "mount")):
        raise AttributeError(name)
    return real(library, name)


def refuse_linux_folders(event, args):
    path = f"{args[0]}/" if event in ("open", "os.listdir", "os.scandir", "os.mkdir") else ""
    if path.startswith(("/proc/", "/sys/", "/dev/shm/")):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), args[0])


ctypes.CDLL.__getitem__ = look_up
sys.addaudithook(refuse_linux_folders)
os.environ["WATCHFILES_FORCE_POLLING"] = "1"
for name in "subprocess", "urllib.request":  # on a real Mac they would load modules that Linux does not have
    importlib.import_module(name)
sys.platform = "darwin"
