"""All that a model is told. Each text is masked first and cut afterwards, since half a secret is not recognised."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from evoundo import planner
from evoundo.evolution.budget import Part, fit, omitted
from evoundo.evolution.repair.amendment import Language, fields_of
from evoundo.model import address
from evoundo.model.proposal import Proposal
from evoundo.model.secrets import MASK, Secrets
from evoundo.model.text import shorten
from evoundo.model.verdict import Finding
from evoundo.verify import Verification

Feedback = Literal["exact", "coarse", "none"]

_MOST_EFFECTS, _MOST_FINDINGS, _LONGEST_VALUE = 40, 8, 600
_NO_FAILURES = ("review", "residue")
_WORD = re.compile(r"[A-Za-z0-9+]{8,}")
_READABLE = re.compile(r"(?:[A-Z]{0,3}[a-z]{2,}+)+\d?|[A-Z]+|(?:JSON|TOML|YAML)(?:[A-Z][a-z]{2,}+)+")

# What every request shares comes first, so that a server can keep it in its prompt cache.
_RULES = """\
A mutation changed an agent's files. The mutation is frozen. Write its undo. The undo must work whatever the old \
values were, and must keep other edits, earlier or later.
Answer with one JSON object, such as {"plan":[{"op":"restore","address":"app.yaml#/cache/size"}]}
An address is a relative path, then maybe # and a place: a JSON Pointer, a Python name, a heading or table/row.
Ops: restore (put back what stood there, or nothing), remove, set (with "value").
"""
_L1 = 'L1: any address will do, and move (with "to") takes a path back.'
_LANGUAGES = {
    "L0": "L0: an address must be a config key, a Python tool or a prompt. No lists, other files or rows.",
    "L1": _L1,
    "shell": f'{_L1}\nInstead of a plan you may give "undo", shell text that runs in the agent\'s folder, with '
    '"capture", which runs before the mutation and saves what the undo needs in the folder $EVOUNDO_WITNESS. Only an '
    "undo can carry back data that the agent has since written to a new place. It must stay in the agent's folder, "
    "off the network, and in the files that the mutation changed.",
}
_TOUCHES = '\n"touches" is a list of addresses or globs that must cover all that the mutation changes.'


@dataclass(frozen=True, slots=True)
class Settings:
    feedback: Feedback = "exact"
    language: Language = "shell"
    rounds: int = 4
    feedback_tokens: int = 1500  # for one message


@dataclass(frozen=True, slots=True)
class Prompt:
    proposal: Proposal
    secrets: Secrets
    settings: Settings

    def rules(self) -> str:
        return _RULES + _LANGUAGES[self.settings.language] + _TOUCHES * (self.proposal.touches is not None)

    def task(self, failed: Verification) -> str:
        proposal, mask, exact = self.proposal, self.secrets.mask, self.settings.feedback == "exact"
        parts = [Part("Mutation", mask(proposal.run))] if proposal.run else []
        if exact or not proposal.run:
            parts.append(Part("Diff", planner.diff(failed.change, self.secrets).rstrip("\n")))
        for name, value in self.secrets.masked(fields_of(proposal)).items():
            parts.append(Part(f"Its {name}", value if isinstance(value, str) else compact(value)))
        parts += self._failures(failed.verdict.findings)
        if exact:
            effects = failed.verdict.effects
            lines = [f"{e.change} {f'{e.source} -> ' if e.source else ''}{e.address}" for e in effects[:_MOST_EFFECTS]]
            lines += [f"and {len(effects) - len(lines)} more"] * (len(effects) > len(lines))
            parts.append(Part("Effects", mask("\n".join(lines)), keep=True))
        return self._fitted(parts)

    def failure(self, findings: Sequence[Finding], said: str | None = None) -> str:
        """`said` is the conversation so far, given where the findings come from a command that the model wrote."""
        return self._fitted(list(self._failures(findings, said)))

    def _failures(self, findings: Sequence[Finding], said: str | None = None) -> Iterator[Part]:
        every = [finding for finding in findings if finding.kind not in _NO_FAILURES]
        failures = self.secrets.masked(every[:_MOST_FINDINGS])
        if self.settings.feedback == "none" or not failures:
            yield Part("Failed", "verification", keep=True)
            return
        if self.settings.feedback == "coarse":
            kinds = (_heading(f, " in ", address.split(f.address)[0]) for f in failures)
            yield Part("Failed", _legible("\n".join(dict.fromkeys(kinds)), said), keep=True)
        else:
            for finding in failures:
                yield from _exactly(finding, said)
        if more := len(every) - len(failures):
            yield Part("", omitted(more, "more findings"), keep=True)

    def _fitted(self, parts: Sequence[Part]) -> str:
        return fit([part for part in parts if part.text], self.settings.feedback_tokens)


def compact(data: object) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def _heading(finding: Finding, preposition: str, place: str) -> str:
    return finding.kind + (preposition + place if place else "") + (f" ({finding.law})" if finding.law else "")


def _exactly(finding: Finding, said: str | None) -> Iterator[Part]:
    said = said and f"{said} {finding.drift} {finding.expected}"
    yield Part(f"Failed, {_legible(_heading(finding, ' at ', finding.address), said)}", _legible(finding.message, said))
    values = {"when": finding.drift, "expected": finding.expected, "actual": finding.actual}
    if finding.kind == "not-restored" and (finding.expected, finding.actual) != (None, None):
        values |= {name: "(nothing)" for name in ("expected", "actual") if values[name] is None}
    for name, value in values.items():
        yield Part(name, shorten(_legible(value or "", said), _LONGEST_VALUE), keep=True)


def _legible(text: str, said: str | None) -> str:
    """A model's command can encode a secret, which no mask would know. So its output loses each new non-word."""
    if said is None:
        return text
    return _WORD.sub(lambda word: word[0] if word[0] in said or _READABLE.fullmatch(word[0]) else MASK, text)
