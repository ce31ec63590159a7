"""A guarded folder with its policy: what every use case starts from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import TYPE_CHECKING

from evoundo.git.repository import CONFLICT, repository_around
from evoundo.guard.attaching import expanded, with_attachments
from evoundo.guard.enforced import read_enforced, warn_of_the_file
from evoundo.guard.following import with_scripts_tracked
from evoundo.guard.run_folders import run_folders
from evoundo.guard.spelling import ignores_case, real_path
from evoundo.live import Live, Scan
from evoundo.live.identity import Identity
from evoundo.live.mirroring import tell
from evoundo.live.places import place_of
from evoundo.model.author import Author
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError, MachineError
from evoundo.model.patterns import GLOB
from evoundo.model.policy import POLICY_FILE, Location, Policy, parse_policy
from evoundo.model.scope import STORE, Scope
from evoundo.model.secrets import MAX_FILE, Secrets
from evoundo.model.state import File, Inode, State
from evoundo.model.state_folder import MOVED_MIRRORS, default_mirrors, mirror_holders, state_folder
from evoundo.sandbox import Sandbox, open_sandbox
from evoundo.sandbox.table import check_backend_name
from evoundo.store import Store, Stored, disk
from evoundo.store.records import inodes_of

if TYPE_CHECKING:
    from evoundo.guard.notify.telling import Notifier
    from evoundo.live.repositories import GitWrites
    from evoundo.planner.later_history import LaterEntry
    from evoundo.store.journal import JournalCommit

_MAX_POLICY = 1 << 20
_RECENT = 20  # entries


class OpenHarness:
    """The policy is read once, so one use case sees one policy. Make a new one for each."""

    def __init__(
        self,
        root: Path,
        live: Live | None = None,
        *,
        policy: Policy | None = None,
        mending: bool = False,
        author: Author | None = None,
    ) -> None:
        """`mending` is for a use case that may be the way to be rid of an invalid policy. The last valid one holds."""
        self.root, self.author = root, author or Author()
        self.live = live or open_live(root)
        self.live.find_store()
        self.store = self.live.store
        policy = policy or _policy_in_force(root, self.store, mending, quiet=self.live.is_reviving)
        self.policy = policy if policy.harness.location.root else _located_here(policy, root)
        self.scope = Scope(self.policy.harness)
        self.scope.name_attached_files()

    def look(self, note: str = "", *, or_last: bool = False) -> Scan:
        """The harness as it is now. Edits made outside the guard, and runs that were cut short, are journalled first.

        `or_last` is for a use case that must work on a full disk: see `Live.locked`.
        """
        if not self.live.is_dry and (identity := Identity.read(self.root)) and (folders := run_folders(identity.id)):
            from evoundo.guard.cut_short import journal_cut_short

            journal_cut_short(self, folders)
        with self.live.locked(self.scope, note=note, or_last=or_last) as scan:
            self._tell_owner(scan)
            return scan

    def commit(
        self,
        scan: Scan,
        records: Sequence[Stored],
        untracked: Mapping[str, Inode | None] | None = None,
        *,
        judged: Scan | None = None,
        git: GitWrites | None = None,
    ) -> None:
        """`Live.commit`. The owner is then told of each change that the guard has held, rejected or taken back."""
        self._tell_owner(scan)
        records = [replace(one, entry=self.signed(one.entry)) for one in records]
        news = [one.entry.id for one in records if one.entry.is_refusal or one.entry.is_guards_undo]
        if news and self.policy.notify.has_targets:
            disk.replace_file(self.store.folder / disk.UNTOLD, " ".join(news).encode())
        self.live.commit(scan, records, untracked, judged=judged, git=git)
        if self.policy.notify.has_targets and not self._tell_owner(scan):
            self.notifier().resume()

    def signed(self, entry: Entry) -> Entry:
        """With the author's names where it has none. The guard's own undo belongs to the session that it corrects."""
        if entry.is_guards_undo:
            undone = (one for one in self.store.entries() if one.id in entry.undoes)
            sessions = {one.session for one in islice(undone, len(entry.undoes))}
            return replace(entry, session=sessions.pop() if len(sessions) == 1 else None)
        if entry.resolves:  # an answer has the names of what it answers
            return entry
        return replace(entry, actor=entry.actor or self.author.actor, session=entry.session or self.author.session)

    def _tell_owner(self, scan: Scan) -> bool:
        """Under the lock: queues the notices of the last commit, which a process that was killed may have made."""
        with suppress(OSError, MachineError):  # the commit stands
            ids = (untold := self.store.folder / disk.UNTOLD).read_text().split()
            # Only a scan's entries can have come since. If the commit never happened, none is found.
            found = [entry for entry in islice(self.store.entries(), _RECENT + len(ids)) if entry.id in ids][::-1]
            changes = (self.store.load(entry.id).change for entry in found if not entry.erased)
            self.notifier().tell_of(found, self.secrets(scan.state, *changes))
            untold.unlink()
            return True
        return False

    def notifier(self) -> Notifier:
        from evoundo.guard.notify.telling import Notifier

        return Notifier(self.root, self.policy)

    def later_entry(self, commit: JournalCommit) -> LaterEntry:
        from evoundo.guard.later_moves import later_entry

        return later_entry(self.store, commit)

    def address_of(self, given: str) -> str:
        """A full path that leads into an attachment stands for its address. Anything else is an address already."""
        path, mark, place = given.partition("#")
        if not (self.scope.attachments and path.startswith(("/", "~/"))) or "\0" in path:
            return given
        full = os.path.normpath(os.path.expanduser(path))
        found = self.scope.attachments.state_path(full) or self.scope.attachments.state_path(os.path.realpath(full))
        return found + mark + place if found else given

    def sandbox(self, scan: Scan, *, dry_run: bool = False) -> AbstractContextManager[Sandbox]:
        if self.live.is_locked_by_this_thread():
            raise RuntimeError("No command may run while the store is locked.")
        return open_sandbox(self.policy.sandbox, self.scope, scan, dry_run=dry_run)

    @property
    def has_checks(self) -> bool:
        return any(probe.role == "check" for probe in self.policy.probes)

    def secrets(self, state: State, *changes: Change) -> Secrets:
        """Knows the secrets of `state`, those that the changes wrote or removed, and those that a command can read
        besides: in the environment, and in ignored files at the top, where agents keep their rotating tokens."""
        paths = (path for change in changes for path in change.paths)
        secrets = Secrets(self.scope).learn(state, paths).learn_variables(os.environ)
        for change in changes:
            secrets.learn_from(change)
        for name in os.listdir(self.root):
            if name not in state and secrets.holds_secrets(name):
                with suppress(OSError), place_of(self.root, name) as place:
                    secrets.learn_file(name, place.read(MAX_FILE) or b"", state)
        return secrets

    def past_secrets(self, state: State, *changes: Change) -> Secrets:
        """Also those that have been rotated, which an old message or command may quote. It walks the journal."""
        secrets = self.secrets(state, *changes)
        for commit in self.store.commits():
            self.learn_versions(secrets, state, commit.versions_at(secrets.is_secret))
        return secrets

    def learn_versions(self, secrets: Secrets, state: State, versions: Iterable[Sequence[str]]) -> None:
        """Each is a path and a record of the store."""
        for path, record in versions:
            inode = inodes_of({path: record}, self.store.objects)[path]
            if isinstance(inode, File) and inode.content.size <= MAX_FILE:
                with suppress(MachineError):  # one damaged version must not hide the whole journal
                    secrets.learn_file(path, inode.content.read(), state)


def _policy_in_force(root: Path, store: Store, mending: bool, *, quiet: bool) -> Policy:
    try:
        policy = _located_here(read_policy(root), root)
    except InputError as error:
        last = None
        for source in _earlier_policies(store):
            with suppress(InputError):
                last = located(_parsed(source), str(root))
                break
        way_on = f"`evoundo log {POLICY_FILE}` shows the edit, and `evoundo undo ID` takes it back."
        if last and mending:
            tell(Secrets().mask(f"{error.message.rstrip('.')}. The last valid policy holds. {way_on}"))
            return last
        raise InputError(error.message, f"{error.hint} {way_on}" if last else error.hint) from None
    if not (quiet or os.path.exists(root / POLICY_FILE) or (store.folder / disk.ENFORCED).exists()):
        tell(f"{root} has no {POLICY_FILE}, so the last one holds. `evoundo restore` brings it back.")
    return policy


def _located_here(policy: Policy, root: Path) -> Policy:
    enforced = read_enforced(root / STORE)
    return located(policy, str(root), enforced.ignore if enforced else ())


def located(policy: Policy, root: str, earlier: tuple[str, ...] = ()) -> Policy:
    """The policy with all that only this folder and this machine can say about it.

    `earlier` is the `ignore` of an earlier answer, whose scripts stay tracked.
    """
    settings, root = policy.harness, real_path(root)
    patterns = (*settings.protect, *settings.review, *settings.ignore, *settings.secrets)
    inside = {pattern: path for pattern in patterns if (path := _from_outside(pattern.partition("#")[0], root))}
    location = Location(ignores_case(root, (POLICY_FILE, STORE)), inside, root=root)
    policy = with_attachments(replace(policy, harness=replace(settings, location=location)), root)
    if (own := policy.harness.ignore) and earlier[: len(own)] == own:
        policy = replace(policy, harness=replace(policy.harness, ignore=earlier))
    return with_scripts_tracked(_with_mirror(policy, root))


def _with_mirror(policy: Policy, root: str) -> Policy:
    """With the folder for its mirror, and with EvoUndo's own folders left out of the harness."""
    location, holder = policy.harness.location, str(default_mirrors() or "")
    if policy.mirror.path:
        holder = (path := expanded(policy.mirror.path)) and os.path.join(root, path, MOVED_MIRRORS)
    holder = holder and os.path.realpath(holder)
    own = {holder, str(state_folder() or ""), *mirror_holders()} - {""}
    inside = {path.removeprefix(f"{root}/") for path in own if path.startswith(f"{root}/")}
    private = frozenset({*inside, *filter(None, map(location.attachments.state_path, own))})
    location = replace(
        location, policy=policy.source, mirrors=holder if policy.mirror.enabled else None, private=private
    )
    return replace(policy, harness=replace(policy.harness, location=location))


