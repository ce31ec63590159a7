"""Asks servers in the background, so that one that hangs holds up neither the store's lock nor a watcher."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping

from evoundo.live.servers import reach
from evoundo.model.attachments import Attached
from evoundo.model.errors import MachineError

_PATIENCE = 1.0  # seconds
_REMEMBERED = 30.0  # seconds for which a server that hung is not waited for again


class _Question(threading.Thread):
    answer: bool | MachineError = False
    ended = 0.0

    def __init__(self, one: Attached, stamp: str | None, earlier: _Question | None) -> None:
        super().__init__(daemon=True)
        self._one, self.stamp, self.started = one, stamp, time.monotonic()
        took = earlier.ended - earlier.started if earlier else 0
        failure = earlier.answer if earlier and self.started - earlier.ended < _REMEMBERED else None
        self.hung = failure if isinstance(failure, MachineError) and took > _PATIENCE else None
        self.deadline = self.started + max(_PATIENCE, 0 if self.hung else 2 * took)  # a slow server is still heard
        self.start()

    def run(self) -> None:
        try:
            resource, server = reach(self._one)
            self.answer = resource.client.is_unchanged(server, self.stamp or "none")  # any stamp makes it ask
        except MachineError as error:
            self.answer = error
        finally:
            self.ended = time.monotonic()


_latest: dict[Attached, _Question] = {}


def ask(stamps: Mapping[Attached, str | None], *, in_a_hurry: bool) -> dict[Attached, bool | MachineError]:
    """For each server, whether it is as at its stamp, or why it is away. In a hurry, one that is slow is left out."""
    questions = {}
    for one, stamp in stamps.items():
        last = _latest.get(one)
        questions[one] = _latest[one] = last if last and last.is_alive() else _Question(one, stamp, last)
    answers: dict[Attached, bool | MachineError] = {}
    for one, question in questions.items():
        question.join(question.deadline - time.monotonic() if in_a_hurry or question.hung else None)
        if not question.is_alive():
            answers[one] = question.answer if question.stamp == stamps[one] or question.answer is not True else False
        elif question.hung:
            answers[one] = question.hung
    return answers
