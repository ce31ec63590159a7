"""Programs whose subcommand or options decide what they do. `programs.toml` is their table."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from evoundo.audit.readers.foreign.calls import Act, UnknownCause
from evoundo.audit.readers.foreign.shell.arguments import Arguments
from evoundo.audit.readers.foreign.shell.syntax import under

_GIT_OPTIONS = "C c git-dir work-tree"


def program_acts(words: list[str]) -> list[Act]:
    name, *arguments = words
    entry = _table().get(name, {})
    if "options" in entry:
        if arguments in (["-v"], ["-V"], ["-h"]):
            return []
        arguments = Arguments(arguments, entry["options"], options_first=True).operands
    # A space within a word is none between words, so that no message is taken for an option.
    line = " ".join(re.sub(r"\s", "\x00", word) for word in arguments)
    target = " ".join([name, *arguments[: "options" in entry]])
    for outcome, pattern, *note in entry.get("rules", ()):
        if _compiled(pattern).match(line):
            return _acts(outcome, target, "".join(note))
    return _acts(entry.get("else", "program"), target, "")


def only_reads(program: str) -> bool:
    """Whatever its arguments are."""
    entry = _table().get(program, {})
    return entry.get("else") == "read" and "rules" not in entry


def git_acts(words: list[str]) -> Iterator[Act]:
    """As the table says, but a checkout of single files names them."""
    general = Arguments(words[1:], _GIT_OPTIONS, options_first=True)
    verb, *rest = general.operands or [""]
    given = Arguments(rest, "s source b B")
    paths = given.operands if verb == "restore" else rest[rest.index("--") + 1 :] if "--" in rest else []
    if verb == "checkout" and not given.options:
        paths = paths or given.operands[1:] or [path for path in given.operands if re.search(r"\.[a-z]+$", path)]
    names_files = paths and not any(re.search(r"^:|(^|/)\.*$", path) for path in paths)
    for act in program_acts(words):
        if verb in ("checkout", "restore") and act.verb != "reversible" and names_files:
            yield from (Act("overwrite", under(general.value("C"), path)) for path in paths)
        else:
            yield act


def _acts(outcome: str, target: str, note: str) -> list[Act]:
    match outcome:
        case "read":
            return []
        case "reversible" | "swaps":
            return [Act("reversible", target, note=note, exact=outcome == "reversible")]
        case "remote" | "discard":
            return [Act("remote" if outcome == "remote" else "discard", target, note=note)]
    return [Act("run", target, note=UnknownCause[outcome.upper()])]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    pattern = re.sub(r"\n\s*", "", pattern).replace(" ... ", r"(?: \S*)* ").replace("... ", r"(?:\S* )*")
    return re.compile(rf"(?:{pattern})(?!\S)")


@cache
def _table() -> dict[str, dict[str, Any]]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["programs"]
    return {name: entry for entry in entries for name in entry["names"].split()}
