"""Finds the files and folders that went to another path between two states."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Set
from functools import cache, cached_property, lru_cache
from itertools import islice
from posixpath import basename, dirname, splitext

from evoundo.model.address import bundle_of
from evoundo.model.change import Change
from evoundo.model.state import Folder, Inode, Link, Readable, State, parents
from evoundo.planner.bundles import vector_store_of
from evoundo.planner.likeness import TELLING_WORDS, Text, prose_of, words_of
from evoundo.planner.moves import Moves, moved, obstruction

_MAX_PAIRS = 40_000  # past this, only files of one name are compared by their text
_MAX_PEERS = 20
_TELLING_SIZE = 100  # bytes
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_./]?(W?\d\d)(?:[-_./]?(\d\d))?(?!\d)")
_GENERAL_NAMES = {"skill", "readme", "index", "main", "config", "settings", "__init__"}
_BOILERPLATE = re.compile(r"(?i)((un)?licen[cs]e|copying|notice)(\W.*)?|\.git(ignore|attributes|keep)")


class Tracker:
    """Pairs the paths that a change removed with those that it added. It pairs only what leaves no doubt."""

    def __init__(self, change: Change, deleted: Collection[str] = (), *, at_once: bool = True) -> None:
        """`deleted` are paths that another entry deleted. Only a copy that lacks nothing can stand for one of those.

        If the change was not made `at_once`, but is the sum of many, a likeness of names is no evidence.
        """
        self._change, self._deleted, self._at_once = change, deleted, at_once
        self._old, self._new = old, new = change.before, change.after
        self._text = cache(lambda path, later: Text.of((new if later else old).get(path)))

    @cached_property
    def moves(self) -> dict[str, str]:
        if not (self._fresh and self._gone):
            return {}
        pairs = self._identical()
        edited = self._edited(pairs, _suffix, self._became)
        pairs |= {old: new for old, new in edited.items() if self._is_more_than_a_template(old, new)}
        if self._at_once:
            pairs |= self._edited(pairs, lambda _: "", self._is_renamed_with_its_text)
        pairs = {old: new for old, new in pairs.items() if not are_of_two_days(old, new)}
        folders = self._folders(pairs)
        taken = set(pairs.values())
        lone = [path for path in self._gone if path not in pairs]
        # One shared file, such as a licence, between two folders whose other files disagree is no move.
        rivals = {(dirname(old), dirname(new)) for old, new in pairs.items() if moved(old, folders) != new}
        disputed = {
            (old, new)
            for old, new in rivals
            if old not in self._new and new not in self._old
            for path in lone
            if dirname(path) == old and (twin := f"{new}/{basename(path)}") in self._new and twin not in taken
        }
        return folders | {
            old: new
            for old, new in pairs.items()
            if moved(old, folders) != new
            and not self._is_in_a_store(old, new)
            and (dirname(old), dirname(new)) not in disputed
            and not self._is_common(old, new)
        }

    def _is_in_a_store(self, *paths: str) -> bool:
        """Such a file may show that the folder of its vector store has moved, but never moves by itself."""
        return any(vector_store_of(path, self._old, self._new) for path in paths)

    def _is_common(self, old: str, new: str) -> bool:
        """Whether many folders have such a file, so that it moves only with its own."""
        if old in self._deleted and not is_telling(self._old[old]):
            return True
        if dirname(old) == dirname(new):
            return False
        peers = (peer for peer in self._peers[family_of(old)] if peer != old and basename(peer) == basename(new))
        return is_boilerplate(old) or any(self._old[peer] == self._old[old] for peer in islice(peers, _MAX_PEERS))

    @cached_property
    def _gone(self) -> list[str]:
        return self._only_in(self._old, self._new)

    @cached_property
    def _fresh(self) -> list[str]:
        return self._only_in(self._new, self._old)

    def _only_in(self, state: State, other: State) -> list[str]:
        return [
            path
            for path in self._change.paths
            if path not in other
            and not isinstance(state[path], Folder)
            and not obstruction(other, path)
            and (not bundle_of(path, state, other) or self._is_in_a_store(path))
        ]

    def _identical(self) -> dict[str, str]:
        groups: dict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        sizes = {_size(self._old[path]) for path in self._gone} & {_size(self._new[path]) for path in self._fresh}
        for side, (state, paths) in enumerate([(self._old, self._gone), (self._new, self._fresh)]):
            for path in paths:
                if _size(state[path]) in sizes and (identity := identity_of(state[path])):
                    groups[identity][side].append(path)
        return {olds[0]: news[0] for olds, news in groups.values() if len(olds) == len(news) == 1}

    def _edited(self, pairs: Moves, kind: Callable[[str], str], is_pair: Callable[[str, str], bool]) -> dict[str, str]:
        """Of the files left over, those of one kind that pair with each other alone."""
        taken = set(pairs.values())
        gone = [path for path in self._gone if path not in pairs and not self._is_in_a_store(path)]
        fresh = [path for path in self._fresh if path not in taken and not self._is_in_a_store(path)]
        kind = kind if len(gone) * len(fresh) <= _MAX_PAIRS else basename
        by_kind = defaultdict(list)
        for path in fresh:
            by_kind[kind(path)].append(path)
        claims = defaultdict(list)
        for old in gone:
            rivals = by_kind[kind(old)]
            if len(rivals) * len(gone) <= _MAX_PAIRS or len(rivals) == 1:
                news = [new for new in rivals if is_pair(old, new)]
                for new in news:
                    claims[new].append((old, len(news)))
        return {claim[0][0]: new for new, claim in claims.items() if len(claim) == 1 and claim[0][1] == 1}

    def _became(self, old: str, new: str) -> bool:
        return self._text(old, False).became(self._text(new, True))

    def _is_more_than_a_template(self, old: str, new: str) -> bool:
        one, other = self._own_texts(old, new)
        return one.became(other) and not (old in self._deleted and (one - other).lines)

    def _is_renamed_with_its_text(self, old: str, new: str) -> bool:
        """A new name is often written all through a file. Twins from a template have names that contrast."""
        if not _are_akin(_words_of_name(old), _words_of_name(new)) or old in self._deleted:
            return False
        folders = dirname(old), dirname(new)
        if dirname(folders[0]) == dirname(folders[1]) and all(folders) and not _are_akin(*map(_words_of_name, folders)):
            return False
        return self._text(old, False).is_kept_in(self._text(new, True)) and Text.is_kept_in(*self._own_texts(old, new))

    def _own_texts(self, old: str, new: str) -> tuple[Text, Text]:
        """Lines that the old file's neighbours have too say nothing about which file this is."""
        one, other = self._text(old, False), self._text(new, True)
        for peer in islice((path for path in self._peers[family_of(old)] if path != old), _MAX_PEERS):
            one, other = one - self._text(peer, False), other - self._text(peer, False)
        return one, other

    @cached_property
    def _peers(self) -> dict[tuple[str, str], list[str]]:
        peers = defaultdict(list)
        for path in sorted(self._old):
            peers[family_of(path)].append(path)
        return peers

    def _folders(self, pairs: Moves) -> dict[str, str]:
        """A folder moved if more than half of its bytes are under one new folder, at the same places."""
        held: dict[str, int] = defaultdict(int)
        for path in self._gone:
            for folder in parents(path):
                held[folder] += _size(self._old[path])
        votes: dict[tuple[str, str], int] = defaultdict(int)
        for path, new in pairs.items():
            old = path
            while basename(old) == basename(new) and (old := dirname(old)) and (new := dirname(new)):
                is_a_part = any(vector_store_of(one, self._old, self._new) not in (None, one) for one in (old, new))
                if old not in self._new and new not in self._old and not is_a_part:
                    votes[old, new] += _size(self._old[path])
        folders: dict[str, str] = {}
        for (old, new), size in sorted(votes.items()):
            overlaps = any(f"{new}/".startswith(f"{p}/") or p.startswith(f"{new}/") for p in folders.values())
            if 2 * size > held[old] and moved(old, folders) == old and not overlaps:
                folders |= {} if self._share_only_boilerplate(old, new, pairs) else {old: new}
        return folders

    def _share_only_boilerplate(self, old: str, new: str, pairs: Moves) -> bool:
        """A licence may outweigh the one file that says what a folder is for. So files are counted too."""
        twins = {path: moved(path, {old: new}) for path in self._gone if path.startswith(f"{old}/")}
        agree = sum(pairs.get(path) == twin and not is_boilerplate(path) for path, twin in twins.items())
        lone = [(path, twin) for path, twin in twins.items() if path not in pairs and twin in self._new]
        differ = sum(self._text(path, False).is_filled_in_anew(self._text(twin, True)) for path, twin in lone)
        if old in self._deleted:
            is_copy = all(self._old[path] == self._new[twin] for path, twin in lone)
            if not (is_copy and any(is_telling(self._old[path]) for path in twins if path in pairs)):
                return True
        return 2 * differ >= agree


