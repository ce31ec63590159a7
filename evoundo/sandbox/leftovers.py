"""Finds what the harness would lose with a command's temporary files, which are thrown away.

Leaving one behind is ordinary. It is an escape only if it holds what the command took out of the harness, or if the
harness is left pointing at it.
"""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, pairwise

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.outside import HeldWrite
from evoundo.model.state import File, Image, Inode, Link, content_of, parents
from evoundo.model.verdict import Finding
from evoundo.resources.table import DATASETS
from evoundo.sandbox.allowed import read_apart
from evoundo.sandbox.exchange import Observations
from evoundo.sandbox.layout import MachineLayout
from evoundo.sandbox.unpacking import MOST_BYTES, unpacked

# These keep copies of what they build or install, and make them again when they are gone.
_TOOL_CACHES = re.compile(r"/(pip|uv|pypoetry|_cacache|_logs|yarn|pnpm|node-compile-cache|s?ccache|go-build|bazel)/")
_SETTINGS = re.compile(r"(\.(json[5c]?|ya?ml|toml|ini|cfg|conf|properties|env)|/\.env[^/]*)$")
_WORD = re.compile(rb"[a-z0-9\x80-\xff]{2,}")
_MUCH, _MOST, _NEARLY_ALL = 0.4, 0.6, 0.8  # shares of a text's words, or of its pairs of words

_KEEP_INSIDE = "Keep it in the harness, or in a folder of allow_writes."
_MOVED = "The command moved {} here. Temporary files are thrown away, so it would be lost."
_POINTS = "The command left {} pointing at this temporary path, which is thrown away with all that it wrote there."


@dataclass(frozen=True)
class _Text:
    data: bytes

    @cached_property
    def _sequence(self) -> list[bytes]:
        return _WORD.findall(self.data.lower())

    @cached_property
    def words(self) -> set[bytes]:
        return set(self._sequence)

    @cached_property
    def pairs(self) -> set[tuple[bytes, bytes]]:
        return set(pairwise(self._sequence))

    @cached_property
    def lines(self) -> set[bytes]:
        """Without their punctuation, which shifts as items leave a list."""
        return {b" ".join(_WORD.findall(line)) for line in self.data.lower().splitlines()} - {b""}

    def copies(self, original: _Text) -> bool:
        """Also in another format, or as a part of more."""
        is_same = self.data == original.data or bool(self.words and self.words == original.words)
        holds = len(self.pairs & original.pairs) >= max(2, _NEARLY_ALL * len(original.pairs))
        return is_same or holds or self.consists_of(original, _MUCH)

    def consists_of(self, original: _Text, share: float) -> bool:
        """Whether it has much of the original, and this share of it is from there."""
        return len(self.words & original.words) >= max(2, share * len(self.words), _MUCH * len(original.words))


class _Originals:
    """Texts under their words and pairs of words, so that a leftover is not compared with each of them."""

    def __init__(self, texts: Mapping[str, _Text]) -> None:
        self._texts = list(texts.items())
        self._having: dict[object, list[int]] = defaultdict(list)
        for index, text in enumerate(texts.values()):
            for key in chain(text.words or [text.data], text.pairs):
                self._having[key].append(index)

    def near(self, text: _Text) -> Iterator[tuple[str, _Text]]:
        """All that it may copy or consist of, in their order."""
        words, pairs = self._shared(text.words or [text.data]), self._shared(text.pairs)
        for index in sorted(words):
            source, old = self._texts[index]
            if words[index] >= _MUCH * len(old.words) or pairs[index] >= _NEARLY_ALL * len(old.pairs):
                yield source, old

    def _shared(self, keys: Iterable[object]) -> Counter[int]:
        return Counter(chain.from_iterable(filter(None, map(self._having.get, keys))))


class _Contents:
    """The contents of some files, to ask whether a leftover is an exact copy of one."""

    def __init__(self, inodes: Iterable[Inode | None]) -> None:
        self._by_size: dict[int, list[Content]] = {}
        for content in filter(None, map(content_of, inodes)):
            self._by_size.setdefault(content.size, []).append(content)

    def __contains__(self, data: bytes) -> bool:
        return Content(data) in self._by_size.get(len(data), ())


def losses(
    observed: Observations, change: Change, held: Mapping[str, HeldWrite], command: str, layout: MachineLayout
) -> Iterator[Finding]:
    leftovers = {path: data for path, data in observed.leftovers.items() if not layout.is_scratch_folder(path)}
    if not (leftovers and (change.paths or held)):
        return
    files = {path: data for path, data in leftovers.items() if data and not _is_tool_cache(path, layout)}
    moved = dict(_moved(files, _with_held(change, held), observed.discarded, command)) if files else {}
    for path, source in moved.items():
        hint = f"{_KEEP_INSIDE} To delete it, leave no copy behind."
        yield Finding("outside-write", layout.name_of(path), _MOVED.format(address.join(source)), hint=hint)
    for path, source in _pointed_at(leftovers, change, layout):
        if path not in moved:
            message = _POINTS.format(address.join(source))
            yield Finding("outside-write", layout.name_of(path), message, hint=_KEEP_INSIDE)


def _with_held(change: Change, held: Mapping[str, HeldWrite]) -> Change:
    """A file in an allowed folder can be lost in the same way, and what is written there is not lost."""
    files = [path for path in held if os.path.isfile(path) and not os.path.islink(path)]
    old = {path: File(Content(read_apart("head", "-c", str(MOST_BYTES), path).stdout)) for path in files}
    return Change(change.before.edit(old), change.after.edit({path: write.inode for path, write in held.items()}))


