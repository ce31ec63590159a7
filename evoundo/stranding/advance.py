"""Says of a change, before any data is written under it, that it redirects or reshapes what the agent writes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import filter as filter_names
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from posixpath import dirname, join, splitext

from evoundo.model import address, roles
from evoundo.model.change import Change
from evoundo.model.policy import Policy
from evoundo.model.roles import MAX_TEXT, role_of
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, File, Folder, Image, Inode, Readable, parents
from evoundo.model.text import listed, sentence
from evoundo.model.verdict import STRANDING, Finding
from evoundo.resources.table import DATASETS
from evoundo.stranding import evidence, harmless
from evoundo.stranding.causes import Cause, Instructions, causes
from evoundo.stranding.code import Answer, Programs
from evoundo.stranding.code.comparison import FIELD_MOVED
from evoundo.stranding.declared import declared_redirects, in_a_state
from evoundo.stranding.later import LaterData, Moments, is_recoded
from evoundo.stranding.naming import Naming
from evoundo.stranding.records import collections_in, text_of

MAX_NOTICES = 5
_MAX_NAMES = 500  # of a file that is rewritten, only so many lost names are looked up
_MAX_STORE = 8 << 20  # bytes
_FULL_PATH = re.compile(r"(?:~|root|home|Users|tmp|var|opt|etc|mnt|srv|Volumes)/")  # the trace drops the first slash
_CARRY = "An undo will need --carry to take that data back with it, or --leave-data to go ahead without."
_CONVERT = "An undo will need to convert that data, or --leave-data to go ahead without."
_BY_HAND = "That place is not tracked, so an undo will leave the data there."


def foreseen(change: Change, deciding: Sequence[str], policy: Policy, *, follow_code: bool = True) -> list[Finding]:
    """`deciding` are the changed files that may say where or how the agent writes."""
    search = _Redirects(change, deciding, policy, follow_code)
    return [search.finding(answer) for answer in search.places()]


def redirected(change: Change, deciding: Sequence[str], policy: Policy) -> list[Answer]:
    return _Redirects(change, deciding, policy, follow_code=True).places()


def is_tracked(place: str, policy: Policy) -> bool:
    path = address.split(place)[0].replace("*", "0")
    return not (path.startswith(("/", "../")) or Scope(policy.harness).ignored_at_or_above(path, is_folder=False))


class _Redirects:
    def __init__(self, change: Change, deciding: Sequence[str], policy: Policy, follow_code: bool) -> None:
        self._policy = policy
        self._change, before, after = change, change.before, change.after
        self._moments = Moments(before, after, after, before)
        self._instructions = Instructions(before)
        own = Moments(before, after, before.edit({path: after.get(path) for path in deciding}), before)
        self._causes = [cause for cause in causes(own) if cause.role != "records"]
        self._machine = [cause for cause in self._causes if cause.role != "prose"]
        self._programs = Programs(after, before, in_short=True) if follow_code and self._machine else None

    def places(self) -> list[Answer]:
        answers: dict[str, Answer] = {}
        declared = declared_redirects(self._change.after, self._change.before, self._policy)
        for answer in (*declared, *map(self._located, self._answers())):
            if not (self._is_harmless(answer) or any(_is_within(answer.address, known) for known in answers)):
                answers[answer.address] = answer
        return list(answers.values())[:MAX_NOTICES]

    def _located(self, answer: Answer) -> Answer:
        """A path that leaves the harness may lead to an attachment."""

        def located(place: str) -> str:
            path, inner = address.split(place)
            is_full = bool(_FULL_PATH.match(path)) and any(
                re.search(rf"(?<![\w.}}/])/{re.escape(dirname(path.partition('*')[0]))}", text)
                for cause in self._causes
                for text in (cause.with_change, cause.without)
            )
            return address.join(in_a_state("/" * is_full + path, self._policy), inner)

        return replace(answer, address=located(answer.address), home=answer.home and located(answer.home))

    def _answers(self) -> Iterator[Answer]:
        """The code comes first. Names and conversions count where it says nothing."""
        if self._programs:
            # A store that the old program has no counterpart of is a new feature, and redirects nothing.
            found = (one for one in self._programs.redirects() if one.home or self._alters_old_code(one))
            yield from filter(None, map(self._in_the_harness, found))
        for answer in (*self._replaced_names(), *self._conversions()):
            is_known = self._programs and self._programs.about(answer.address).kind in ("same", "unread", "extended")
            if not (is_known or harmless.is_log(answer.home or answer.address, answer.cause, self._instructions)):
                yield answer

    def _alters_old_code(self, answer: Answer) -> bool:
        """Not so a new script that works on the store, and that no edited code calls."""
        path = address.split(answer.cause)[0]
        callers = (cause.with_change for cause in self._machine if cause.without)
        is_called = any(splitext(path.rpartition("/")[2])[0] in text for text in callers)
        return answer.kind == "reshaped" and (path in self._change.before or role_of(path, "") != "code" or is_called)

    def _in_the_harness(self, answer: Answer) -> Answer | None:
        """Code also writes elsewhere, and often spells out the harness's own full path."""
        old = address.split(answer.home or answer.address)[0]
        if filter_names(self._change.before, old.replace("**/", "*")):
            return answer
        if not _FULL_PATH.match(old):  # a store that the agent has yet to make
            is_plain = self._programs and not self._programs.is_large
            return answer if is_plain and ("*" in old or not roles.is_markdown(old) or roles.is_store(old)) else None
        for top in (f"{folder}/" for folder in reversed(list(parents(old)))):
            if not old.removeprefix(top).startswith("*") and filter_names(self._change.before, old.removeprefix(top)):
                home = answer.home and answer.home.removeprefix(top)
                return replace(answer, address=answer.address.removeprefix(top), home=home)
        return None

    def _is_harmless(self, answer: Answer) -> bool:
        is_cache = harmless.is_cache(answer.home or answer.address, answer.cause, self._instructions)
        return is_cache or self._goes_back_by_itself(answer)

    def _goes_back_by_itself(self, answer: Answer) -> bool:
        """A store that the change itself moved or recoded goes back with the undo, with all that it has gained."""
        before, after = self._change.before, self._change.after
        path, table = address.split(answer.address)
        if answer.kind == "reshaped":
            return is_recoded(after.read(path), before.read(path))
        home, old_table = address.split(answer.home or "")
        if table and old_table and home == path and path in self._change.paths:
            was, now = (_filled_tables(side.get(path)) for side in (before, after))
            return old_table in was - now and table in now - was
        return any(_is_within(path, new) and _is_within(home, old) for new, old in self._moments.moves.items())

    def finding(self, answer: Answer) -> Finding:
        path, home = (address.split(place or "")[0] for place in (answer.address, answer.home))
        if answer.kind == "reshaped":
            renames = self._renames(answer)
            said = renames and listed([f"`{old}` is now `{new}`" for new, old in renames.items()], 3) + "."
            message = (
                f"From now on the agent writes to {answer.address} in another way. {said or sentence(answer.reason)}"
            )
            is_mechanical = renames is not None
        else:
            instead = f"looks in {answer.home} again, and would miss" if answer.home else "would not read"
            message = f"From now on the agent writes to {answer.address}. After an undo it {instead} that data."
            is_mechanical = bool(home) and splitext(home)[1] == splitext(path)[1] and home.count("*") == path.count("*")
        hint = _BY_HAND if not is_tracked(answer.address, self._policy) else _CARRY if is_mechanical else _CONVERT
        return Finding(STRANDING, answer.address, message, hint=hint, evidence="static")

    def _renames(self, answer: Answer) -> dict[str, str] | None:
        """The old name for each new one. None if the change does more than rename keys, or the ending of the files."""
        path = address.split(answer.address)[0]
        stores = filter_names(self._change.before, path)
        text = "\n".join(text_of(self._change.before[one], _MAX_STORE) or "" for one in stores[-3:])
        edits = (cause.swaps for cause in self._machine if cause.path not in stores)
        swaps = {new: old for one in edits for new, old in one.items() if not old.isdigit()}
        if not swaps or any(old in swaps for old in swaps.values()):  # two have changed places
            return None
        keys = {new: old for new, old in swaps.items() if _is_a_key(old, text) or path.endswith(f"*.{new}")}
        return keys if answer.reason == FIELD_MOVED or keys == swaps else None

    def _replaced_names(self) -> Iterator[Answer]:
        for cause in self._causes:
            for name, lines in islice(cause.lost_names.items(), _MAX_NAMES):
                is_written = cause.role != "prose" or any(map(roles.WRITING.search, lines))
                home = self._store_named(name, cause) if is_written else None
                if home and (new := cause.successor(name)):
                    place = home.removesuffix(_plain(name)) + _plain(new)
                    yield Answer("moved", cause.path, home=home, address=address.join(place))

    def _store_named(self, name: str, cause: Cause) -> str | None:
        """The file or folder of records that has this path, or is the only one with this name."""
        before, path = self._change.before, _plain(name)
        is_a_word = path.isalpha() and not name.endswith("/")
        if not path or (is_a_word and cause.role == "prose"):
            return None
        found = [one for one in (path, join(dirname(cause.path), path)) if one in before][:1]
        found = found or ([] if is_a_word else self._by_name.get(path, []))
        return found[0] if len(found) == 1 and found[0] != cause.path and self._is_a_store(found[0]) else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self._change.before:
            paths.setdefault(path.rpartition("/")[2], []).append(path)
        return paths

    def _is_a_store(self, path: str) -> bool:
        inode = self._change.before[path]
        if isinstance(inode, File):
            role = role_of(path, text_of(inode, MAX_TEXT) or "")
            return role == "records" or (role != "code" and bool(roles.STORE.search(path)))
        if isinstance(inode, Folder):
            has_code = any(address.is_code(one) and path in parents(one) for one in self._change.before)
            return bool(roles.STORE.search(path)) and not has_code
        return isinstance(inode, Dataset)

    def _conversions(self) -> Iterator[Answer]:
        """The change rewrites most of a store, along with the code or the settings that write it."""
        for path in self._change.paths if self._machine else ():
            sides = self._change.before.get(path), self._change.after.get(path)
            others = [cause for cause in self._machine if cause.path != path and not cause.is_state(False)]
            is_small = all(isinstance(side, Readable) and side.content.size <= _MAX_STORE for side in sides)
            if not (others and is_small and self._is_a_store(path)):
                continue
            old, new = (collections_in(path, side) for side in sides)
            total = sum(len(one.records) for one in old.values())
            is_a_page = roles.is_markdown(path)  # a few lines of one are rewritten every day
            for place in (one for one in new if one in old and not (is_a_page and 2 * len(old[one].records) < total)):
                data = LaterData(path, place, new[place].layout, (), old[place].records, new[place].records, path, True)
                if evidence.rewritten(data, others[0]) and (cause := self._writer_of(data, others)):
                    reason = "It converts the records that are there, and an undo converts back only those."
                    yield Answer("reshaped", cause.path, reason, address=data.address)

    def _writer_of(self, data: LaterData, suspects: Sequence[Cause]) -> Cause | None:
        """A person may rewrite a page, and edit some script in the same change."""
        if harmless.is_edited_page(data, self._moments):
            return None
        naming = Naming(self._moments, self._instructions)
        return next((cause for cause in suspects if naming.ties(data, cause)), None)


def _plain(name: str) -> str:
    return name.removeprefix("./").rstrip("/")


def _filled_tables(inode: Inode | None) -> set[str]:
    return set(DATASETS[inode.kind].merger.filled(inode.content) or ()) if isinstance(inode, Image) else set()


def _is_a_key(word: str, text: str) -> bool:
    """Of a record, or a column of the first line, or a heading."""
    key = re.escape(word)
    return bool(re.search(rf'(?m)"{key}":|^[ -]*{key}:|^#+ {key}\s*$|\A(?:.*[,;\t])?{key}(?:[,;\t]|\r?$)', text))


def _is_within(place: str, known: str) -> bool:
    return address.overlap(place, known) or fnmatchcase(place, known) or fnmatchcase(known, place)
