"""Which paths of an attachment are ignored: those that `only` leaves out, and those that `ignore` names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from evoundo.model.attachments import Attached
from evoundo.model.patterns import path_matcher


def ignore_inside(attached: Attached, ignore: Sequence[str]) -> Callable[[str, bool], bool]:
    """Takes a path of a state, and whether it is a folder."""
    ignored = path_matcher(pattern for pattern in ignore if not _is_for_the_harness(pattern, attached))
    globs = () if attached.is_file else attached.only
    wanted = path_matcher(globs)

    def is_ignored(path: str, is_folder: bool) -> bool:
        inner, end = path.partition("/")[2], "/" * is_folder
        if globs and inner and not (wanted(inner + end) or (is_folder and any(_may_hold(inner, g) for g in globs))):
            return True
        return ignored(path + end)

    return is_ignored


def _is_for_the_harness(pattern: str, attached: Attached) -> bool:
    """`/*` means all that the harness's own folder holds. It would switch the attachment off without naming it."""
    pattern = pattern.removeprefix("!")
    return "@" not in pattern and pattern[:1] != "#" and path_matcher([pattern])(f"{attached.top}/")


def _may_hold(folder: str, glob: str) -> bool:
    """Whether the glob can match something inside the folder."""
    if glob.startswith("!"):
        return False
    if "/" not in glob.rstrip("/"):
        return True
    for name, part in zip(folder.split("/"), [*glob.removeprefix("./").strip("/").split("/")[:-1], ""], strict=False):
        if part == "**" or not fnmatchcase(name, part):
            return part == "**"
    return True
