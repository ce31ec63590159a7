"""Applies a unified diff, from git or from `diff -u`, to a state. A hunk may have shifted, but must match exactly."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evoundo.model import address
from evoundo.model.change import Obstacle
from evoundo.model.errors import Conflict, InputError
from evoundo.model.state import File, Inode, Link, State, file_of, parents
from evoundo.planner.hunks import patched
from evoundo.planner.moves import obstruction, with_folders
from evoundo.planner.steps import without_empty

if TYPE_CHECKING:
    from unidiff.patch import PatchedFile

_HINT = "Make it with `git diff` or `diff -u`, or give the new contents with `after`."
_GIT_FIELD = re.compile(r"^(rename from|rename to|copy from|copy to|new mode|new file mode) (.+)$", re.MULTILINE)
_LINK, _SUBMODULE = "120000", "160000"


@dataclass(frozen=True, slots=True)
class _Header:
    source: str | None
    target: str | None
    mode: str | None
    is_copy: bool


def apply_patch(state: State, patch: str) -> State:
    """InputError if the text is no diff or names a path outside the harness; Conflict if it does not apply."""
    files = [(_header(file, state), file) for file in _parse(patch)]
    original = state
    # git describes renames and copies against the tree as it was before the whole patch, so two files may swap.
    leaving = {h.source for h, _ in files if h.source and h.source != h.target and not h.is_copy}
    emptied = {folder for path in leaving if path in original for folder in parents(path)}
    state = without_empty(state.edit(dict.fromkeys(leaving)), emptied)
    for header, file in files:
        path = header.source or header.target or ""
        old = (state if header.source == header.target else original).get(path) if header.source else None
        if header.source and not isinstance(old, File | Link):
            raise _conflict(path, "is not a file that the patch can change" if old else "does not exist")
        data = patched(path, _bytes(old), file)
        if header.target is None:
            if data:
                raise _conflict(path, "holds more than the patch deletes")
        elif header.source != header.target and header.target in state:
            raise _conflict(header.target, "exists already")
        elif above := obstruction(state, header.target):
            raise _conflict(above, "is not a folder")
        else:
            state = with_folders(state, {header.target: _inode(data, old, header.mode)}, original)
    return state


def _parse(patch: str) -> list[PatchedFile]:
    from unidiff.errors import UnidiffParseError
    from unidiff.patch import PatchSet

    text = patch.removeprefix("\ufeff")
    # In a diff of CRLF files only the lines of the files end in CRLF. In one saved with CRLF the headers do too.
    if re.search(r"^(\+\+\+ |diff --git ).*\r$", text, re.MULTILINE) and not re.search(
        r"^@@.*[^\r]\n", text, re.MULTILINE
    ):
        text = text.replace("\r\n", "\n")
    try:
        files = list(PatchSet(text if text.endswith("\n") else f"{text}\n"))
    except UnidiffParseError as error:
        raise InputError(f"The patch is not a valid unified diff: {str(error).strip()[:200]}.", _HINT) from None
    if not files:
        raise InputError("The patch is not a unified diff: it names no file.", _HINT)
    _refuse_stray_lines(text, files)
    return files


def _refuse_stray_lines(text: str, files: list[PatchedFile]) -> None:
    """unidiff drops the lines that a hunk has beyond its count, which would apply half of an edit in silence."""
    lines = text.split("\n")
    hunks = sum(map(len, files))
    headers = [number for number, line in enumerate(lines, 1) if line.startswith("@@")]
    if hunks and len(headers) > hunks:
        bad = next((number for number in headers if not re.match(r"@@ -\d", lines[number - 1])), headers[-1])
        raise InputError(f"The hunk at line {bad} of the patch has no valid line numbers.", _HINT)
    for hunk in (hunk for file in files for hunk in file):
        end = max((line.diff_line_no or 0 for line in hunk), default=0)
        following = next((line for line in lines[end : end + 50] if line.strip() and line[0] not in " \\"), "")
        if end and re.match(r"\+|-(?!-- |- ?$)", following):
            raise InputError(f"The hunk that ends at line {end} of the patch is longer than its header says.", _HINT)


def _header(file: PatchedFile, state: State) -> _Header:
    info = str(file.patch_info or "")
    is_git = info.startswith("diff --git ")
    fields = dict(_GIT_FIELD.findall(info)) if is_git else {}
    mode = fields.get("new mode") or fields.get("new file mode")
    if file.is_binary_file or mode == _SUBMODULE:
        raise InputError(f"The patch changes {file.path}, which is not text.", "Give its contents with `after`.")
    if origin := fields.get("rename from") or fields.get("copy from"):
        paths = (
            address.checked_path(_unquoted(name))
            for name in (origin, fields.get("rename to") or fields.get("copy to", ""))
        )
        return _Header(next(paths), next(paths), mode, "copy from" in fields)
    if not file and not is_git:
        raise InputError(f"The patch has no hunk for {file.path}.", _HINT)
    names = [_unquoted(file.source_file), _unquoted(file.target_file)]
    stamps = (file.source_timestamp, file.target_timestamp)
    empty = (all(not hunk.source_length for hunk in file), all(not hunk.target_length for hunk in file))
    # `diff -N` marks an absent file with the start of 1970.
    absent = [
        name == "/dev/null" or (none and (stamp or "").startswith(("1970-01-01", "1969-12-31")))
        for name, stamp, none in zip(names, stamps, empty, strict=True)
    ]
    path = _path([name for name in names if name != "/dev/null"], state)
    created = absent[0] or (bool(file) and empty[0] and path not in state)
    return _Header(None if created else path, None if absent[1] else path, mode, is_copy=False)


def _path(names: list[str], state: State) -> str:
    """The one file that a header's names mean: `a/x b/x`, `old/x new/x`, `x x` or `x.orig x`."""
    heads, tails = ({name.partition("/")[side] for name in names} for side in (0, 2))
    if len(tails) == 1 and "" not in tails | heads and ".." not in heads:
        tail = tails.pop()
        is_prefix = names[-1] not in state and (len(heads) == 2 or heads <= {"a", "b"})
        if is_prefix or (len(heads) == 2 and tail in state):
            return address.checked_path(tail)
    paths = [address.checked_path(name) for name in reversed(names or [""])]
    return next((path for path in paths if path in state), paths[0])


