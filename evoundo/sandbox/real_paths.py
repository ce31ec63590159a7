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
from evoundo.model.state import File, Inode, Link, State, parents
from evoundo.model.suffixes import holds_settings
from evoundo.resources.table import COMPANIONS, HEADER_SIZE, dataset_in
from evoundo.sandbox.allowed import read_apart
from evoundo.sandbox.folders import holds_dataset
from evoundo.sandbox.layout import MachineLayout, is_within

_LARGEST_TEXT = 8 << 20


def with_root(layout: MachineLayout, state: State, attachments: Attachments, *, settings: bool) -> dict[str, Inode]:
    """The other way: links, and with `settings` settings too, whose full path into a live place is led to its copy.

    Not in a git repository, where the command could commit it like that.
    """
    places = [*layout.places, *(one.path for one in layout.attached)]
    any_place = b"|".join(re.escape(os.fsencode(place)) for place in places)
    value = re.compile(rb"""(?m)(["']|[:=-] )(?=(?:%s)(?:["'/]|\s*$))""" % any_place)
    found: dict[str, Inode] = {}
    for path, inode in state.items():
        if isinstance(inode, Link) and any(is_within(inode.target, place) for place in places):
            found[path] = Link(layout.shown_at(inode.target))
        elif settings and isinstance(inode, File) and holds_settings(path) and not bundle_of(path, state):
            old = inode.content.read() if inode.content.size <= _LARGEST_TEXT else b""
            new = value.sub(lambda start: start[0] + os.fsencode(layout.made_up_root), old)
            if new != old and b"\0" not in new and len(new) <= _LARGEST_TEXT // 2:  # which leaves it room to grow
                found[path] = replace(inode, content=Content(new))

    def is_in_a_repository(path: str) -> bool:
        folders = parents(attachments.real_path(layout.root or "", path))
        return any(layout.is_live(folder) and os.path.exists(f"{folder}/.git") for folder in folders)

    return {path: inode for path, inode in found.items() if not is_in_a_repository(path)}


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
