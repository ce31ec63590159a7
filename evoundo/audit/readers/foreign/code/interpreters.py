"""What an interpreter's command line runs: code in its words or on stdin, or a script's file.

The hooks read shell commands too, so a language's reader is imported only when it is needed.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from evoundo.audit.readers.foreign.calls import LOOKS, PATHLESS, Act, UnknownCause
from evoundo.audit.readers.foreign.shell.arguments import Arguments
from evoundo.audit.readers.foreign.shell.syntax import under

UNPARSED = "Python that does not parse"
_STOPPED = re.compile(
    r"Traceback \(most recent call last\)|SyntaxError: |\+ CategoryInfo |"
    r"(?m:^(?:\x1b\[[\d;]+m)*[A-Z]\w+-[A-Z]\w+ ?: )"
)
_MAX_WINDOWS_SCRIPT = 1 << 15  # as for a command line there
_SHELLS = ("bash", "sh", "zsh", "dash")
_SHEBANG = re.compile(r"#!\S*/(?:env +)?(python|node|(?:ba|z|da)?sh)[\d.]*(?: +-[eux]+)?\s*\n")
_TAKES_ARGUMENTS = re.compile(r"(?i)\$\{?[1-9@*]|\bgetopts\b|\$args\b|\bparam\s*\(")
_POWERSHELL_VALUED = re.compile(r"(?i)-(?:ex\w*|ep|w|windowstyle|(?:in|out)putformat)")
_POWERSHELL_SWITCH = re.compile(r"(?i)-(?:no[a-z]+|sta|mta)")
_LOOKS_LIKE_POWERSHELL = re.compile(
    r"(?m)\A\s*(?:\(?(?:Get|Set|New|Test|Remove|Copy|Move|Select|Write|Invoke|Start|Stop)-[A-Z]\w+\b|"
    r"\$[\w:]+ = |@['\"]$)"
)


def dialect_of(command: str, usual: str) -> str:
    """A log may not name its shell, and Windows may run bash."""
    if re.match(r'python\S* -c "[^"]*\\"', command):
        return "posix"
    return "powershell" if usual == "posix" and _LOOKS_LIKE_POWERSHELL.match(command) else usual


def has_stopped(output: str) -> bool:
    """Whether Python or PowerShell reports an error, which the exit status of the whole call need not show."""
    return bool(_STOPPED.search(output))


def code_acts(language: str, source: str, depth: int = 0) -> list[Act]:
    if language == "python":
        from evoundo.audit.readers.foreign.code.python import python_acts

        return python_acts(source, depth)
    if language == "node":
        from evoundo.audit.readers.foreign.code.javascript import only_reads

        return [] if only_reads(source) else [Act("run", language, note=UnknownCause.CODE)]
    if language in _SHELLS:
        from evoundo.audit.readers.foreign.shell.acts import script_acts
        from evoundo.audit.readers.foreign.shell.syntax import Script

        return script_acts(Script(source, is_last=False), depth)
    from evoundo.audit.readers.foreign.shell.windows import cmd_acts, powershell_acts

    if len(source) > _MAX_WINDOWS_SCRIPT:
        return [Act("run", language, note=UnknownCause.CODE)]
    return (cmd_acts if language == "cmd" else powershell_acts)(source, depth)


def script_file(words: list[str]) -> str:
    """The file that these words run, if nothing else in them bears on what runs."""
    name, *rest = words
    if {"-h", "--help"} & {*rest}:
        return ""
    if name in ("python", "node", *_SHELLS):
        given = Arguments(rest, options_first=True)
        return "" if given.options.keys() - {*"uBx", *"e" * (name in _SHELLS)} else "".join(given.operands[:1])
    if name in ("powershell", "pwsh"):
        rest = _after_options(rest)
        return "".join(rest[1:2]) if "".join(rest[:1]).lower() in ("-file", "-f") else ""
    return name if "/" in name and not name.startswith("@") else ""


def script_file_acts(run: Act, text: str) -> list[Act]:
    """In place of the act that runs a script, given that script's text."""
    if run.source != run.words[0]:
        language = run.words[0]
    elif shebang := _SHEBANG.match(text):
        language = shebang[1]
    elif run.source.endswith(".ps1"):
        language = "powershell"
    else:
        return [run]
    changes = [replace(act, is_in_code=True) for act in code_acts(language, text, 1) if act.verb not in LOOKS]
    if changes and language != "python" and _TAKES_ARGUMENTS.search(text):  # they may pick what it does
        return [run]
    from evoundo.audit.readers.foreign.shell.acts import inexact

    told = [act if act.verb in PATHLESS else _moved(act, run.folder) for act in changes if act.verb != "run"]
    is_whole = len(told) == len(changes)
    return (told if run.exact and is_whole else inexact(told)) + [run] * (not is_whole)


def _moved(act: Act, folder: str) -> Act:
    return replace(act, target=under(folder, act.target), source=act.source and under(folder, act.source))


def _after_options(words: list[str]) -> list[str]:
    while words and (_POWERSHELL_SWITCH.fullmatch(words[0]) or _POWERSHELL_VALUED.fullmatch(words[0])):
        words = words[1 if _POWERSHELL_SWITCH.fullmatch(words[0]) else 2 :]
    return words


def _python(words: list[str], stdin: str) -> str:
    given = Arguments(words, "c W X m", options_first=True)
    if given.options.keys() - {*"cWXuBIESsq3"}:
        return ""
    return given.value("c") or (stdin if given.operands[:1] in ([], ["-"]) else "")


def _node(words: list[str], stdin: str) -> str:
    given = Arguments(["-p" if word == "-pe" else word for word in words], "e p eval print input-type")
    if given.options.keys() - {"e", "p", "eval", "print", "input-type", "no-warnings"}:
        return ""
    return given.value("e p eval print") or (stdin if given.operands[:1] in ([], ["-"]) else "")


def _powershell(words: list[str], stdin: str) -> str:
    words = _after_options(words)
    if words and words[0].lower() in ("-command", "-c"):
        words = words[1:]
    return stdin if words in ([], ["-"]) else "" if words[0].startswith("-") else " ".join(words)


def _cmd(words: list[str], stdin: str) -> str:
    while words and re.fullmatch(r"(?i)//?[dsq]", words[0]):
        words = words[1:]
    if not words or words[0].lower() not in ("/c", "//c"):
        return ""
    return " ".join(f'"{word}"' if " " in word and words[2:] else word for word in words[1:])


def _start(
    name: str, code_of: Callable[[list[str], str], str], words: list[str], stdin: str, depth: int
) -> list[Act] | None:
    return code_acts(name, source, depth) if (source := code_of(words, stdin)) else None


_CODE = {"python": _python, "py": _python, "node": _node, "powershell": _powershell, "pwsh": _powershell, "cmd": _cmd}
INTERPRETERS = {name: partial(_start, "python" if name == "py" else name, code) for name, code in _CODE.items()}
