"""A text file in conflict, as an editor or a model gets it: all is merged but the places that are still open."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from posixpath import basename
from typing import Literal

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.content import Content
from evoundo.model.errors import InputError
from evoundo.model.secrets import MASK, Secrets
from evoundo.model.state import File, Inode, State
from evoundo.model.suffixes import named
from evoundo.model.text import plural, shorten
from evoundo.planner.display import without_keys
from evoundo.resources.files.formats.encoding import decode, printable
from evoundo.resources.files.formats.syntax import MAX_SIZE, syntax_error
from evoundo.resources.files.merge.align import Hunk, common, hunks
from evoundo.resources.files.merge.saving import saved

Side = Literal["keep", "restore"]

_START, _MIDDLE, _END = "<<<<<<< keep: as it is now\n", "=======\n", ">>>>>>> restore: as it was before the change\n"
_MARKER = re.compile(r"(?m)^[ \t]*([<>|=])\1{6}(?= |$)")
_CONTEXT, _LONGEST_VALUE, _LONGEST_REQUEST = 3, 2000, 24_000  # lines, and characters


class ConflictFile:
    """Its texts are exact, secrets included. `shown_places`, `diff`, `request` and the errors are masked."""

    def __init__(
        self, path: str, versions: Sequence[Inode | None], places: Sequence[Obstacle], secrets: Secrets
    ) -> None:
        """`versions` are the file now, after the change, with all open places kept, and with all restored."""
        self.path, self.name, self.places, self._secrets = path, basename(named(path)), places, secrets
        self.now, self.shown_places = versions[0], secrets.masked(tuple(places))
        # The answer that leaves no file, if one does.
        self.removed_by: Side | None = "restore" if not versions[3] else "keep" if not versions[2] else None
        files = [one for one in versions if isinstance(one, File) and one.content.size <= MAX_SIZE]
        is_text = files and len(files) == len(versions) - versions.count(None)
        data = [one.content.read() if isinstance(one, File) else b"" for one in versions] if is_text else None
        if not (data and (documents := decode(*data))):
            raise InputError(f"{address.join(path)} is no text file, so it cannot be edited.")
        self.origin, self._was, self._forms = data[0], data[2] or data[3], documents[2:]
        self._after, self._kept, self._restored = (_lines(one.text) for one in documents[1:])
        self._parts = _joined(
            hunks(common(self._kept, self._restored), len(self._kept), len(self._restored)), self._kept
        )

    def marked(self) -> bytes:
        """Any editor can read it: it is UTF-8 with line feeds, whatever the file is."""
        return _utf8(self._filled([_START + keep + _MIDDLE + restore + _END for keep, restore in self._choices()]))

    def sides(self) -> dict[str, bytes]:
        """For a merge tool, by git's names."""
        sides = {"LOCAL": self._kept, "REMOTE": self._restored, "BASE": self._after}
        return {name: _utf8("".join(lines)) for name, lines in sides.items()}

    def encoded(self, edited: bytes) -> bytes:
        """What an editor left, in the file's own encoding and line ends. InputError if it does not fit them."""
        text, (kept, restored) = _text(edited), self._forms
        if _lines(text)[-1:] == self._restored[-1:] != self._kept[-1:]:
            kept = replace(kept, terminated=restored.terminated)
        try:
            return b"" if self.removed_by and not text.strip() else saved(text, restored, restored, kept)
        except UnicodeEncodeError as error:
            raise InputError(f"The file's encoding has no {error.object[error.start]!r}.") from None

    def checked(self, edited: bytes) -> bytes:
        """The same, with InputError also for markers and for a fault of syntax. The checks run with the whole undo."""
        own = self._filled([keep + restore for keep, restore in self._choices()])  # a page on git has markers too
        if Counter(_MARKER.findall(_text(edited))) - Counter(_MARKER.findall(own)):
            raise InputError("Conflict markers are still in it.")
        if not _text(edited).strip() and all("".join(side).strip() for side in (self._kept, self._restored)):
            raise InputError("It is empty.")  # to git, that means to give up
        data = self.encoded(edited)
        is_judged = (data or not self.removed_by) and not syntax_error(self.path, self._was)
        if is_judged and (fault := syntax_error(self.path, data, was=self._was)):
            raise InputError(f"It does not parse ({self._secrets.mask(fault)}).")
        return data

    def diff(self, data: bytes) -> str:
        """From the file as it is now, masked."""
        sides = (State().edit({self.path: one}) for one in (self.now, holding(self.now, data)))
        return planner.diff(Change(*sides), self._secrets)

    def later_lines(self) -> bytes | None:
        """Of a file that the change created, the lines that were added since. None unless they can stand alone."""
        found = hunks(common(self._after, self._kept), len(self._after), len(self._kept))
        text = "".join(line for one in found for line in self._kept[one.first : one.last])
        with suppress(InputError):
            if self.removed_by == "restore" and text.strip() and all(one.start == one.end for one in found):
                return self.checked(_utf8(text))
        return None

    def request(self) -> str:
        """What a model is told. It is empty if there is nothing to merge, too much, or only what must stay private."""
        is_private = self._secrets.holds_secrets(self.path) or self._secrets.private_rest(self.path)
        if is_private or not (self._parts and self._kept and self._restored):
            return ""
        kept, restored = self._masked(self._kept), self._masked(self._restored)
        text = f"The file is {self._secrets.mask(self.path)}.\n"
        for place in self.shown_places:
            text += f"\n{place.address} {place.reason}.\n"
            if all(len(value or "") <= _LONGEST_VALUE for value in (place.before, place.after)):
                text += f"Before the change: {place.before or '(nothing)'}\nAfter it: {place.after or '(nothing)'}\n"
        for number, (start, end, first, last) in enumerate(self._parts, 1):
            above, below = kept[max(start - _CONTEXT, 0) : start], kept[end : end + _CONTEXT]
            blocks = {"above": above, "KEEP": kept[start:end], "RESTORE": restored[first:last], "below": below}
            text += "".join(f"\n--- part {number}, {name}\n{''.join(lines)}" for name, lines in blocks.items())
        return printable(text) if len(text) <= _LONGEST_REQUEST else ""

    def with_parts(self, answers: Sequence[str]) -> bytes:
        """The file with a model's text for each part. A masked line that it has copied gets its secret back."""
        if len(answers) != len(self._parts):
            raise InputError(f"The file has {plural(len(self._parts), 'part')}, and the answer has {len(answers)}.")
        kept, restored, texts = self._masked(self._kept), self._masked(self._restored), []
        for (start, end, first, last), answer in zip(self._parts, answers, strict=True):
            shown, exact = kept[start:end] + restored[first:last], self._kept[start:end] + self._restored[first:last]
            lines = _lines(answer + "\n" * bool(answer and not answer.endswith("\n")))
            for number, line in enumerate(lines):
                meant = {real for masked, real in zip(shown, exact, strict=True) if masked == line}
                if MASK in line and len(meant) != 1:
                    raise InputError(f"This line has a masked value that cannot be put back: {shorten(line.strip())}")
                lines[number] = meant.pop() if meant else line
            texts.append("".join(lines))
        return self.checked(_utf8(self._filled(texts)))

    def _choices(self) -> list[tuple[str, str]]:
        return [("".join(self._kept[a:b]), "".join(self._restored[c:d])) for a, b, c, d in self._parts]

    def _filled(self, texts: Sequence[str]) -> str:
        lines = list(self._kept)
        for part, text in zip(reversed(self._parts), reversed(texts), strict=True):
            lines[part.start : part.end] = [text]
        return "".join(lines)

    def _masked(self, lines: Sequence[str]) -> list[str]:
        place = address.join(self.path)
        return [self._secrets.mask_at(place, line[:-1]) + "\n" for line in _lines(without_keys("".join(lines)))]


