"""What an undo takes back in code, settings and prompts, as the lines that go and the lines that return."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import filterfalse, product
from posixpath import splitext

from evoundo.model import address, roles
from evoundo.model.roles import MAX_TEXT, Role, role_of
from evoundo.model.state import Dataset, File, State
from evoundo.model.suffixes import named
from evoundo.stranding.later import Moments
from evoundo.stranding.records import text_of

_MAX_TOKENS, _MAX_LINES, _MAX_LINE = 1500, 50, 500  # of a file that is rewritten, only so much is compared
_FEW_LINES = 10
_TOKEN, _PHRASE = re.compile(r"\w+(?: \w+)*|[^\w\s]"), re.compile(r"\w[\w -]*")
_NAME, _UNSPACED = re.compile(r"[\w@~$.{}<>*/-]+"), re.compile(r"[\u3040-\u9fff]")
TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:]{5,8})?|\b1\d{9}")
_COMMENT = re.compile(r"(?m)^[ \t]*(?:#(?=[ \t])|//|-- |; ).*")


@dataclass(frozen=True, eq=False)
class Cause:
    path: str
    role: Role
    with_change: str
    without: str

    @cached_property
    def going(self) -> list[str]:
        return _only_in(*self._in_force)

    @cached_property
    def returning(self) -> list[str]:
        return _only_in(*reversed(self._in_force))

    @cached_property
    def _in_force(self) -> tuple[str, str]:
        return _without_comments(self.with_change, self.role), _without_comments(self.without, self.role)

    @cached_property
    def _edited(self) -> tuple[str, str]:
        return "\n".join(self.going), "\n".join(self.returning)

    @cached_property
    def swaps(self) -> dict[str, str]:
        """For each word or phrase that the change put in the place of another in a line: that other."""
        found: dict[str, str] = {}
        new, old = (_TOKEN.findall(text)[:_MAX_TOKENS] for text in self._edited)
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            one, other = ("".join(tokens).strip() for tokens in (old[start:end], new[new_start:new_end]))
            if kind == "replace" and _PHRASE.fullmatch(one) and _PHRASE.fullmatch(other):
                found.setdefault(other, one)
        return found

    @cached_property
    def lost_names(self) -> dict[str, list[str]]:
        """Each word or path that the change removed, with its lines."""
        kept, lost = set(names_in(self._edited[0])), defaultdict(list)
        for line in self.returning:
            for name in filterfalse(kept.__contains__, names_in(line)):
                lost[name].append(line)
        return dict(lost)

    def successor(self, name: str) -> str | None:
        """The one new name that stands in the place of a lost one, in a line that is otherwise much the same."""
        for sides in product(self.lost_names[name][:_FEW_LINES], self.going[:_MAX_LINES]):
            line, other = (one[:_MAX_LINE] for one in sides)
            names = set(names_in(other)).difference(names_in(line))
            alike = [one for one in names if _kind(one) == _kind(name) and not mentions(self._in_force[1], one)]
            new = min(alike, key=len, default="")  # a longer one is the same with the signs around it
            rest = SequenceMatcher(None, line.replace(name, ""), other.replace(new, ""))
            if new and all(new in one for one in alike) and rest.ratio() > 0.7:
                return new
        return None

    def is_state(self, is_written_since: bool) -> bool:
        """Whether it only has the format of settings: it is named like data, and is written as data is."""
        if self.role != "settings" or not roles.is_named_like_data(self.path):
            return False
        is_replaced = not (self.with_change and self.without) or len(self.going) > _FEW_LINES
        return is_written_since or is_replaced or any(map(TIME.search, self.going))

    def lines_that_bring(self, name: str) -> list[str]:
        """The lines by which the change brought this name in."""
        is_new = name in self._edited[0] and not mentions(self._in_force[1], name)
        return [line for line in self.going if mentions(line, name)] if is_new else []

    def may_name(self, path: str) -> bool:
        """A quick test, for the file or one of its folders, or for a heading that it may have."""
        return any(name in self._edited[0] for name in names_of(path)) or path in self.with_change

    def takes_away(self, name: str) -> bool:
        """Whether the change removed this name from a line."""
        return mentions(self._edited[1], name) and not mentions(self._edited[0], name)


def causes(moments: Moments) -> list[Cause]:
    found = []
    for path in moments.now.differing(moments.undone):
        sides = moments.now.get(path), moments.undone.get(path)
        if any(isinstance(side, Dataset) for side in sides):
            found.append(Cause(path, "records", "", ""))
        elif any(isinstance(side, File) for side in sides) and _may_steer(path, moments.now):
            now, undone = (text_of(side, MAX_TEXT) or "" for side in sides)
            found.append(Cause(path, role_of(path, now or undone), now, undone))
    return found


class Instructions:
    """The code, settings and prompts of a harness: all that could tell the agent where to look."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.naming, self.lines_with = cache(self._naming), cache(self._lines_with)

    @cached_property
    def texts(self) -> dict[str, str]:
        return {path: _without_comments(text, self.roles[path]) for path, text in self._whole.items()}

    @cached_property
    def roles(self) -> dict[str, Role]:
        return {path: role_of(path, text) for path, text in self._whole.items()}

    @cached_property
    def _whole(self) -> dict[str, str]:
        return dict(instructions(self._state))

    def _naming(self, name: str) -> list[str]:
        return [path for path, text in self.texts.items() if mentions(text, name)]

    def _lines_with(self, word: str) -> list[str]:
        """Each key of JSON starts a line."""
        lines = (line for text in self.texts.values() if word in text for line in re.split(r'\n|, ?(?="\w+":)', text))
        return [line for line in lines if word in line and len(line) <= _MAX_LINE]


def instructions(state: State) -> Iterator[tuple[str, str]]:
    for path, inode in state.items():
        if not roles.holds_records(path) and _may_steer(path, state) and (text := text_of(inode, MAX_TEXT)):
            yield path, text


def mentions(text: str, name: str) -> bool:
    """As a whole: `notes` is not in `notes-2` or `notes.md`, but it is in `data/notes/`."""
    if (start := text.find(name)) < 0:
        return False
    return bool(re.compile(rf"(?a)(?<![\w-]){re.escape(name)}(?![\w-]|\.\w)").search(text, start))


def names_in(text: str) -> list[str]:
    """The words and paths. Chinese and Japanese put no space around a path, so it counts without their signs too."""
    found = _NAME.findall(text) + ([] if text.isascii() else _NAME.findall(_UNSPACED.sub(" ", text)))
    return [name for one in dict.fromkeys(found) if (name := one.rstrip("@~$.{<*-"))]


def names_of(path: str) -> list[str]:
    """Its folders and its own name. An attached file has the name that it has on the disk."""
    return named(path).split("/")


def _may_steer(path: str, state: State) -> bool:
    return not (roles.is_of_a_project(path) or roles.is_media(path) or address.bundle_of(path, state))


def _without_comments(text: str, role: Role) -> str:
    return text if role == "prose" else _COMMENT.sub("", text)


def _kind(name: str) -> str:
    return "file" if splitext(name)[1] else "folder" if name.endswith("/") else "word"


def _only_in(text: str, other: str) -> list[str]:
    known = {line.strip() for line in other.split("\n")}
    return [line for line in text.split("\n") if line.strip() not in known]
