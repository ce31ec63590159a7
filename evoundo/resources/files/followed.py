"""`follow`: a guarded place also guards the files that it includes, and the scripts that it runs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import product

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.patterns import GLOB, INLINE_SHELL, Rule, RuleSet
from evoundo.model.policy import HarnessSettings
from evoundo.model.state import File, Inode, State, content_of
from evoundo.model.suffixes import named
from evoundo.resources.files.guarded_values import guarded_values, inline_commands, values_touched
from evoundo.resources.files.includes import included
from evoundo.resources.files.lookup import NotByKey
from evoundo.resources.files.scripts import ScriptFinder, may_be_script

_STRING = re.compile(r'("(?:[^"\\]|\\.)*")(:?)')  # in a value as the readers spell it; a key has a colon behind it


def followed_hits(
    change: Change, untracked: Mapping[str, Inode | None], rules: RuleSet, settings: HarnessSettings
) -> Iterator[tuple[str, str]]:
    """The addresses that the change touches in included files and scripts, each with the reason."""
    if not (settings.follow and rules.rules):
        return
    states = change.before, change.after.edit(untracked)
    files = _followed(settings, {*states[0], *states[1]})
    for file in files:
        yield from _in_included(change, file, rules)
    if changed := {path for path in (*change.paths, *untracked) if may_be_script(path)}:
        for script, place in scripts_run(states, files, rules, settings):
            if script in changed:
                yield address.join(script), f"It is run by {place}, which the policy guards."


def scripts_run(
    states: Sequence[State], files: Iterable[str], rules: RuleSet, settings: HarnessSettings
) -> Iterator[tuple[str, str]]:
    """Each script that a guarded place of these files runs in one of the states, with that place's address."""
    commands_in = cache(lambda *given: list(_commands(*given)))
    for file, state in product(files, states):
        places, finder = tuple(_places(file, rules)), ScriptFinder(state.get, settings.location)
        for part, under in [(file, ""), *included(state, file)] if places else ():
            for place, commands in commands_in(state.get(part), part, places, under):
                scripts = (script for script in finder.run_by(commands, file) if not rules.exempts(script))
                yield from ((script, address.join(part, place)) for script in scripts)


def _followed(settings: HarnessSettings, paths: Iterable[str]) -> list[str]:
    patterns = [Rule.parse(written, settings.location) for written in reversed(settings.follow)]
    starts = tuple(GLOB.split(rule.stem)[0] for rule in patterns)

    def is_followed(path: str) -> bool:
        return next((not rule.is_exception for rule in patterns if address.covers(rule.stem, path)), False)

    return sorted(path for path in paths if path.startswith(starts) and is_followed(path))


def _places(file: str, rules: RuleSet) -> list[Rule]:
    return [Rule("", file, "/*"), Rule("", file, INLINE_SHELL)] if rules.cover(file) else rules.places_in(file)


def _in_included(change: Change, file: str, rules: RuleSet) -> Iterator[tuple[str, str]]:
    """A file that was not included held nothing, as far as the agent is concerned."""
    sides = [(state, included(state, file)) for state in (change.before, change.after)]
    why = f"{address.join(file)} includes it at a place that the policy guards."
    for path, under in dict.fromkeys(part for _, parts in sides for part in parts):
        old, new = (state.get(path) if (path, under) in parts else None for state, parts in sides)
        if old == new or rules.exempts(path) or not (places := _places(file, rules)):
            continue
        try:
            if not (isinstance(old, File | None) and isinstance(new, File | None)):
                raise NotByKey("is no ordinary file")
            yield from ((hit, why) for hit in values_touched(path, content_of(old), content_of(new), places, under))
        except NotByKey as error:
            yield address.join(path), f"It {error}, and {address.join(file)} includes it."


def _commands(inode: Inode | None, path: str, places: Sequence[Rule], under: str) -> Iterator[tuple[str, list[str]]]:
    """The strings at the guarded places under each key of the top. Any of them may be a command."""
    if not isinstance(inode, File):
        return
    with suppress(NotByKey):  # then the change that made it so has touched all of its rules
        if named(path).endswith(".md") and any(rule.place == INLINE_SHELL and not rule.is_exception for rule in places):
            yield INLINE_SHELL, inline_commands(inode.content)
        strings: dict[str, list[str]] = {}
        for place, values in guarded_values(path, inode.content, places, under)[0].items():
            texts = (text for value in values for text, colon in _STRING.findall(value) if not colon)
            strings.setdefault("/".join(place.split("/")[:2]), []).extend(map(_unescaped, texts))
        yield from strings.items()


def _unescaped(string: str) -> str:
    try:
        return str(json.loads(string))
    except ValueError:  # prose or code, which a reader keeps as it is written
        return string[1:-1]
