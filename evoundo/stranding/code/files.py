"""Which files of a harness are followed as its program, and what the others mention."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import accumulate

from evoundo.model.address import bundle_of
from evoundo.model.state import Dataset, File, State
from evoundo.stranding.code.evaluation import MAX_SOURCE
from evoundo.stranding.code.languages import is_followed
from evoundo.stranding.code.settings import MAX_SETTINGS, PROSE_AND_RECORDS

MAX_SEARCHED = 256 << 20  # bytes, once for each word
MAX_FILE = 4 << 20
_TEST = re.compile(r"(?:^|/)(?:(?:tests?|__tests__)/|test_[^/]*$|conftest\.py$)|[._](?:test|spec|d)\.\w+$")
_FOR_PEOPLE = re.compile(r"(?i)(?:^|/)(?:(?:readme|changelog|\.\w+ignore)[^/]*|evoundo\.toml)$")
_OTHER_CODE = re.compile(r"\.(?:rb|go|rs|php|pl|lua|java|kt|swift|cs|c|cpp|sql|ps1|ipynb)$|(?:^|/)[^./]+$")
_PROSE = (".md", ".markdown", ".mdc", ".mdx", ".txt", ".prompt", ".j2")


class ProgramFiles:
    def __init__(self, with_change: State, without: State, *, in_short: bool = False) -> None:
        self._in_short = in_short
        self.states = with_change, without
        paths = with_change.differing(without)
        self.differing = dict.fromkeys(path for path in paths if self._versions(path))
        self.datasets = [path for path in paths if isinstance(with_change.get(path), Dataset)]
        self._starts: dict[str, tuple[tuple[str, ...], bool]] = {}
        self._searched = 0

    def _versions(self, path: str) -> list[File]:
        files = [inode for state in self.states if isinstance(inode := state.get(path), File)]
        return files[:1] if files[1:] and files[0] is files[1] else files

    def _size_of(self, path: str) -> int:
        return self._versions(path)[0].content.size

    def _is_own(self, path: str) -> bool:
        return not (_TEST.search(path) or _FOR_PEOPLE.search(path) or bundle_of(path, *self.states))

    def _is_code(self, path: str) -> bool:
        return is_followed(path, *self.states)

    @cached_property
    def _paths(self) -> list[str]:
        return sorted({*self.states[0], *self.differing})

    @cached_property
    def _code(self) -> list[str]:
        return [path for path in self._paths if self._is_code(path) and self._is_own(path) and self._versions(path)]

    @cached_property
    def is_large(self) -> bool:
        return sum(map(self._size_of, self._code)) > MAX_SOURCE // 2

    @cached_property
    def loadable(self) -> list[str]:
        return [path for path in self.differing if not path.lower().endswith(PROSE_AND_RECORDS) and self._is_own(path)]

    @cached_property
    def may_alter_code(self) -> bool:
        """Whether the change touches code, or a file that code mentions."""
        words = [_stem(path).lstrip(".") for path in self.loadable]
        return any(map(self._is_code, self.loadable)) or bool(words and self._mentioning(self._code, words))

    def starts(self, data: str) -> tuple[tuple[str, ...], bool]:
        """The files to run, and whether no other can deal with the data.

        Of a large program, these are the files that differ, or that mention those or the data, as far as they fit.
        """
        if not self.is_large:
            return tuple(self._code), True
        if self._in_short and (edited := [path for path in self._code if path in self.differing]):
            return tuple(edited), False
        folder = data.rpartition("/")[0]
        name = _name(folder) if folder and re.search(r"\d\d", _name(data)) else _stem(data)
        if name not in self._starts:
            edited = [path for path in self._code if path in self.differing]
            settings = [_name(path) for path in self.loadable if path not in edited]
            near = [
                self._mentioning(self._code, words) for words in ([name] * bool(name), settings, map(_stem, edited))
            ]
            wanted = dict.fromkeys([*edited, *(path for paths in sorted(near, key=len) for path in paths)])
            # Where they cannot all fit, half of them would cost time and prove nothing.
            is_all = sum(map(self._size_of, wanted)) <= MAX_SOURCE
            few = (
                wanted
                if is_all
                else dict.fromkeys([*edited, *(one for paths in near if len(paths) < 4 for one in paths)])
            )
            sizes = accumulate(map(self._size_of, few))
            fitting = tuple(path for path, size in zip(few, sizes, strict=True) if size <= MAX_SOURCE)
            self._starts[name] = fitting, is_all and self._searched <= MAX_SEARCHED
        return self._starts[name]

    def names(self, state: State, path: str, table: str, followed: Collection[str], *, code_only: bool = False) -> bool:
        """Whether a prompt, or code that was not followed, mentions the place, and so may read it."""
        others = [
            one
            for one in self._paths
            if (_OTHER_CODE.search(one) or self._is_code(one) or (not code_only and one.lower().endswith(_PROSE)))
            and one not in (*followed, path)
            and one in state
            and self._is_own(one)
        ]
        words = [table] if table else _mentions(path)
        return bool(self._mentioning(others, words[:1] if code_only else words))

    def alter(self, path: str, table: str, followed: Collection[str]) -> bool:
        """Whether the change does more to the place than the code shows: it edits it, or a file that mentions it."""
        others = [one for one in self.differing if one not in followed and self._is_own(one)]
        return path in self.differing or bool(self._mentioning(others, [table] if table else _mentions(path)))

    def name_variables(self, paths: Iterable[str]) -> bool:
        """Whether a line that differs in one of these files has the name of a variable that the code has too."""
        names: set[str] = set()
        for path in (one for one in paths if one in self.differing and self._size_of(one) <= MAX_SETTINGS):
            new, old = ({*(state.read(path) or b"").decode(errors="replace").splitlines()} for state in self.states)
            names.update(re.findall(r"\b[A-Z][A-Z\d_]{3,}\b", "\n".join(new ^ old)))
        return bool(self._mentioning(self._code, sorted(names)[:50]))

    def has_unnamed_variables(self, altered: Iterable[str]) -> bool:
        """Whether no code names one of these settings of `.env`, so that only a library can take it in."""
        names = [one.removeprefix(".env#/") for one in altered if one.startswith(".env#/")]
        return any(not self._mentioning(self._code, [name]) for name in names)

    def _mentioning(self, paths: Iterable[str], words: Iterable[str]) -> list[str]:
        """A file that is not searched counts as one that does."""
        sought = [word.encode(errors="replace") for word in dict.fromkeys(words)]
        found = []
        for path in paths if sought else ():
            for file in self._versions(path):
                is_searched = file.content.size <= MAX_FILE and self._searched <= MAX_SEARCHED
                self._searched += file.content.size * len(sought) * is_searched
                if not is_searched or any(map(file.content.read().__contains__, sought)):
                    found.append(path)
        return list(dict.fromkeys(found))


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _stem(path: str) -> str:
    return _name(path).rpartition(".")[0] or _name(path)


def _mentions(path: str) -> list[str]:
    folder = path.rpartition("/")[0]
    return [_name(path), *[f"{folder}/{end}" for end in ("*", "<", "`", " ", "\n", "Y", "$", "{") if folder]]