def _from_outside(pattern: str, root: str) -> str | None:
    """For a path that starts outside the harness and leads into it: the same from the top of the harness."""
    path = os.path.expanduser(os.path.expandvars(pattern.strip().replace("\0", "")))
    if not path.startswith(("/", "../")):
        return None
    # In a harness at /app, `/app/tools` may well be the gitignore syntax for its own folder app/tools.
    if path.startswith("/") and os.path.lexists(root + GLOB.split(path)[0]):
        return None
    names = path.split("/")
    for end in range(2, len(names) + 1):
        if not os.path.exists(start := os.path.join(root, "/".join(names[:end]))):
            break
        if f"{(start := real_path(start))}/".startswith(f"{root}/"):
            rest = "/".join([start.removeprefix(root), *names[end:]])
            return rest if rest.strip("/") else "/*"
    return None


def open_live(root: Path, holder: str = "", *, reviving: bool = False) -> Live:
    refuse_in_sandbox(root)
    return Live(root, holder, reviving=reviving)


def refuse_in_sandbox(root: Path) -> None:
    """The store is hidden there anyway; this says why."""
    if os.environ.get("EVOUNDO_SANDBOX") and Path.cwd().is_relative_to(root):
        raise InputError(
            "This command runs in EvoUndo's sandbox, which cannot see or change the journal.",
            "Just edit the files: the guard judges them when the run ends, and only a person outside can approve.",
        )