def is_telling(inode: Inode) -> bool:
    """Whether an equal file is likely to be its copy. Many hold just `{"enabled": true}`."""
    return _size(inode) >= _TELLING_SIZE or len(words_of(prose_of(inode))) >= TELLING_WORDS


def is_boilerplate(path: str) -> bool:
    return bool(_BOILERPLATE.fullmatch(basename(path)))


def name_of(path: str) -> str:
    """What a file is called, without its suffix. A `SKILL.md` or the like is called as its folder is."""
    stem = splitext(basename(path))[0].lower()
    return basename(dirname(path)).lower() or stem if stem in _GENERAL_NAMES else stem


@lru_cache(maxsize=1024)
def _words_of_name(path: str) -> frozenset[str]:
    return frozenset(words_of(name_of(path).replace("_", " ")))


def _are_akin(one: Set[str], other: Set[str]) -> bool:
    return bool(one and other) and (one <= other or other <= one)


def are_of_two_days(old: str, new: str) -> bool:
    """Notes that are named for their day are alike, and yet none is another one."""
    one, other = ({"".join(date) for date in _DATE.findall(path)} for path in (old, new))
    return bool(one and other) and not any(a.startswith(b) or b.startswith(a) for a in one for b in other)


def _suffix(path: str) -> str:
    return splitext(path)[1]


def family_of(path: str) -> tuple[str, str]:
    return dirname(dirname(path)), _suffix(path)


def _size(inode: Inode) -> int:
    if isinstance(inode, Link):
        return len(inode.target)
    return inode.content.size if isinstance(inode, Readable) else 0


def identity_of(inode: Inode) -> Hashable:
    """What a move leaves as it was. None for a file that says too little to be told from another, such as `{}`."""
    if isinstance(inode, Link):
        return inode
    if not isinstance(inode, Readable):
        return None
    return inode.content if inode.content.size > 16 or inode.content.read().strip(b"{}[] \t\r\n") else None
