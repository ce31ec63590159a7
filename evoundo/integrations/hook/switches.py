"""Watches the files that keep the hook on. Some lie outside the harness, where no scan would see them change.

This imports nothing slow until one of them has changed.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

from evoundo.integrations.calls import CALLS
from evoundo.integrations.hook.agents import HookedAgent


def read_all(files: Iterable[str]) -> dict[str, str | None]:
    return {file: None if (data := read(file)) is None else data.decode("latin-1") for file in files}


def read(file: str) -> bytes | None:
    try:
        if os.path.isfile(file):
            with open(file, "rb") as stream:
                return stream.read()
    except OSError:
        pass
    return None


def switches_off(file: str, old: bytes | None, new: bytes | None) -> bool:
    if old == new:
        return False
    from evoundo.integrations.hook.settings import disables_hook

    return disables_hook(file, old, new)


def is_switched_off(file: str, earlier: Mapping[str, str | None]) -> bool:
    return file in earlier and switches_off(file, _bytes(earlier[file]), read(file))


def why_refused(file: str, new: bytes | None) -> str | None:
    if not switches_off(file, old := read(file), new):
        return None
    from evoundo.integrations.tool_calls import disabling_finding
    from evoundo.resources.files.formats.syntax import syntax_error

    if new and syntax_error(file, new, was=old):  # the parser's own words may quote a secret
        return f"EvoUndo refuses this edit: {file} would no longer parse. Check its commas, quotes and brackets."
    finding = disabling_finding(file)
    return f"{finding} {finding.hint}"


def restore(root: str, earlier: Mapping[str, str | None]) -> Iterator[str]:
    """Puts back each file in which a call switched the hook off. What it held instead is kept for a while."""
    for file in earlier:
        if is_switched_off(file, earlier):
            from pathlib import Path

            from evoundo.integrations.hook.settings import write

            instead = ""
            if new := read(file):
                write(kept := Path(root, CALLS, f"{os.urandom(4).hex()}.{os.path.basename(file)}"), new)
                instead = f" What the file held instead is kept for a day in {kept}."
            if (old := _bytes(earlier[file])) is None:
                os.unlink(file)
            else:
                write(Path(file), old)
            yield (
                f"The call ran, but EvoUndo took back what changed in {file}: it would switch EvoUndo off. "
                f"Tell the user.{instead}"
            )


def keep_hook_out_of_git(agent: HookedAgent, root: str) -> None:
    """The first release did not, and a repository may be younger than the hook."""
    if agent.is_hooked_at(root, agent.project_file):
        from pathlib import Path

        from evoundo.git.exclude import keep_out_of_git

        keep_out_of_git(Path(root, agent.project_file))


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode("latin-1")
