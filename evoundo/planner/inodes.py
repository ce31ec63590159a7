"""What stands at one path: compares, shows and merges it, handing the inside of a file to the code for its kind."""

from __future__ import annotations

from dataclasses import replace

from evoundo.model import address
from evoundo.model.change import Effect, Obstacle, OnConflict
from evoundo.model.content import Content
from evoundo.model.state import Database, File, Folder, Inode, Link, State
from evoundo.model.text import plural
from evoundo.resources.files import merge as content
from evoundo.resources.sqlite import merge as database

LARGEST = 64 << 20  # a larger file is one value, and is never read whole


def same(one: Inode | None, other: Inode | None) -> bool:
    """Databases are the same when their rows are. An unread one is the same only as another unread one."""
    if one == other:
        return True
    if isinstance(one, Database) and isinstance(other, Database) and one.content and other.content:
        return one.mode == other.mode and database.same(one.content, other.content)
    return False


def text_of(inode: Inode | None, limit: int = LARGEST) -> str | None:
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
        case Database():
            return "a SQLite database"
    return None


def value_at(state: State, place: str) -> str | None:
    """What stands at an address, as text for people. None where nothing does."""
    path, inner = address.split(place)
    inode = state.get(path)
    if not inner:
        return describe(inode)
    if isinstance(inode, File) and inode.content.size <= LARGEST:
        return content.value_at(path, inode.content.read(), inner)
    if isinstance(inode, Database) and inode.content:
        return database.value_at(inode.content, inner)
    return None


def obstacle(path: str, reason: str, base: Inode | None, target: Inode | None, now: Inode | None) -> Obstacle:
    return Obstacle(address.join(path), reason, describe(target), describe(base), describe(now))


def differences(path: str, before: Inode, after: Inode) -> list[Effect]:
    """A new mode, link target or type is an effect at the path itself."""
    whole = [Effect(address.join(path), "modified")]
    if isinstance(before, File) and isinstance(after, File):
        if before.content == after.content or max(before.content.size, after.content.size) > LARGEST:
            return whole
        inside = content.differences(path, before.content.read(), after.content.read())
    elif isinstance(before, Database) and isinstance(after, Database) and before.content and after.content:
        inside = database.differences(path, before.content, after.content)
    else:
        return whole
    return inside if before.mode == after.mode else list(dict.fromkeys(whole + inside))


def merge(
    path: str, base: Inode, target: Inode, now: Inode, on_conflict: OnConflict, *, forward: bool
) -> tuple[Inode, list[Obstacle]]:
    """Makes the edit base -> target on `now`. Mode and content are merged apart."""
    if now == target or base == target:
        return now, []
    if now == base:
        return target, []
    if isinstance(base, Link) or isinstance(target, Link) or isinstance(now, Link):
        return _whole(path, base, target, now, on_conflict)
    if not type(base) is type(target) is type(now):
        return _whole(path, base, target, now, on_conflict)
    merged, found = _merge_content(path, base, target, now, on_conflict, forward)
    mode = now.mode
    if base.mode != target.mode:
        if now.mode not in (base.mode, target.mode):
            modes = (f"mode {inode.mode:o}" for inode in (target, base, now))
            found = [*found, Obstacle(address.join(path), "had its mode changed again", *modes)]
        if now.mode == base.mode or on_conflict == "force":
            mode = target.mode
    return merged if isinstance(merged, Link) else replace(merged, mode=mode), found


def _merge_content(
    path: str, base: Inode, target: Inode, now: Inode, on_conflict: OnConflict, forward: bool
) -> tuple[Inode, list[Obstacle]]:
    match base, target, now:
        case (File(old), File(new), File(found)) | (Database(old), Database(new), Database(found)) if new in (
            old,
            found,
        ):
            return now, []
        case (File(old), _, File(found)) | (Database(old), _, Database(found)) if found == old:
            return target, []
        case File(old), File(new), File(found) if max(old.size, new.size, found.size) <= LARGEST:
            data, obstacles = content.merge(path, old.read(), new.read(), found.read(), on_conflict, forward=forward)
            return File(Content(data)), obstacles
        case Database(Content() as old), Database(Content() as new), Database(Content() as found):
            image, obstacles = database.merge(path, old, new, found, on_conflict)
            return Database(image), obstacles
        case Database(), Database(), Database():
            # Not even `force` may write here: an excerpt in place of the database would lose its other rows.
            return now, [Obstacle(address.join(path), "is a database whose rows have not been read")]
    return _whole(path, base, target, now, on_conflict)


def _whole(path: str, base: Inode, target: Inode, now: Inode, on_conflict: OnConflict) -> tuple[Inode, list[Obstacle]]:
    if same(now, base) or same(now, target):
        return target, []
    reason = "was changed again" if type(now) is type(base) else "was replaced by another kind of file"
    return target if on_conflict == "force" else now, [obstacle(path, reason, base, target, now)]
