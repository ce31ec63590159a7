"""Parses a bash script into a tree.

tree-sitter's grammar is of no use here, since it drops commands without an error: the line after a pipeline of three
can become arguments of its last command, and a here-document loses its first indent and its backquotes.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

_MAX_BRACKETS = 32  # inside one expansion
_BLANK = re.compile(r"(?:[ \t\r]|\\\r?\n)*(?:#.*)?")
_KEYWORD = re.compile(r"(?:if|for|select|while|until|case|function|time|\[\[|[{!])(?=[\s(])")
_CLOSER = re.compile(r"(?:then|elif|else|fi|do|done|esac|\})(?![^\s;&|<>)])|\)|;;&?|;&|\Z")
_REDIRECT = re.compile(r"(?:\d*|&)(?:<<<|<<-?|>>|>\||[<>]&|<>|[<>](?!\())")
_BARE = re.compile(r"""[^ \t\r\n;&|<>()'"\\$`]+""")
_QUOTED = re.compile(r'[^"\\$`]+|"')
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*|[\d@*#?$!-])|\{(\w+)\})", re.ASCII)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.)", re.DOTALL)
_ESCAPES = dict(zip("abefnrtv\\", "\a\b\x1b\f\n\r\t\v\\", strict=True))


class WordPiece(NamedTuple):
    """A part of a word. The `text` of an expansion is as it was written."""

    kind: Literal["text", "variable", "expansion"]
    text: str
    is_quoted: bool = False
    scripts: tuple[Clause, ...] = ()  # that an expansion runs


Word = list[WordPiece]


@dataclass(slots=True)
class Clause:
    """`kind` is "command", "list", "subshell", "test", "function", an operator (`&&`, `||`, `|`, `&`) or a keyword."""

    kind: str
    parts: list[Clause] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirects: list[tuple[str, Word]] = field(default_factory=list)  # the word of a here-document is its body
    text: str = ""


def unescaped(text: str, more: str = "") -> str | None:
    """With C's escapes, and those of the characters in `more`. None for one on which shells or locales differ."""

    def character(match: re.Match[str]) -> str:
        if match[1] in _ESCAPES or match[1] in more:
            return _ESCAPES.get(match[1], match[1])
        return bytes([int(match[1][1:], 16) if match[1][0] == "x" else int(match[1], 8)]).decode("ascii")

    try:
        return _ESCAPE.sub(character, text)
    except ValueError:
        return None


class ShellParser:
    """Goes on after a fault, so that the commands around it are still seen."""

    def __init__(self, source: str) -> None:
        self.source, self.at, self.is_whole = source, 0, True
        self._documents: list[tuple[str, Word]] = []  # here-documents whose bodies start on the next line
        self._no_sums: set[int] = set()  # to try each `((` again would take exponential time

    def script(self) -> Clause:
        script = self._list()
        while self.at < len(self.source):
            self.is_whole = False
            self._take(_CLOSER)
            script.parts += self._list().parts
        return script

    def _match(self, pattern: str | re.Pattern[str]) -> str:
        match = re.compile(pattern).match(self.source, self.at)
        self.at = match.end() if match else self.at
        return match[0] if match else ""

    def _take(self, pattern: str | re.Pattern[str]) -> str:
        self._match(_BLANK)
        return self._match(pattern)

    def _expect(self, pattern: str) -> None:
        self.is_whole &= bool(self._take(pattern))

    def _newlines(self) -> int:
        """Passes over empty lines and the bodies of here-documents. Returns where the next word starts."""
        while self._take("\n"):
            while self._documents:
                self._document(*self._documents.pop(0))
        return self.at

    def _document(self, operator: str, word: Word) -> None:
        mark, tabs = "".join(piece.text for piece in word), "\t*" if operator.endswith("-") else ""
        end = re.compile(rf"(?m)^{tabs}{re.escape(mark)}\r?(?:\n|\Z|(?=\)))|\Z").search(self.source, self.at)
        assert end
        body, self.at = re.sub(f"(?m)^{tabs}", "", self.source[self.at : end.start()]), end.end()
        if any(piece.is_quoted for piece in word):
            word[:] = [WordPiece("text", body, True)]
        else:
            inner = ShellParser(body)
            word[:] = inner._quoted("")
            self.is_whole &= inner.is_whole

    def _list(self, kind: str = "list") -> Clause:
        parts = []
        while not _CLOSER.match(self.source, start := self._newlines()):
            clause = self._chain(r"&&|\|\|")
            parts.append(Clause("&", [clause]) if self._take("&(?!>)|;(?![;&])") == "&" else clause)
            if self.at == start:
                self.at, self.is_whole = start + 1, False
        return Clause(kind, parts)

    def _chain(self, operators: str) -> Clause:
        """Pipelines joined by `&&` and `||`, or commands joined by `|`."""
        start, is_pipeline, clause, operator = self.at, "&&" not in operators, None, ""
        while clause is None or (operator := self._take(operators)):
            if clause:
                self._newlines()
            part = self._command() if is_pipeline else self._chain(r"\|(?!\|)&?")
            kind = "|" if is_pipeline else operator
            if clause and clause.kind == kind:
                clause.parts.append(part)
            else:
                clause = Clause(kind, [clause, part]) if clause else part
        clause.text = self.source[start : self.at].strip()
        return clause

    def _command(self) -> Clause:
        self._match(_BLANK)
        start, keyword = self.at, self._match(_KEYWORD)
        if keyword in ("!", "time"):
            self._take("-p ")
            return Clause(keyword, [self._command()])
        if keyword == "function" or re.compile(r"[\w:.-]+ *\( *\)").match(self.source, self.at):
            name = self._word()
            self._take(r"\( *\)")
            self._newlines()
            return Clause("function", [self._command()], [name])
        clause = self._compound(keyword or self._match(r"\(\(?"))
        while True:
            if operator := self._take(_REDIRECT):
                clause.redirects.append((operator, word := self._word()))
                self.is_whole &= bool(word)
                if operator.lstrip("0123456789") in ("<<", "<<-"):
                    self._documents.append((operator, word))
            elif clause.kind == "command" and (word := self._word()):
                clause.words.append(word)
            else:
                break
        self.is_whole &= self.at > start
        clause.text = self.source[start : self.at].strip()
        return clause

    def _compound(self, opener: str) -> Clause:
        clause = Clause(opener or "command")
        if opener == "((" and (sum := self._arithmetic()):
            clause = Clause("test", words=[sum])
        elif opener in ("(", "((", "{"):
            self.at -= len(opener) - 1
            clause = self._list("list" if opener == "{" else "subshell")
            self._expect(r"\}" if opener == "{" else r"\)")
        elif opener == "[[":
            clause.kind = "test"
            while not self._match(r"\s*\]\]") and self.at < len(self.source):
                self._match(r"\s*#*")  # in a pattern it starts no comment
                clause.words.append(self._word() or [WordPiece("text", self._match(r"[\s\S]"))])
        elif opener == "if":
            clause.parts = [self._list()]
            while self._take("then|elif|else"):
                clause.parts.append(self._list())
            self._expect("fi")
        elif opener == "case":
            clause.words = [self._word()]
            self._expect("in")
            self._newlines()
            while not self._take(r"esac\b") and self.is_whole:
                self._take(r"\(")
                clause.words.append(self._word())
                while self._take(r"\|"):
                    clause.words.append(self._word())
                self._expect(r"\)")
                clause.parts.append(self._list())
                self._take(";;&?|;&")
                self._newlines()
        elif opener:
            if opener in ("while", "until"):
                clause.parts = [self._list()]
            elif self._take(r"\(\("):
                clause = Clause("while", words=[self._arithmetic()])
            else:
                clause.words = list(iter(self._word, []))  # the variable, `in` and the values
            self._take(";")
            self._newlines()
            self._expect("do")
            clause.parts.append(self._list())
            self._expect("done")
        return clause

    def _word(self) -> Word:
        self._match(_BLANK)
        word: Word = []
        while True:
            start = self.at
            if text := self._match(_BARE):
                word.append(WordPiece("text", text))
            elif text := self._match(r"'[^']*'|\\[\s\S]"):
                word += [] if text == "\\\n" else [WordPiece("text", text[1:-1] if text[0] == "'" else text[1], True)]
            elif text := self._match(r"'[^']*"):  # it is never closed
                word.append(WordPiece("expansion", text, True))
                self.is_whole = False
            elif text := self._match(r"\$'(?:[^'\\]|\\[\s\S])*'"):
                plain = unescaped(text[2:-1], "'\"")
                word.append(WordPiece("expansion", text, True) if plain is None else WordPiece("text", plain, True))
            elif self._match(r'\$?"'):
                word += [WordPiece("text", "", True), *self._quoted('"')]
            elif word and self._match(r"(?<==)\("):  # an array
                items: Word = []
                while self._newlines() and (item := self._word()):
                    items += item
                self._expect(r"\)")
                word.append(self._expanded(start, False, items))
            elif word and (text := self._match(r"(?<=[*?+@!])\([^()$`]*\)")):  # an extended glob, or zsh's qualifier
                word.append(WordPiece("text", text))
            elif piece := self._expansion(False):
                word.append(piece)
            else:
                return word

    def _quoted(self, end: str) -> Word:
        """The inside of double quotes, or without an `end` that of a here-document."""
        word: Word = []
        while self.at < len(self.source):
            if end and self._match(end):
                return word
            if text := self._match(rf"\\[$`\\\n{end}]"):
                word.append(WordPiece("text", text[1].strip("\n"), True))
            else:
                word.append(
                    self._expansion(True) or WordPiece("text", self._match(_QUOTED) or self._match(r"\\"), True)
                )
        self.is_whole &= not end
        return word

    def _expansion(self, is_quoted: bool) -> WordPiece | None:
        start = self.at
        if text := self._match(_VARIABLE):
            return WordPiece("variable", text, is_quoted)
        if self._match(r"\$\(\(") and (sum := self._arithmetic()):
            return self._expanded(start, is_quoted, sum)
        self.at = start
        if self._match(r"\$\(" if is_quoted else r"[$<>]\("):
            outer, self._documents = self._documents, []
            script = self._list("subshell")
            self._documents += outer
            self._expect(r"\)")
        elif text := self._match(r"`(?:[^`\\]|\\[\s\S])*`"):
            inner = ShellParser(re.sub(r"\\([$`\\])", r"\1", text[1:-1]))
            script = Clause("subshell", inner.script().parts)
            self.is_whole &= inner.is_whole
        elif self._match(r"\$\{"):
            return self._expanded(start, is_quoted, self._until("{", "}", is_quoted))
        else:
            text = self._match("[$`]")
            self.is_whole &= text != "`"
            return WordPiece("text", text, True) if text else None
        return WordPiece("expansion", self.source[start : self.at], is_quoted, (script,))

    def _expanded(self, start: int, is_quoted: bool, inside: Word) -> WordPiece:
        scripts = tuple(script for piece in inside for script in piece.scripts)
        return WordPiece("expansion", self.source[start : self.at], is_quoted, scripts)

    def _arithmetic(self) -> Word:
        """What follows `((`. Nothing is taken if that opened two subshells."""
        start = self.at
        if start not in self._no_sums:
            word = self._until("(", ")", True)
            if self._match(r"\)"):
                return [self._expanded(start, True, word)]
        self._no_sums.add(start)
        self.at = start
        return []

    def _until(self, opener: str, closer: str, is_quoted: bool) -> Word:
        """The expansions up to the matching bracket."""
        word: Word = []
        depth = 1
        while 0 < depth < _MAX_BRACKETS and self.at < len(self.source):
            if piece := self._expansion(True):
                word.append(piece)
            elif (text := self._match(r"\\?[\s\S]" if is_quoted else r"'[^']*'|\\?[\s\S]")) == '"':
                word += self._quoted('"')
            else:
                depth += (text == opener) - (text == closer)
        self.is_whole &= not depth
        return word
