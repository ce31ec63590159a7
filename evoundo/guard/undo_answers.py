"""A person's answers to the conflicts of an undo: reads them, follows them over its entries, and finds the slips."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from evoundo.guard.conflict_files import has_markers
from evoundo.guard.selection import texts
from evoundo.model import address
from evoundo.model.answers import Answers, PlaceAnswer
from evoundo.model.change import Answered, Effect, Obstacle, Outcome
from evoundo.model.errors import InputError
from evoundo.model.secrets import MASK
from evoundo.model.text import listed

_POSITION = re.compile(r"(?<=[#/])L?\d+$")  # of a line or an item, which differs from one entry to the next
_LISTED = 12
_NEED = re.compile(r"(\(.+?\) )?(needs .+, which (?:would be gone|would go back to|is now at|was removed since).*)")


def answers_of(
    keep: str | Iterable[str],
    restore: str | Iterable[str],
    use: Mapping[str, bytes | str] | None,
    address_of: Callable[[str], str],
) -> Answers:
    """What the caller gave, checked. An address that was printed with a secret masked in it still names its place."""
    kept, restored = (
        tuple(address_of(one).removeprefix("./").replace(MASK, "*") or "." for one in texts(name, given))
        for name, given in (("keep", keep), ("restore", restore))
    )
    if both := [one for one in kept if one.rstrip("/#") in {other.rstrip("/#") for other in restored}]:
        raise InputError(f"{both[0]} is to be both kept and restored.", "Give that place one answer.")
    if not isinstance(use, Mapping | None) or not all(isinstance(one, bytes | str) for one in (use or {}).values()):
        raise InputError("use must map paths to their bytes.", 'For example: use={"config.yaml": b"retries: 4\\n"}.')
    files = {}
    for given, data in (use or {}).items():
        path, place = address.split(address_of(texts("a path to use", [given])[0]))
        if place:
            raise InputError(f"--use takes a whole file, but {given} is a place in one.", f"Give all of {path}.")
        if (path := address.checked_path(path)) in files:
            raise InputError(f"Two files were given for {path}.", "Give one.")
        files[path] = data.encode(errors="surrogateescape") if isinstance(data, str) else data
        if has_markers(files[path]):
            raise InputError(f"The file for {path} still has conflict markers.", "Leave one version of each place.")
    return Answers(kept, restored, files)


def sorted_out(obstacles: Iterable[Obstacle], answers: Answers) -> tuple[list[Obstacle], list[Answered]]:
    """The open ones and the answered ones, for conflicts that no merge has answered."""
    found = [(one, answers.to(one.address)) for one in obstacles]
    done = [Answered(one, answer) for one, answer in found if answer and (answer.how == "keep" or one.can_restore)]
    return [one for one, answer in found if (one, answer) not in done], done


class SharedPlaces:
    """Gives a place one address in all the entries of an undo, though each has its own numbers for lines and items."""

    def __init__(self) -> None:
        self._seen: list[Obstacle] = []

    def names_for(self, conflicts: Sequence[Obstacle]) -> dict[str, str]:
        """For the next entry's conflicts in files: the shared address of each whose own is another."""
        names, taken = dict[str, str](), {one.address for one in self._seen}
        for one in (one for one in conflicts if _POSITION.search(one.address)):
            same = [other.address for other in self._seen if _shape(other) == _shape(one)]
            if same and one.address not in same and not {*same} & {*names.values()}:
                names[one.address] = same[0]
            elif not same and one.address in taken:
                free = (f"{one.address}/@{number}" for number in range(2, len(taken) + 2))
                names[one.address] = next(name for name in free if name not in taken)
        self._seen += [replace(one, address=names.get(one.address, one.address)) for one in conflicts]
        return names


def in_own_terms(answers: Answers, names: Mapping[str, str], homes: Mapping[str, str]) -> Answers:
    """The answers for an entry whose conflicts go by these shared names. `homes` are where files have moved."""
    given = [one for one in answers.of_places if one.given not in names]
    given += [PlaceAnswer(answer.how, own) for own, shared in names.items() if (answer := answers.to(shared))]
    keep, restore = (tuple(one.given for one in given if one.how == how) for how in ("keep", "restore"))
    return Answers(keep, restore, {homes.get(path, path): data for path, data in answers.use.items()}, answers.carry)


def followed_by(total: Outcome, step: Outcome, names: Mapping[str, str]) -> Outcome:
    """The outcome so far, and then that of an entry whose conflicts go by these shared names."""

    def named(one: Obstacle) -> Obstacle:
        return replace(one, address=names.get(one.address, one.address))

    given = {home: path for path, home in total.used.items()}
    return Outcome(
        step.state,
        (*total.conflicts, *map(named, step.conflicts)),
        (*total.warnings, *step.warnings),
        (*total.answered, *(one._replace(obstacle=named(one.obstacle)) for one in step.answered)),
        {**total.used, **{given.get(path, path): home for path, home in step.used.items()}},
    )


