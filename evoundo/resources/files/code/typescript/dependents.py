"""Finds the later TypeScript or JavaScript that an undo would break, and the code that it would bring back broken.

Each file is resolved in three states: as it is now, as the undo leaves it, and in the target, which has no later work.
A name that the result lacks is the undo's doing if one of the other two has it, and neither lacks it as often.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from posixpath import basename
from typing import NamedTuple

from evoundo.model import address
from evoundo.model.change import Change, Dependent
from evoundo.model.state import File, State
from evoundo.resources.files.code.broken_use import BrokenUse, Fault, text_at
from evoundo.resources.files.code.typescript.modules import holds_script, is_script, script_at
from evoundo.resources.files.code.typescript.resolution import Resolver
from evoundo.resources.files.code.typescript.symbols import ASSIGN, ImportedModule, Occurrence, Step

_LANGUAGE = "TypeScript or JavaScript"
_WORD = re.compile(r"[\w$]+")
_COMMENT = re.compile(r"(?m)^[ \t]*(?://|/?\*).*")
# What stands where a name is declared, for a file that cannot be read.
_DECLARED = re.compile(
    r"""\b(?:function\*?|class|const|let|var|type|interface|enum|namespace|import|as)\ +([\w$]+)
    | \b(?:import|export|const|let|var)\ +(?:type\ +|[\w$]+,\ *)?\{([^{}]{0,2000})\}
    | \bexports\.([\w$]+)\ *=
    | ^[\ \t]+(?:(?:static|async|private|public|protected)\ )*([\w$]+)\([^()]{0,400}\).{0,200}\{$""",
    re.MULTILINE | re.VERBOSE,
)

_Words = tuple[Step | ImportedModule, ...]


class _Answer(NamedTuple):
    """How one reference, up to one of its words, fares in one state."""

    place: str
    line: str
    provider: str | None
    depths: tuple[int, ...]


_Answers = dict[_Words, list[_Answer]]


def broken_uses(edit: Change, target: State, origin_of: Callable[[str], str]) -> list[Dependent]:
    """Only the files that the edit changes, and those that differ from `target`, are looked at."""
    now, result = edit.before, edit.after
    edited = [path for path in edit.paths if is_script(path, now, result)]
    later = [path for path in target.differing(result) if holds_script(path, result, target)]
    lost = {path: _lost_names(edit, path) for path in edit.paths if not address.bundle_of(path, now, result)}
    words = set().union(*lost.values(), (_module_name(path) for path in lost if lost[path]))
    ambient = [path for path in {*edited, *later} if re.search(r"\.d\.[cm]?ts$", path)]
    resolvers = [Resolver(state, sorted(ambient)) for state in (now, result, target)]
    found: list[BrokenUse] = []
    for path in sorted({*edited, *later}):
        if not isinstance(result.get(path), File):
            continue
        if path in edited or "*" in words or (words and not words.isdisjoint(_WORD.findall(text_at(result, path)))):
            origin = origin_of(path)
            found += _unread(path, origin, edit, target, lost)
            found += _doubled(path, origin, edit, target)
            found += _unresolved(path, origin, *resolvers)
    return [
        use.dependent(now, _LANGUAGE) for use in {(use.user, use.provider, use.name): use for use in found}.values()
    ]


def _lost_names(edit: Change, path: str) -> set[str]:
    """Another file is harmed only if it has one of these words, or imports this one. With `*`, any file may be."""
    if not isinstance(edit.before.get(path), File):
        return set()
    gone = set() if path in edit.after else {_module_name(path)}
    if not is_script(path):
        return gone
    old, new = script_at(edit.before, path), script_at(edit.after, path)
    if old and (new or gone):
        lost = " ".join(words for words, *_ in old.surface - (new.surface if new else set()))
        return gone | set(re.findall(r"[\w$]+|\*", lost))
    return gone | (_apparent_names(text_at(edit.before, path)) - _apparent_names(text_at(edit.after, path)))


def _module_name(path: str) -> str:
    """A word that each import of the file has. That of an index file may be just `..`."""
    words = _WORD.findall(basename(path))
    return words[0] if words and words[0] != "index" else "*"


def _apparent_names(text: str) -> set[str]:
    found = " ".join(part for parts in _DECLARED.findall(_COMMENT.sub("", text)) for part in parts)
    return set(_WORD.findall(found)) - {"if", "for", "while", "switch", "catch", "function", "type", "as", "const"}


def _unread(path: str, origin: str, edit: Change, target: State, lost: dict[str, set[str]]) -> Iterator[BrokenUse]:
    """Where scopes cannot be told, in the use or in the definition, any mention may be a use."""
    now, result = edit.before, edit.after
    readable = bool(script_at(now, origin) and script_at(result, path))
    text = text_at(result, path)
    for provider, names in lost.items():
        module = _module_name(provider)
        if provider not in (path, origin) and module != "*" and module not in text:
            continue
        if not readable or (provider in result and not (script_at(now, provider) and script_at(result, provider))):
            own = set() if provider in (path, origin) or readable else _own_names(text)
            for name, line in _mentions(names - own, text, text_at(target, path)):
                fault: Fault = "unread provider" if readable else "unread user"
                yield BrokenUse(
                    address.join(origin), name, address.join(provider, name * (name != module)), line, fault
                )
    if path in edit.paths and not (script_at(target, path) and script_at(result, path)):
        gone = _apparent_names(text_at(target, path)) - _apparent_names(text)
        for name, line in _mentions(gone, text, text_at(now, origin)):
            yield BrokenUse(address.join(path), name, address.join(path, name), line, "returns")


def _own_names(text: str) -> set[str]:
    return set(re.findall(r"\b(?:function|class)\ +([\w$]+)", text))


def _mentions(names: set[str], text: str, other: str) -> Iterator[tuple[str, str]]:
    """The names in the lines that only `text` has."""
    known = set(other.splitlines())
    for line in _COMMENT.sub("", text).splitlines() if names else ():
        if line not in known:
            yield from ((name, line.strip()[:200]) for name in sorted(names.intersection(_WORD.findall(line))))


def _doubled(path: str, origin: str, edit: Change, target: State) -> Iterator[BrokenUse]:
    result, others = script_at(edit.after, path), (script_at(edit.before, origin), script_at(target, path))
    for (place, name), line in result.doubles.items() if result else ():
        if not any(other and (place, name) in other.doubles for other in others):
            yield BrokenUse(address.join(path, place), name, address.join(origin, place), line, "doubled")


def _answers(resolver: Resolver, path: str, usages: Iterable[Occurrence]) -> _Answers:
    answers: _Answers = defaultdict(list)
    for reference, place, offset, line in usages:
        trail, words = resolver.follow(path, reference, reference.meaning, offset), reference.words
        for length, provider in enumerate([*trail.found, *[None] * trail.missing], 1):
            answers[words[:length]].append(_Answer(place, line, provider, trail.depths if length == 1 else ()))
    return answers


def _unresolved(path: str, origin: str, now: Resolver, result: Resolver, target: Resolver) -> Iterator[BrokenUse]:
    merged, later, old = (
        script.usages if (script := resolver.script(at)) else []
        for resolver, at in ((result, path), (now, origin), (target, path))
    )
    found = _answers(result, path, merged)
    # To save time, the sides are asked only about what fails in the result, or stands on a line that one of them lacks.
    common = {usage.line for usage in later} & {usage.line for usage in old}
    asked = {words for words, answers in found.items() if not all(each.provider for each in answers)}
    asked |= {usage.reference.words[:1] for usage in merged if usage.line not in common}
    starts = {words[:2] for words in asked}
    current, wanted = (
        _answers(resolver, at, (each for each in usages if {each.reference.words[:n] for n in (1, 2)} & starts))
        for resolver, at, usages in ((now, origin, later), (target, path, old))
    )
    for words in sorted(asked & found.keys(), key=repr):
        answers = found[words]
        sides = current.get(words, []), wanted.get(words, [])
        name, fault = _said(words[-1])
        for gap in _new_gaps(answers, *sides):
            if working := _working(gap, *sides):
                provider, returns = working
                user = address.join(path if returns else origin, gap.place)
                yield BrokenUse(user, name, provider, gap.line, "returns" if returns else fault)
        for answer, other, returns in _rebound(answers, *sides):
            user = address.join(path if returns else origin, answer.place)
            yield BrokenUse(user, name, other.provider or user, answer.line, "returns" if returns else "rebound")


def _said(word: Step | ImportedModule) -> tuple[str, Fault]:
    if not isinstance(word, str):
        return "", "gone" if isinstance(word, ImportedModule) else "call"
    return word, "constant" if word == ASSIGN else "gone"


def _new_gaps(answers: list[_Answer], current: list[_Answer], wanted: list[_Answer]) -> list[_Answer]:
    """The answers without a provider, in the places that have more of them than either side."""
    gaps, *sides = ([each for each in side if not each.provider] for side in (answers, current, wanted))
    more = Counter(gap.place for gap in gaps)
    for side in sides:
        more -= Counter(gap.place for gap in side)
    old = {(gap.place, gap.line) for side in sides for gap in side}
    fresh = {gap.place: gap for gap in sorted(gaps, key=lambda gap: (gap.place, gap.line) not in old)}
    return [fresh[place] for place in more]


def _working(gap: _Answer, current: list[_Answer], wanted: list[_Answer]) -> tuple[str, bool] | None:
    """What provides the name where the same code works, and whether that is only in the target."""
    both = [(each, False) for each in current] + [(each, True) for each in wanted]
    here = [pair for pair in both if pair[0].place == gap.place]
    # Its symbol may have been renamed, or the line may have been merged from the two.
    for same in ([pair for pair in here if pair[0].line == gap.line], here, both):
        providers = [(each.provider, returns) for each, returns in same if each.provider]
        if same and (same is not both or len(providers) == len(same)):
            return next(iter(providers), None)
    return None


def _rebound(
    answers: list[_Answer], current: list[_Answer], wanted: list[_Answer]
) -> Iterator[tuple[_Answer, _Answer, bool]]:
    """The lines of one side in which the name would mean another thing, as an inner declaration goes or returns."""
    sides: list[dict[tuple[str, str], list[_Answer]]] = [defaultdict(list), defaultdict(list)]
    for lines, side in zip(sides, (current, wanted), strict=True):
        for each in dict.fromkeys(side):
            lines[each.place, each.line].append(each)
    for answer in dict.fromkeys(answers):
        later, old = (lines.get((answer.place, answer.line), []) for lines in sides)
        if bool(later) != bool(old) and all(_shadows(answer.depths, each.depths) for each in later or old):
            yield answer, (later or old)[0], not later


def _shadows(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether one has a declaration more, which is the innermost. One that only moved leaves the number as it is."""
    return bool(one and other) and len(one) != len(other) and one[0] != other[0]
