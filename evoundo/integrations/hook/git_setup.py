"""Watches what makes git run a program: its hooks, and some keys of its config. No scan looks into the top `.git`.

What a call has added is set aside where it stands. This imports nothing slow until something has changed.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evoundo.git.repository import changed_at, read, repository_at

# By full path. A hook has its mode and its text, a link its mode and its target, and a config its risky settings.
GitSetup = dict[str, Any]

_LARGEST = 1 << 18  # of a hook whose text is kept
_ASIDE, _COMMENT = ".taken-back", "# taken back by EvoUndo: "
_CONFIG_PART = re.compile(
    r'(?P<header>\[(?P<section>[\w-]+)(?:"(?:[^"\\\n]|\\.)*"|[^\]\n])*\])|[#;].*'
    r"|(?P<key>[A-Za-z][\w-]*)[ \t]*=?(?P<value>(?:\\\r?\n|\\.|[^\n])*)"
)
_RUNS = re.compile(
    r"(?is)(core\.(hookspath|fsmonitor|sshcommand|gitproxy|askpass|pager|editor|worktree)"
    r"|(include|includeif|hook|filter|pager|url)\.[\w-]+|protocol\.allow|diff\.external|(http|remote)\.proxy"
    r"|[\w-]+\.(\w*(command|cmd|program)|driver|textconv|helper|editor|difffilter|uploadpack|receivepack|vcs))=.*"
    r'|(alias\.[\w-]+|submodule\.update)="?!.*'
)
_ORDINARY = re.compile(
    r'(?i)[^=]*(pager|editor|fsmonitor|required)[^=]*="?(true|false|:|cat|less|vim?|nano|)"?'
    r"|filter\.\w+=git-lfs (filter-process|(clean|smudge) -- %f)"
)
# Git LFS installs these whenever it runs, and a push without them would lose files.
_OF_LFS = re.compile(
    r'#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 \|\| \{ (echo|printf) >&2( "[^"`$]*")+; exit 2; \}\n'
    r'git lfs [\w-]+ "\$@"\n'
)


def read_setup(root: str) -> GitSetup:
    """Empty if the folder is not the top of a repository."""
    if not (repository := repository_at(root)):
        return {}
    hooks = [folder := repository.path("hooks")]
    with suppress(OSError):
        hooks += (
            [] if os.path.islink(folder) else [f"{folder}/{name}" for name in os.listdir(folder) if "." not in name]
        )
    configs = repository.path("config"), f"{repository.folder}/config.worktree"
    setup: GitSetup = {file: [setting for setting, _ in _risky(read(file).decode("latin-1"))] for file in configs}
    return setup | {file: hook for file in hooks if (hook := _hook(file))}


def restore(root: str, earlier: GitSetup, started: float) -> Iterator[str]:
    """What has not changed since the tool `started` is a person's."""
    now = read_setup(root) if earlier else {}
    if not now.keys() & earlier.keys():  # the repository has come or gone
        return
    for file in sorted({*earlier, *now}):
        old, new = earlier.get(file), now.get(file)
        if old == new or 0 < changed_at(file) < started * 1e9:
            continue
        is_config = file.endswith(("/config", "/config.worktree")) and not file.endswith("/hooks/config")
        if done := _restore_config(file, old or []) if is_config else _restore_hook(file, old):
            yield (
                f"The call ran, but EvoUndo took back what changed in {file}, since it decides what git runs. {done} "
                "Tell the user. If they want that change, they make it themselves."
            )


def _hook(file: str) -> list[Any] | None:
    with suppress(OSError):
        seen = os.lstat(file)
        if stat.S_ISLNK(seen.st_mode):
            return [seen.st_mode, os.readlink(file)]
        if stat.S_ISREG(seen.st_mode):
            return [seen.st_mode, read(file).decode("latin-1") if seen.st_size <= _LARGEST else None]
    return None


def _restore_hook(file: str, old: list[Any] | None) -> str | None:
    new = _hook(file)
    if os.path.islink(os.path.dirname(file)) or (not old and new and _OF_LFS.fullmatch(new[1] or "")):
        return None
    if is_there := os.path.lexists(file):
        os.replace(file, file + _ASIDE)
    if old and stat.S_ISLNK(old[0]):
        os.symlink(old[1], file)
    elif old and old[1] is not None:
        _write(file, old[1])
        os.chmod(file, stat.S_IMODE(old[0]))
    done = f"What the call put there is in {file}{_ASIDE}." if is_there else "The call had deleted it."
    return f"{done} The old one was too large to keep." if old and old[1] is None else done


def _risky(config: str) -> Iterator[tuple[list[str], re.Match[str]]]:
    """Each as its name, the header of its section and its line. A subsection may hold a secret, so no name has it."""
    section = header = ""
    for part in _CONFIG_PART.finditer(config):
        if part["header"]:
            section, header = part["section"], part["header"]
        elif part["key"]:
            name = f"{section}.{part['key']}"
            if _RUNS.fullmatch(setting := f"{name}={part['value'].strip()}") and not _ORDINARY.fullmatch(setting):
                yield [name.lower(), header, part[0].strip()], part


def _restore_config(file: str, old: list[list[str]]) -> str | None:
    """Other keys stay as the call left them, and so does the loss of one that only ran something."""
    text = read(file).decode("latin-1")
    now = list(_risky(text))
    added = [(setting, part) for setting, part in now if setting not in old]
    names = {name for (name, *_), _ in added}
    lost = [one for one in old if one not in [setting for setting, _ in now] and one[0] in {*names, "core.hookspath"}]
    if not (added or lost):
        return None
    for _, part in reversed(added):
        text = text[: part.start()] + _COMMENT + part[0].replace("\n", "\n#") + text[part.end() :]
    _write(file, text + "".join(f"\n{header}\n\t{line}\n" for _, header, line in lost))
    keys = ", ".join(sorted(names.union(name for name, *_ in lost)))
    return f"That is only {keys}" + (", whose new line is now a comment." if added else ".")


def _write(file: str, text: str) -> None:
    from pathlib import Path

    from evoundo.integrations.hook.settings import write

    write(Path(file).resolve(), text.encode("latin-1"))
