"""Merges a manifest or a lock file package by package, where a merge of its text would conflict or lose an entry."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from evoundo.model.change import Obstacle
from evoundo.model.content import Content
from evoundo.model.state import File, Inode
from evoundo.resources.packages.manifest import Entries, Manifest, what_they_use
from evoundo.resources.packages.manifests import entry_address, manifest_at, read

TextMerge = Callable[[File, File], tuple[Inode, Sequence[Obstacle]]]


def merge_manifest(
    path: str,
    base: File,
    target: File | None,
    now: File,
    settled: Mapping[str, bool],
    restores: Callable[[str], bool],
    as_text: TextMerge,
) -> tuple[Inode, list[Obstacle], list[str]] | None:
    """The file, its conflicts and warnings. None where it is to be merged as any other file.

    `settled` says of the installed packages that were in conflict whether they went back. Their entries follow them.
    `as_text` makes an edit on `now` as for any other file.
    """
    if not (form := manifest_at(path)) or (now == base and not settled):
        return None
    try:
        old, found = read(path, base.content), read(path, now.content)
        new = read(path, target.content) if target else None
        if old.entries == (new.entries if new else {}) or (old.entries == found.entries and not settled):
            return None
        entries, obstacles = _entries(path, old, new, found, settled, restores)
        later = [key for key, value in entries.items() if not new or new.entries.get(key) != value]
        used = {k: one for k, one in what_they_use(found, later, entries).items() if not settled.get(found.package(k))}
        entries = found.mended({**entries, **used})
        if not (target and new):
            stays = f"{path} stays, though the change made it, because it lists other packages now."
            return (_with(now, found.written(entries, None)), obstacles, [stays]) if entries else None

        is_as_written = found.written(found.entries, found) == now.content.read()
        merged, in_text = as_text(base, target)
        if not in_text and isinstance(merged, File):
            result = read(path, merged.content)
            if result.entries == entries and not obstacles:
                return _with(merged, result.written(entries, result) if is_as_written else None), [], []
            if obstacles and form.is_lock and not (settled or used):
                return None
        if not is_as_written and form.language == "npm":
            # To keep a layout that was made by hand, the merge of the text gets two sides with no conflict of entries.
            sides = _with(base, old.written(found.entries, found)), _with(target, new.written(entries, new))
            merged, in_text = as_text(*sides)
            if isinstance(merged, File) and read(path, merged.content).entries == entries:
                return merged, [*obstacles, *in_text], []
        elif not is_as_written and form.is_lock:  # writing it anew would lose a comment
            return None
        rests = [_with(file, one.written({}, None)) for file, one in ((base, old), (target, new))]
        merged, in_text = as_text(*rests) if rests[0] != rests[1] else (now, [])
        assert isinstance(merged, File)
        return _with(merged, read(path, merged.content).written(entries, new)), [*obstacles, *in_text], []
    except ValueError:
        return None


def _entries(
    path: str,
    base: Manifest,
    target: Manifest | None,
    now: Manifest,
    settled: Mapping[str, bool],
    restores: Callable[[str], bool],
) -> tuple[Entries, list[Obstacle]]:
    sides = [one.entries if one else {} for one in (base, target, now)]
    entries, obstacles = {}, []
    for key in {**sides[2], **sides[1]}:
        old, new, found = values = [side.get(key) for side in sides]
        was, wanted, stands = map(now.essence, values)
        name = (now if key in sides[2] else target or now).package(key)
        is_installed = now.is_lock and len(key) == 2  # unlike a line that asks for the package
        if name in settled and (wanted != was or is_installed or not settled[name]):
            value = new if settled[name] else found
        elif found == old or (wanted != was and stands == was):
            value = new
        elif wanted in (was, stands):
            value = found
        else:
            reason = "was changed again" if found and old else "was created since" if found else "was removed since"
            place = entry_address(path, key)
            obstacles.append(Obstacle(place, reason, *map(_shown, (new, old, found))))
            value = new if restores(place) else found
        if value is not None:
            entries[key] = value
    return entries, obstacles


def _with(file: File, data: bytes | None) -> File:
    return file if data is None else replace(file, content=Content(data))


def _shown(value: Any) -> str | None:
    if isinstance(value, list):
        return ", ".join(str(_shown(item)) for item in value)
    if isinstance(value, dict):
        return str(value.get("version") or value.get("specifier") or json.dumps(value, default=str))
    return value and str(value).strip()
