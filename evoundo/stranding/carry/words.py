"""The words that an undo swaps in code, settings and prompts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from evoundo.model.content import Content
from evoundo.model.state import File, Inode
from evoundo.resources.files.merge.align import best_pairs, common, hunks
from evoundo.stranding.causes import Cause, mentions

Swap = tuple[str, str]  # what goes, and what returns in its place

_TOKEN = re.compile(r"\\[nrt]|\w+|\S")
_VALUE = re.compile(r"""["'`]([\w.:/@-]+)["'`]|[:=] *([\w.:/@-]+)\s*$""")
_LONGEST_LINE = 2000
_ALIKE = 0.4


def swaps(new: str, old: str) -> frozenset[Swap]:
    """Quotes of either kind count as one, and so do capitals: a constant is often named after its key."""
    one, other = (_TOKEN.findall(text.lower().replace("'", '"')) for text in (new, old))
    found: list[Swap] = []
    for tag, start, end, first, last in SequenceMatcher(None, one, other, autojunk=False).get_opcodes():
        if tag != "equal":
            found.append((" ".join(one[start:end]), " ".join(other[first:last])))
    return frozenset(found)


@dataclass(frozen=True, slots=True)
class SwappedLine:
    path: str
    number: int  # from 0, with the change
    new: str
    old: str
    swaps: frozenset[Swap]


class UndoneWords:
    def __init__(self, causes: Sequence[Cause]) -> None:
        self.causes = causes
        self._lines = [line for cause in causes for line in _swapped_lines(cause)]
        changed = (line for cause in causes for line in (*cause.going, *cause.returning))
        self._changed_text = re.sub(r"\\[nrt]", " ", "\n".join(changed))

    def lines_that_swap(self, new: str, old: str) -> list[SwappedLine]:
        wanted = swaps(new, old)
        if not wanted:  # they differ in capitals only
            return [line for line in self._lines if new in line.new and new not in line.old and old in line.old]
        return [line for line in self._lines if wanted <= line.swaps]

    def replacements(self, name: str) -> list[str]:
        """The words that return in place of one that the undo removes from a file altogether."""
        brought = set(self._bringing(name))
        return sorted(
            {
                word
                for line in self._lines
                if line.new in brought
                for word in _TOKEN.findall(line.old)
                if (name.lower(), word.lower()) in line.swaps and word.isupper() == name.isupper()
            }
        )

    def brings(self, name: str) -> bool:
        """Whether the change brought this name into a file that did not have it, other than as part of a path."""
        return bool(self._bringing(name))

    def _bringing(self, name: str) -> list[str]:
        """As a key, it may have been the name of a variable before."""
        word = rf"(?:(?<![\w/])|(?<=\\[nrt])){re.escape(name)}(?![\w/-]|\.\w)"
        as_key = rf"""(?:["'.]|\\[nrt]){word}|{word}["']?\s*:(?! *(?:str|string|int|number)\b)"""
        return [
            line
            for cause in self.causes
            for line in cause.going
            if name in line
            and any(re.search(one, line) and not re.search(one, cause.without) for one in (word, as_key))
        ]

    def values_swapped(self) -> set[Swap]:
        """Each whole text, or value of a setting, that is all that the undo swaps in a line."""
        pairs = ([set(_VALUE.findall(text)) for text in (line.new, line.old)] for line in self._lines)
        return {
            ("".join(*new - old), "".join(*old - new)) for new, old in pairs if len(new - old) == 1 == len(old - new)
        }

    def sets(self, name: str) -> bool:
        """Whether the change added a setting with this value, where the code then has a default."""
        return any(
            re.search(rf"""[:=]\s*["']?{re.escape(name)}["',\s]*$""", line)
            for cause in self.causes
            if cause.role == "settings"
            for line in cause.lines_that_bring(name)
            if not any(line == one.new for one in self._lines)
        )

    def spell_elsewhere(self, home: str, source: str) -> bool:
        """Whether the undo brings back a full path that ends in `home`, from another folder than that of `source`."""
        found = re.findall(
            rf"""(?:^|[:=(] *)["']?(~?/(?:[^\s"']*/)?){re.escape(home)}""", self._changed_text, re.MULTILINE
        )
        return any(folder + source not in self._changed_text for folder in found)

    def touches(self, name: str) -> bool:
        return mentions(self._changed_text, name)

    def rest(self, explained: frozenset[Swap], renames: Iterable[Swap]) -> dict[str, Inode | None]:
        """The changed files, with each line put back that differs by these swaps alone. Those that then do not differ
        are left out. In other lines, a name that the change brought gives way to the old one."""
        brought = [(new, old, set(self._bringing(new))) for new, old in renames if self.touches(new)]
        files: dict[str, Inode | None] = {}
        for cause in self.causes:
            lines = cause.with_change.split("\n")
            for new, old, bringing in brought:
                word = re.compile(rf"(?:\b|(?<=\\[nrt])){re.escape(new)}\b")
                lines = [old.join(word.split(line)) if line in bringing else line for line in lines]
            for line in self._lines:
                if line.path == cause.path and line.swaps <= explained:
                    lines[line.number] = line.old
            if (text := "\n".join(lines)).split() != cause.without.split():
                files[cause.path] = File(Content(text.encode(errors="replace")))
        return files


def _swapped_lines(cause: Cause) -> Iterator[SwappedLine]:
    new, old = cause.with_change.split("\n"), cause.without.split("\n")

    def likeness(one: int, other: int) -> float:
        if max(len(new[one]), len(old[other])) > _LONGEST_LINE:
            return 0
        ratio = SequenceMatcher(None, _TOKEN.findall(new[one]), _TOKEN.findall(old[other])).ratio()
        # A file of one word is a setting.
        return 1 if len(new) == len(old) <= 2 else ratio if ratio >= _ALIKE else 0

    for hunk in hunks(common(new, old), len(new), len(old)):
        for one, other in best_pairs(range(hunk.start, hunk.end), range(hunk.first, hunk.last), likeness):
            yield SwappedLine(cause.path, one, new[one], old[other], swaps(new[one], old[other]))
