"""Which files of a harness are followed as its program, and what the others mention."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cached_property

from evoundo.model.address import bundle_of
from evoundo.model.state import File, State
from evoundo.stranding.code.evaluation import MAX_SOURCE
from evoundo.stranding.code.languages import is_followed
from evoundo.stranding.code.settings import PROSE_AND_RECORDS

MAX_SEARCHED = 32 << 20  # bytes
_TEST = re.compile(r"(?:^|/)(?:(?:tests?|__tests__)/|test_[^/]*$|conftest\.py$)|[._](?:test|spec|d)\.\w+$")
_FOR_PEOPLE = re.compile(r"(?i)(?:^|/)(?:(?:readme|changelog|\.\w+ignore)[^/]*|evoundo\.toml)$")
_OTHER_CODE = re.compile(r"\.(?:rb|go|rs|php|pl|lua|java|kt|swift|cs|c|cpp|sql|ps1|ipynb)$|(?:^|/)[^./]+$")
_PROSE = (".md", ".markdown", ".mdc", ".mdx", ".txt", ".prompt", ".j2")


class ProgramFiles:
    def __init__(self, with_change: State, without: State) -> None:
        self.states = with_change, without
        self.differing = [path for path in with_change.differing(without) if self._versions(path)]

    def _versions(self, path: str) -> list[File]:
        return list(dict.fromkeys(inode for state in self.states if isinstance(inode := state.get(path), File)))

    def _is_own(self, path: str) -> bool:
        return not (_TEST.search(path) or _FOR_PEOPLE.search(path) or bundle_of(path, *self.states))

    def _is_code(self, path: str) -> bool:
        return is_followed(path, *self.states)

    @cached_property
    def _paths(self) -> list[str]:
        return sorted({*self.states[0], *self.differing})

    @cached_property
    def _code(self) -> list[str]:
        return [path for path in self._paths if self._is_own(path) and self._is_code(path) and self._versions(path)]

    @cached_property
    def _size(self) -> int:
        return sum(self._versions(path)[0].content.size for path in self._code)

    @cached_property
    def may_alter_code(self) -> bool:
        """Whether the change touches code, or a file that code mentions."""
        paths = [path for path in self.differing if not path.lower().endswith(PROSE_AND_RECORDS) and self._is_own(path)]
        words = [_stem(path) if _stem(path) != ".env" else "env" for path in paths]
        return any(map(self._is_code, paths)) or bool(words and self._mentioning(self._code, words))

    def starts(self, data: str) -> tuple[str, ...]:
        """All of a small program. Of a large one, the files that differ, or mention those or the data."""
        if self._size <= MAX_SOURCE // 4:
            return tuple(self._code)
        words = [*filter(None, data.split("/")[:-1]), *[_stem(data)] * bool(data)]
        found = [*(path for path in self.differing if path in self._code), *self._mentioning(self._code, words)]
        return tuple(dict.fromkeys([*found, *self._near_the_change]))

    @cached_property
    def _near_the_change(self) -> list[str]:
        paths = [path for path in self.differing if not path.lower().endswith(PROSE_AND_RECORDS)]
        return self._mentioning(self._code, [_stem(path) if self._is_code(path) else _name(path) for path in paths])

    @property
    def are_all_searched(self) -> bool:
        return self._size <= MAX_SEARCHED

    def names(self, state: State, path: str, table: str, followed: Collection[str], *, code_only: bool = False) -> bool:
        """Whether a prompt, or code that was not followed, mentions the place, and so may read it."""
        others = [
            one
            for one in self._paths
            if (_OTHER_CODE.search(one) or (not code_only and one.lower().endswith(_PROSE)))
            and one not in (*followed, path)
            and one in state
            and self._is_own(one)
        ]
        return bool(self._mentioning(others, [table] if table else _mentions(path)))

    def alter(self, path: str, table: str, followed: Collection[str]) -> bool:
        """Whether the change does more to the place than the code shows: it edits it, or a file that mentions it."""
        others = [one for one in self.differing if one not in followed and self._is_own(one)]
        return path in self.differing or bool(self._mentioning(others, [table] if table else _mentions(path)))

    def _mentioning(self, paths: Iterable[str], words: Iterable[str]) -> list[str]:
        sought = [word.encode(errors="replace") for word in list(dict.fromkeys(words))[:50]]
        found, searched = [], 0
        for path in paths if sought else ():
            for file in self._versions(path):
                searched += file.content.size * (file.content.size <= MAX_SOURCE * 4)
                if searched <= MAX_SEARCHED and file.content.size <= MAX_SOURCE * 4:
                    data = file.content.read()
                    found += [path] * any(word in data for word in sought)
        return found


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _stem(path: str) -> str:
    return _name(path).rpartition(".")[0] or _name(path)


def _mentions(path: str) -> list[str]:
    folder = path.rpartition("/")[0]
    return [_name(path), *[f"{folder}/{end}" for end in ("*", "<", "`", " ", "\n", "Y", "$", "{") if folder]]
