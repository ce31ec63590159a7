"""The policy that `watch --enforce` keeps, and how far it has judged the journal. Both outlive the watcher."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from evoundo.model.errors import InputError, MachineError
from evoundo.model.policy import POLICY_FILE, parse_policy
from evoundo.model.state import File
from evoundo.sandbox.table import check_backend_name
from evoundo.store import Store, disk
from evoundo.store.journal import JournalCommit
from evoundo.store.records import inodes_of
from evoundo.store.snapshot import Snapshot

_VERSION = 1
_AFRESH = "`evoundo watch --stop-enforcing` removes it. The next watcher then keeps the policy file as it is."


@dataclass(frozen=True, slots=True)
class Enforced:
    """Each id is None where it means the start of the journal."""

    policy: str  # the file's bytes, in Latin-1
    policy_as_of: str | None  # the newest entry that was searched for a person's change of the policy
    judged: str | None  # every entry up to this one has had its whole verdict
    ignore: tuple[str, ...] = ()  # as `located` last gave it, so that a script stays tracked until its setting may go

    @property
    def source(self) -> bytes:
        return self.policy.encode("latin-1")

    def brought_up_to_date(self, store: Store) -> Enforced:
        """With what a person has done to the policy by `approve` or `undo`. An edit or a checkout does not count."""
        fresh = commits_since(store, self.policy_as_of)
        source = self.source
        for commit in reversed(fresh or ()):
            entry = commit.entry
            is_persons = entry.decision == "accepted" and entry.kind != "outside" and entry.actor != "evoundo"
            if is_persons and POLICY_FILE in commit.delta.after:
                source = _with_change(source, store, commit)
        newest = next(store.entries(), None) if fresh is None else fresh[0].entry if fresh else None
        return replace(self, policy=source.decode("latin-1"), policy_as_of=newest.id if newest else self.policy_as_of)

    def save(self, store: Store) -> None:
        """Under the store's lock."""
        disk.replace_file(store.folder / disk.ENFORCED, self._encoded())

    def is_saved_in(self, store: Store) -> bool:
        with suppress(OSError):
            return (store.folder / disk.ENFORCED).read_bytes() == self._encoded()
        return False

    def _encoded(self) -> bytes:
        return json.dumps({"version": _VERSION, **asdict(self)}).encode()


def read_enforced(store: Path) -> Enforced | None:
    """None if nothing is enforced. A record that cannot be read is an error: the file may be the agent's by now."""
    try:
        fields = json.loads((store / disk.ENFORCED).read_bytes())
        if fields.pop("version") != _VERSION:
            raise MachineError(f"{store / disk.ENFORCED} was written by a later release.", "Upgrade EvoUndo.")
        parse_policy((enforced := Enforced(**fields | {"ignore": tuple(fields.get("ignore", ()))})).source)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, LookupError, AttributeError, InputError):
        raise MachineError(f"The enforced policy in {store / disk.ENFORCED} cannot be read.", _AFRESH) from None
    return enforced


@cache
def warn_of_the_file() -> None:
    import logging

    logging.getLogger("evoundo").warning(
        f"{POLICY_FILE} differs from the policy that `watch --enforce` keeps, and that one holds. Approve the edit "
        "once the watcher has held it, or end enforcing with `evoundo watch --stop-enforcing`."
    )


def fault_of_policy(source: bytes | None) -> str | None:
    """Why this text would not come into force."""
    try:
        check_backend_name(parse_policy(source or b"").sandbox)
    except InputError as error:
        return f"{error.message} {error.hint or ''}".strip()
    return None


def commits_since(store: Store, id: str | None, snapshot: Snapshot | None = None) -> list[JournalCommit] | None:
    """Newest first. None if the journal has no such entry, as when it was put back from an older backup."""
    found: list[JournalCommit] = []
    for commit in store.commits(snapshot):
        if commit.entry.id == id:
            return found
        found.append(commit)
    return None if id else found


def _with_change(source: bytes, store: Store, commit: JournalCommit) -> bytes:
    """The file may have held an agent's edit besides, which must not come in with it. Nor does a broken policy."""
    from evoundo import planner

    with suppress(InputError, MachineError):
        sides = (inodes_of(side, store.objects).get(POLICY_FILE) for side in (commit.delta.before, commit.delta.after))
        before, after = ({POLICY_FILE: one.content.read()} if isinstance(one, File) else {} for one in sides)
        if before and after and before != {POLICY_FILE: source}:
            after = planner.recover(after, before, {POLICY_FILE: source}, "keep-later")
        elif not before:  # it was put back after a removal
            return source
        if POLICY_FILE in after and not fault_of_policy(after[POLICY_FILE]):
            return after[POLICY_FILE]
    return source
