"""A command line as getopt reads it. `getopt` itself refuses options that it has not been told about."""

from __future__ import annotations

from collections.abc import Sequence


class Arguments:
    """`valued` names the options that take a value, with spaces between: "X data" for `-X` and `--data`."""

    def __init__(self, words: Sequence[str], valued: str = "", *, options_first: bool = False) -> None:
        self.operands: list[str] = []
        self._all: list[tuple[str, str]] = []
        takes_value, rest = valued.split(), iter(words)
        for word in rest:
            if word == "--":
                self.operands += rest
            elif word.startswith("--"):
                name, equals, value = word[2:].partition("=")
                self._all.append((name, next(rest, "") if name in takes_value and not equals else value))
            elif word.startswith("-") and word != "-":
                for end, letter in enumerate(word[1:], 2):
                    self._all.append((letter, word[end:] or (next(rest, "") if letter in takes_value else "")))
                    if letter in takes_value:
                        break
            else:
                self.operands += [word, *rest] if options_first else [word]
        self.options = dict(self._all)

    def has(self, names: str) -> bool:
        return any(name in self.options for name in names.split())

    def value(self, names: str) -> str:
        return next((self.options[name] for name in names.split() if name in self.options), "")

    def values(self, names: str) -> list[str]:
        """Of options that may be given more than once."""
        return [value for name, value in self._all if name in names.split()]
