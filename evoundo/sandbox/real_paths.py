"""Puts the real path where a command wrote down that of a copy, as Codex does for each transcript in its index.

A copy stands at its own path below a made-up root, which is thrown away. So taking that root out gives what the command
would have written without a sandbox.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evoundo.model.address import bundle_of
from evoundo.model.attachments import Attachments
from evoundo.model.content import Content
from evoundo.model.state import File, Inode, Link, State, parents
from evoundo.model.suffixes import holds_settings
from evoundo.resources.table import COMPANIONS, HEADER_SIZE, dataset_in, owner_of
from evoundo.sandbox.allowed import read_apart
from evoundo.sandbox.folders import holds_dataset
from evoundo.sandbox.layout import MachineLayout, is_within

_LARGEST_TEXT = 8 << 20
_FILES_AT_ONCE = 400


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


def take_out_root(root: str, path: str, *, text: bool) -> None:
    """From a private link or dataset, and with `text` from a text file too."""
    with suppress(OSError):
        if stat.S_ISLNK((status := os.lstat(path)).st_mode):
            _from_link(root, path)
        elif holds_dataset(path):
            take_out_root_live(root, [path + end for end in ("", *COMPANIONS)], text=lambda _: text)
        elif text and stat.S_ISREG(status.st_mode):
            _from_text(root, path, status)


def take_out_root_live(root: str, paths: Iterable[str], *, text: Callable[[str], bool]) -> None:
    """Likewise where others may have the files open. An install writes thousands, so they are searched together."""
    files = []
    for path in paths:
        with suppress(OSError):
            if os.path.islink(path):
                _from_link(root, path)
            elif os.path.isfile(path):
                files.append(path)
    found: set[str] = set()
    for start in range(0, len(files), _FILES_AT_ONCE):
        names = read_apart("grep", "-lsF", "--null", "-e", root, "--", *files[start : start + _FILES_AT_ONCE]).stdout
        found.update(owner_of(path) or path for path in os.fsdecode(names).split("\0")[:-1])
    for path in found:
        with suppress(OSError):
            if resource := dataset_in(read_apart("head", "-c", str(HEADER_SIZE), path).stdout):
                resource.driver.replace_text(Path(path), root, "")
            elif text(path):
                _from_text(root, path, os.lstat(path))


def _from_link(root: str, path: str) -> None:
    if (target := os.readlink(path)).startswith(f"{root}/"):
        os.unlink(path)
        os.symlink(target.removeprefix(root), path)


def _from_text(root: str, path: str, status: os.stat_result) -> None:
    data = Path(path).read_bytes() if status.st_size <= _LARGEST_TEXT else b""
    if os.fsencode(root) in data and b"\0" not in data:
        spare = Path(path).with_name(f".evoundo-spare-{os.urandom(6).hex()}")
        spare.touch(0o600)
        spare.write_bytes(data.replace(os.fsencode(root), b""))
        spare.chmod(stat.S_IMODE(status.st_mode))
        spare.replace(path)
