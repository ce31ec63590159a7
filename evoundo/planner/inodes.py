"""What stands at one path: compares, shows and merges it, handing its inside to the merger of its resource."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from evoundo.model import address
from evoundo.model.answers import NO_ANSWERS, Answers
from evoundo.model.change import Effect, Obstacle, OnConflict
from evoundo.model.content import Content
from evoundo.model.resource import Merger
from evoundo.model.state import File, Folder, Inode, Link, Readable, State, Writable, content_of
from evoundo.model.text import plural
from evoundo.planner import units
from evoundo.resources.inodes import same
from evoundo.resources.table import DATASETS, RESOURCES


def text_of(inode: Inode | None, limit: int) -> str | None:
    """The text of an ordinary file, or None if it is binary or over the limit."""
    if not isinstance(inode, File) or inode.content.size > limit:
        return None
    data = inode.content.read()
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", "replace")
    return None if b"\0" in data else data.decode("utf-8-sig", "replace")


def describe(inode: Inode | None) -> str | None:
    match inode:
        case File():
            text = text_of(inode, 1 << 20)
            return f"a file of {plural(inode.content.size, 'byte')}" if text is None else text
        case Link():
            return f"a link to {inode.target}"
        case Folder():
            return "a folder"
    return f"a {DATASETS[inode.kind].title}" if inode else None


def value_at(state: State, place: str) -> str | None:
    """What stands at an address, as text for people. None where nothing does."""
    if (unit := units.unit_at(place, state)) and (label := str(unit.kind.units(state.tree(unit.root))[unit.name])):
        return label
    path, inner = address.split(place)
    inode = state.get(path)
    if not inner:
        return describe(inode)
    if not (inside := _inside(inode)):
        return None
    merger, (content,) = inside
    return merger.value_at(path, content, inner)


def obstacle(path: str, reason: str, base: Inode | None, target: Inode | None, now: Inode | None) -> Obstacle:
    values = describe(target), describe(base), describe(now)
    return Obstacle(address.join(path), reason, *values, can_restore=isinstance(target, Writable | None))


def differences(path: str, before: Inode, after: Inode) -> list[Effect]:
    """A new mode, link target or type is an effect at the path itself."""
    whole = [Effect(address.join(path), "modified")]
    if not (inside := _inside(before, after)):
        return whole
    merger, contents = inside
    found = merger.differences(path, *contents)
    return found if _mode(before) == _mode(after) else list(dict.fromkeys(whole + found))


def merge(
    path: str,
    base: Inode,
    target: Inode,
    now: Inode,
    on_conflict: OnConflict,
    *,
    forward: bool,
    answers: Answers | None = None,
) -> tuple[Inode, list[Obstacle]]:
    """Makes the edit base -> target on `now`. Mode and content are merged apart."""
    if now == target or base == target:
        return now, []
    if now == base:
        return target, []
    restores = partial((answers or NO_ANSWERS).restores, address.join(path), on_conflict)
    if isinstance(base, Link) or isinstance(target, Link) or isinstance(now, Link):
        return _whole(path, base, target, now, restores)
    if not base.kind == target.kind == now.kind:
        return _whole(path, base, target, now, restores)
    inside = _merge_content(path, base, target, now, on_conflict, forward, answers)
    merged, found = inside or _whole(path, base, target, now, restores)
    mode = now.mode
    if base.mode != target.mode:
        if now.mode not in (base.mode, target.mode):
            modes = (f"mode {inode.mode:o}" for inode in (target, base, now))
            found = [*found, Obstacle(address.join(path), "had its mode changed again", *modes)]
        if now.mode == base.mode or (now.mode != target.mode and restores()):
            mode = target.mode
    return merged if isinstance(merged, Link) else replace(merged, mode=mode), found


def _merge_content(
    path: str, base: Inode, target: Inode, now: Inode, on_conflict: OnConflict, forward: bool, answers: Answers | None
) -> tuple[Inode, list[Obstacle]] | None:
    """None if it is one value."""
    if isinstance(now, Folder):
        return None
    old, new, found = map(content_of, (base, target, now))
    if new in (old, found):
        return now, []
    if found == old:
        return replace(now, content=new) if new and isinstance(now, Readable) else target, []
    if not (old and new and found and isinstance(now, Readable)):
        return now, [Obstacle(address.join(path), f"is a {DATASETS[now.kind].noun} that has not been read")]
    if not (inside := _inside(base, target, now)):
        return None
    content, obstacles = inside[0].merge(path, old, new, found, on_conflict, forward=forward, answers=answers)
    return replace(now, content=content), obstacles


def _whole(
    path: str, base: Inode, target: Inode, now: Inode, restores: Callable[[], bool]
) -> tuple[Inode, list[Obstacle]]:
    if same(now, base) or same(now, target):
        return target, []
    reason = "was changed again" if now.kind == base.kind else "was replaced by another kind of file"
    forced = restores() and isinstance(target, Writable)
    return target if forced else now, [obstacle(path, reason, base, target, now)]


def _inside(*inodes: Inode | None) -> tuple[Merger, list[Content]] | None:
    """The merger that can look into all of these, if there is one, and what they hold."""
    readable = [inode for inode in inodes if isinstance(inode, Readable)]
    if len(readable) < len(inodes) or len({inode.kind for inode in readable}) > 1:
        return None
    resource, contents = RESOURCES[readable[0].kind], [inode.content for inode in readable]
    return (resource.merger, contents) if all(content.size <= resource.largest for content in contents) else None


def _mode(inode: Inode) -> int | None:
    return None if isinstance(inode, Link) else inode.mode