def holding(now: Inode | None, data: bytes | None) -> Inode | None:
    """The inode with this content in place of its own, if one is given. No content may stand for no file."""
    if data is None or not (now or data):
        return now
    return replace(now, content=Content(data)) if isinstance(now, File) else File(Content(data), 0o644)


def has_markers(data: bytes) -> bool:
    """Whether it is a file that was opened for a person, and is not finished."""
    documents = decode(data)
    return bool(documents) and not {_START, _END}.isdisjoint(_lines(_text(data)))


def recoded(change: Change, used: Iterable[str]) -> Iterator[str]:
    """No diff shows that a person's file was saved in another encoding than the one that it replaces."""
    for path in used:
        old, new = decode(change.before.read(path) or b"", change.after.read(path) or b"") or (None, None)
        if old and new and old.text and new.text:
            forms = [(one.bom, one.encoding or "utf-8") for one in (old, new)]
            if forms[0] != forms[1] and not (old.encoding == "cp1252" and new.encoding is None):
                yield f"Your file has another encoding than {address.join(path)} had, and is used as it is."


def _joined(parts: Sequence[Hunk], kept: Sequence[str]) -> list[Hunk]:
    """Two sides that share only a blank line have nothing in common."""
    joined: list[Hunk] = []
    for part in parts:
        if joined and not "".join(kept[joined[-1].end : part.start]).strip():
            part = joined.pop()._replace(end=part.end, last=part.last)
        joined.append(part)
    return joined


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n", text.replace("\r\n", "\n"))


def _text(edited: bytes) -> str:
    if not (documents := decode(edited)):
        raise InputError("It is no text.")
    return documents[0].text.replace("\r\n", "\n")


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
