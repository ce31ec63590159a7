"""Puts the real path where a command wrote down that of a copy, as Codex does for each transcript in its index.

A copy stands at its own path below a made-up root, which is thrown away. So taking that root out gives what the command
would have written without a sandbox.
"""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evoundo.model.address import bundle_of
from evoundo.model.attachments import Attachments
from evoundo.model.content import Content
from evoundo.model.state import File, Inode, State, parents
from evoundo.model.suffixes import holds_settings
from evoundo.resources.table import COMPANIONS, HEADER_SIZE, dataset_in
from evoundo.sandbox.allowed import read_apart
from evoundo.sandbox.folders import holds_dataset
from evoundo.sandbox.layout import MachineLayout

_LARGEST_TEXT = 8 << 20


def with_root(layout: MachineLayout, state: State, attachments: Attachments) -> dict[str, Inode]:
    """The other way: each settings file with a value that is a full path into the places, led to the copy.

    Not a file in a git repository, where the agent could commit it like that.
    """
    root, places = layout.made_up_root, layout.places
    paths = b"|".join(re.escape(os.fsencode(place)) for place in places)
    value = re.compile(rb"""(?m)(["']|[:=-] )(?=(?:%s)(?:["'/]|\s*$))""" % paths)
    found: dict[str, Inode] = {}
    for path in filter(holds_settings, state):
        inode = state[path]
        if isinstance(inode, File) and inode.content.size <= _LARGEST_TEXT // 2 and not bundle_of(path, state):
            data, count = value.subn(lambda start: start[0] + os.fsencode(root), inode.content.read())
            folders = parents(attachments.real_path(layout.root or "", path))
            is_text = b"\0" not in data and len(data) <= _LARGEST_TEXT // 2
            if count and is_text and not any(layout.is_live(up) and os.path.exists(f"{up}/.git") for up in folders):
                found[path] = replace(inode, content=Content(data))
    return found


def take_out_root(root: str, path: str, *, is_live: bool, text: bool) -> None:
    """From a link or a dataset, and with `text` from a text file too."""
    with suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode) and (target := os.readlink(path)).startswith(f"{root}/"):
            os.unlink(path)
            os.symlink(target.removeprefix(root), path)
        elif not stat.S_ISREG(status.st_mode):
            return
        elif is_live or holds_dataset(path):
            if read_apart("grep", "-qsF", "-e", root, "--", path, *(path + end for end in COMPANIONS)).returncode:
                return
            if resource := dataset_in(read_apart("head", "-c", str(HEADER_SIZE), path).stdout):
                resource.driver.replace_text(Path(path), root, "")
            elif text:
                _from_text(root, path, status)
        elif text:
            _from_text(root, path, status)


def _from_text(root: str, path: str, status: os.stat_result) -> None:
    data = Path(path).read_bytes() if status.st_size <= _LARGEST_TEXT else b""
    if os.fsencode(root) in data and b"\0" not in data:
        spare = Path(path).with_name(f".evoundo-spare-{os.urandom(6).hex()}")
        spare.touch(0o600)
        spare.write_bytes(data.replace(os.fsencode(root), b""))
        spare.chmod(stat.S_IMODE(status.st_mode))
        spare.replace(path)
