"""Has Hypothesis choose which single edits to make together, and shrink a choice that fails.

Hypothesis runs in a process of its own, this file as a script, because the guard may run inside an agent: there it
would reseed `random` for every thread, read the agent's modules for constants, and write `.hypothesis/` in the harness.
The script proposes one choice a line, and is told whether it fails.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

POOL = 32  # the single edits of one law that are chosen from
_CHOICE = "choice: "
_MOST_EDITS = 6
_MOST_ATTEMPTS = 60  # at a smaller choice

Choice = tuple[bool, tuple[int, ...]]  # whether the edits come before the mutation, and their positions in the pool


class HypothesisFailed(Exception):
    pass


@lru_cache(maxsize=16)
def choices(seed: int, count: int) -> list[Choice]:
    """They depend on nothing of the change, so a process that verifies many asks once."""
    proposed: dict[Choice, None] = {}
    _search(seed, count, lambda choice: bool(proposed.setdefault(choice)))
    return [choice for choice in proposed if len(choice[1]) > 1]


def shrink(seed: int, count: int, failing: Choice, fails: Callable[[Choice], bool]) -> Choice:
    """`failing` is one of `choices(seed, count)`. The search is made again, and this time finds it."""
    answers: dict[Choice, bool] = {}
    smallest = failing

    def answer(choice: Choice) -> bool:
        nonlocal smallest
        if choice == failing or (answers and choice not in answers and len(answers) <= _MOST_ATTEMPTS):
            answers[choice] = choice == failing or (choice[0] == failing[0] and fails(choice))
        if answers.get(choice):
            smallest = choice  # Hypothesis ends by trying its smallest once more
        return answers.get(choice, False)

    _search(seed, count, answer)
    return smallest


def _search(seed: int, count: int, fails: Callable[[Choice], bool]) -> None:
    environment = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "HYPOTHESIS_NO_PLUGINS": "1"}
    try:
        with (
            tempfile.TemporaryDirectory(prefix="evoundo-") as folder,
            subprocess.Popen(
                [sys.executable, "-P", __file__, str(seed), str(count)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                cwd=folder,
                env=os.environ | environment | {"HYPOTHESIS_STORAGE_DIRECTORY": folder},
            ) as child,
        ):
            assert child.stdin and child.stdout
            for line in child.stdout:
                if choice := line.partition(_CHOICE.encode())[2]:  # the user's `sitecustomize` may print too
                    is_before, positions = json.loads(choice)
                    child.stdin.write(b"fails\n" if fails((is_before, tuple(positions))) else b"passes\n")
    except OSError as error:
        raise HypothesisFailed(f"Hypothesis could not be run: {error.strerror}.") from None
    if child.returncode:
        raise HypothesisFailed(f"Hypothesis ended with status {child.returncode}.")


def _propose(seed: int, count: int) -> None:
    from random import Random

    from hypothesis import HealthCheck, Phase, Verbosity, find, settings
    from hypothesis import strategies as st
    from hypothesis.errors import NoSuchExample

    def fails(choice: tuple[bool, set[int]]) -> bool:
        sys.stdout.write(_CHOICE + json.dumps([choice[0], sorted(choice[1])]) + "\n")
        sys.stdout.flush()
        return input() == "fails"

    limits = settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    positions = st.lists(st.sampled_from(range(POOL)), min_size=1, max_size=_MOST_EDITS).map(set)
    with suppress(NoSuchExample):
        find(st.tuples(st.booleans(), positions), fails, settings=limits, random=Random(seed))


if __name__ == "__main__":
    _propose(*map(int, sys.argv[1:]))
