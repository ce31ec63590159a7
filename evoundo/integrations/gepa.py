"""A GEPA acceptance criterion: a better candidate counts only if the guard would let it into the harness."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from evoundo.guard.guard import Guard
from evoundo.integrations.extras import needs
from evoundo.model.author import new_session
from evoundo.model.errors import InputError
from evoundo.model.verdict import Verdict

with needs("gepa"):
    from gepa.strategies.acceptance import AcceptanceCriterion, StrictImprovementAcceptance


class GuardedAcceptance:
    """`files` maps each component of a candidate to its file. `criterion` says what is better; by default, GEPA's own.

    The search writes nothing, since GEPA keeps many candidates at once: `commit` the best one. `refusal` is the guard's
    latest one, for an adapter to add to the feedback that the reflection model reads.
    """

    def __init__(self, guard: Guard, files: Mapping[str, str], criterion: AcceptanceCriterion | None = None) -> None:
        self._guard, self._files = guard, dict(files)
        self._criterion = criterion or StrictImprovementAcceptance()
        self._actor, self._session = guard.author.actor or "gepa", guard.author.session or new_session("gepa")
        self.refusal = ""

    def should_accept(self, proposal: Any, state: Any) -> bool:
        """A candidate that would be held stays in the search: a person sees it if it is committed."""
        if not self._criterion.should_accept(proposal, state):
            return False
        verdict = self._guard.propose(after=self._after(proposal.candidate), dry_run=True)
        if verdict.decision == "rejected":
            self.refusal = proposal.metadata["evoundo"] = verdict.explain()
        return verdict.decision != "rejected"

    def reject_reason(self, proposal: Any, state: Any) -> str:
        if refusal := proposal.metadata.get("evoundo"):
            return str(refusal)
        explain = getattr(self._criterion, "reject_reason", None)
        return str(explain(proposal, state)) if explain else "Its score is not good enough."

    def commit(self, candidate: Mapping[str, str], message: str = "GEPA's best candidate") -> Verdict:
        """Verifies the candidate again, on the harness as it is now, and writes it if it is accepted."""
        after = self._after(candidate)
        return self._guard.propose(after=after, message=message, actor=self._actor, session=self._session)

    def _after(self, candidate: Mapping[str, str]) -> dict[str, str]:
        if unplaced := sorted(candidate.keys() - self._files.keys()):
            raise InputError(f"No file is given for the component {unplaced[0]!r}.", "Add it to `files`.")
        return {self._files[component]: text for component, text in candidate.items()}
