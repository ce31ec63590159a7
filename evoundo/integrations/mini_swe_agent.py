"""A mini-swe-agent environment in which every command is a proposal."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evoundo.guard.commit import commit_or_record
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import judge
from evoundo.integrations.extras import needs
from evoundo.model.author import Author, new_session
from evoundo.model.errors import EvoUndoError
from evoundo.model.proposal import Proposal
from evoundo.model.run import Command
from evoundo.model.verdict import Verdict

with needs("mini-swe-agent"):
    from minisweagent.environments.local import LocalEnvironment


class GuardedEnvironment(LocalEnvironment):
    """Takes LocalEnvironment's settings; `cwd` is the harness. Each command runs once, in the sandbox.

    `verdicts` has one verdict for each command that changed something or tried to leave. Their entries share
    the session of `author`.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._root = Path(self.config.cwd).expanduser().resolve()
        self._live = OpenHarness(self._root).live
        self.author = Author("mini-swe-agent", new_session("mini-swe-agent"))
        self.verdicts: list[Verdict] = []

    def execute(self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None) -> dict[str, Any]:
        lines: list[str] = []
        try:
            status, verdict = self._run(action.get("command", ""), cwd, timeout or self.config.timeout, lines)
        except EvoUndoError as error:
            return _observation(lines, -1, f"EvoUndo could not judge this command, so it was not applied. {error}")
        self.verdicts += [verdict] if verdict else []
        if verdict and verdict.decision != "accepted":
            return _observation(lines, status or 1, verdict.explain())
        self._check_finished(_observation(lines, status))
        return _observation([*lines, f"\n{verdict.explain()}\n"] if verdict else lines, status)

    def _run(self, command: str, cwd: str, timeout: int, lines: list[str]) -> tuple[int, Verdict | None]:
        harness = OpenHarness(self._root, self._live, author=self.author)
        proposal = Proposal.from_json({"run": command, "message": command.strip().partition("\n")[0]})
        scan = harness.look()
        with harness.sandbox(scan) as sandbox:
            text = _preamble(self.config.env, cwd) + command
            run = sandbox.run(Command(text, timeout, echo=lines.append, reach="hold"), scan.state)
            if run.before == run.after and not (run.untracked or run.escapes or run.stopped or run.allowances):
                return run.exit_code, None
            verification = judge(harness, scan, proposal, observed=run, sandbox=sandbox)
        return run.exit_code, commit_or_record(harness, scan, proposal, [verification])[0]


def _preamble(variables: Mapping[str, str], cwd: str) -> str:
    exports = "".join(f"export {shlex.quote(f'{name}={value}')}; " for name, value in variables.items())
    return exports + (f"cd {shlex.quote(cwd)} || exit; " if cwd else "")


def _observation(lines: list[str], status: int, refusal: str = "") -> dict[str, Any]:
    return {"output": "".join(lines), "returncode": status, "exception_info": refusal}
