"""A change as a unified diff for people, with its secrets masked."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.secrets import MASK, Secrets
from evoundo.model.state import Dataset, Excerpt, File, Folder, Image, Inode, Link, content_of, parents
from evoundo.model.text import plural
from evoundo.planner import inodes
from evoundo.planner.bundles import differences, vector_store_of
from evoundo.planner.moves import Moves, inside, moved, relocate
from evoundo.planner.tracking import Tracker
from evoundo.resources.table import DATASETS, FILES

_LARGEST = 4 << 20
_KEY_BLOCK = re.compile(r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(.*?)(?=-----END |\Z)", re.DOTALL)


def diff(change: Change, secrets: Secrets) -> str:
    """Moves, modes, links, empty folders, binary files and rows are shown too, so `patch` may not read all of it."""
    moves, pairs, bundles = _compared(change, secrets)
    lines = [secrets.mask(f"moved {old} -> {new}") for old, new in sorted(moves.items())]
    for origin, path in pairs:
        before, after = change.before.get(origin), change.after.get(path)
        if body := [*_mode(before, after), *_body(origin, path, before, after, secrets)]:
            head = f"--- a/{origin}" if before else "--- /dev/null", f"+++ b/{path}" if after else "+++ /dev/null"
            lines += [*map(secrets.mask, head), *body]
    return "".join(f"{line}\n" for line in (*lines, *bundles))


def git_diff(change: Change, secrets: Secrets) -> str:
    """With git's headers and the files' own line ends, so that `git apply` reads the part that is unmasked text."""
    _, pairs, bundles = _compared(change, secrets)
    lines = []
    for origin, path in pairs:
        before, after = change.before.get(origin), change.after.get(path)
        body = _body(origin, path, before, after, secrets, exact=True)
        if all(isinstance(side, File | Link | None) for side in (before, after)):
            head = _git_header(origin, path, before, after, body)
        else:  # git passes over these lines
            body = [*_mode(before, after), *body]
            head = [f"diff {_quoted(f'a/{origin}')} {_quoted(f'b/{path}')}"] if body or origin != path else []
        lines += [*map(secrets.mask, head), *body]
    return "".join(f"{line}\n" for line in (*lines, *bundles))


def _compared(change: Change, secrets: Secrets) -> tuple[Moves, list[tuple[str, str]], list[str]]:
    """The moves, the old and the new path of all that moved or changed, and a line for each installed package."""
    for state in (change.before, change.after):
        secrets.learn(state, change.paths)
    moves = Tracker(change).moves
    rest = Change(relocate(change.before, moves, change.after), change.after)
    origins = {moved(path, moves): path for path in inside(change.before, moves)}
    holders = {folder for path in (*rest.paths, *origins, *origins.values()) for folder in parents(path)}
    pairs, bundles, changed = [], Counter[str](), set(rest.paths)
    for path in sorted({*changed, *origins}):
        before, after = rest.before.get(path), rest.after.get(path)
        is_only_a_holder = path in holders and isinstance(before or after, Folder)
        has_rows = isinstance(before, Dataset) and isinstance(after, Dataset) and vector_store_of(path, rest.after)
        if not has_rows and (bundle := address.bundle_of(path, rest.before, rest.after)):
            bundles[bundle] += path in changed
        elif not is_only_a_holder or (before and after and path in changed):
            pairs.append((origins.get(path, path), path))
    lines = []
    for bundle, count in (+bundles).items():
        lines.append(f"{bundle}: {plural(count, 'path')} changed")
        lines += [secrets.mask(f"  {one.summary}") for one in differences(bundle, rest) if one.summary]
    return moves, pairs, lines


def _mode(before: Inode | None, after: Inode | None) -> list[str]:
    modes = [f"{inode.mode:o}" for inode in (before, after) if isinstance(inode, File | Folder | Dataset)]
    if len(set(modes)) == 2:
        return [f"mode {modes[0]} -> {modes[1]}"]
    return [f"mode {modes[0]}"] if isinstance(after, File) and not before and after.mode != 0o644 else []


def _git_header(origin: str, path: str, before: Inode | None, after: Inode | None, body: list[str]) -> list[str]:
    a, b = _quoted(f"a/{origin}"), _quoted(f"b/{path}")
    old, new = (
        one and (f"100{one.mode & 0o777:03o}" if isinstance(one, File) else "120000") for one in (before, after)
    )
    if old and new:
        head = [f"old mode {old}", f"new mode {new}"] * (old != new)
    else:
        head = [f"new file mode {new}" if new else f"deleted file mode {old}"]
    head += [f"rename from {_quoted(origin)}", f"rename to {_quoted(path)}"] * (origin != path)
    names = a if before else "/dev/null", b if after else "/dev/null"
    if body and body[0].startswith("@@"):
        head += [f"{sign} {name}" + "\t" * (" " in name) for sign, name in zip(("---", "+++"), names, strict=True)]
    elif body:
        head.append(f"Binary files {names[0]} and {names[1]} differ")
    return [f"diff --git {a} {b}", *head] if head else []


def _quoted(name: str) -> str:
    """As git writes a name that would not survive in a line."""
    unsafe = r'["\\\x00-\x1f\x7f-\x9f\udc80-\udcff]'
    escaped = re.sub(unsafe, lambda match: "".join(f"\\{byte:03o}" for byte in os.fsencode(match[0])), name)
    return name if escaped == name else f'"{escaped}"'


def _body(
    origin: str, path: str, before: Inode | None, after: Inode | None, secrets: Secrets, *, exact: bool = False
) -> list[str]:
    if type(before) is type(after) and _payload(before) == _payload(after):
        return []
    place = address.join(origin if secrets.holds_secrets(origin) else path)
    if isinstance(before, Image | Excerpt) and isinstance(after, Image | Excerpt) and before.kind == after.kind:
        return _rows(path, place, after.kind, before.content, after.content, secrets)
    old, new = _text(origin, before, secrets, exact), _text(path, after, secrets, exact)
    if old is not None and new is not None and (old != new or (exact and not (before and after))):
        return list(_hunks(old, new, place, secrets, exact))
    lines = [secrets.mask(sign + _summary(inode)) for sign, inode in (("-", before), ("+", after)) if inode]
    if exact and not (before and after) and isinstance(only := before or after, Image) and only.content.size < _LARGEST:
        one, other = (content_of(side) or Content(b"") for side in (before, after))
        lines += _rows(path, place, only.kind, one, other, secrets)
    return lines


def _rows(path: str, place: str, kind: str, before: Content, after: Content, secrets: Secrets) -> list[str]:
    rows = DATASETS[kind].merger.diff(path, before, after).splitlines()
    return [secrets.mask_at(place, row) for row in rows if not row.startswith(("--- ", "+++ "))]


def _text(path: str, inode: Inode | None, secrets: Secrets, exact: bool) -> str | None:
    if exact and isinstance(inode, Link):
        return inode.target
    text = inodes.text_of(inode, _LARGEST) if inode else ""
    if text and isinstance(inode, File) and (rest := secrets.private_rest(path)):
        found = FILES.merger.without_ignored(path, inode.content, rest)
        return found[0] if found else None
    has_mark = exact and text is not None and isinstance(inode, File) and inode.content.read().startswith(BOM_UTF8)
    return f"\ufeff{text}" if has_mark else text


def _payload(inode: Inode | None) -> object:
    return inode if isinstance(inode, Link) else content_of(inode)


def _summary(inode: Inode) -> str:
    return (
        f"(a file of {plural(inode.content.size, 'byte')})"
        if isinstance(inode, File)
        else f"({inodes.describe(inode)})"
    )


def _hunks(old: str, new: str, place: str, secrets: Secrets, exact: bool) -> Iterator[str]:
    """Lines are compared as they are and masked afterwards, so that a changed secret still shows as a change."""
    shown_old, shown_new = _lines(without_keys(old)), _lines(without_keys(new))
    for group in SequenceMatcher(None, _lines(old), _lines(new)).get_grouped_opcodes():
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@"
        for tag, old_start, old_end, new_start, new_end in group:
            signed = [(" " if tag == "equal" else "-", line) for line in shown_old[old_start:old_end]]
            signed += [("+", line) for line in shown_new[new_start:new_end] if tag != "equal"]
            for sign, line in signed:
                text = (whole := line.removesuffix("\n")).removeprefix("\ufeff").removesuffix("\r")
                masked = secrets.mask_at(place, text)
                yield sign + (whole if exact and masked == text else masked)
                if not line.endswith("\n"):
                    yield "\\ No newline at end of file"


def without_keys(text: str) -> str:
    """A hunk may show the middle of a private key, where no line says what it is."""
    return _KEY_BLOCK.sub(lambda match: match[1] + re.sub(r"[^\r\n]+", MASK, match[2]), text)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _span(start: int, end: int) -> str:
    return f"{start + 1}" if end - start == 1 else f"{start + (end > start)},{end - start}"