def read_policy(root: Path) -> Policy:
    return _parsed(policy_source(root))


def _parsed(source: bytes) -> Policy:
    policy = parse_policy(source)
    check_backend_name(policy.sandbox)
    return policy


def policy_source(root: Path) -> bytes:
    """What `watch --enforce` keeps holds for every command, or one could scan by an `ignore` that the agent wrote."""
    if not (enforced := read_enforced(root / STORE)):
        return _policy_file(root)
    source = enforced.brought_up_to_date(Store(root / STORE)).source
    with suppress(OSError):
        if _read_policy_file(root) != source:
            warn_of_the_file()
    return source


def _policy_file(root: Path) -> bytes:
    """While the file is missing, or a merge has left its markers in it, the last one holds.

    The default one never does: that would silently drop every protection.
    """
    try:
        source = _read_policy_file(root)
    except FileNotFoundError:
        with suppress(InputError):
            for last in _earlier_policies(Live(root).store):
                return last
        raise InputError(f"{root} has no {POLICY_FILE}.", "Put it back, or run `evoundo init` for a new one.") from None
    if len(source) > _MAX_POLICY:
        raise InputError(f"{POLICY_FILE} is larger than 1 MB.", "Shorten it: one pattern can cover a whole folder.")
    if CONFLICT.search(source) and repository_around(root):
        with suppress(InputError, MachineError):
            return last_policy(Live(root).store) or source
    return source


def _read_policy_file(root: Path) -> bytes:
    """A pipe counts as missing, as it does for a scan. To open it would wait for a writer."""
    if (root / POLICY_FILE).is_fifo():
        raise FileNotFoundError(POLICY_FILE)
    with (root / POLICY_FILE).open("rb") as file:
        return file.read(_MAX_POLICY + 1)


def require_policy(root: Path) -> None:
    """For new work. In a git repository a stash, a `clean` or another branch takes the file away all the time."""
    if not (os.path.exists(root / POLICY_FILE) or repository_around(root)):
        raise InputError(f"{root} has no {POLICY_FILE}.", "`evoundo restore` brings it back.")


def _earlier_policies(store: Store) -> Iterator[bytes]:
    """The one that was last in force, and then those of the journal."""
    with suppress(OSError):
        yield (store.folder / disk.LAST_POLICY).read_bytes()
    with suppress(MachineError):
        yield from _journalled_policies(store)


def last_policy(store: Store, before: str | None = None) -> bytes | None:
    """The newest one without conflict markers that the journal knows, or the newest from before this entry."""
    return next(_journalled_policies(store, before), None)


def _journalled_policies(store: Store, before: str | None = None) -> Iterator[bytes]:
    commits = dropwhile(lambda commit: before not in (None, commit.entry.id), store.commits())
    earlier = (commit.delta.before for commit in commits if commit.entry.decision == "accepted")
    sides = chain([] if before else [store.snapshot().records], earlier)
    with suppress(MachineError):  # it was erased
        for side in sides:
            inode = inodes_of({POLICY_FILE: side.get(POLICY_FILE)}, store.objects)[POLICY_FILE]
            if isinstance(inode, File) and not CONFLICT.search(source := inode.content.read()):
                yield source
