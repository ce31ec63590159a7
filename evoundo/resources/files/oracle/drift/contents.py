"""Chooses the drift for the inside of one file, by its format."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.draw import Draw
from evoundo.model.drift import Aim, Edit
from evoundo.model.state import File, Inode
from evoundo.resources.files.formats.table import format_of
from evoundo.resources.files.oracle.drift.layout import reformat
from evoundo.resources.files.oracle.drift.lines import LineDrift
from evoundo.resources.files.oracle.drift.matching import Matched
from evoundo.resources.files.oracle.drift.members import Container, member_aims
from evoundo.resources.files.oracle.drift.sides import Sides, SideText
from evoundo.resources.files.oracle.encoding import MAX_TEXT, text_of


def content_aims(path: str, before: File, after: File) -> Iterator[Aim]:
    """For a file that the mutation modified."""
    old, new = _side(before, after), _side(after, before)
    if not (old and new):
        yield _whole(path, before, after)
        return
    sides, oracle = Sides(path, old, new), format_of(path).oracle
    dialect = oracle.dialect
    one, other = (dialect.read(old.text), dialect.read(new.text)) if dialect else (None, None)
    lines = cache(partial(LineDrift, sides))
    if oracle.front_matter or not (one or other):
        yield from lines().aims()
    if not (dialect and one and other and one.nests and one.kind == other.kind and one.leads == other.leads):
        if not oracle.front_matter and (one or other):  # rewritten beyond recognition, or no longer parsing
            yield _whole(path, before, after)
        if dialect and dialect.comment_at_end and one and other:  # such as one that was empty
            yield Aim("last line", path, lines().append)
        return
    if not dialect.takes_comments(path, [old.text, new.text]):
        dialect = replace(dialect, comment="")
    sides, root = replace(sides, accepts=dialect.accepts), Matched(one, other)
    if oracle.values:
        yield from member_aims(sides, dialect, root)
        yield Aim("reformat", path, partial(reformat, sides, root))
    else:
        yield from (replace(aim, make=partial(_by_line, aim, lines)) for aim in member_aims(sides, dialect, root))


def _by_line(aim: Aim, lines: Callable[[], LineDrift], draw: Draw) -> Edit | None:
    """Where bytes are compared, a new member may also stand elsewhere among the blank lines and comments nearby."""
    if not (edit := aim.make(draw)):
        return None

    def also() -> Iterator[bytes]:
        yield from edit.also()
        if mutated := _side(edit.mutated):
            yield from lines().sides.right_results(lines().orders(mutated.text))

    return replace(edit, also=also)


class Growth:
    """Adds something to one file, in a way that its format allows. It takes nothing away that a command may read."""

    def __init__(self, path: str, file: File) -> None:
        self._file = file
        self._add = None
        if side := _side(file):
            sides, oracle = Sides(path, side, side), format_of(path).oracle
            dialect = None if oracle.front_matter else oracle.dialect
            if dialect and (root := dialect.read(side.text)):
                container = Container(replace(sides, accepts=dialect.accepts), dialect, Matched(root, root))
                self._add = partial(container.add, (len(root.children),) * 2, True) if root.nests else _never
            else:
                self._add = partial(LineDrift(sides).append)

    def __call__(self, draw: Draw) -> File | None:
        if self._add:
            edit = self._add(draw)
            return edit.without if edit and isinstance(edit.without, File) else None
        data = self._file.content.read() if self._file.content.size <= MAX_TEXT else b""
        return File(Content(data + draw.binary()), self._file.mode)


def new_file(path: str, draw: Draw) -> File:
    return File(Content(format_of(path).oracle.new_file.format(draw.word()).encode()))


def _side(inode: Inode | None, other: Inode | None = None) -> SideText | None:
    decoded = text_of(inode)
    return SideText(inode, decoded, text_of(other)) if decoded and isinstance(inode, File) else None


def _never(draw: Draw) -> None:
    return None


def _whole(path: str, before: File, after: File) -> Aim:
    def make(draw: Draw) -> Edit:
        other = Growth(path, before)(draw) or replace(new_file(path, draw), mode=before.mode)
        return Edit(f"{address.join(path)} holds something else", path, other, after)

    return Aim("other value", path, make, "own")
