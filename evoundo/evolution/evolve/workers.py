"""A worker's round. Neither kind of worker touches the harness: what it makes goes to the guard as a proposal."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from evoundo.evolution.answers import json_object
from evoundo.evolution.budget import Part, fit, omitted
from evoundo.evolution.client import Client
from evoundo.evolution.environment import without
from evoundo.evolution.evolve.packet import Packet
from evoundo.guard.harness import OpenHarness
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.errors import InputError
from evoundo.model.proposal import Proposal
from evoundo.model.run import Command, Run
from evoundo.model.secrets import MASK, Secrets
from evoundo.model.state import File, Folder, State, parents
from evoundo.model.text import shorten
from evoundo.resources.files.formats.encoding import decode, printable
from evoundo.resources.inodes import state_of

_PRELUDE = 'export EVOUNDO_BRIEF="$EVOUNDO_WITNESS/brief.txt" EVOUNDO_ROUND={round}\nexec <"$EVOUNDO_BRIEF"\n'
_MOST_FILES, _LARGEST_FILE, _FILE_BUDGETS = 60, 1 << 20, 3
_HIDDEN = re.compile(rf"{re.escape(MASK)}|\[… \d+ characters cut …\]")
_RULES = """\
You improve an agent by editing its files, one small change a round. Answer with one JSON object:
{"message": "what it is for", "edits": [{"path": "a.md", "old": "text that is there once", "new": "its replacement"}], \
"done": false}
An empty "old" adds to the end of the file, or creates it. In place of "edits" you may give "run", shell text that is \
run in the agent's folder, without the network. Set "done" when the goal is met."""
_TEXT = {"type": "string"}
_EDIT = {"type": "object", "properties": dict.fromkeys(("path", "old", "new"), _TEXT), "required": ["path", "new"]}
_FIELDS = {"message": _TEXT, "edits": {"type": "array", "items": _EDIT}, "run": _TEXT, "done": {"type": "boolean"}}


@dataclass(frozen=True, slots=True)
class Work:
    proposal: Proposal | None = None  # None: there is nothing to judge
    observed: Run | None = None
    claims_done: bool = False
    fault: str = ""  # why an answer could not be used


def run_command(harness: OpenHarness, scan: Scan, command: str, brief: str, round: int, timeout: float) -> Work:
    """An agent does not do the same thing twice, so it runs once, and what it did is judged as under `wrap`."""
    witness = state_of({"brief.txt": f"{brief}\n".encode(errors="replace")})
    with harness.sandbox(scan) as sandbox:
        run = sandbox.run(Command(_PRELUDE.format(round=round) + command, timeout, witness), scan.state)
    claims_done = run.output.strip().rpartition("\n")[2].strip() == "DONE"
    wrote_outside = any(one.kind == "write" for one in run.outside)
    if run.before == run.after and run.succeeded and not (run.untracked or run.escapes or wrote_outside):
        return Work(claims_done=claims_done)
    return Work(Proposal(run=command), replace(run, witness=State()), claims_done)


def ask_model(
    harness: OpenHarness, scan: Scan, client: Client, brief: str, packet: Packet, withheld: Iterable[str]
) -> Work:
    """`withheld` are the environment's variables that a command of the model must not get."""
    secrets = packet.secrets
    files = fit(list(_files(harness, scan.state, brief, secrets)), _FILE_BUDGETS * packet.limits.packet_tokens)
    messages = [{"role": "system", "content": _RULES}, {"role": "user", "content": f"{files}\n\n{brief}"}]
    answer = json_object(client.ask(messages, schema={"type": "object", "properties": _FIELDS}), _FIELDS)
    if answer is None:
        return Work(fault="It holds no JSON object with edits, run or done.")
    try:
        return Work(_proposal(answer, scan.state, secrets, withheld), claims_done=answer.get("done") is True)
    except InputError as error:
        return Work(fault=secrets.mask(f"{error.message} {error.hint}"))


def _files(harness: OpenHarness, state: State, brief: str, secrets: Secrets) -> Iterator[Part]:
    """What the model may change, first those that the brief names. It is shown no secret file and no evaluator."""
    paths = [
        path
        for path, inode in state.items()
        if isinstance(inode, File) and inode.content.size <= _LARGEST_FILE and not address.bundle_of(path, state)
        if not (secrets.holds_secrets(path) or harness.scope.protected(path) or harness.scope.protect.inside(path))
    ]
    paths.sort(key=lambda path: (path not in brief, path.count("/"), path))
    secrets.learn(state, paths[:_MOST_FILES])
    for path in paths[:_MOST_FILES]:
        documents = decode(state.read(path) or b"")
        yield Part(
            secrets.mask(f"File {path}"), secrets.mask(printable(documents[0].text)) if documents else "(binary)"
        )
    if len(paths) > _MOST_FILES:
        yield Part(omitted(len(paths) - _MOST_FILES, "more files"), "")


def _proposal(answer: dict[str, Any], state: State, secrets: Secrets, withheld: Iterable[str]) -> Proposal | None:
    after: dict[str, bytes] = {}
    edits = answer.get("edits") or []
    for edit in edits if isinstance(edits, list) else [edits]:
        match edit:
            case {"path": str(given), "new": str(new)} if isinstance(old := edit.get("old") or "", str):
                if secrets.holds_secrets(path := address.checked_path(given)):
                    raise InputError(f"{path} holds secrets.", "Leave it as it is.")
                _check_editable(path, state)
                after[path] = _edited(path, after.get(path, state.read(path) or b""), old, new)
            case _:
                raise InputError("An edit needs path, old and new, each as text.")
    after = {path: data for path, data in after.items() if data != state.read(path)}
    if not ((run := answer.get("run") or None) or after):
        return None
    if isinstance(run, str):
        run = without(withheld, run)
    message = shorten(secrets.mask(str(answer.get("message") or "")), 200)
    return Proposal.from_json({"after": after or None, "run": run, "message": message})


def _check_editable(path: str, state: State) -> None:
    """New contents would replace a folder with all that it holds, or a link, or a file that stands in the way."""
    if not isinstance(state.get(path), File | None):
        raise InputError(f"{path} is no ordinary file.", "Edit a file.")
    for parent in parents(path):
        if not isinstance(state.get(parent), Folder | None):
            raise InputError(f"{parent} is no folder.", "Choose another path.")


def _edited(path: str, data: bytes, old: str, new: str) -> bytes:
    """Keeps the file's encoding and line ends, which the model cannot see."""
    if not (documents := decode(data)):
        raise InputError(f"{path} is no text file.", 'Change it with "run".')
    text = documents[0].text
    if any(mark not in text for mark in _HIDDEN.findall(new)):
        raise InputError(f"The edit of {path} would write a mark of hidden text into it.", "Edit around such marks.")
    if old and text.count(old) != 1:
        raise InputError(f'The "old" text is in {path} {text.count(old)} times.', "Give text that is there once.")
    try:
        return replace(documents[0], text=text.replace(old, new) if old else text + new).encode()
    except UnicodeEncodeError:
        raise InputError(f"The encoding of {path} cannot hold the new text.", "Use other characters.") from None
