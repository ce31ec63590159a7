"""A change as a unified diff for people, with its secrets masked."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.secrets import MASK, Secrets
from evoundo.model.state import Dataset, Excerpt, File, Folder, Image, Inode, Link, content_of, parents
from evoundo.model.text import plural
from evoundo.planner import inodes
from evoundo.planner.moves import inverse, moved, relocate
from evoundo.planner.tracking import Tracker
from evoundo.resources.table import DATASETS, FILES

_LARGEST = 4 << 20
_KEY_BLOCK = re.compile(r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(.*?)(?=-----END |\Z)", re.DOTALL)


def diff(change: Change, secrets: Secrets) -> str:
    """Moves, modes, links, empty folders, binary files and rows are shown too, so `patch` may not read all of it."""
    for state in (change.before, change.after):
        secrets.learn(state, change.paths)
    moves = Tracker(change).moves
    lines = [secrets.mask(f"moved {old} -> {new}") for old, new in sorted(moves.items())]
    rest = Change(relocate(change.before, moves, change.after), change.after)
    holders = {folder for path in (*rest.paths, *moves) for folder in parents(path)}
    back = inverse(moves)
    bundles: dict[str, int] = {}
    for path in rest.paths:
        before, after = rest.before.get(path), rest.after.get(path)
        if bundle := address.bundle_of(path, rest.before, rest.after):
            bundles[bundle] = bundles.get(bundle, 0) + 1
        elif (before and after) or path not in holders or not isinstance(before or after, Folder):
            lines += _path_diff(moved(path, back), path, before, after, secrets)
    lines += [f"{bundle}: {plural(count, 'path')} changed" for bundle, count in bundles.items()]
    return "".join(f"{line}\n" for line in lines)


def _path_diff(origin: str, path: str, before: Inode | None, after: Inode | None, secrets: Secrets) -> list[str]:
    head = [f"--- a/{origin}" if before else "--- /dev/null", f"+++ b/{path}" if after else "+++ /dev/null"]
    place = address.join(origin if secrets.holds_secrets(origin) else path)
    old, new = _text(origin, before, secrets), _text(path, after, secrets)
    modes = [f"{inode.mode:o}" for inode in (before, after) if isinstance(inode, File | Folder | Dataset)]
    body = []
    if len(set(modes)) == 2:
        body.append(f"mode {modes[0]} -> {modes[1]}")
    elif isinstance(after, File) and not before and after.mode != 0o644:
        body.append(f"mode {modes[0]}")
    if isinstance(before, Image | Excerpt) and isinstance(after, Image | Excerpt) and before.kind == after.kind:
        rows = DATASETS[after.kind].merger.diff(path, before.content, after.content).splitlines()
        body += [secrets.mask_at(place, row) for row in rows if not row.startswith(("--- ", "+++ "))]
    elif old is not None and new is not None and old != new:
        body += _hunks(old, new, place, secrets)
    elif type(before) is not type(after) or _payload(before) != _payload(after):
        body += [secrets.mask(sign + _summary(inode)) for sign, inode in (("-", before), ("+", after)) if inode]
    return [*map(secrets.mask, head), *body] if body else []


def _text(path: str, inode: Inode | None, secrets: Secrets) -> str | None:
    text = inodes.text_of(inode, _LARGEST) if inode else ""
    if text and isinstance(inode, File) and (rest := secrets.private_rest(path)):
        found = FILES.merger.without_ignored(path, inode.content, rest)
        return found[0] if found else None
    return text


def _payload(inode: Inode | None) -> object:
    return inode if isinstance(inode, Link) else content_of(inode)


def _summary(inode: Inode) -> str:
    return (
        f"(a file of {plural(inode.content.size, 'byte')})"
        if isinstance(inode, File)
        else f"({inodes.describe(inode)})"
    )


def _hunks(old: str, new: str, place: str, secrets: Secrets) -> Iterator[str]:
    """Lines are compared as they are and masked afterwards, so that a changed secret still shows as a change."""
    shown_old, shown_new = _lines(_without_keys(old)), _lines(_without_keys(new))
    for group in SequenceMatcher(None, _lines(old), _lines(new)).get_grouped_opcodes():
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@"
        for tag, old_start, old_end, new_start, new_end in group:
            signed = [(" " if tag == "equal" else "-", line) for line in shown_old[old_start:old_end]]
            signed += [("+", line) for line in shown_new[new_start:new_end] if tag != "equal"]
            for sign, line in signed:
                yield sign + secrets.mask_at(place, line.removesuffix("\n").removesuffix("\r"))
                if not line.endswith("\n"):
                    yield "\\ No newline at end of file"


def _without_keys(text: str) -> str:
    """A hunk may show the middle of a private key, where no line says what it is."""
    return _KEY_BLOCK.sub(lambda match: match[1] + re.sub(r"[^\r\n]+", MASK, match[2]), text)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _span(start: int, end: int) -> str:
    return f"{start + 1}" if end - start == 1 else f"{start + (end > start)},{end - start}"
