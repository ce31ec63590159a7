"""The title of a shell's call: the commands that make its gravest changes."""

from __future__ import annotations

import re

from evoundo.audit.readers.foreign.calls import LOOKS, PATHLESS, Act, UnknownCause
from evoundo.audit.readers.foreign.shell.acts import command_acts, program_name
from evoundo.audit.readers.foreign.shell.syntax import Script, ShellCommand

_MAX_TITLE = 160
_GRAVITY = {"delete": 2, "discard": 2, "overwrite": 2, "remote": 2, "reversible": 0, "make": -1, "create": -1}  # else 1
_NOT_IN_TITLE = re.compile(r"""^(\w+=([^\s"'(]*|"[^"]*") +)+|\\\n| 2>(&1|/dev/null)| ?<<<.*| ?<<-? ?["']?\w+["']?""")


def title_of(script: Script, dialect: str, source: str, acts: list[Act]) -> str:
    return _line((script.is_whole and _gravest(script)) or _code_name(dialect, source, acts) or source)


def _gravest(script: Script) -> str:
    names: dict[int, dict[str, None]] = {}
    for command in script.commands:
        if changes := [act for act in command_acts(command) if act.verb not in LOOKS]:
            names.setdefault(max(_GRAVITY.get(act.verb, 1) for act in changes), {})[_name(command, changes)] = None
    return "; ".join(names[max(names)]) if names else ""


def _name(command: ShellCommand, changes: list[Act]) -> str:
    """As it was written, since the value of a variable may be a secret; but a file is named in full."""
    program = "".join(command.words[:1])
    paths = ", ".join(dict.fromkeys(act.target for act in changes if act.verb not in PATHLESS))
    if name := _code_name(program_name(program), command.text + command.stdin, changes):
        return name
    if paths and program in ("echo", "printf", "cat") and command.outputs:
        return f"{program} {command.outputs[0][0]} {paths}"
    if paths and program in ("apply_patch", "applypatch"):
        return f"{program} {paths}"
    if program in ("rm", "mv", "cp", "mkdir") and "$" in command.text:
        return " ".join(command.words)
    text = _NOT_IN_TITLE.sub("", command.text)
    # A here-document of code says what it does. One for a program's prompts may hold a password.
    is_code = any(act.verb != "run" or act.note == UnknownCause.CODE for act in changes)
    if is_code and re.search("(?<!<)<<(?!<)", command.text) and not command.outputs:
        return f"{text}: {paths or re.sub(r'(?m)^(import|from|#).*', '', command.stdin)}"
    return text


def _code_name(language: str, code: str, acts: list[Act]) -> str:
    """The start of long code says less than the changes that it spells out."""
    plain = (act for act in acts if act.is_in_code and act.verb not in (*LOOKS, "run"))
    changes = dict.fromkeys(act.target if act.verb in PATHLESS else f"{act.verb} {act.target}" for act in plain)
    return f"{language}: {', '.join(changes)}" if changes and len(code) > _MAX_TITLE else ""


def _line(text: str) -> str:
    """Cut between words, since half of a secret would not be masked."""
    line = " ".join(text.split())
    return line if len(line) <= _MAX_TITLE else f"{line[:_MAX_TITLE].rpartition(' ')[0]} …"
