"""TOML spells one table in several ways, and each gives another tree. This writes a text in the ways of another."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from evoundo.resources.files.formats.node import COMMENT, Node, names_in, quote

# A table is `[a]`, or implied by `[a.b]`, or `a.b = 1`, or `a = {}`. An array of tables is `[[a]]` or `a = [{}]`.
Spelling = Literal["header", "implied", "dotted", "inline", "headers", "list", "value"]
Names = tuple[str | None, ...]  # None stands for any item of an array

_ARRAYS = ("headers", "list")
_BARE = re.compile(r"[A-Za-z0-9_-]+")
_REMARK = re.compile(r"#.*")


@dataclass
class _Part:
    """A table, an array of tables or a value. Two are equal if they are written alike, white space aside."""

    spelling: Spelling
    body: str = ""  # as it stands behind an equals sign, for as long as it is spelled so
    members: dict[str, _Part] = field(default_factory=dict)
    above: list[str] = field(default_factory=list)  # comments
    beside: list[str] = field(default_factory=list)
    below: list[str] = field(default_factory=list)

    def walk(self, names: Names = ()) -> Iterator[tuple[Names, _Part]]:
        yield names, self
        for name, member in self.members.items():
            yield from member.walk((*names, None if self.spelling in _ARRAYS else name))


def dotted(names: Sequence[str]) -> str:
    return ".".join(name if _BARE.fullmatch(name) else quote(name) for name in names)


def spelled_alike(roots: Sequence[Node]) -> list[str]:
    """The base, the target and the current text, with the tables of the first two spelled as in the last."""
    base, target, current = (_filled(_Part("header"), root) for root in roots)
    model = _spellings(base, current)
    changes = [_respell(part, (), model, inline=False) for part in (base, target)]
    if not any(changes):
        return [root.body for root in roots]
    # Both are written afresh, or their layouts would differ as if the change had made them so.
    with_tables = [root.body for root in roots if any(child.rank for child in root.children)]
    gap = "\n" * any("\n\n" in text for text in with_tables[-1:])
    return [*("".join(_table(part, (), gap)).lstrip("\n") for part in (base, target)), roots[2].body]


def _spellings(base: _Part, current: _Part) -> dict[Names, list[Spelling]]:
    """What each table may be spelled as. One at the top that later work left alone may have any spelling back."""
    old = dict(base.walk())
    found: dict[Names, list[Spelling]] = {}
    for names, part in current.walk():
        found.setdefault(names, []).append(part.spelling)
        if (
            part.spelling == "header"
            and names in old
            and all(key[0] in old[names].members for key, *_ in _pairs(part, ()))
        ):
            found[names].append("implied")  # no later key needs the header, so it may go
    untouched = {(name,) for name, part in base.members.items() if part == current.members.get(name)}
    found = {names: [part.spelling] for names, part in old.items()} | found
    return {names: spellings for names, spellings in found.items() if names[:1] not in untouched}


def _filled(part: _Part, container: Node) -> _Part:
    part.beside += _REMARK.findall(container.frame.open if container.frame else "")
    comments: list[str] = []
    for child in container.children:
        if child.group == COMMENT:
            comments.append(child.body)
            continue
        member, names = part, names_in(child.label or "")
        for name in names:
            outer, member = member, member.members.setdefault(name, _Part("implied" if child.rank else "dotted"))
        outer.spelling = "headers" if child.group else outer.spelling
        member.spelling, member.above, comments = _spelling(child), comments, []
        member.body = "" if child.rank else child.body
        if member.spelling != "value":
            _filled(member, child)
        member.beside += _REMARK.findall(child.tail)
    part.below = comments
    return part


def _spelling(node: Node) -> Spelling:
    if node.rank or (node.frame and node.frame.kind == "map"):
        return "header" if node.rank else "inline"
    items = {_spelling(child) for child in node.children if child.group != COMMENT}
    return "list" if node.frame and items <= {"inline"} else "value"


def _respell(part: _Part, names: Names, model: dict[Names, list[Spelling]], *, inline: bool) -> bool:
    """Whether anything had to change. Between brackets, which `inline` says, there are no headers."""
    own, is_array = part.spelling, part.spelling in _ARRAYS
    if own == "value":
        return False
    usual = [each for each in model.get(names, ()) if each != "value" and (each in _ARRAYS) == is_array]
    wanted = usual[0] if usual and own not in usual else own
    if is_array:
        wanted = "list" if inline or not part.members else wanted
    elif names[-1:] == (None,):
        wanted = "inline" if inline else "header"
    elif (inline and wanted != "dotted") or (wanted == "dotted" and not part.members):
        wanted = "inline"
    part.spelling, inline = wanted, inline or wanted in ("inline", "list")
    changes = [
        _respell(member, (*names, None if is_array else name), model, inline=inline)
        for name, member in part.members.items()
    ]
    if part.spelling == "implied" and (not part.members or any(_pairs(part, ()))):
        part.spelling = "header"
    if changed := part.spelling != own or any(changes):
        part.body = ""
    return changed


def _table(table: _Part, names: tuple[str, ...], gap: str, brackets: int = 1) -> Iterator[str]:
    if names and table.spelling == "header":
        yield gap + _line(table.above, "[" * brackets + dotted(names) + "]" * brackets, table.beside)
    if table.spelling == "header":
        for key, member, comments in _pairs(table, ()):
            yield _line([*comments, *_inner_comments(member)], f"{dotted(key)} = {_inline(member)}", _beside(member))
    for name, member in table.members.items():
        if member.spelling == "headers":
            yield from (f"{comment}\n" for comment in member.above)
            for item in member.members.values():
                yield from _table(item, (*names, name), gap, 2)
        elif member.spelling in ("header", "implied", "dotted"):
            yield from _table(member, (*names, name), gap)
    yield from (f"{comment}\n" for comment in table.below)


def _pairs(table: _Part, prefix: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], _Part, list[str]]]:
    """The members that stand behind an equals sign, each with its dotted key and the comments above it."""
    comments = [*table.above, *table.beside] if prefix else []
    for name, member in table.members.items():
        if member.spelling in ("value", "inline", "list"):
            found = [((*prefix, name), member, member.above)]
        else:
            found = list(_pairs(member, (*prefix, name))) if member.spelling == "dotted" else []
        for key, value, above in found:
            yield key, value, [*comments, *above]
            comments = []


def _inline(part: _Part) -> str:
    if part.body:
        return part.body
    if part.spelling == "list":
        return f"[{', '.join(map(_inline, part.members.values()))}]"
    pairs = ", ".join(f"{dotted(key)} = {_inline(member)}" for key, member, _ in _pairs(part, ()))
    return f"{{ {pairs} }}" if pairs else "{}"


def _inner_comments(part: _Part) -> list[str]:
    """Those of a table that is written afresh on one line. They go above it, since TOML 1.0 allows none inside."""
    members = () if part.body else part.members.values()
    return [each for member in members for each in (*member.above, *_beside(member), *_inner_comments(member))]


def _beside(part: _Part) -> list[str]:
    return [comment for comment in part.beside if comment not in part.body]


def _line(above: Sequence[str], text: str, beside: Sequence[str]) -> str:
    return "".join(f"{comment}\n" for comment in above) + "  ".join([text, *beside]) + "\n"
