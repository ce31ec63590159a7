"""Runs a study: first finds the natural failures, then gives each of them to every arm."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from evoundo.audit.readers.native import parse_record
from evoundo.audit.readers.sources import read_records
from evoundo.audit.record import Record
from evoundo.evolution.client import Endpoint
from evoundo.evolution.repair.prompt import Settings
from evoundo.evolution.repair.rounds import Repairer
from evoundo.evolution.study import rules, trials
from evoundo.evolution.study.design import ARMS, STRATA
from evoundo.evolution.study.results import ArmResult, Results, Screening
from evoundo.model.errors import unknown_name
from evoundo.model.secrets import Secrets
from evoundo.mutations.suite import tasks


@dataclass(frozen=True, slots=True)
class StudySettings:
    label: str  # names the repairer wherever its results are shown
    repairer: Mapping[str, Any]  # all that decides its answers
    arms: tuple[str, ...]
    strata: tuple[str, ...]
    per_stratum: int | None
    rounds: int
    feedback_tokens: int
    seed: int

    @classmethod
    def of(cls, endpoint: Endpoint | None, arms: Sequence[str], strata: Sequence[str], **given: Any) -> StudySettings:
        """Without an endpoint, the fixed rules repair. To name no arm or stratum is to take them all."""
        given |= {"arms": _chosen("arm", arms, ARMS), "strata": _chosen("stratum", strata, STRATA)}
        if endpoint is None:
            return cls(rules.LABEL, {"rules": rules.VERSION}, **given)
        settings = {name: getattr(endpoint, name) for name in ("model", "temperature", "answer_tokens")}
        return cls(f"the model {endpoint.model}", settings, **given)


@dataclass(frozen=True, slots=True)
class Failure:
    record: Record
    screening: Screening
    trials: dict[str, ArmResult] = field(default_factory=dict)  # by arm, as far as the study has come


class Study:
    """If a step raises, what was found until then is here and in the results."""

    def __init__(self, design: StudySettings, results: Results, jobs: int = 1) -> None:
        self.design, self._results, self._jobs = design, results, jobs
        self.screened: Counter[str] = Counter()
        self.failures: list[Failure] = []

    def screen(self, records: Iterable[Record], progress: Callable[[int], None]) -> None:
        design, pending = self.design, _distinct(records)
        taken = Counter[str]()

        def has_room(stratum: str) -> bool:
            return stratum in design.strata and (design.per_stratum is None or taken[stratum] < design.per_stratum)

        with ThreadPoolExecutor(self._jobs) as threads:
            while batch := list(islice(pending, self._jobs)):
                for record, screening in zip(batch, threads.map(self._screened, batch), strict=True):
                    self.screened[screening.outcome] += 1
                    progress(self.screened.total())
                    if screening.stratum and has_room(screening.stratum):
                        taken[screening.stratum] += 1
                        self.failures.append(Failure(record, screening, self._stored(record)))
                    if not any(map(has_room, design.strata)):
                        return

    def repair(self, repairer: Repairer, progress: Callable[[int], None]) -> None:
        with ThreadPoolExecutor(self._jobs) as threads:
            for done, _ in enumerate(threads.map(partial(self._repair, repairer), self.failures), 1):
                progress(done)

    def _screened(self, record: Record) -> Screening:
        return self._results.ensure(Screening, self._of(record), partial(trials.screen, record, self.design.seed))

    def _repair(self, repairer: Repairer, failure: Failure) -> None:
        design = self.design
        with trials.subject(failure.record, design.seed) as subject:
            for arm in design.arms:
                work = partial(subject.repair, repairer, Settings(*ARMS[arm], design.rounds, design.feedback_tokens))
                # No answer can take back an escape, so it counts as not repaired and costs no call.
                escaped = failure.screening.outcome == "escaped"
                failure.trials[arm] = self._results.ensure(
                    ArmResult, self._of(failure.record, arm), ArmResult if escaped else work
                )

    def _stored(self, record: Record) -> dict[str, ArmResult]:
        return {
            arm: trial for arm in self.design.arms if (trial := self._results.find(ArmResult, self._of(record, arm)))
        }

    def _of(self, record: Record, arm: str | None = None) -> dict[str, Any]:
        design = self.design
        digest = hashlib.sha256(ascii((record.fingerprint(), record.extra.get("capability"))).encode()).hexdigest()
        of = {"id": Secrets().mask(record.id), "record": digest[:16], "seed": design.seed}
        how = {"arm": arm, "repairer": design.repairer, "rounds": design.rounds, "tokens": design.feedback_tokens}
        return of | how if arm else of


def records_of(logs: Sequence[str], seed: int) -> Iterator[Record]:
    """Without logs, those of the task suite."""
    return read_records(*logs) if logs else map(parse_record, tasks(seed))


def _chosen(what: str, names: Sequence[str], valid: Iterable[str]) -> tuple[str, ...]:
    for name in set(names).difference(valid):
        raise unknown_name(what, name, valid)
    return tuple(name for name in valid if name in names or not names)


def _distinct(records: Iterable[Record]) -> Iterator[Record]:
    """A record that a log repeats would narrow the intervals without adding evidence."""
    seen = set()
    for record in records:
        if (fingerprint := record.fingerprint()) not in seen:
            seen.add(fingerprint)
            yield record
