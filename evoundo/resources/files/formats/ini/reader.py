"""INI files. They have many dialects, so nothing is refused: a line that is no setting stays as it is."""

from __future__ import annotations

import re

from evoundo.resources.files.formats.node import Frame, Node, quote, segment, string, take
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.trivia import Trivia, entry

_INI = Trivia(r"[#;][^\r\n]*+")
_REST = r"[^\r\n]*+"
_SETTING = re.compile(rf"(?P<key>[^=:\s](?:[^=:\s]++|[ \t]++(?![=:]))*)[ \t]*+[=:][ \t]*+(?P<value>{_REST})")
_SECTION = re.compile(r"\[([^\]\r\n]++)\](?=[ \t]*+(?:[#;]|\r?\n))")
_CONTINUATION = re.compile(rf"(?:\r?\n)+([ \t]++)\S{_REST}")
_LINE = re.compile(rf"[\s\S]{_REST}")


def read(text: str) -> Node:
    entries = _settings(text, 0)
    at = entries[-1].end if entries else 0
    while header := _SECTION.match(text, _INI.skip(text, at)):
        inside = _INI.line_end(text, header.end())
        settings = _settings(text, inside)
        at = settings[-1].end if settings else inside
        section = _INI.container(text, "map", settings, start=header.end(), inside=inside, end=at)
        section.rank = 1
        entries.append(entry(text, header.start(), section, header[1], segment(header[1])))
    return _INI.container(text, "map", entries, start=0, inside=0, end=len(text))


def spell(node: Node) -> str:
    return node.value if node.string is None else node.string


def spell_entry(node: Node, frame: Frame) -> str:
    return f"{node.key}={spell(node)}"


def _settings(text: str, at: int) -> list[Node]:
    settings: list[Node] = []
    while (at := _INI.skip(text, at)) < len(text) and not _SECTION.match(text, at):
        setting = setting_at(text, at, _SETTING)
        column, end = at - text.rfind("\n", 0, at) - 1, setting.end
        while (more := _CONTINUATION.match(text, end)) and len(more[1]) > column:
            end = more.end()
        if end > setting.end:
            setting.body += text[setting.end : end]
            setting.value, setting.string = (
                (setting.body, None) if setting.verbatim else (quote(setting.body), setting.body)
            )
        setting.key = setting.key and setting.key.lower()  # to most readers, `A` is `a` defined again
        settings.append(setting)
        at = end
    return settings


def setting_at(text: str, at: int, pattern: re.Pattern[str]) -> Node:
    if found := pattern.match(text, at):
        value = string(found["value"], found["value"], found.start("value"))
        return entry(text, at, value, found["key"], segment(found["key"]))
    line = take(_LINE, text, at)
    return Node("", line, line, start=at, verbatim=True)


READER = FormatReader(read, spell, spell_entry, has_syntax=False, spaced=True)
