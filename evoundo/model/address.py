"""Addresses: a path, then after `#` a place in the file, as in `config.yaml#/model/name` or `tools.py#Search.run`."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from itertools import product

from evoundo.model.errors import InputError
from evoundo.model.state import State, parents
from evoundo.model.suffixes import CODE, named
from evoundo.model.vector_files import is_lance_table, kind_among_other_files, root_among_other_files


def join(path: str, place: str = "") -> str:
    """A `#` in the file's own name is written `%23`, so that the first `#` of an address always ends the path."""
    path = path.replace("%23", "%2523").replace("#", "%23")
    return f"{path}#{place}" if place else path


def split(address: str) -> tuple[str, str]:
    """The path and the place, which is empty for a whole file."""
    path, _, place = address.partition("#")
    return path.replace("%23", "#").replace("%2523", "%23"), place


def pointer(*keys: str | int) -> str:
    """The JSON Pointer of a path of keys."""
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def is_code(path: str) -> bool:
    return named(path).lower().endswith(CODE)


def within(inner: str, outer: str) -> bool:
    """Whether `inner` is `outer` or lies inside it."""
    if not inner.startswith(outer):
        return False
    # A dot nests the symbols of code; in a path or a pointer it is part of a name.
    path, place = split(outer)
    separators = "/." if place and is_code(path) else "/" if place else "/#"
    return inner == outer or inner[len(outer)] in separators


def overlap(one: str, other: str) -> bool:
    return within(one, other) or within(other, one)


def covers(pattern: str, address: str) -> bool:
    """Whether an address or a glob takes in this address. `*` also crosses `/`, and `**/` may match nothing."""
    pattern = pattern.removeprefix("./").rstrip("/#")
    if pattern in ("", ".") or within(address, pattern):
        return True
    first, *parts = pattern.split("**/", 4)  # each doubles the globs
    globs = {pattern.replace("**/", ""), *(first + "".join(ends) for ends in product(*((p, f"**/{p}") for p in parts)))}
    return any(fnmatchcase(address, glob + rest) for glob in globs for rest in ("", "/*", "#*"))


def names(given: str, address: str) -> bool:
    """As `covers`, for what a person copies from our output. Brackets are a part of the name, as in `[id].ts`."""
    return within(address, given.removeprefix("./").rstrip("/#")) or covers(given.replace("[", "[[]"), address)


def normal_name(name: str, *, ignore_case: bool) -> str:
    """Equal for names that look the same, as an accent typed and one that macOS has taken apart do."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold() if ignore_case else name)


# Whether a folder is a bundle (see bundle.py), by the name of its kind. Each is asked of every path, so it is cheap.
BUNDLE_SIGNS: dict[str, Callable[[str, State], bool]] = {
    "node_modules": lambda folder, state: folder.rpartition("/")[2] == "node_modules",
    "venv": lambda folder, state: f"{folder}/pyvenv.cfg" in state,
    "lance": is_lance_table,
}


def bundle_kind(root: str, *states: State) -> str | None:
    return _kind_of_folder(root, *states) or kind_among_other_files(root, *states)


def _kind_of_folder(folder: str, *states: State) -> str | None:
    for kind, is_one in BUNDLE_SIGNS.items():
        for state in states:
            if is_one(folder, state):
                return kind
    return None


def bundle_of(path: str, *states: State) -> str | None:
    """The outermost bundle that is or holds `path`, such as a virtual environment."""
    for folder in reversed([path, *parents(path)]):
        if _kind_of_folder(folder, *states):
            return folder
    return root_among_other_files(path, *states)


def bundles_among(paths: Iterable[str], *states: State) -> dict[str, str]:
    """`bundle_of` for each of these paths that has one. In sorted paths, it is asked once for a bundle."""
    found, folder = {}, None
    for path in paths:
        if root := folder if folder and path.startswith(f"{folder}/") else bundle_of(path, *states):
            found[path] = root
            folder = root if root == folder or _kind_of_folder(root, *states) else None
    return found


def checked_path(path: str) -> str:
    """The normal form of a path that a proposal or a log gives. One that could leave the harness is refused."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    try:
        sizes = [len(part.encode(errors="surrogateescape")) for part in parts]
        usable = all(size <= 255 for size in sizes) and sum(sizes) + len(sizes) <= 4000
    except UnicodeEncodeError:
        usable = False
    if path.startswith("/") or ".." in parts or not parts or "\0" in path or not usable:
        raise InputError(
            f"{path[:200]!r} is not a path inside the harness.",
            "Give it relative to the harness, without `..`, in names of at most 255 bytes, and under 4,000 in all.",
        )
    return "/".join(parts)
