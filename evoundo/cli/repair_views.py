"""A repair as people read it. What comes in here is masked already."""

from __future__ import annotations

import json

from evoundo.cli.terminal import say
from evoundo.cli.views import one_line
from evoundo.evolution.repair.propose import Repair, ReportedRound
from evoundo.model.text import plural

_ROUNDS = {
    "unusable": "could not be used",
    "failed": "failed in the development states",
    "failed-fresh": "passed in the development states, and failed in fresh ones",
    "escaped": "showed that the mutation escapes",
    "passed": "passed in the development states, and in fresh ones",
}


def print_round(attempt: ReportedRound) -> None:
    why = attempt.problem or "".join(map(str, attempt.findings[:1]))
    say(f"Repair: answer {attempt.number} {_ROUNDS[attempt.outcome]}.", f" {one_line(why, 300)}" * bool(why), err=True)


def print_repair(repair: Repair) -> None:
    cost = f"{plural(repair.usage.calls, 'call')}, {plural(repair.usage.tokens, 'token')}"
    if not repair.usage.calls:
        say(f"The model was not asked. {repair.reason}")
    elif repair.outcome != "repaired":
        say(f"Not repaired ({cost}). {repair.reason}")
    else:
        say(f"Repaired by answer {len(repair.rounds)} ({cost}). The mutation is unchanged, and the model set:")
        for name, value in repair.rounds[-1].fields.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            say(f"  {name:9}", text.replace("\n", "\n" + " " * 11))
