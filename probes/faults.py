"""What the ready-made probes share: finding and reading files, and the form in which faults are printed."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

Fault = tuple[str, str]  # where (a path, perhaps with `:LINE` or `#place`), and what is wrong there

IF_PRESENT = "--if-present"  # among the args: they may name what the agent has yet to make, or has removed
_NOT_THE_AGENTS = {".git", ".evoundo", "node_modules", "__pycache__", "site-packages"}


def files(patterns: Sequence[str] = ()) -> Iterator[str]:
    """The harness's own files, in a fixed order. With patterns, those that one names, matches or holds."""
    patterns = [os.path.normpath(pattern) for pattern in patterns if pattern != IF_PRESENT]
    for folder, folders, names in os.walk("."):
        folders[:] = sorted(
            name
            for name in folders
            if name not in _NOT_THE_AGENTS
            and (not patterns or any(_may_hold(os.path.join(folder, name)[2:], pattern) for pattern in patterns))
            and not os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
        )
        for name in sorted(names):
            path = os.path.join(folder, name)[2:]
            if (not patterns or any(_matches(path, pattern) for pattern in patterns)) and os.path.isfile(path):
                yield path


def _may_hold(folder: str, pattern: str) -> bool:
    """Keeps the walk out of the rest, which may be a whole project or years of transcripts."""
    fixed = re.split(r"[*?\[]", pattern)[0]
    return pattern == "." or folder.startswith(fixed) or pattern.startswith(f"{folder}/")


def _matches(path: str, pattern: str) -> bool:
    globs = {pattern, pattern.replace("**/", "")}
    return pattern in (".", path) or any(fnmatchcase(path, glob + rest) for glob in globs for rest in ("", "/*"))


def unmatched(patterns: Sequence[str]) -> list[Fault]:
    """A mistyped argument must not make a check that cannot fail."""
    required = () if IF_PRESENT in patterns else patterns
    return [(pattern, "is named in args, but no file matches it") for pattern in required if not any(files([pattern]))]


def read(path: str) -> str:
    """Text with `\\n` line ends and no BOM. What is no Unicode is taken for Windows-1252."""
    with open(path, "rb") as file:
        data = file.read()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    return re.sub(r"\r\n?", "\n", text)


def report(faults: Iterable[Fault]) -> int:
    """Prints a line for each fault and a score that is 0 at best, and returns the exit status."""
    found = dict.fromkeys(f"fault: {' '.join(f'{where}: {what}'.split())[:400]}" for where, what in faults)
    print(*found, f"score: {-len(found)}", sep="\n")
    return int(bool(found))


def new_faults(before: str, after: str) -> list[str]:
    """What a check that was failing already prints now and did not then. A fault that only moved is not new.

    Any check may list its faults as lines `fault: ...`. Where the output was cut, only the scores are compared.
    """
    (old, old_count), (new, new_count) = _listed(before), _listed(after)
    if len(old) < old_count or len(new) < new_count:
        return [f"{new_count} faults, where there were {old_count}"] if new_count > old_count else []
    known = Counter(_without_line(fault) for fault in old)
    fresh = []
    for fault in new:
        known[_without_line(fault)] -= 1
        if known[_without_line(fault)] < 0:
            fresh.append(fault)
    return fresh


def _listed(output: str) -> tuple[list[str], int]:
    """The faults that can be seen, and how many there are."""
    faults = re.findall(r"(?m)^fault: (.*?)\r?$", output)
    scores = re.findall(r"(?m)^score: -(\d+)\r?$", output) if faults else []
    return faults, int(scores[-1]) if scores else len(faults)


def _without_line(fault: str) -> str:
    return re.sub(r":\d+: ", ": ", fault, count=1)
