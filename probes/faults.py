"""What the ready-made probes share: finding and reading files, and the form in which faults are printed."""

from __future__ import annotations

import json
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache

Fault = tuple[str, str]  # where (a path, perhaps with `:LINE` or `#place`), and what is wrong there

IF_PRESENT = "--if-present"  # among the args: they may name what the agent has yet to make, or has removed
AT, LIKE, EDITED = "--at=", "--like=", "--edited="  # among the args of `remember`
MEMORY_NAME = re.compile(r"(?i)(?<![a-z])(memor(y|ies)|notes?|facts?|knowledge|journal|diary)(?![a-z])")
NOT_THE_AGENTS = {".git", ".evoundo", "node_modules", "__pycache__", "site-packages"}


class Files:
    """The harness as a probe sees it in the sandbox: the working folder."""

    @property
    def name(self) -> str:
        return os.path.basename(os.getcwd())

    def say(self, line: str) -> None:
        print(line)

    def matching(self, patterns: Sequence[str] = ()) -> Iterator[str]:
        """The harness's own files, in a fixed order. With patterns, those that one names, matches or holds."""
        patterns = [os.path.normpath(pattern) for pattern in patterns if pattern != IF_PRESENT]
        for folder, folders, names in os.walk("."):
            folders[:] = sorted(
                name
                for name in folders
                if name not in NOT_THE_AGENTS
                and (not patterns or any(_may_hold(os.path.join(folder, name)[2:], pattern) for pattern in patterns))
                and not os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
            )
            for name in sorted(names):
                path = os.path.join(folder, name)[2:]
                if (not patterns or any(matches(path, pattern) for pattern in patterns)) and self.is_file(path):
                    yield path

    def mode(self, path: str) -> int:
        """0 where nothing stands."""
        try:
            return os.stat(path).st_mode
        except (OSError, ValueError):
            return 0

    def size(self, path: str) -> int | None:
        """None for a file that may not be read."""
        return os.path.getsize(path) if os.access(path, os.R_OK) else None

    def data(self, path: str, most: int = -1) -> bytes:
        with open(path, "rb") as file:
            return file.read(most)

    def is_file(self, path: str) -> bool:
        return stat.S_ISREG(self.mode(path))

    def is_link(self, path: str) -> bool:
        return os.path.islink(path)

    def text(self, path: str) -> str:
        """With `\\n` line ends and no BOM. What is no Unicode is taken for Windows-1252."""
        data = self.data(path)
        try:
            text = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
        return re.sub(r"\r\n?", "\n", text)

    def unmatched(self, patterns: Sequence[str]) -> list[Fault]:
        """A mistyped argument must not make a check that cannot fail."""
        required = () if IF_PRESENT in patterns else patterns
        return [(one, "is named in args, but no file matches it") for one in required if not any(self.matching([one]))]

    def report(self, faults: Iterable[Fault]) -> int:
        """Prints a line for each fault and a score that is 0 at best, and returns the exit status."""
        found = dict.fromkeys(f"fault: {' '.join(f'{where}: {what}'.split())[:400]}" for where, what in faults)
        self.say("\n".join([*found, f"score: {-len(found)}"]))
        return int(bool(found))


DISK = Files()


def _may_hold(folder: str, pattern: str) -> bool:
    """Keeps the walk out of the rest, which may be a whole project or years of transcripts."""
    return pattern == "." or folder.startswith(_fixed(pattern)) or pattern.startswith(f"{folder}/")


@cache
def _fixed(pattern: str) -> str:
    return re.split(r"[*?\[]", pattern)[0]


def matches(path: str, pattern: str) -> bool:
    if pattern in (".", path):
        return True
    globs = {pattern, pattern.replace("**/", "")} if path.startswith(_fixed(pattern)) else ()
    return any(fnmatchcase(path, glob + rest) for glob in globs for rest in ("", "/*"))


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
