"""What an undo takes back in code, settings and prompts, as the lines that go and the lines that return."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import filterfalse
from typing import Literal

from evoundo.model import address
from evoundo.model.state import Dataset, File, State
from evoundo.model.suffixes import named
from evoundo.resources.files.formats.table import FORMATS, format_of
from evoundo.stranding.later import Moments
from evoundo.stranding.records import text_of

MAX_TEXT = 1 << 20
_MAX_TOKENS, _MAX_VALUE = 1500, 8
_TOKEN, _PHRASE = re.compile(r"\w+(?: \w+)*|[^\w\s]"), re.compile(r"\w[\w -]*")
_OF_RECORDS = (".jsonl", ".ndjson", ".csv", ".tsv", ".log")
_OF_SCRIPTS = (".sh", ".bash", ".zsh", ".awk", ".sql", ".rb", ".pl", ".lua", ".go", ".rs", ".php")
_OF_A_PROJECT = re.compile(
    r"(?i)(?:^|/)(?:\.(?:github|vscode|idea)/|(?:licen[cs]e|readme|changelog|contributing)[^/]*$"
    r"|(?:\.\w*(?:ignore|attributes)|\.(?:prettier|eslint|editorconfig)[^/]*|(?:package|tsconfig)[^/]*\.json)$)"
    r"|(?:^|/)pyproject\.toml$"
    r"|\.(?:lock|png|jpe?g|gif|webp|svg|ico|pdf|mp[34]|wav|woff2?|ttf|html|css|pyc)$"
)

Role = Literal["code", "settings", "prose", "records"]


@dataclass(frozen=True)
class Cause:
    path: str
    role: Role
    with_change: str
    without: str

    @cached_property
    def going(self) -> list[str]:
        return _only_in(self.with_change, self.without)

    @cached_property
    def returning(self) -> list[str]:
        return _only_in(self.without, self.with_change)

    @cached_property
    def swaps(self) -> dict[str, str]:
        """For each word or phrase that the change put in the place of another in a line: that other."""
        found: dict[str, str] = {}
        old, new = (_TOKEN.findall("\n".join(lines))[:_MAX_TOKENS] for lines in (self.returning, self.going))
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            one, other = ("".join(tokens).strip() for tokens in (old[start:end], new[new_start:new_end]))
            if kind == "replace" and _PHRASE.fullmatch(one) and _PHRASE.fullmatch(other):
                found.setdefault(other, one)
        return found

    def lines_that_bring(self, name: str) -> list[str]:
        """The lines by which the change brought this name in."""
        return [] if mentions(self.without, name) else [line for line in self.going if mentions(line, name)]

    def may_name(self, path: str) -> bool:
        """A quick test, for the file or one of its folders, or for a heading that it may have."""
        return any(name in line for name in path.split("/") for line in self.going) or path in self.with_change

    def takes_away(self, name: str) -> bool:
        """Whether the change removed this name from a line."""
        return any(mentions(line, name) for line in self.returning) and not any(
            mentions(line, name) for line in self.going
        )


def causes(moments: Moments) -> list[Cause]:
    found = []
    for path in filterfalse(is_of_a_project, moments.now.differing(moments.undone)):
        sides = moments.now.get(path), moments.undone.get(path)
        if any(isinstance(side, Dataset) for side in sides):
            found.append(Cause(path, "records", "", ""))
        elif any(isinstance(side, File) for side in sides) and not address.bundle_of(path, moments.now):
            now, undone = (text_of(side, MAX_TEXT) or "" for side in sides)
            found.append(Cause(path, role_of(path, now or undone), now, undone))
    return found


def is_of_a_project(path: str) -> bool:
    """Whether it is a file for people or for a developer's tools, which neither steers the agent nor holds its data."""
    return bool(_OF_A_PROJECT.search(path))


def role_of(path: str, text: str) -> Role:
    """A file of one short line, such as a key or a model's name, is a setting."""
    name = named(path).lower()
    if name.endswith(_OF_RECORDS):
        return "records"
    if address.is_code(path) or name.endswith(_OF_SCRIPTS) or text.startswith("#!"):
        return "code"
    is_text = format_of(path) in (FORMATS["markdown"], FORMATS["prompt"])
    is_one_value = "\n" not in text.strip() and len(text.split()) <= _MAX_VALUE and not name.endswith(".md")
    return "prose" if is_text and not is_one_value else "settings"


def instructions(state: State) -> Iterator[tuple[str, str]]:
    """The path and the text of each file that could tell the agent where to look."""
    for path, inode in state.items():
        is_wanted = role_of(path, "") != "records" and not address.bundle_of(path, state)
        if is_wanted and (text := text_of(inode, MAX_TEXT)):
            yield path, text


def mentions(text: str, name: str) -> bool:
    """As a whole: `notes` is not in `notes-2` or `notes.md`, but it is in `data/notes/`."""
    return name in text and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-]|\.\w)", text))


def _only_in(text: str, other: str) -> list[str]:
    known = {line.strip() for line in other.split("\n")}
    return [line for line in text.split("\n") if line.strip() not in known]
