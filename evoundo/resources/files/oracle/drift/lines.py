"""Drift in Markdown, prose and any other text, at and around the lines that the mutation changed."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from os.path import splitext

from rapidfuzz.distance import LCSseq, Levenshtein, Postfix, Prefix

from evoundo.model.draw import Draw
from evoundo.model.drift import Aim, Edit, Reach
from evoundo.model.suffixes import named
from evoundo.resources.files.formats.table import format_of
from evoundo.resources.files.oracle.drift.sides import Sides, is_closed
from evoundo.resources.files.oracle.text import unnumbered

_MAX_HUNKS = 40
_MAX_PAIRS = 1 << 28
_MARKER = re.compile(r"[ \t>]*(?:[-*+] (?:\[.\] )?|\d+[.)] )?")
_MEMORY = re.compile(r"(?:^|/)memories/(?:MEMORY|USER)\.md$")
_HEADING = re.compile(r"#{1,6} ")
_UNDERLINE = re.compile(r"[ \t|:]*[-=]{3}[-=|: \t]*")
# In code, only a comment is sure to be valid. These languages have no row among the formats.
_COMMENTS = {
    f".{suffix}": form
    for form, suffixes in {
        "# {}": "sh bash zsh fish ps1 rb pl r awk sed jq mk tf conf properties",
        "// {}": "js mjs cjs jsx ts mts cts tsx go rs c h cpp java kt cs swift",
        "-- {}": "sql lua",
        "/* {} */": "css",
        "<!-- {} -->": "xml html svg plist",
    }.items()
    for suffix in suffixes.split()
}


@dataclass(frozen=True, slots=True)
class _SplitText:
    lines: list[str]
    closed: bool  # the last line has its line end
    start: int  # the first line that may drift: below any front matter or `#!`

    @classmethod
    def of(cls, path: str, text: str) -> _SplitText:
        closed = is_closed(text)
        front_matter = format_of(path).oracle.front_matter
        head = front_matter and front_matter.match(text)
        start = head[0].rstrip().count("\n") + 1 if head else int(text.startswith(("#!", "<?xml")))
        return cls(text.split("\n")[: -1 if closed else None], closed, start)

    def spliced(self, start: int, end: int, *new: str) -> str:
        lines = [*self.lines[:start], *new, *self.lines[end:]]
        return "\n".join(lines) + "\n" * (self.closed and bool(lines))


class LineDrift:
    """An anchor is a line with words that stands once in each world, and that the mutation left where it was."""

    def __init__(self, sides: Sides) -> None:
        self.sides = sides
        self.before, self.after = (
            _SplitText.of(sides.path, sides.before.text),
            _SplitText.of(sides.path, sides.after.text),
        )
        guessed = _COMMENTS.get(splitext(named(sides.path))[1], "# {}" * sides.before.text.startswith("#!"))
        self.comment = format_of(sides.path).oracle.comment_line or guessed
        ids: dict[str, int] = {}
        self.old, self.new = (
            [
                ids.setdefault(line, len(ids))
                for line in unnumbered("\n".join(text.lines)).split("\n")[: len(text.lines)]
            ]
            for text in (self.before, self.after)
        )
        self.counts = Counter(self.old), Counter(self.new)
        self.anchors: list[tuple[int, int]] = []
        self.hunks: list[tuple[range, range]] = []
        old = new = 0
        # The longest common subsequence needs a bit of memory for each pair of lines. The edit distance does not.
        metric = LCSseq if len(self.old) * len(self.new) <= _MAX_PAIRS else Levenshtein
        for block in metric.editops(self.old, self.new).as_matching_blocks():
            if (old, new) != (block.a, block.b):
                self.hunks.append((range(old, block.a), range(new, block.b)))
            old, new = block.a + block.size, block.b + block.size
            self.anchors += filter(self._is_anchor, zip(range(block.a, old), range(block.b, new), strict=True))

    def aims(self) -> Iterator[Aim]:
        sides = self.before, self.after
        bodies = (
            [range(max(r.start, s.start), r.stop) for r, s in zip(hunk, sides, strict=True)] for hunk in self.hunks
        )
        for old, new in islice(filter(any, bodies), _MAX_HUNKS):
            worded = [line for line in old if self.before.lines[line].strip()]
            if worded:
                yield self._aim("other value", "own", self._other_words, worded)
                yield self._aim("absent", "own", self._replace, old, range(0), "is absent")
            if new:
                yield self._aim("already made", "own", self._replace, old, new, "has the new text already")
            following = bisect_left(self.anchors, (old.stop, 0))
            for index, behind in ((following - 1, True), (following, False)):
                for anchor in self.anchors[index : index + 1] if index >= 0 else ():
                    yield self._aim("next line", "near", self._add_beside, anchor, behind)
                    yield self._aim("line edited", "near", self._edit, anchor)
            if len(old) == len(new) == 1 and not self.comment:
                yield Aim("same line", self.sides.path, partial(self._edit_around, old[0], new[0]), plans_only=True)
        yield self._aim("first line", "near", self._prepend)
        yield self._aim("last line", "near", self.append)
        if self.anchors:
            yield self._aim("distant line", "far", self._distant)

    def append(self, draw: Draw) -> Edit | None:
        tail = self.after.lines[self.anchors[-1][1] + 1 if self.anchors else self.after.start :]
        # Under a heading that the mutation made, a plain line would be inside what it created.
        headings = sorted((match[0] for line in tail if (match := _HEADING.match(line))), key=len)
        model = headings[0] if headings else next((line for line in reversed(self.after.lines) if line.strip()), "")
        line = self._line_like(model, draw, heading=bool(headings))
        return self._add(len(self.before.lines), len(self.after.lines), line, "at its end")

    def _aim(self, kind: str, reach: Reach, make: Callable[..., Edit | None], *args: object) -> Aim:
        return Aim(kind, self.sides.path, partial(make, *args), reach)

    def _is_anchor(self, pair: tuple[int, int]) -> bool:
        old, new = pair
        return (
            self.counts[0][self.old[old]] == self.counts[1][self.new[new]] == 1
            and old >= self.before.start
            and new >= self.after.start
            and any(map(str.isalnum, self.before.lines[old]))
            and not self.before.lines[old].endswith("\\")
            and not any(map(_UNDERLINE.fullmatch, self.before.lines[old + 1 : old + 2]))
        )

    @property
    def _has_entries(self) -> bool:
        """Whether it was a memory with `§` between its entries. One with a single line shows that only by its name."""
        lines = self.before.lines
        return "§" in lines or (len(lines) == 1 and bool(lines[0].strip() and _MEMORY.search(self.sides.path)))

    def _line_like(self, model: str, draw: Draw, *, heading: bool) -> str:
        if self.comment:
            return self.comment.format(draw.sentence())
        if heading and (match := _HEADING.match(model)):
            return match[0] + draw.word().capitalize()
        if model.startswith("|"):
            return "|" + f" {draw.word()} |" * max(model.count("|") - 1, 1)
        if named(self.sides.path).endswith(".csv"):
            return ",".join([draw.word()] * (model.count(",") + 1))
        return f"{_MARKER.findall(model)[0]}{draw.sentence()}"

    def _with_word(self, line: str, word: str) -> str:
        body = line.rstrip(" \t\r|")
        return f"{body} {(self.comment or '{}').format(word)}{line[len(body) :]}"

    def _add(self, old: int, new: int, line: str, where: str) -> Edit | None:
        if not self.sides.after.text.strip() and self._has_entries:
            front, behind = (
                self.before.spliced(0, 0, line, "§"),
                self.before.spliced(len(self.old), len(self.old), "§", line),
            )
            words = f"{self.sides.address()} has one more entry"
            return self.sides.both(
                words, behind, self.after.spliced(len(self.new), len(self.new), line), lambda: [front]
            )
        return self.sides.both(
            f"{self.sides.address()} has one more line, {where}",
            self.before.spliced(old, old, line),
            self.after.spliced(new, new, line),
            partial(self._placements, new, [line]),
        )

    def orders(self, mutated: str) -> Iterator[str]:
        """The right results for an edit that made this text of the mutated one, if it only put in whole lines."""
        old, new = self.after.lines, _SplitText.of(self.sides.path, mutated).lines
        added = len(new) - len(old)
        # A block that starts or ends with a line like its neighbour can be said to stand at several places.
        for at in range(len(old) - Postfix.similarity(old, new), Prefix.similarity(old, new) + 1) if added > 0 else ():
            yield from self._placements(at, new[at : at + added])

    def _placements(self, new: int, lines: list[str]) -> Iterator[str]:
        for gap in self._gaps_for(new):
            yield self.before.spliced(gap, gap, *lines)

    def _gaps_for(self, new: int) -> Iterator[int]:
        """An added line rightly stands on either side of what comes back, or wherever it keeps a neighbour."""
        top = self.before.start  # front matter that comes back must stay in front
        for old, other in self.hunks:
            if other.start <= new <= other.stop:
                # Which old line a rewritten one stands for is anyone's guess. Deleted text comes back in one piece.
                worded = [] if other else [line for line in old if self.before.lines[line].strip()]
                inside = range(worded[0] + 1, worded[-1] + 1) if worded else range(0)
                yield from (gap for gap in range(old.start, old.stop + 1) if gap not in inside or gap == top)
        first = max((old + 1 for old, other in self.anchors if other < new), default=0)
        last = min((old for old, other in self.anchors if other >= new), default=len(self.old))
        edge = -1
        neighbours, padded = [edge, *self.new, edge][new : new + 2], [edge, *self.old, edge]
        for gap in range(len(self.old) + 1):
            pairs = list(zip(neighbours, padded[gap : gap + 2], strict=True))
            kept = [line for line, found in pairs if line == found]
            # A separator that many entries share can part a rewritten neighbour from its old version.
            rewritten = any(edge not in (a, b) and not (self.counts[0][a] or self.counts[1][b]) for a, b in pairs)
            # Beyond the two nearest anchors, it has followed a line that the mutation moved.
            if ((kept or rewritten) and first <= gap <= last) or any(self.counts[0][line] == 1 for line in kept):
                yield gap

    def _prepend(self, draw: Draw) -> Edit | None:
        model = "".join(self.after.lines[self.after.start :][:1])
        if (self.before.start > 0) != (self.after.start > 0):
            return None
        return self._add(self.before.start, self.after.start, self._line_like(model, draw, heading=False), "at its top")

    def _add_beside(self, anchor: tuple[int, int], behind: bool, draw: Draw) -> Edit | None:
        old, new = anchor
        line = self._line_like(self.before.lines[old], draw, heading=not behind)
        return self._add(old + behind, new + behind, line, f"{'below' if behind else 'above'} line {old + 1}")

    def _edit(self, anchor: tuple[int, int], draw: Draw) -> Edit | None:
        (old, new), word = anchor, draw.word()
        return self.sides.both(
            f"line {old + 1} of {self.sides.address()} has one more word",
            self.before.spliced(old, old + 1, self._with_word(self.before.lines[old], word)),
            self.after.spliced(new, new + 1, self._with_word(self.after.lines[new], word)),
        )

    def _distant(self, draw: Draw) -> Edit | None:
        anchor, choice = draw.pick(self.anchors), draw.number(0, 2)
        return self._add_beside(anchor, bool(choice), draw) if choice < 2 else self._edit(anchor, draw)

    def _edit_around(self, old: int, new: int, draw: Draw) -> Edit | None:
        """Adds a word to a changed line, at least three words away from the change."""
        one, other = self.before.lines[old], self.after.lines[new]
        if len(one[len(one) - Postfix.similarity(one, other) :].split()) > 4:
            return self._edit((old, new), draw)
        if len(words := list(re.finditer(r"\w+ ", one[: Prefix.similarity(one, other)]))) < 5:
            return None
        at, word = words[0].end(), draw.word()
        return self.sides.both(
            f"line {old + 1} of {self.sides.address()} has one more word",
            self.before.spliced(old, old + 1, f"{one[:at]}{word} {one[at:]}"),
            self.after.spliced(new, new + 1, f"{other[:at]}{word} {other[at:]}"),
        )

    def _other_words(self, lines: list[int], draw: Draw) -> Edit | None:
        old = draw.pick(lines)
        text = self.before.spliced(old, old + 1, self._with_word(self.before.lines[old], draw.word()))
        return self.sides.own(f"line {old + 1} of {self.sides.address()} has other words", text)

    def _replace(self, old: range, new: range, words: str, draw: Draw) -> Edit | None:
        text = self.before.spliced(old.start, old.stop, *self.after.lines[new.start : new.stop])
        return self.sides.own(f"line {old.start + 1} of {self.sides.address()} {words}", text)
