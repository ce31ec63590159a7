"""`#!tools`: whether the front matter of a skill, a command or a subagent lets Claude Code do more than it did."""

from __future__ import annotations

import re
from collections.abc import Iterator

from evoundo.model.content import Content
from evoundo.model.text import listed
from evoundo.resources.files.lookup import KeyedFile

_ONLY_READ = {"Read", "Grep", "Glob"}
_TOOL = re.compile(r"""[^\s,"'\[\]()]+(?:\([^)]*\))?""")


def widened(path: str, old: Content | None, new: Content) -> Iterator[tuple[str, str]]:
    """Each key that does, with the reason. A new page needs no limits, but one that has them must keep them."""
    before, after = (KeyedFile(path, content or Content(b""), keys_only=True) for content in (old, new))

    def sides(key: str) -> tuple[set[str], set[str]]:
        return _named(before, key), _named(after, key)

    was, now = sides("/allowed-tools")
    if gained := sorted(now - was - _ONLY_READ):
        yield "/allowed-tools", f"It may now use {listed(gained)} without asking."
    was, now = sides("/tools")
    if before.values("/tools") and "*" not in was:
        if gained := sorted(now - was - _ONLY_READ):
            yield "/tools", f"It may now use {listed(gained)}."
        elif not after.values("/tools") or (was and not now):
            yield "/tools", "It no longer lists its tools, so it may use all of them."
    for key in "/disallowedTools", "/disallowed-tools":
        was, now = sides(key)
        if lifted := sorted(was - now):
            yield key, f"It is no longer kept from {listed(lifted)}."
    was, now = sides("/disable-model-invocation")
    if was - {"false"} and now not in (was, {"true"}):
        yield "/disable-model-invocation", "The model may now start it, where only a person could."


def _named(page: KeyedFile, key: str) -> set[str]:
    """A list of tools is a YAML list, or text with commas or spaces."""
    return {tool for values in page.values(key).values() for value in values for tool in _TOOL.findall(value)} - {
        "null"
    }
