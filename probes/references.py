"""Check: the commands of MCP servers and hooks exist, and so do the files that they and Markdown pages refer to."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import stat
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import unquote

from evoundo.probes.faults import DISK, Fault, Files

_LARGEST = 4 << 20  # a larger file is data, not settings or a prompt
_PARSERS = {
    ".json": ("pyjson5", "loads"),
    ".json5": ("pyjson5", "loads"),
    ".jsonc": ("pyjson5", "loads"),
    ".toml": ("tomli" if find_spec("tomli") else "tomllib", "loads"),  # only the first reads TOML 1.1
    ".yaml": ("yaml", "safe_load"),
    ".yml": ("yaml", "safe_load"),
}
_SERVERS = re.compile(r"/(mcp[_-]?servers|mcp/servers)/[^/]+$|mcp\.json#/servers/[^/]+$", re.IGNORECASE)
_HOOKS = re.compile(r"#(/.*)?/hooks/")
_SCRIPT = re.compile(r"[^-@:=*][^:=*]*\.(py|[cm]?js|ts|sh|rb|jar)")
_INTERPRETER = re.compile(r"(python[\d.]*|node|bun|ruby|(ba|z)?sh)")
_HARNESS = re.compile(r"\$\{?(CLAUDE_PROJECT_DIR|workspaceFolder|PWD)\}?")

_NOT_PROSE = re.compile(r"(?ms)^[ \t>]*(`{3,}|~{3,})[^`\n]*\n.*?(?:^[ \t>]*\1|\Z)|<!--.*?(?:-->|\Z)")
_CODE = re.compile(r"(?<!`)(`+)([^`\n]+)\1")
_LINK = re.compile(r"""(?<![\w\\\]])\[[^\]\[\n]*\]\(\s*(?:<([^>\n]+)>|([^\s()]+))(?:\s+["'][^\n]*?["'])?\s*\)""")
_IMPORT = re.compile(r"(?<!\S)@([\w./-]+\.(?:md|txt|json|ya?ml|toml))\b")
_BUNDLED = re.compile(r"(?<!\S)(?:\./)?((scripts|references|assets|templates)/[\w./-]+\.\w+)(?!\S)")
_NO_FILE = re.compile(r"^([a-z][\w+.-]*:|[/~#]|www\.)|[{}$*<>\[\]]|\.\.\.|path/to/", re.IGNORECASE)


def main(args: list[str], files: Files = DISK) -> int:
    faults = files.unmatched(args)
    for path in files.matching(args):
        suffix = os.path.splitext(path)[1].lower()
        if (suffix == ".md" or suffix in _PARSERS) and 0 < (files.size(path) or 0) <= _LARGEST:
            faults += _in_page(files, path) if suffix == ".md" else _in_settings(files, path, suffix)
    return files.report(faults)


def _in_settings(files: Files, path: str, suffix: str) -> Iterator[Fault]:
    text = files.text(path)
    if "command" not in text or not re.search(r"(?i)mcp|hooks", path + text):
        return
    try:
        entries = list(_with_command(_parse(text, suffix), f"{path}#", set()))
    except Exception as error:  # a file that stops parsing is refused by the guard itself
        files.say(f"not checked: {path}: {type(error).__name__}")
        return
    for where, entry in entries:
        if entry.get("disabled") is True or entry.get("enabled") is False:
            continue
        command, folder = entry["command"], os.path.dirname(path)
        if _SERVERS.search(where):
            args = entry["args"] if isinstance(entry.get("args"), list) else []
            words = [*(command if isinstance(command, list) else [command]), *args]
            if not args and " " in str(words[0]) and not files.mode(str(words[0])):
                words = _words(str(words[0]))
        elif _HOOKS.search(where) and isinstance(command, str):
            # A hook is shell text, so a bare first word may be a builtin or a keyword.
            words = _words(command)
            if words and "/" not in words[0] and not _INTERPRETER.fullmatch(words[0]):
                continue
        else:
            continue
        for what in _missing(files, [str(word) for word in words], folder, str(entry.get("cwd") or ".")):
            yield where, what


def _parse(text: str, suffix: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        module, function = _PARSERS[suffix]
        return getattr(import_module(module), function)(text)


def _with_command(value: object, where: str, seen: set[object]) -> Iterator[tuple[str, dict[Any, Any]]]:
    """What an alias repeats is visited once in each kind of place: a few lines of them can make billions."""
    kind = (id(value), bool(_SERVERS.search(where)), bool(_HOOKS.search(where)))
    if not isinstance(value, (dict, list)) or kind in seen:
        return
    seen.add(kind)
    if isinstance(value, dict) and isinstance(value.get("command"), (str, list)):
        yield where, value
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _with_command(inner, f"{where}/{str(key).replace('~', '~0').replace('/', '~1')}", seen)


def _words(command: str) -> list[str]:
    """The words of the first simple command."""
    try:
        return [word for word in shlex.split(re.split(r"[;&|<>\n]", command)[0]) if not re.match(r"\w+=", word)]
    except ValueError:
        return []


def _missing(files: Files, words: list[str], folder: str, cwd: str) -> Iterator[str]:
    """Agents differ on where a relative path starts, so any likely place will do. An unknown `$` is not judged."""
    if not words:
        return
    above = [".."] if files.name.startswith(".") else []  # a project's `.claude/`
    starts = [os.path.join(start, _expand(cwd)) for start in (".", folder, os.path.dirname(folder), *above)]
    program, *args = map(_expand, words)
    if "$" in program or ("$" in _expand(cwd) and "/" in program):
        return
    if "/" not in program:
        if not shutil.which(program):
            yield f"the command {words[0]!r} is not on PATH"
    elif not (found := [place for start in starts if files.is_file(place := os.path.join(start, program))]):
        yield f"the command {words[0]!r} does not exist"
    elif not any(files.mode(place) & 0o111 for place in found):
        yield f"the command {words[0]!r} is not executable"
    # Only an interpreter's argument is surely a file here: that of `npx` or `docker` is a package or lies elsewhere.
    script = next((arg for arg in args if not arg.startswith("-") or arg in ("-c", "-e", "-m")), "")
    runs_it = _INTERPRETER.fullmatch(os.path.basename(program)) and _SCRIPT.fullmatch(script)
    if runs_it and "$" not in script + _expand(cwd) and not any(files.mode(os.path.join(s, script)) for s in starts):
        yield f"the script {words[1 + args.index(script)]!r} does not exist"


def _expand(word: str) -> str:
    return os.path.expanduser(os.path.expandvars(_HARNESS.sub(".", word)))


def _in_page(files: Files, path: str) -> Iterator[Fault]:
    folder, name = os.path.split(path)
    prose = _NOT_PROSE.sub(lambda match: "\n" * match[0].count("\n"), files.text(path))
    for number, line in enumerate(prose.split("\n"), 1):
        plain = _CODE.sub("code", line)
        targets = [unquote(re.split("[#?]", match[1] or match[2])[0]) for match in _LINK.finditer(plain)]
        if name in ("CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"):
            targets += _IMPORT.findall(plain)
        if name == "SKILL.md":
            # Without such a folder, the skill speaks of the project that it is used in.
            named = (match for code in _CODE.finditer(line) for match in _BUNDLED.finditer(code[2]))
            targets += [match[1] for match in named if stat.S_ISDIR(files.mode(os.path.join(folder, match[2])))]
        for target in targets:
            is_path = re.search(r"[./]", target) and not _NO_FILE.search(target)
            places = [os.path.normpath(os.path.join(start, target)) for start in (folder, ".")]
            if is_path and not places[0].startswith("../") and not any(map(files.mode, places)):
                yield f"{path}:{number}", f"refers to {target!r}, which does not exist"