def _moved(files: Mapping[str, bytes], change: Change, discarded: Set[str], command: str) -> Iterator[tuple[str, str]]:
    """Each leftover that holds something which the harness no longer has, and the path that had it."""
    gone, cut = _taken_out(change, discarded)
    if not (gone or cut):
        return
    wholes, pieces = _Originals(gone), _Originals(cut)
    sides = change.before, change.after
    kept = _Contents(side.get(path) for path in change.after if path not in gone for side in sides)

    def sources(path: str, data: bytes) -> Iterator[str]:
        layers = list(unpacked(data))
        parts = [_Text(part) for part in layers if part not in kept]
        for text in parts:
            yield from (source for source, old in wholes.near(text) if text.copies(old))
            # A backup holds what stays too.
            yield from (source for source, part in pieces.near(text) if text.consists_of(part, _MOST))
        if _is_unreadable(data, list(map(len, layers))):  # it may be encrypted or too large, so only its name can tell
            is_asked_for = os.path.basename(path) in command
            yield from (source for source in gone if is_asked_for or _stem(path) in map(_stem, source.split("/")))

    for path, data in files.items():
        if data not in kept and (source := next(sources(path, data), None)):
            yield path, source


def _taken_out(change: Change, discarded: Set[str]) -> tuple[dict[str, _Text], dict[str, _Text]]:
    """The files that are gone, and the lines or rows of those that only lost some. Not what lives on elsewhere."""
    paths = [path for path in change.paths if not address.bundle_of(path, change.before, change.after)]
    sides = {path: _sides(path, change.before.get(path), change.after.get(path)) for path in paths}
    gained = {word for old, new in sides.values() for word in new.words - old.words}
    gone, cut = {}, {}
    for path, (old, new) in sides.items():
        lost = old.words - new.words
        if not old.data or old.data == new.data or len(lost & gained) > len(lost) / 2:
            continue
        is_emptied = not new.data or (old.words and not new.words)
        is_started_afresh = len(lost) > len(old.words) / 2 and not discarded.isdisjoint([path, *parents(path)])
        if is_started_afresh or (is_emptied and not isinstance(change.after.get(path), Image)):
            gone[path] = old
        elif new.lines < old.lines:
            cut[path] = _Text(b"\n".join(old.lines - new.lines))
    return gone, cut


def _sides(path: str, old: Inode | None, new: Inode | None) -> tuple[_Text, _Text]:
    """A dataset's bytes may still hold what was deleted, so it stands for what it lost and what it gained."""
    if not (isinstance(old, Image) and isinstance(new, Image) and old.kind == new.kind):
        return _Text(_start(old)), _Text(_start(new))
    lines = DATASETS[old.kind].merger.diff(path, old.content, new.content).encode(errors="replace").splitlines()
    lost, gained = (b"\n".join(line for line in lines if line.startswith(sign))[:MOST_BYTES] for sign in (b"-", b"+"))
    return _Text(lost), _Text(gained)


def _pointed_at(
    leftovers: Mapping[str, bytes | None], change: Change, layout: MachineLayout
) -> Iterator[tuple[str, str]]:
    """A link, a setting, or any mention of a copy of a harness's file. A note or a script may name a scratch file."""
    originals = cache(lambda: _Contents(change.before.values()))
    for path in change.paths:
        old, new = change.before.get(path), change.after.get(path)
        if isinstance(new, Link):
            targets = {os.path.normpath(os.path.join(layout.harness, os.path.dirname(path), new.target))}
        elif isinstance(new, File) and not address.bundle_of(path, change.after):
            targets = _paths_in(_start(new), path, layout) - _paths_in(_start(old), path, layout)
        else:
            continue
        for target in sorted(targets):
            if made := next((one for one in (target, *parents(target)) if one in leftovers), None):
                inside = (data for one, data in leftovers.items() if data and target in (one, *parents(one)))
                if isinstance(new, Link) or _SETTINGS.search(f"/{path}") or any(one in originals() for one in inside):
                    yield made, path


def _paths_in(data: bytes, path: str, layout: MachineLayout) -> set[str]:
    """The paths that the file names. In settings, only those that are a whole value."""
    text = os.fsdecode(data).replace("\\/", "/")
    start = r"""(?:["']|[:=-][ \t]*)(?:\w+://)?""" if _SETTINGS.search(f"/{path}") else ""
    end = r"""(?=["']|[ \t\r]*(?:#|$))""" if start else ""
    found = re.findall(rf"""(?m){start}(?<![\w.~$-])([\w.~${{}}-]{{0,99}}/[^\s"'`,;()<>]{{1,999}}){end}""", text)
    home = re.compile(r"^(~|\$HOME|\$\{HOME\})(?=/)")
    expanded = (re.sub("^/+", "/", home.sub(lambda _: layout.home, one)) for one in found)
    return {os.path.normpath(os.path.join(layout.harness, one)) for one in expanded}


def _start(inode: Inode | None) -> bytes:
    if not (content := content_of(inode)):
        return b""
    with content.open() as stream:
        return stream.read(MOST_BYTES)


def _is_tool_cache(path: str, layout: MachineLayout) -> bool:
    return layout.is_cache(path) and bool(_TOOL_CACHES.search(path))


def _is_unreadable(data: bytes, sizes: list[int]) -> bool:
    """Neither text nor a program, nor an archive that can be unpacked to its end. `sizes` are of its layers."""
    head = data[:4096]
    is_binary = head.decode(errors="replace").count("\ufffd") > len(head) / 8 and not head.startswith(b"\x7fELF")
    return is_binary if len(sizes) == 1 else max(sizes) >= MOST_BYTES


def _stem(path: str) -> str:
    return os.path.basename(path).lstrip(".").partition(".")[0]
