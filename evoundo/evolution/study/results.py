"""What a study has found so far, one line a result, so that it can resume."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from evoundo.model.errors import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Screening:
    outcome: Literal["passed", "failed", "escaped", "broken", "no gain", "unreadable"]
    oracle: tuple[str, ...] = ()  # the levels at which the planner is admitted

    @property
    def stratum(self) -> str | None:
        """None for a record that is no failure."""
        return next(iter(self.oracle), "neither") if self.outcome in ("failed", "escaped") else None


@dataclass(frozen=True, slots=True)
class ArmResult:
    """One arm on one failure. The numbers count hidden states."""

    rounds: tuple[str, ...] = ()  # the outcome of each answer
    tried: int = 0
    passed: int = 0
    unlike: int = 0  # of a kind of drift that no development state had

    @property
    def repaired(self) -> bool:
        return "passed" in self.rounds


_Result = TypeVar("_Result", Screening, ArmResult)


class Results:
    """A result is known by all that it depends on, so one file can serve several logs, seeds and repairers."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._known: dict[str, dict[str, Any]] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        data = path.read_bytes() if path.exists() else b""
        self._torn = not data.endswith(b"\n") and bool(data)
        for line in data.splitlines():
            try:
                row = json.loads(line)
            except ValueError:
                continue  # cut short by a kill, so its work is done again
            match row:
                case {"version": version, "of": dict(of), "result": dict(result)} if version == FORMAT_VERSION:
                    self._known[_key(of)] = result
                case _:
                    raise InputError(f"{path} is not a study's results in version {FORMAT_VERSION}.", _ELSEWHERE)

    def find(self, kind: type[_Result], of: dict[str, Any]) -> _Result | None:
        if (row := self._known.get(_key(of))) is None:
            return None
        fields: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in row.items()}
        try:
            return kind(**fields)
        except TypeError:
            raise InputError(f"{self._path} has a damaged result.", _ELSEWHERE) from None

    def ensure(self, kind: type[_Result], of: dict[str, Any], work: Callable[[], _Result]) -> _Result:
        """The stored result, or else that of `work`, which is stored before it is returned."""
        if (result := self.find(kind, of)) is None:
            result = work()
            line = json.dumps({"version": FORMAT_VERSION, "of": of, "result": asdict(result)})
            with self._lock, self._path.open("a") as file:
                file.write("\n" * self._torn + line + "\n")
                self._known[_key(of)], self._torn = asdict(result), False
        return result


_ELSEWHERE = "Give another folder with --out."


def _key(of: dict[str, Any]) -> str:
    return json.dumps(of, sort_keys=True)
