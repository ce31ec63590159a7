"""Reads a unified diff, from git or from `diff -u`: which file each part of it means, and how that file changes."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evoundo.model import address
from evoundo.model.errors import InputError
from evoundo.model.state import State

if TYPE_CHECKING:
    from unidiff.patch import PatchedFile

_HINT = "Make it with `git diff` or `diff -u`, or give the new contents with `after`."
_GIT_FIELD = re.compile(r"^(rename from|rename to|copy from|copy to|new mode|new file mode) (.+)$", re.MULTILINE)
_GIT_HEADER = re.compile(
    r"^diff --git (.+)\n((?:(?!diff )[a-z].*\n)*)(?:--- ([^\t\n]+).*\n\+\+\+ ([^\t\n]+).*\n)?", re.MULTILINE
)
_ABSENT = "/dev/null"
_SUBMODULE = "160000"


@dataclass(frozen=True, slots=True)
class Header:
    source: str | None
    target: str | None
    mode: str | None
    is_copy: bool


def read_patch(patch: str, state: State) -> list[tuple[Header, PatchedFile]]:
    """`state` settles which file a plain diff means. InputError for what is no diff of text inside the harness."""
    return [(_header(file, state), file) for file in _parse(patch)]


def _parse(patch: str) -> list[PatchedFile]:
    from unidiff.errors import UnidiffParseError
    from unidiff.patch import PatchSet

    text = patch.removeprefix("\ufeff")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    # In a diff of CRLF files only the lines of the files end in CRLF. In one saved with CRLF the headers do too.
    if re.search(r"^(\+\+\+ |diff --git ).*\r$", text, re.MULTILINE) and not re.search(
        r"^@@.*[^\r]\n", text, re.MULTILINE
    ):
        text = text.replace("\r\n", "\n")
    text = _GIT_HEADER.sub(_plain_header, text if text.endswith("\n") else f"{text}\n")
    try:
        files = list(PatchSet(text))
    except UnidiffParseError as error:
        raise InputError(f"The patch is not a valid unified diff: {str(error).strip()[:200]}.", _HINT) from None
    if not files:
        raise InputError("The patch is not a unified diff: it names no file.", _HINT)
    _refuse_stray_lines(text, files)
    return files


def _plain_header(match: re.Match[str]) -> str:
    """git's header in a form that unidiff cannot misread: prefixed names with no spaces in them."""
    names, fields, old, new = match.groups()
    middle = len(names) // 2
    if renamed := re.search(r"^(?:rename|copy) to (.+)", fields, re.MULTILINE):
        path = _unquoted(renamed[1])
    elif names[:middle] == names[middle + 1 :]:
        path = _unquoted(names[:middle])
    else:
        path = _unquoted((old if new == _ABSENT else new) or names[middle + 1 :])
        path = path if path.startswith("/") else path.partition("/")[2] or path
    name = "".join(f"\\{byte:03o}" for byte in path.encode(errors="surrogateescape"))
    if new == _ABSENT and "deleted file mode" not in fields:
        fields += "deleted file mode 100644\n"
    # Dropped lines give way to lines that unidiff skips, so that line numbers in messages stay true.
    return f'diff --git "a/{name}" "b/{name}"\n{fields}' + "index\n" * (match[0].count("\n") - fields.count("\n") - 1)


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


def _header(file: PatchedFile, state: State) -> Header:
    info = str(file.patch_info or "")
    is_git = info.startswith("diff --git ")
    fields = dict(_GIT_FIELD.findall(info)) if is_git else {}
    mode = fields.get("new mode") or fields.get("new file mode")
    if file.is_binary_file or mode == _SUBMODULE:
        raise InputError(
            f"The patch changes {_unquoted(file.path)}, which is not text.", "Give its contents with `after`."
        )
    if origin := fields.get("rename from") or fields.get("copy from"):
        paths = (
            address.checked_path(_unquoted(name))
            for name in (origin, fields.get("rename to") or fields.get("copy to", ""))
        )
        return Header(next(paths), next(paths), mode, "copy from" in fields)
    if not file and not (fields or "deleted file mode" in info):
        raise InputError(f"The patch has no hunk for {_unquoted(file.path)}.", _HINT)
    names = [_unquoted(file.source_file), _unquoted(file.target_file)]
    stamps = (file.source_timestamp, file.target_timestamp)
    empty = (all(not hunk.source_length for hunk in file), all(not hunk.target_length for hunk in file))
    # `diff -N` marks an absent file with the start of 1970.
    absent = [
        name == _ABSENT or (none and (stamp or "").startswith(("1970-01-01", "1969-12-31")))
        for name, stamp, none in zip(names, stamps, empty, strict=True)
    ]
    present = [name for name in names if name != _ABSENT]
    path = address.checked_path(present[0][2:]) if is_git and present else _path(present, state)
    created = absent[0] or (bool(file) and empty[0] and path not in state)
    return Header(None if created else path, None if absent[1] else path, mode, is_copy=False)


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