def _unquoted(name: str) -> str:
    """git writes a name with unusual characters as a C string."""
    if len(name) < 2 or not name.startswith('"') or not name.endswith('"'):
        return name.rstrip()
    try:
        raw = codecs.decode(name[1:-1].encode(errors="surrogateescape"), "unicode_escape").encode("latin-1")
    except UnicodeError:
        raise InputError(f"The patch has a badly quoted name: {name[:200]}", _HINT) from None
    return raw.decode(errors="surrogateescape")


def _bytes(inode: Inode | None) -> bytes:
    if isinstance(inode, Link):
        return inode.target.encode(errors="surrogateescape")
    return inode.content.read() if isinstance(inode, File) else b""


def _inode(data: bytes, old: Inode | None, mode: str | None) -> Inode:
    if mode == _LINK or (mode is None and isinstance(old, Link)):
        if not data or b"\0" in data:
            raise InputError("The patch makes a link with no usable target.", _HINT)
        return Link(data.decode(errors="surrogateescape"))
    inode = file_of(data, old)
    if mode is None:
        return inode
    # git knows only whether a file is executable, so a private file stays private.
    plain = inode.mode & ~0o111
    return (
        File(inode.content, plain | (plain & 0o444) >> 2 if mode.endswith("755") else plain) if inode.content else inode
    )


def _conflict(path: str, reason: str) -> Conflict:
    return Conflict([Obstacle(address.join(path), reason)], hint="Make the patch again from the harness as it is now.")
