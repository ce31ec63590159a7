"""Takes PowerShell apart into statements, pipelines and tokens.

Its tree-sitter grammars refuse plain commands, such as `Select-Object Name, Length` or `git checkout -- a`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""(?P<space>(?:[^\S\n]|`\n|<\#.*?\#>|(?<![^\s;{(])\#[^\n]*)+)
    | @'[ \t]*(?P<here>\n.*?|)\n'@ | @"[ \t]*(?P<expanding_here>\n.*?|)\n"@ | '(?P<text>(?:[^']|'')*)' | (?P<quote>")
    | (?P<end>[;\n]|&&|\|\|) | (?P<pipe>\|\s*) | (?P<redirect>[\d*]?>>?(?:&\d)?) | (?P<open>[$@]?\(|@?\{)
    | (?P<close>[)}]) | (?P<variable>\$(?:\{[\w:()]+\}|\w+(?::\w+)?|\?)) | (?P<sign>[=&]|,\s*)
    | (?P<bare>(?:`.|[^\s'"`;|&<>(){},=$@\u2018-\u201e]|@(?![({])|\$(?![\w({?]))+)""",
    re.VERBOSE | re.DOTALL,
)
_IN_STRING = re.compile(
    r'(?P<open>\$\()|(?P<variable>\$(?:\{[\w:()]+\}|\w+(?::\w+)?))|(?P<text>`.|""|[^"`$]+|\$)|(?P<quote>")', re.DOTALL
)
_ESCAPES = {"`n": "\n", "`t": "\t", "`r": "\r", '""': '"'}


@dataclass(slots=True)
class PowerShellToken:
    kind: str  # a group of `_TOKEN`, or "string"
    text: str
    is_joined: bool = False  # no space stands before it
    parts: list[PowerShellToken] = field(default_factory=list)  # of a string
    body: list[Pipeline] = field(default_factory=list)  # between brackets


Pipeline = list[list[PowerShellToken]]


def pipelines(source: str, at: int = 0, closer: str = "") -> tuple[list[Pipeline], int]:
    """Up to the closing bracket, with the place after it. A ValueError if it does not parse."""
    found: list[Pipeline] = [[[]]]
    is_joined = False
    while match := _TOKEN.match(source, at):
        kind, at = match.lastgroup or "", match.end()
        token = PowerShellToken(kind, match[kind], is_joined)
        is_joined = kind not in ("space", "end", "pipe", "redirect")
        if kind == "close" and token.text == closer:
            return found, at
        if kind == "close":
            break
        if kind == "open":
            token.body, at = pipelines(source, at, "}" if "{" in token.text else ")")
        elif kind == "quote":
            token.kind, (token.parts, at) = "string", _string(source, at, is_quoted=True)
        elif kind == "expanding_here":
            token.kind, token.parts = "string", _string(token.text[1:], 0, is_quoted=False)[0]
        elif kind in ("here", "text"):
            token.kind, token.text = "text", token.text[1:] if kind == "here" else token.text.replace("''", "'")
        if kind == "end":
            found.append([[]])
        elif kind == "pipe":
            found[-1].append([])
        elif kind != "space":
            found[-1][-1].append(token)
    if closer or match or at < len(source):
        raise ValueError(at)
    return found, at


def _string(source: str, at: int, *, is_quoted: bool) -> tuple[list[PowerShellToken], int]:
    parts: list[PowerShellToken] = []
    while match := _IN_STRING.match(source, at):
        token, at = PowerShellToken(match.lastgroup or "", match[0]), match.end()
        if token.kind == "quote" and is_quoted:
            return parts, at
        if token.kind == "open":
            token.body, at = pipelines(source, at, ")")
        elif token.kind != "variable" and (is_quoted or token.text != '""'):
            token.kind, token.text = "text", _ESCAPES.get(token.text, token.text.removeprefix("`"))
        parts.append(token)
    if is_quoted or at < len(source):
        raise ValueError(at)
    return parts, at
