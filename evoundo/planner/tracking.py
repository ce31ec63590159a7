"""Finds the files and folders that went to another path between two states."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Hashable
from functools import cache, cached_property
from itertools import islice
from posixpath import basename, dirname, splitext

from evoundo.model.address import bundle_of
from evoundo.model.change import Change
from evoundo.model.state import Folder, Inode, Link, Readable, State, parents
from evoundo.planner.likeness import TELLING_WORDS, Text, prose_of, words_of
from evoundo.planner.moves import Moves, moved, obstruction

_MAX_PAIRS = 40_000  # past this, only files of one name are compared by their text
_MAX_PEERS = 20
_TELLING_SIZE = 100  # bytes
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_./]?(W?\d\d)(?:[-_./]?(\d\d))?(?!\d)")
_BOILERPLATE = re.compile(r"(?i)((un)?licen[cs]e|copying|notice)(\W.*)?|\.git(ignore|attributes|keep)")


class Tracker:
    """Pairs the paths that a change removed with those that it added. It pairs only what leaves no doubt."""

    def __init__(self, change: Change, deleted: Collection[str] = ()) -> None:
        """`deleted` are paths that another entry deleted. Only a copy that lacks nothing can stand for one of those."""
        self._change, self._deleted = change, deleted
        self._old, self._new = old, new = change.before, change.after
        self._text = cache(lambda path, later: Text.of((new if later else old).get(path)))

    @cached_property
    def moves(self) -> dict[str, str]:
        if not (self._fresh and self._gone):
            return {}
        pairs = self._identical()
        pairs |= self._edited(pairs)
        pairs = {old: new for old, new in pairs.items() if not _are_of_two_days(old, new)}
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
            and (dirname(old), dirname(new)) not in disputed
            and not self._is_common(old, new)
        }

    def _is_common(self, old: str, new: str) -> bool:
        """Whether many folders have such a file, so that it moves only with its own."""
        if old in self._deleted and not self._is_telling(old):
            return True
        if dirname(old) == dirname(new):
            return False
        peers = (peer for peer in self._peers[family_of(old)] if peer != old and basename(peer) == basename(new))
        return is_boilerplate(old) or any(self._old[peer] == self._old[old] for peer in islice(peers, _MAX_PEERS))

    def _is_telling(self, path: str) -> bool:
        """Many files hold just `{"enabled": true}`."""
        inode = self._old[path]
        return _size(inode) >= _TELLING_SIZE or len(words_of(prose_of(inode))) >= TELLING_WORDS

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
            and not bundle_of(path, state, other)
        ]

    def _identical(self) -> dict[str, str]:
        groups: dict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        sizes = {_size(self._old[path]) for path in self._gone} & {_size(self._new[path]) for path in self._fresh}
        for side, (state, paths) in enumerate([(self._old, self._gone), (self._new, self._fresh)]):
            for path in paths:
                if _size(state[path]) in sizes and (identity := identity_of(state[path])):
                    groups[identity][side].append(path)
        return {olds[0]: news[0] for olds, news in groups.values() if len(olds) == len(news) == 1}

    def _edited(self, pairs: Moves) -> dict[str, str]:
        taken = set(pairs.values())
        gone = [path for path in self._gone if path not in pairs]
        fresh = [path for path in self._fresh if path not in taken]
        kind = _suffix if len(gone) * len(fresh) <= _MAX_PAIRS else basename
        by_kind = defaultdict(list)
        for path in fresh:
            by_kind[kind(path)].append(path)
        claims = defaultdict(list)
        for old in gone:
            rivals = by_kind[kind(old)]
            if len(rivals) * len(gone) <= _MAX_PAIRS or len(rivals) == 1:
                news = [new for new in rivals if self._text(old, False).became(self._text(new, True))]
                for new in news:
                    claims[new].append((old, len(news)))
        sure = {claim[0][0]: new for new, claim in claims.items() if len(claim) == 1 and claim[0][1] == 1}
        return {old: new for old, new in sure.items() if self._share_more_than_a_template(old, new)}

    def _share_more_than_a_template(self, old: str, new: str) -> bool:
        """Lines that the old file's neighbours have too say nothing about which file this is."""
        one, other = self._text(old, False), self._text(new, True)
        for peer in islice((path for path in self._peers[family_of(old)] if path != old), _MAX_PEERS):
            one, other = one - self._text(peer, False), other - self._text(peer, False)
        return one.became(other) and not (old in self._deleted and (one - other).lines)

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
                if old not in self._new and new not in self._old:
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
        if old in self._deleted and (lone or not any(self._is_telling(path) for path in twins if path in pairs)):
            return True
        return 2 * differ >= agree


def is_boilerplate(path: str) -> bool:
    return bool(_BOILERPLATE.fullmatch(basename(path)))


def _are_of_two_days(old: str, new: str) -> bool:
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
