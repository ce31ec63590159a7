"""The conversation of one repair: ask, examine, and say what failed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from evoundo.evolution.client import Message
from evoundo.evolution.repair.amendment import amended, answer_schema, fields_of
from evoundo.evolution.repair.examiner import Exam, Examiner, escape_of
from evoundo.evolution.repair.prompt import Prompt, compact
from evoundo.model.errors import InputError
from evoundo.model.proposal import Proposal
from evoundo.model.text import shorten
from evoundo.verify import Verification

Outcome = Literal["unusable", "failed", "failed-fresh", "escaped", "passed"]

_FAILED_FRESH = "It passed in the states that you know of, and failed in others. Make it more general."


class Repairer(Protocol):
    """A model's client, or the rules that stand in for one."""

    def ask(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None, seed: int | None) -> str: ...


@dataclass(frozen=True, slots=True)
class Round:
    """Nothing in it is masked. An unusable answer has a `problem`, and any other an `exam`."""

    outcome: Outcome
    proposal: Proposal
    exam: Exam | None = None
    problem: str = ""


def rounds(repairer: Repairer, examiner: Examiner, prompt: Prompt, failed: Verification) -> Iterator[Round]:
    """`failed` comes from the development states. Ends with a pass, an escape of the mutation, or the last round."""
    proposal, language = prompt.proposal, prompt.settings.language
    messages = [{"role": "system", "content": prompt.rules()}, {"role": "user", "content": prompt.task(failed)}]
    shown = _drifts(failed)
    for number in range(prompt.settings.rounds):
        answer = repairer.ask(messages, schema=answer_schema(proposal, language), seed=number)
        try:
            proposal = amended(proposal, answer, language, failed.change)
        except InputError as error:
            reply = shorten(prompt.secrets.mask(str(error)), 600)
            yield Round("unusable", proposal, problem=error.message)
            answer = shorten(answer.strip(), 600) or "(nothing)"
        else:
            exam = examiner.examine(proposal, shown)
            yield Round(outcome := _outcome(exam), proposal, exam)
            if outcome in ("passed", "escaped"):
                return
            shown |= _drifts(exam.development)
            answer = compact(prompt.secrets.masked(fields_of(proposal)))
            said = " ".join([*(message["content"] for message in messages), answer]) if proposal.undo else None
            reply = _FAILED_FRESH if exam.fresh else prompt.failure(exam.development.verdict.findings, said)
        messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": reply}]


def _outcome(exam: Exam) -> Outcome:
    if escape_of(exam.findings):
        return "escaped"
    return "passed" if exam.passed else "failed-fresh" if exam.fresh else "failed"


def _drifts(verification: Verification) -> set[str]:
    return {finding.drift for finding in verification.verdict.findings if finding.drift}
