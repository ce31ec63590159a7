"""Spots a shell command that goes for the guard itself. It reads words only, so it stops no disguised attempt."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from evoundo.guard.spelling import real_path
from evoundo.integrations.baseline import POLICY_FILE, STORE, STORE_IS_CLOSED

_FOR_PEOPLE = {"approve", "reject", "undo", "forget", "gc", "hook", "init"}
_READERS = {"cat", "head", "tail", "less", "grep", "rg", "jq", "wc", "ls", "stat", "diff", "test", "[", "echo", "file"}
_GIT_READERS = {"add", "blame", "commit", "diff", "log", "show", "status"}
_PREFIXES = {"sudo", "env", "command", "exec", "time", "nohup", "if", "then", "else", "do", "!", "{"}
_EXCLUDING = {"-e", "--exclude", "--exclude-dir", "-path", "-name"}
_SEPARATORS = ";&|()`\n"
_ASK = "Tell the user what you need, and let them do it."


def why_refused(command: str, cwd: str, root: str, settings_files: Sequence[str] = ()) -> str | None:
    """Why the agent may not run this. `settings_files` are the files that keep the guard on, as absolute paths."""
    if "evoundo" in command and re.search(r"\bGuard\b.*\.(approve|reject|undo)\(", command, re.DOTALL):
        return f"Only a person may approve, reject or undo through EvoUndo's Python interface. {_ASK}"
    store = f"{root}/{STORE}"
    guarded = [real_path(path) for path in (f"{root}/{POLICY_FILE}", *settings_files)]
    for words in _simple_commands(command):
        if (verb := _subcommand(words)) in _FOR_PEOPLE:
            return f"Only a person may run `evoundo {verb}`. {_ASK}"
        program = os.path.basename(words[0])
        reads = program in _READERS or (program == "git" and not _GIT_READERS.isdisjoint(words[1:2]))
        reads = reads or (program == "sed" and not any(re.match(r"-\w*i|--in-place", word) for word in words))
        if words[:2] == ["git", "clean"] and _cleans_ignored(words) and real_path(cwd) == root:
            return f"That would delete EvoUndo's store. Add `-e {STORE}`, with `-x`."
        for before, word in zip(["", *words], words, strict=False):
            path = _resolved(cwd, word)
            removes = program in ("rm", "mv") and bool(before) and not (program == "mv" and word is words[-1])
            is_text = before in _EXCLUDING or (program == "echo" and ">" not in before)
            if not is_text and (path == store or path.startswith(f"{store}/")):
                return STORE_IS_CLOSED
            is_copied = program == "cp" and word is not words[-1]
            if (">" in before or not (reads or is_copied)) and (
                hit := next((g for g in guarded if _hits(path, g, removes)), None)
            ):
                return f"{hit} keeps EvoUndo's guard on, so a shell command may only read it. {_ASK}"
        if program == "cd" and words[1:]:
            cwd = _resolved(cwd, words[-1])
    return None


def _simple_commands(text: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(text.replace("\\\n", ""), posix=True, punctuation_chars=f"{_SEPARATORS}<>")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # an apostrophe in a comment or a here-document
        tokens = re.findall(r"""[;&|()`\n]|[<>]+|[^\s;&|()`<>"']+""", text)
    words: list[str] = []
    for token in filter(None, [*tokens, ";"]):
        if not token.strip(_SEPARATORS):
            yield from [words] if words else []
            words = []
        elif words and (words[0] == "eval" or (words[0].endswith("sh") and re.fullmatch(r"-\w*c", words[-1]))):
            yield from _simple_commands(token) if " " in token else []
            words.append(token)
        elif words or not (token in _PREFIXES or re.match(r"\w+=", token)):
            words.append(token)


def _subcommand(words: list[str]) -> str | None:
    names = [os.path.basename(word) for word in words]
    if "evoundo" not in names or names[0] in _READERS or names[0] == "git":
        return None
    rest = words[names.index("evoundo") + 1 :]
    return next((w for before, w in zip(["", *rest], rest, strict=False) if before != "-C" and w[0] != "-"), None)


def _cleans_ignored(words: list[str]) -> bool:
    flags = "".join(word for word in words if re.fullmatch(r"-\w+", word))
    return "n" not in flags and ("X" in flags or ("x" in flags and not any(STORE in word for word in words)))


def _resolved(cwd: str, word: str) -> str:
    return real_path(os.path.join(cwd, os.path.expanduser(os.path.expandvars(word.replace("\0", "")))))


def _hits(path: str, guarded: str, removes: bool) -> bool:
    """Removing or moving also hits through a folder above, or a glob."""
    if not removes:
        return path == guarded
    parts, names = path.split("/"), guarded.split("/")
    return len(parts) <= len(names) and all(
        part == name or (fnmatchcase(name, part) and (part[0] == "." or name[0] != "."))
        for part, name in zip(parts, names, strict=False)
    )
