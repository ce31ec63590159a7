"""Where text or config refers to a file or a skill."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, islice
from posixpath import basename, dirname, join, normpath

from evoundo.model.address import bundle_of
from evoundo.model.change import Change
from evoundo.model.state import Folder, State, parents
from evoundo.planner.inodes import text_of
from evoundo.planner.removed_names import still_used

SKILL_FILE = "SKILL.md"
_LARGEST = 1 << 20
_TOKEN = re.compile(r"[\w@$+./-]+")
_MOST_WARNINGS = 20


def skill_of(path: str, *states: State) -> str | None:
    """The folder of the skill that a path belongs to."""
    return next((f for f in (path, *parents(path)) if any(f"{f}/{SKILL_FILE}" in state for state in states)), None)


class Names:
    """The ways to refer to some files: a path from the harness or from the text's own folder, or a skill's name."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = {path: path for path in paths}
        skills = [dirname(path) for path in paths if basename(path) == SKILL_FILE and dirname(path)]
        self._paths |= {skill: f"{skill}/{SKILL_FILE}" for skill in skills}
        self._skills = {basename(skill): f"{skill}/{SKILL_FILE}" for skill in skills}
        self._last = {basename(path) for path in self._paths}
        self._spaced = [path for path in paths if not _TOKEN.fullmatch(path)]

    def in_line(self, line: str, folder: str) -> Iterator[str]:
        """The files that a line of a file in `folder` refers to."""
        yield from (path for path in self._spaced if path in line)
        for match in _TOKEN.finditer(line):
            token = match[0].lstrip("@$").rstrip("./")
            if basename(token) not in self._last:
                continue
            # An absolute path, or one behind a variable, ends in the path from the harness.
            ends = [token[at + 1 :] for at, mark in enumerate(token) if mark == "/"] if match[0][0] in "/$" else []
            paths = (normpath(join(folder, token)), normpath(token), *ends)
            found = next((self._paths[path] for path in paths if path in self._paths), None)
            if found and ("/" in token or "." in token):
                yield found
            elif (skill := self._skills.get(token.lstrip("/"))) and _stands_as_a_name(line, match):
                yield skill

    def in_file(self, state: State, path: str, known: State | None = None) -> set[str]:
        """The files that a file refers to, leaving out the lines that it has in `known` too."""
        text = text_of(state.get(path), _LARGEST) or ""
        if len(self._last) < 50 and not any(name in text for name in self._last):
            return set()
        old = (text_of(known.get(path), _LARGEST) or "") if known is not None else ""
        lines = set(text.splitlines()).difference(old.splitlines())
        return {found for line in lines for found in self.in_line(line, dirname(path))}


def _stands_as_a_name(line: str, match: re.Match[str]) -> bool:
    """A skill may be called `deploy` or `search`, and the plain word in a sentence is no reference."""
    before, after = line[: match.start()].rstrip(), line[match.end() :].lstrip()
    marked = before.endswith(("`", '"', "'", "[", "*")) or re.search(r"[/@$_-]", match[0])
    alone = before.strip() in ("", "-") or before.endswith((":", "=", ","))
    return bool(
        marked or (alone and after[:1] in ("", ",", "]", ":")) or "skill" in f"{before[-12:]} {after[:8]}".lower()
    )


def dangling(edit: Change, target: State) -> list[str]:
    """Warnings for the references that `edit` leaves pointing at nothing. Those that `target` has too are not news."""
    now, result = edit.before, edit.after
    gone = [p for p in edit.paths if p not in result and not isinstance(now[p], Folder) and not bundle_of(p, now)]
    names = Names(gone)
    warnings = [
        f"{path} refers to {_called(lost)}, which will be gone."
        for path in (target.differing(result) if gone else ())
        if not bundle_of(path, result)
        for lost in sorted(names.in_file(result, path, target))
    ]
    return list(islice(chain(warnings, still_used(edit, target)), _MOST_WARNINGS))


def _called(path: str) -> str:
    return f"the skill {dirname(path)}" if path.endswith(f"/{SKILL_FILE}") else path