def once_each(conflicts: Iterable[Obstacle]) -> tuple[Obstacle, ...]:
    """A place at which several entries conflict is one question. Its old value is that before the oldest of them."""
    found: dict[tuple[str, str | None], Obstacle] = {}
    others = []
    for one in conflicts:
        first = found.setdefault(key := (one.address, one.now), one)
        if first.of != one.of:
            found[key] = replace(first, before=one.before, by=first.by or one.by, of=one.of)
        elif first is not one:
            others.append(one)
    return (*found.values(), *others)


def check_answers(answers: Answers, outcome: Outcome, unanswered: Callable[[], Outcome], parts: Sequence[str]) -> None:
    """Raises for an answer to no conflict: a slip of the pen must not decide a place. `parts` are the entries' effects.

    `unanswered` gives the outcome with no answers, since one answer may clear away the conflict that another is for.
    """
    met = [one.address for one in (*outcome.conflicts, *(one.obstacle for one in outcome.answered))]
    heard = {one.answer for one in outcome.answered}
    for answer in answers.of_places:
        if answer in heard or any(map(answer.covers, met)):
            continue
        asked = [one.address for one in unanswered().conflicts]
        if not any(map(answer.covers, asked)):
            is_part = any(answer.covers(part) or address.within(answer.given, part) for part in parts)
            raise InputError(f"{answer} answers no conflict.", _way_on(answer, is_part, [*asked, *met]))
        if answer.how == "keep":
            hint = "Nothing was changed. Leave out that answer, or the one that clears its conflict away."
            raise InputError(f"{answer} cannot hold: with the other answers, that place is not kept.", hint)
    for path in answers.use.keys() - outcome.used.keys():
        files = list(dict.fromkeys(address.split(place)[0] for place in (*met, *parts)))
        raise InputError(f"{path} is no file of this undo, so --use cannot answer it.", f"Those are {listed(files)}.")


def is_broken_code(obstacle: Obstacle) -> bool:
    """Whether it is later code that needs what goes, and has no old state of its own to come back."""
    return obstacle.before is None and obstacle.after is None and obstacle.now is not None


def is_unmet_need(obstacle: Obstacle) -> bool:
    """Whether it is a package or a manifest that an undo would leave without a package that it needs."""
    return (obstacle.before, obstacle.after, obstacle.now) == (None, None, None) and bool(_NEED.match(obstacle.reason))


def unmet_needs(overridden: Iterable[Obstacle]) -> Iterator[str]:
    for one in overridden:
        if is_unmet_need(one) and (need := _NEED.match(one.reason)):
            fate = need[2].replace("would be gone", "is gone").replace("would go back", "went back")
            yield f"{one.address} {need[1] or ''}is left broken: it {fate.removesuffix('.')}."


def notes_on(answers: Answers, outcome: Outcome, effects: Sequence[Effect]) -> Iterator[str]:
    """What an answer did not do, though a person could take it to."""
    kept = {one.obstacle.address for one in outcome.answered if one.answer.how == "keep"}
    if both := [one.address for one in effects if one.address in kept]:
        yield f"At {listed(both, 5)}, the later work that was in conflict stays, and the rest is undone."
    covering = {one.address: {a.how for a in answers.of_places if a.covers(one.address)} for one in effects}
    if inside := [place for place, hows in covering.items() if hows == {"keep"} and place not in kept]:
        yield f"--keep answers conflicts only, so the parts that had none go all the same: {listed(inside, 5)}."
    for code, answer in outcome.answered:
        if answer.how == "restore" and is_broken_code(code):
            yield f"{code.address} is left as it is, and may now fail: it {code.reason.replace('would be', 'is')}."


def _way_on(answer: PlaceAnswer, is_part: bool, places: Sequence[str]) -> str:
    real = f"In conflict: {listed(list(dict.fromkeys(places)), _LISTED)}." if places else "No place is in conflict."
    if is_part and answer.how == "keep":
        real += " What is not in conflict is taken back. To leave some of that, name the rest with --only."
    return f"Nothing was changed. {real}"


def _shape(obstacle: Obstacle) -> tuple[str, str | None]:
    """What stands there now tells a line from its neighbours. Of one that is gone, only the number is known."""
    return _POSITION.sub("*", obstacle.address) if obstacle.now else obstacle.address, obstacle.now
