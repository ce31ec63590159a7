"""Self-edits made by Python code: on a private copy, judged when the block or the tool ends."""

from __future__ import annotations

import functools
import inspect
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from evoundo.guard.commit import commit_or_record
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import judge
from evoundo.model.errors import InputError, Refused
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import Dataset
from evoundo.model.verdict import Verdict
from evoundo.sandbox.folders import read_state, write_state


class Transaction:
    """Use it once, in `with` or `async with`. An exception in the block drops the edits.

    The block is not confined: only what it leaves under `path` is judged. What it does to an attached server is live.
    """

    path: Path
    verdict: Verdict | None = None

    def __init__(self, harness: OpenHarness, proposal: Proposal) -> None:
        self._harness, self._proposal = harness, proposal

    def __enter__(self) -> Self:
        if hasattr(self, "path"):
            raise InputError("This transaction was used already.", "Call guard.transaction() for a new one.")
        self._scan = scan = self._harness.look()
        away = (path for path in scan.state if path.partition("/")[0] in scan.away)
        state = scan.state.edit({path: None for path in away if isinstance(scan.state[path], Dataset)})
        self._servers = {one.top: scan.state.get(one.top) for one in scan.scope.attachments.servers}
        state = state.edit(dict.fromkeys(self._servers))
        self._before = state.load(state, scan.read_image)
        self._folder = tempfile.TemporaryDirectory(prefix="evoundo-view-")
        self.path = Path(self._folder.name, self._harness.root.name or "harness")
        self.path.mkdir()
        write_state(self._before, self.path, scan)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._folder:
            if kind is None:
                self._harness.scope.name_attached_files()  # the block may have worked on another harness
                after, untracked = read_state(self.path, self._before, self._harness.scope)
                run = Run(self._before.edit(self._servers), after.edit(self._servers), untracked=untracked)
                verification = judge(self._harness, self._scan, self._proposal, observed=run)
                notes = (f"A write to {top} in the block was live, and was not judged." for top in self._servers)
                verdict = replace(verification.verdict, not_checked=(*verification.verdict.not_checked, *notes))
                verification = replace(verification, verdict=verdict)
                self.verdict = commit_or_record(self._harness, self._scan, self._proposal, [verification])[0]

    async def __aenter__(self) -> Self:
        import asyncio

        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__, kind)


def guarded(function: Callable[..., Any], begin: Callable[[str], Transaction]) -> Callable[..., Any]:
    """`function` with its first parameter bound to a transaction's view, and hidden from its signature."""
    signature = inspect.signature(function)
    name = getattr(function, "__name__", "tool")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InputError(f"{name} is a generator, so it would edit after its transaction has ended.", "Return a list.")
    parameters = list(signature.parameters.values())
    bound = int(bool(parameters) and parameters[0].name in ("self", "cls"))
    if len(parameters) <= bound:
        raise InputError(f"{name} has no parameter for the harness.", "Its first one, after `self`, gets that Path.")
    view = parameters.pop(bound)

    def call(*args: Any, **kwargs: Any) -> Any:
        with begin(name) as transaction:
            result = function(*args[:bound], transaction.path, *args[bound:], **kwargs)
        return _if_accepted(transaction, result)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        async with begin(name) as transaction:
            result = await function(*args[:bound], transaction.path, *args[bound:], **kwargs)
        return _if_accepted(transaction, result)

    # Agent frameworks build a tool's schema from these two.
    tool: Any = functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    tool.__signature__ = signature.replace(parameters=parameters)
    tool.__annotations__ = {key: kind for key, kind in inspect.get_annotations(function).items() if key != view.name}
    return tool  # type: ignore[no-any-return]


def _if_accepted(transaction: Transaction, result: object) -> object:
    if transaction.verdict and transaction.verdict.decision != "accepted":
        raise Refused(transaction.verdict)
    return result
