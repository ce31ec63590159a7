"""Compares what two versions of a file hold at guarded places. A file that is not there holds nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.patterns import INLINE_SHELL, OF_A_PAGE, TOOLS, GuardedKeys, Rule
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.syntax import MAX_SIZE
from evoundo.resources.files.lookup import KeyedFile, NotByKey, format_name, front_matter
from evoundo.resources.files.page_tools import widened

_WITH_KEYS = ("json", "jsonl", "yaml", "toml", "ini", "env")
# As Claude Code finds them, also inside a code block.
_INLINE_SHELL = re.compile(r"```!\s*(.*?)\n?```", re.DOTALL), re.compile(r"(?<!\S)!`([^`]+)`")

_keys = lru_cache(32)(GuardedKeys)
_Values = dict[str, list[str]]


def has_keys(path: str) -> bool:
    return format_name(path) in _WITH_KEYS


def is_judged_by_value(path: str, rule: Rule, rules: Sequence[Rule]) -> bool:
    """A list with an exception says which keys are harmless, so a new file that has only those is harmless too."""
    if rule.place in OF_A_PAGE:
        return True
    format = format_name(path)
    about_keys = [one for one in rules if format in _WITH_KEYS or (format == "markdown" and one.place.startswith("/"))]
    return rule in about_keys and any(one.is_exception for one in about_keys)


def values_touched(
    path: str, old: Content | None, new: Content | None, rules: Sequence[Rule], under: str = ""
) -> dict[str, str]:
    """The guarded addresses whose values differ. Each has a reason, unless that is evident. Raises NotByKey."""
    hits = {}
    guarding = {rule.place for rule in rules if not rule.is_exception}
    is_body_edit = format_name(path) == "markdown" and old and new and _head(old) == _head(new)
    if guarding - {*OF_A_PAGE, *["/*"] * bool(is_body_edit)}:
        (was, old_lists), (now, new_lists) = (guarded_values(path, content, rules, under) for content in (old, new))
        hits = {address.join(path, place): "" for place in _differing(was, now, old_lists | new_lists)}
    if INLINE_SHELL in guarding and set(inline_commands(new)) - set(inline_commands(old)):
        hits[address.join(path, INLINE_SHELL)] = "It gains a shell command, which runs whenever the page is loaded."
    if TOOLS in guarding and new and not is_body_edit:
        hits |= {address.join(path, place): why for place, why in widened(path, old, new)}
    return hits


def inline_commands(page: Content | None) -> list[str]:
    text = _text(page) if page else ""
    return [command for pattern in _INLINE_SHELL for command in pattern.findall(text)]


def _head(page: Content) -> str:
    """While this stays the same, so do the keys, even where it cannot be parsed."""
    return front_matter(_text(page))


def _text(page: Content) -> str:
    if page.size > MAX_SIZE or not (documents := decode(page.read())):
        raise NotByKey("cannot be read as text")
    return documents[0].text


def guarded_values(path: str, content: Content | None, rules: Sequence[Rule], under: str) -> tuple[_Values, set[str]]:
    """As `KeyedFile.guarded` gives them."""
    if content is None or not content.size:
        return {}, set()
    keys = _keys(tuple(rules), under=under, ignore_case=format_name(path) == "ini")
    values, lists = KeyedFile(path, content, keys_only=True).guarded(keys)
    if format_name(path) == "markdown":  # `#/Rules` may also name a section
        for rule in rules:
            if not (rule.is_exception or rule.place.startswith(("/*", *OF_A_PAGE))):
                sections = KeyedFile(path, content).values(rule.place.removeprefix("/"))
                values |= {place: texts for place, texts in sections.items() if not place.startswith("/")}
    return values, lists


def _differing(was: _Values, now: _Values, lists: set[str]) -> Iterator[str]:
    """An item with guarded keys stays the same when a harmless item before it comes or goes."""
    places = [place for place in now | was if was.get(place) != now.get(place)]
    shifted = tuple(f"{one}/" for one in lists if places and _items(was, one) == _items(now, one))
    return (place for place in places if not place.startswith(shifted))


def _items(values: _Values, of_list: str) -> list[_Values]:
    items: dict[str, _Values] = {}
    for place, value in values.items():
        if place.startswith(f"{of_list}/"):
            index, _, rest = place.removeprefix(f"{of_list}/").partition("/")
            items.setdefault(index, {})[rest] = value
    return list(items.values())
