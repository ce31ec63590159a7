"""The simple commands that a script runs, with its variables, braces and loops filled in."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field
from itertools import dropwhile, filterfalse, takewhile
from typing import NamedTuple

from evoundo.audit.readers.foreign.shell.grammar import Clause, ShellParser, Word, WordPiece
from evoundo.audit.readers.foreign.shell.printing import printed

MAX_SCRIPT = 1 << 20
_MAX_VALUES = 64  # of a loop or of braces
_MAX_REPEATED = 200_000  # characters, of all the rounds of loops
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[.*\]|\+)?=")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}|\{(0|[1-9]\d?)\.\.([1-9]\d?)\}")
_DECLARES = ("export", "local", "readonly", "declare", "typeset")
_SETS_VARIABLES = ("read", "unset", "mapfile", "readarray", "getopts", "let", "printf", *_DECLARES)
# Each of these says so if it fails, so what follows it after `&&` ran unless the output has an error.
_FAILS_ALOUD = re.compile(r"cd|mkdir|cp|mv|rm|cat|echo|printf|touch|chmod|tee|export|pwd|ls|sed")
TEMPORARY = "/tmp/tmp.XXXXXXXXXX"  # stands for the name that `mktemp` chose


class Expanded(NamedTuple):
    text: str  # an expansion that is not known stays as it was written, and the home folder is `~`
    is_known: bool = True


@dataclass(slots=True)
class ShellCommand:
    """Words are unquoted and expanded. A bare redirection has no words."""

    words: list[str]
    folder: str  # where earlier `cd`s of the script lead
    text: str = ""  # as it was written, without a here-document's body
    stdin: str = ""  # a here-document, a here-string, or what `echo` and its like pipe in
    stdout: str | None = None  # all that it prints, where the text shows that
    outputs: list[tuple[str, str]] = field(default_factory=list)  # each redirection's operator, as `2>`, and file
    is_sure: bool = True  # it has run if the script succeeded without an error message
    is_literal: bool = True  # its words, its folder and its redirections hold no glob or unknown expansion
    is_piped: bool = False  # what it prints goes to another command

    @property
    def is_silenced(self) -> bool:
        """Whether the log would not show its error message."""
        hides = any(operator.startswith(("2", "&")) for operator, _ in self.outputs)
        return hides or ("2>&1" in self.text and (self.is_piped or bool(self.outputs)))


def under(folder: str, path: str) -> str:
    return path if re.match(r"[~$]|[A-Za-z]:[\\/]", path) else posixpath.join(folder, path)


class Script:
    """`is_last` is false for a script inside another, which may go on if this one fails."""

    def __init__(self, source: str, *, is_last: bool = True) -> None:
        self.commands: list[ShellCommand] = []
        self.folder = ""  # where it leaves the shell
        self.jobs: list[tuple[str, str]] = []  # the folder and the text of each part that `&` sends off
        self.is_whole = False  # all of it was understood
        self._variables = {"HOME": Expanded("~")}
        self._functions: set[str] = set()
        self._options = set(re.findall(r"""\b(\w+)\+?=["'( ]*-""", source))  # variables that may hold some
        self._knows_folder = self._goes_on = True
        self._previous = "$OLDPWD", False
        self._pushed: list[tuple[str, bool]] = []  # each folder, and whether it is known
        self._repeated = 0
        if len(source) <= MAX_SCRIPT:
            parser = ShellParser(source)
            try:
                self._visit(parser.script(), True, is_last=is_last)
                self.is_whole = parser.is_whole
            except (RecursionError, OverflowError):
                pass

    def _visit(self, clause: Clause, is_sure: bool, *, is_last: bool = False, piped: str | None = None) -> None:
        """`is_last`: the script fails if this clause does."""
        if clause.kind == "command":
            return self._command(clause, is_sure, piped)
        first = len(self.commands)
        if clause.redirects:
            self._command(Clause("command", redirects=clause.redirects, text=clause.text), False, None)
        if clause.kind in ("subshell", "&", "|"):
            self._apart(clause, is_sure, is_last)
        elif clause.kind in ("list", "time"):
            for part in clause.parts:
                self._visit(part, is_sure, is_last=is_last and part is clause.parts[-1])
        elif clause.kind == "&&":
            self._while_they_succeed(clause.parts, is_sure, is_last)
        elif clause.kind == "function":  # it may be called at any time, with anything
            outer, self._variables = self._variables, {}
            self._apart(clause, False, False)
            self._variables = outer
            self._functions.add(_plain(clause.words[0]))
        elif clause.kind == "for" and (values := self._values(clause)):
            for value in values:
                self._variables[_plain(clause.words[0])] = value
                self._visit(clause.parts[0], is_sure)
        else:
            self._branches(clause, is_sure)
        if clause.redirects and first < len(self.commands) and self.commands[first].outputs:
            for command in self.commands[first:]:
                command.is_piped, command.is_sure = True, False
        return None

    def _while_they_succeed(self, parts: list[Clause], is_sure: bool, is_last: bool) -> None:
        skippable: list[str] = []
        goes_on = True
        for part in parts:
            start = len(self.commands)
            self._visit(part, is_sure and goes_on, is_last=is_last)
            skippable += [] if goes_on else [part.text]
            goes_on &= is_last or (part.kind == "command" and all(map(fails_aloud, self.commands[start:])))
        self._forget(_names(" ".join(skippable)))

    def _apart(self, clause: Clause, is_sure: bool, is_last: bool) -> None:
        """What runs in a shell of its own."""
        before = self.folder, self._variables, self._knows_folder, self._goes_on
        piped = None
        if clause.kind == "&":
            self.jobs.append((self.folder, clause.parts[0].text))
        for part in [Clause("list", clause.parts)] if clause.kind == "subshell" else clause.parts:
            first, self._variables = len(self.commands), dict(self._variables)
            pipes = clause.kind == "|" and part is not clause.parts[-1]
            self._visit(part, is_sure and clause.kind != "&", is_last=is_last and not pipes, piped=piped)
            self.folder, self._variables, self._knows_folder, self._goes_on = before
            for command in self.commands[first:]:
                command.is_piped |= pipes
            last = self.commands[-1] if part.kind == "command" and self.commands[first:] else None
            piped = last.stdout if last and not last.outputs else None

    def _branches(self, clause: Clause, is_sure: bool) -> None:
        """A part may run many times, or never, or be expected to fail, so what it assigns is not known around it."""
        for word in clause.words:
            self._expand(word, is_sure)
        must_succeed = clause.kind == "||" and bool(re.fullmatch(r"exit [1-9]\d*", clause.parts[1].text))
        names = _names(clause.text)
        for part in clause.parts:
            self._forget(names)
            self._visit(part, is_sure and must_succeed and part is clause.parts[0])
        self._forget(names)

    def _forget(self, names: set[str]) -> None:
        self._variables = {name: value for name, value in self._variables.items() if name not in names}

    def _values(self, loop: Clause) -> list[Expanded]:
        """None if one of them is not known. A glob stands for all that it matches."""
        words = [word for word in loop.words[2:] if not any(piece.scripts for piece in word)]
        values = [value for word in words for value in self._fields(word, False)]
        is_open = len(words) < len(loop.words[2:]) or any(not v.is_known and "$" in v.text for v in values)
        self._repeated += len(values) * len(loop.text)
        return [] if is_open or len(values) > _MAX_VALUES or self._repeated > _MAX_REPEATED else values

    def _command(self, clause: Clause, is_sure: bool, piped: str | None) -> None:
        words = clause.words
        declares = bool(words) and _plain(words[0]) in _DECLARES
        assignments = list((filter if declares else takewhile)(_is_assignment, words))
        words = list((filterfalse if declares else dropwhile)(_is_assignment, words))
        fields = [one for word in words for one in self._fields(word, is_sure)]
        command = ShellCommand([one.text for one in fields], self.folder, clause.text, piped or "")
        command.is_literal = all(one.is_known for one in fields)
        shows_output, stdin = command.is_literal, piped
        for operator, word in clause.redirects:
            target = self._expand(word, is_sure, is_path="<<" not in operator)
            if "<<" in operator:
                command.stdin = target.text + "\n" * ("<<<" in operator)
                stdin = command.stdin if target.is_known and not (operator == "<<<" and "~" in target.text) else None
                command.is_literal &= target.is_known
            elif ">" not in operator:
                command.stdin, stdin = "", None
            elif operator.endswith(">&") and re.fullmatch(r"\d+|-", target.text):
                shows_output &= operator == "2>&"
            else:
                command.outputs.append((operator, target.text))
                command.is_literal &= target.is_known
        command.stdout = printed(command.words, stdin) if shows_output else None
        command.is_literal &= self._knows_folder
        command.is_sure = is_sure and self._goes_on
        name, *arguments = command.words or [""]
        if name in _SETS_VARIABLES and (name != "printf" or "-v" in arguments):
            self._forget(_names(re.sub(r"\w+=\S*", "", clause.text)))
        for word in assignments:
            self._assign(word, is_sure, keeps=declares or not fields)
        if name in self._functions:
            command.is_sure, command.stdout, self._knows_folder = False, None, False
        if command.words or command.outputs:
            self.commands.append(command)
        self._follow(name, arguments, command)

    def _assign(self, word: Word, is_sure: bool, *, keeps: bool) -> None:
        match = _ASSIGNMENT.match(word[0].text)
        assert match
        pieces = [word[0]._replace(text=word[0].text[match.end() :]), *word[1:]]
        value = self._expand(pieces, is_sure)
        if keeps:
            self._variables.pop(match[1], None)
            if not match[2] and (value.text.startswith(TEMPORARY) or all(p.kind != "expansion" for p in pieces)):
                self._variables[match[1]] = Expanded(value.text, value.is_known and is_sure)

    def _follow(self, name: str, arguments: list[str], command: ShellCommand) -> None:
        """What a builtin does to the shell itself."""
        here = self.folder, self._knows_folder
        if name in ("cd", "pushd", "popd"):
            place = arguments[-1] if arguments else "~"
            if name == "popd":
                self.folder, is_known = self._pushed.pop() if self._pushed else ("", False)
            else:
                self.folder, is_known = self._previous if place == "-" else (under(self.folder, place), True)
            self._knows_folder = is_known and command.is_literal and command.is_sure and not command.is_silenced
            self._previous = here[0], False  # a subshell may have set it
            self._pushed += [here] * (name == "pushd")
        elif name in ("eval", "source", ".", *self._functions) and not "".join(arguments).endswith("activate"):
            self._variables = {"HOME": Expanded("~")}
        elif name in ("break", "continue", "return") or (name == "exit" and arguments in ([], ["0"])):
            self._goes_on = False

    def _fields(self, word: Word, is_sure: bool) -> list[Expanded]:
        """The words that one becomes, through braces and through the spaces in a variable."""
        words = [word]
        for one in words:
            for at, piece in enumerate(one):
                if piece.kind == "text" and not piece.is_quoted and (match := _BRACES.search(piece.text)):
                    items = match[1].split(",") if match[1] else map(str, range(int(match[2]), int(match[3]) + 1))
                    texts = [piece.text[: match.start()] + item + piece.text[match.end() :] for item in items]
                    if texts and len(words) + len(texts) <= _MAX_VALUES and piece.text.count("{", 0, match.start()) < 1:
                        words += [[*one[:at], piece._replace(text=text), *one[at + 1 :]] for text in texts]
                        words[words.index(one)] = []
                    break
        fields = []
        for one in filter(None, words):
            text, is_known = self._expand(one, is_sure, is_path=True)
            bare = (self._variables.get(p.text.strip("${}")) for p in one if p.kind == "variable" and not p.is_quoted)
            splits = any(value and value.text.split() != [value.text] for value in bare)
            # zsh does not split, and the log seldom says which shell it was.
            fields += [Expanded(part, False) for part in text.split()] if splits else [Expanded(text, is_known)]
        return fields

    def _expand(self, word: Word, is_sure: bool, *, is_path: bool = False) -> Expanded:
        """`is_path`: it is a word of a command line, where globs are matched."""
        texts, is_known, is_empty = [], True, True
        for piece in word:
            first = len(self.commands)
            for script in piece.scripts:
                self._visit(script, is_sure)
            for command in self.commands[first:]:
                command.is_piped = True
            value = self._value(piece, self.commands[first:])
            if value.text.startswith("~"):  # the home folder's name is not known, so it can only start a path
                starts_path = is_empty and (is_path or not word[0].is_quoted)
                if piece.kind == "variable" and not starts_path:
                    value = Expanded(piece.text, False)
                elif piece.kind == "text":
                    is_known &= not starts_path if piece.is_quoted else is_empty
            globs = is_path and not piece.is_quoted and re.search(r"[*?]|\[.|\{.*(,|\.\.)|\{$|[=:]~", value.text)
            texts.append(value.text)
            is_known &= value.is_known and not globs
            is_empty &= not value.text
        if sum(map(len, texts)) > MAX_SCRIPT:
            raise OverflowError
        return Expanded("".join(texts), is_known)

    def _value(self, piece: WordPiece, ran: list[ShellCommand]) -> Expanded:
        if piece.kind == "variable":
            name = piece.text.strip("${}")
            return self._variables.get(
                name, Expanded(f"${{{name}[@]}}" if name in self._options else piece.text, False)
            )
        if len(ran) == 1 and piece.text.startswith(("$(", "`")) and ran[0].words in (["mktemp"], ["mktemp", "-d"]):
            return Expanded(TEMPORARY, False)
        return Expanded(piece.text, piece.kind == "text")


def _plain(word: Word) -> str:
    return "".join(piece.text for piece in word)


def _names(text: str) -> set[str]:
    """Of the variables that this text may assign."""
    return set(re.findall(r"(?<![\w$])(?<!\$\{)\w+", text))


def _is_assignment(word: Word) -> bool:
    return word[0].kind == "text" and not word[0].is_quoted and bool(_ASSIGNMENT.match(word[0].text))


def fails_aloud(command: ShellCommand) -> bool:
    return bool(_FAILS_ALOUD.fullmatch("".join(command.words[:1]))) and not command.is_silenced
