"""Finishes a conflict with a person: in their editor, with a model's merge, or by a question for each place."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from evoundo.cli.conflict_views import is_edited_creation, print_conflict, print_outcome, print_place
from evoundo.cli.editing import Editor
from evoundo.cli.terminal import say
from evoundo.cli.views import FEW, print_diff
from evoundo.model import address
from evoundo.model.change import Obstacle
from evoundo.model.errors import Conflict, EvoUndoError, InputError
from evoundo.model.text import listed, plural
from evoundo.model.verdict import Undone

if TYPE_CHECKING:
    from evoundo.evolution.client import Endpoint
    from evoundo.guard.conflict_files import ConflictFile, Side
    from evoundo.guard.questions import Questions

_UNCHANGED = "Nothing was changed."


class Quit(Exception):
    """The person has left the questions. Its text names the other ways on."""


class Dialogue:
    """What the person types is held in memory. Call `keep_work` at the end, however that comes."""

    def __init__(self, start: Callable[[], Questions], endpoint: Endpoint | None) -> None:
        self._start, self._endpoint = start, endpoint
        self._editor = Editor(lambda path: self._questions.is_guarded(path))
        self._drafts: dict[str, tuple[ConflictFile, bytes]] = {}  # as the editor left them
        self._sides: dict[str, Side] = {}
        self._notes: list[str] = []

    @cached_property
    def _questions(self) -> Questions:
        (questions := self._start()).on_lapse = self._set_aside
        return questions

    def edit(self, *, can_ask: bool, dry_run: bool) -> Undone:
        """Opens each file in conflict, and then undoes. On a terminal, the questions take over where that fails."""
        paths = self._questions.open_paths()
        files = [file for path in paths if (file := self._text_file(path))]
        if (others := set(paths).difference(file.path for file in files)) and not self._questions.settles_rest:
            way_on = "Answer with --keep or --restore there, and --edit opens the rest."
            fault = f"Only a text file can be edited, and {listed(sorted(others), 3)} is none. {way_on}"
        else:
            fault = next(filter(None, map(self._edit, files)), "")
        if fault:
            say((fault, "red"), err=True)
            self._questions.settle_nothing()
        try:
            undone = self._undo(dry_run=dry_run or bool(fault))
            if not fault:
                return undone
        except Conflict:
            if not can_ask:
                raise
        if not can_ask:  # the conflict has gone by itself meanwhile
            raise Conflict((), _UNCHANGED, "Try again.")
        return self.ask()

    def ask(self, conflict: Conflict | None = None) -> Undone:
        """Asks until all is answered and the person has agreed to the result. Raises Quit or Conflict otherwise."""
        if conflict:
            places = plural(len(conflict.answerable), "place")
            say(f"Later work is in the way at {places}. Nothing is written until you have seen the result.")
        while True:
            try:
                while not self._is_agreed():
                    pass
            except (KeyboardInterrupt, EOFError, Quit):
                say("")
                raise Quit(conflict.hint if conflict else _UNCHANGED) from None
            try:
                return self._undo(dry_run=False)
            except Conflict:
                say(("\nThe harness has changed meanwhile, so nothing was written yet.", "yellow"))

    def offer_merges(self, conflict: Conflict) -> list[dict[str, str]]:
        """With nobody to confirm them, the model's merges are only saved."""
        offers = []
        for path in list(dict.fromkeys(address.split(place)[0] for place in conflict.answerable))[:FEW]:
            if (file := self._text_file(path)) and file.request() and (data := self._merge(file)) is not None:
                saved = self._editor.save(file.name, data, file.origin)
                offers.append({"path": path, "file": saved, "diff": file.diff(data)})
                self._notes.append(f"Read the model's merge of {path}, and to apply it add {_use(path, saved)}")
        return offers

    def keep_work(self) -> list[str]:
        """Saves what the person has typed and was not used. The lines say where it is, and how to go on from here."""
        for path, (file, edited) in self._drafts.items():
            saved = self._save(file, edited, file.origin)
            self._notes.append(f"Your edit of {path} is kept. When it is right, add {_use(path, saved)}")
        sides = {place: side for place, side in self._sides.items() if address.split(place)[0] not in self._drafts}
        if 0 < len(sides) <= 2 * FEW:
            self._notes.append("Your answers were " + " ".join(f"--{sides[one]} {shlex.quote(one)}" for one in sides))
        return self._notes

    def _undo(self, *, dry_run: bool) -> Undone:
        undone = self._questions.undo(dry_run=dry_run)
        if not dry_run and (undone.effects or undone.used or undone.kept):  # or another has undone it meanwhile
            self._drafts, self._sides = {}, {}
        return undone

    def _is_agreed(self) -> bool:
        try:
            result = self._undo(dry_run=True)
        except Conflict as conflict:
            if is_askable(conflict):
                self._ask_each(conflict)
            elif any(one.is_sure for one in conflict.stranded) or not self._questions.forget(_paths(conflict)):
                raise
            else:
                say("")
                print_conflict(conflict, err=False, hint=f"{_UNCHANGED} Answer again. What you typed is kept.")
            return False
        say(("\nThis is the result. Nothing is written yet.", "bold"))
        print_outcome(result)
        if not result.diff:
            say("No file changes.")
        if _choose({"y": "yes, write this", "a": "answer again"}) == "a":
            self._questions.forget()
            return False
        return True

    def _ask_each(self, conflict: Conflict) -> None:
        places = [one for one in conflict.conflicts if one.address in conflict.answerable]
        finished: set[str] = set()  # files
        rest: Side | None = None
        self._sides = {place: side for place, side in self._sides.items() if place not in conflict.answerable}
        for number, place in enumerate(places):
            path, side = address.split(place.address)[0], rest
            if path in finished:
                continue
            if not side or (side == "restore" and not place.can_restore):
                say(f"\n({number + 1} of {len(places)}) ", (f"{place}.", "bold"))
                print_place(place, conflict.entries, err=False)
                others = sum(address.split(one.address)[0] not in finished for one in places[number + 1 :])
                if not (key := self._ask_place(place, others)):
                    finished.add(path)
                    continue
                side = "keep" if key in "kK" else "restore"
                rest = side if key.isupper() else rest
            self._questions.answer(place.address, side)
            self._sides[place.address] = side

    def _ask_place(self, place: Obstacle, others: int) -> str:
        """The key that chose a side. It is empty if the person has finished the whole file."""
        file = self._text_file(path := address.split(place.address)[0])
        choices = {"k": "keep it as it is now"}
        if place.can_restore:
            choices["r"] = "remove it anyway" if is_edited_creation(place) else "restore what was before"
        if file:
            choices |= {"l": "later lines only"} if file.later_lines() else {}
            choices["e"] = "edit"
        if file and self._endpoint and file.request():
            choices["m"] = "model's merge"
        if others:
            rest = f"this and the other {others}" if others > 1 else "both"
            choices |= {"K": f"keep {rest}"} | ({"R": f"restore {rest}"} if place.can_restore else {})
        while True:
            key = _choose(choices | ({"e": "edit your version again"} if file and path in self._drafts else {}))
            if not (file and key in "elm"):
                return key
            if key == "e" and (fault := self._edit(file)):
                say((fault, "red"))
            elif key == "e" or self._accepts(file, file.later_lines() if key == "l" else self._merge(file)):
                return ""

    def _edit(self, file: ConflictFile) -> str:
        """Says why the result cannot be used, if it cannot. A second time, the editor opens what the person typed."""
        file, start = self._drafts.get(file.path) or (file, file.marked())
        is_first = file.path not in self._drafts
        say(f"Opening {file.path}, with {plural(len(file.places), 'place')} in conflict.", err=True)
        for place in file.shown_places[:FEW] if b"<<<<<<<" not in start and is_first else ():
            say(f"  {place}.", err=True)  # such as a call of a function that goes
        try:
            edited, failure = self._editor.edit(file.name, start, file.sides() if is_first else None)
            if edited != file.marked():
                self._drafts[file.path] = file, edited
            if failure or edited == file.marked():
                return f"{file.path} was not edited: {failure or 'the editor left it as it was'}."
            self._questions.use(file, file.checked(edited))
        except InputError as error:
            return f"{file.path} is not finished. {error.message} {error.hint}".rstrip()
        return ""

    def _accepts(self, file: ConflictFile, data: bytes | None) -> bool:
        if data is None:
            return False
        say(("With that, the file changes like this:", "bold"))
        print_diff(file.diff(data))
        if _choose({"y": "yes, take it", "n": "no"}) == "n":
            return False
        self._questions.use(file, data)
        return True

    def _merge(self, file: ConflictFile) -> bytes | None:
        """A model that fails leaves the conflict as it was."""
        from evoundo.evolution.client import Client
        from evoundo.evolution.merge import propose_merge

        assert self._endpoint
        sent = "the places in conflict and the lines around them, with known secrets masked"
        say(f"Asking {self._endpoint.model} to merge {file.path}. It is sent {sent}.", err=True)
        try:
            with Client(self._endpoint) as client:
                merged = propose_merge(client, file.request(), file.with_parts)
        except EvoUndoError as error:
            merged = str(error)
        if isinstance(merged, bytes):
            return merged
        say(merged, err=True)
        return None

    def _text_file(self, path: str) -> ConflictFile | None:
        with suppress(InputError):
            return self._questions.file(path)
        return None

    def _set_aside(self, path: str) -> None:
        note = f"{path} was written to meanwhile, at a place that you changed too."
        if draft := self._drafts.pop(path, None):
            note += f" Your edit lacks that work, and was not used. It is kept in {self._save(*draft, None)}"
        say((note, "yellow"), err=True)

    def _save(self, file: ConflictFile, edited: bytes, origin: bytes | None) -> str:
        with suppress(InputError):
            edited = file.encoded(edited)
        return self._editor.save(file.name, edited, origin)


def is_askable(conflict: Conflict) -> bool:
    """Data that would be stranded needs a flag of its own first."""
    return bool(conflict.answerable) and all(one.address in conflict.answerable for one in conflict.conflicts)


def _choose(choices: Mapping[str, str]) -> str:
    """There is no default, so a stray Enter decides nothing. A choice's first word does as well as its key."""
    choices = {**choices, "q": "quit"}
    words = {text.split()[0].strip(","): key for key, text in reversed(choices.items())} | {key: key for key in choices}
    while True:
        for key, text in choices.items():
            say("  ", (key, "bold"), f"  {text}")
        given = input(f"Your choice [{'/'.join(choices)}]: ").strip()
        if (key := words.get(given) or words.get(given.lower(), "q" * (given in ("n", "no")))) == "q":
            raise Quit
        if key:
            return key


def _paths(conflict: Conflict) -> list[str]:
    return [address.split(one.address)[0] for one in conflict.conflicts]


def _use(path: str, file: str) -> str:
    return "--use " + shlex.quote(f"{address.join(path)}={file}")
