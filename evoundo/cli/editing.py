"""Opens a file in conflict in the person's editor, or in git's merge tool."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from evoundo.cli.terminal import say
from evoundo.model.errors import InputError, MachineError

_SAVED = "evoundo-merge-"
# git-mergetool--lib(1) needs no repository, and leaves the file alone when the tool fails. Whether the file has
# changed is judged by its content afterwards, where git would compare times.
_MERGE_TOOL = """\
TOOL_MODE=merge
. "$(git --exec-path)/git-mergetool--lib"
check_unchanged () { :; }
setup_tool "$1" || { echo "git knows no merge tool $1." >&2; exit 1; }
run_merge_tool "$1" true"""


class Editor:
    """`is_guarded` says whether the agent may write to a path. No command comes from there, and no draft goes there."""

    def __init__(self, is_guarded: Callable[[str], bool]) -> None:
        self._is_guarded = is_guarded

    def edit(self, name: str, text: bytes, sides: Mapping[str, bytes] | None) -> tuple[bytes, str]:
        """The file as it was left, and how the editor failed, if it did. A merge tool needs LOCAL, REMOTE and BASE."""
        with tempfile.TemporaryDirectory(prefix="evoundo-edit-", dir=self._temporary()) as folder:
            file = _write(Path(folder, name), text)
            settings, environment = self._git_settings(folder)
            if sides and (program := settings.get("merge.tool")):
                files = {side: str(_write(Path(folder, f"{side}_{name[-60:]}"), data)) for side, data in sides.items()}
                files |= {"MERGED": str(file), "BACKUP": str(_write(Path(folder, f"BACKUP_{name[-60:]}"), text))}
                status = _run(_MERGE_TOOL, program, environment | files, folder)
            else:
                program = _editor(settings)
                status = _run(f'{program} "$@"', str(file), os.environ, None)
            ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            return file.read_bytes() if file.is_file() else text, f"`{program}` {ending}" if status else ""

    def save(self, name: str, data: bytes, origin: bytes | None) -> str:
        """Keeps a file where only its owner can read it, and beside it the version that it was made from."""
        file = _write(Path(tempfile.mkdtemp(prefix=_SAVED, dir=self._temporary()), name), data)
        if origin is not None:
            _write(_origin_of(file), origin)
        return str(file)

    def _temporary(self) -> str:
        for folder in (tempfile.gettempdir(), "/tmp", "/var/tmp"):
            if not self._is_guarded(folder):
                return folder
        raise MachineError("The temporary folder is a part of the harness.", "Set TMPDIR to one outside it.")

    def _git_settings(self, folder: str) -> tuple[dict[str, str], dict[str, str]]:
        """The person's own, and the environment in which git sees only those: it finds no repository there."""
        environment = {name: value for name, value in os.environ.items() if name not in ("GIT_CONFIG", "GIT_WORK_TREE")}
        environment["GIT_DIR"] = os.devnull
        try:
            listing = ["git", "config", "--list", "--show-origin", "-z"]
            found = subprocess.run(listing, env=environment, cwd=folder, capture_output=True).stdout
        except OSError:  # git is not installed
            return {}, environment
        fields = os.fsdecode(found).split("\0")
        for origin in {origin.removeprefix("file:") for origin in fields[::2] if origin.startswith("file:")}:
            if self._is_guarded(origin):
                say(f"git's settings are not used, because the agent can write to {origin}.", err=True)
                return {}, environment
        return dict(setting.partition("\n")[::2] for setting in fields[1::2]), environment


def made_from(file: IO[bytes]) -> bytes | None:
    """What the harness's file held when this one was saved. None for a file that is not from `Editor.save`."""
    path = Path(str(getattr(file, "name", ""))).resolve()
    return _origin_of(path).read_bytes() if path.parent.name.startswith(_SAVED) and _origin_of(path).exists() else None


def _origin_of(saved: Path) -> Path:
    return saved.with_name(f"{saved.name[-60:]}.origin")


def _editor(settings: Mapping[str, str]) -> str:
    """In git's order."""
    is_dumb = os.environ.get("TERM", "dumb") == "dumb"
    named = (
        os.environ.get("GIT_EDITOR"),
        settings.get("core.editor"),
        os.environ.get("VISUAL"),
        os.environ.get("EDITOR"),
    )
    if program := next(filter(None, named), "vi" if sys.stdin.isatty() and not is_dumb else ""):
        return shlex.quote(program) if os.path.isfile(program) else program
    raise InputError("No editor is set.", "Set EDITOR, or give your own version of the file with --use PATH=FILE.")


def _run(script: str, argument: str, environment: Mapping[str, str], folder: str | None) -> int:
    """Ctrl-C belongs to the editor while it runs. What it prints stays out of a pipe, which may expect JSON."""
    handler = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        output = None if sys.stdout.isatty() else 2
        return subprocess.call(["sh", "-c", script, "sh", argument], env=environment, cwd=folder, stdout=output)
    finally:
        signal.signal(signal.SIGINT, handler)


def _write(file: Path, data: bytes) -> Path:
    file.touch(0o600)
    file.write_bytes(data)
    return file
