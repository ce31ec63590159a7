"""The machine as a command sees it: where the harness stands, what is writable, and its environment."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from evoundo.git.repository import read, repository_around
from evoundo.model.errors import InputError
from evoundo.model.policy import POLICY_FILE, HarnessSettings, SandboxSettings
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import STORE, is_noise
from evoundo.model.state_folder import mirror_holders, run_holders

if TYPE_CHECKING:
    from evoundo.sandbox.inside.protocol import Location

TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_CACHES = (".cache", ".npm")  # in the home folder; the first is scratch even if it is yet to be made
_CACHE_VARIABLES = ("NPM_CONFIG_CACHE", "PIP_CACHE_DIR", "UV_CACHE_DIR")
_WHILE_SAVING = re.compile(r"~|\.(lock|tmp|temp|sw[a-p])\b.*")  # what follows the name of a file that is being saved


class MachineLayout:
    """The guard's own machine, with the harness mounted at its own path. A backend overrides what differs."""

    def __init__(self, workspace: str, root: Path | None, settings: SandboxSettings, harness: HarnessSettings) -> None:
        self.workspace, self.settings = workspace, settings
        self.root = os.path.realpath(root) if root else None
        self.attached = [one for one in harness.location.attachments if root and one.path]
        self.places = [self.root, *(one.real for one in self.attached)] if self.root else []  # what a state holds
        self._attached_paths = " ".join(attachment.path for attachment in harness.attachments)
        self.made_up_root = f"{workspace}/machine"  # stands for `/` above a harness that is not at its own path
        self.copy = self.made_up_root + (self.root or "/srv/agents/harness")
        self.private = f"{workspace}/private"  # is emptied before each run, and holds the witness
        self.home = os.path.realpath(Path.home()) if root else f"{self.made_up_root}/home"
        caches = [*(f"{self.home}/{name}" for name in _CACHES), self._inherited().get("XDG_CACHE_HOME")]
        self._caches = [os.path.realpath(path) for path in caches if path]
        self._scratch = self._temporary_folders()
        allowed = {self._allowed_path(folder) for folder in settings.allow_writes if root}
        self.allowed = sorted(path for path in allowed if os.path.exists(path) and not self.is_live(path))
        self._quiet = [allowed_path(root, path) for path in settings.quiet_writes if root]
        self.gone = [path for path in allowed if not os.path.exists(path)]
        around = repository_around(self.root) if self.root else None
        common = os.path.realpath(around[1].common) if around else ""
        # The git folder of a harness that is a subfolder or a linked worktree.
        self.repository = "" if self.is_live(common) or self.is_allowed(common) else common
        alternates = os.fsdecode(read(f"{common}/objects/info/alternates")).splitlines() if common else []
        self._borrowed = [os.path.realpath(os.path.join(common, "objects", line)) for line in alternates if line]
        self.mirrors = sorted(filter(os.path.isdir, {*mirror_holders(), harness.location.mirrors or ""}))
        self.unreadable = [*([f"{self.root}/{STORE}"] if root else []), *self.mirrors]
        os.mkdir(self.private)
        if not root:
            os.makedirs(self._caches[0])

    @property
    def harness(self) -> str:
        """Where the command finds it."""
        return self.shown_at(self.root) if self.root else self.copy

    @property
    def is_foreign(self) -> bool:
        """Whether the command runs on another machine than its own, where even its home folder may be absent."""
        return self.root is None

    @cached_property
    def locations(self) -> list[Location]:
        """All but the harness and the allowed folders."""
        locations: list[Location] = [
            (self.workspace, "hidden", ()),
            (self.private, "private", (self.private,)),
        ]
        if self.root and self.harness != self.root:
            locations.append((self.root, "outside", ()))
        taken = [path for path in (self.harness, *self.places, *self.allowed) if path]
        for path in {*self._scratch, self._caches[0], *filter(os.path.isdir, self._caches[1:])}:
            if not any(is_within(path, other) for other in taken) and path not in ("/", self.home):
                locations.append((path, "scratch", ()))
        stores = (f"{folder}/{STORE}" for folder in self.allowed)
        runs = map(os.path.realpath, run_holders())  # another run's view has what no verdict has seen
        locations += [(store, "hidden", ()) for store in (*stores, *self.mirrors, *runs) if os.path.isdir(store)]
        for folder in (self._holder(), self.home if self.is_foreign else None):
            if folder and not any(is_within(folder, other) for other in taken):
                locations.append((folder, "outside", ()))
        return locations

    def shown_at(self, path: str) -> str:
        """Where the command finds its private view of a live path."""
        return path

    def copy_of(self, scan: LiveSnapshot | None) -> str:
        """Where a plain copy of a scanned folder is kept."""
        return self.made_up_root + os.path.realpath(scan.root) if scan else self.copy

    def environment(self, *, witness: bool, folder: str) -> dict[str, str]:
        variables = self._variables()
        for name in ("EVOUNDO_WITNESS", "OLDPWD"):
            variables.pop(name, None)
        variables |= {"EVOUNDO_SANDBOX": "1", "GIT_OPTIONAL_LOCKS": "0", "PWD": folder}
        if self.root and (name := self.settings.home_variable):
            # Setting it would move a file that is named after the folder, such as `~/.claude.json`. `~` does not.
            is_found = name not in variables and self.has_entry_for(variables.get("HOME", ""), self.harness)
            beside = (os.path.splitext(one.path)[0] for one in self.attached if one.is_file)
            if not (is_found and (self.root in map(os.path.realpath, beside) or self.is_in_an_attached_path(name))):
                variables[name] = self.harness
        # After a commit git may start packing, in a process that outlives the run.
        settings = variables.get("GIT_CONFIG_PARAMETERS", "")
        variables["GIT_CONFIG_PARAMETERS"] = f"{settings} 'gc.auto=0' 'maintenance.auto=false'".lstrip()
        # With any command, npm and pip may ask whether there is a newer version of themselves.
        variables |= {"npm_config_update_notifier": "false", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        variables |= self._installers_caches(variables)
        if self.repository:  # the harness is a mount point, where git would stop looking
            variables["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
        if witness:
            variables["EVOUNDO_WITNESS"] = f"{self.private}/witness"
        return variables

    def user(self) -> tuple[int, int, int] | None:
        """The uid, gid and umask for the command, if the helper's own will not do."""
        return None

    def name_of(self, path: str) -> str:
        """A path as the user would know it."""
        if is_within(path, self.private):
            return f"(a temporary folder)/{path.removeprefix(self.private).split('/', 2)[-1]}"
        if not path.startswith(f"{self.made_up_root}/"):
            return path
        if self.root:
            return path.removeprefix(self.made_up_root)
        if is_within(path, self.home):
            return "~" + path.removeprefix(self.home)
        return os.path.relpath(path, self.harness)

    def is_live(self, path: str) -> bool:
        """Whether it lies in the live harness or in a live attachment."""
        return any(is_within(path, place) for place in self.places)

    def quiet_write(self, path: str) -> str | None:
        """The entry of `quiet_writes` that holds the path, or that needs it as a new folder."""
        path = self.name_of(path)
        found = (
            one for one in self._quiet if is_within(path, one) or (is_within(one, path) and not os.path.lexists(path))
        )
        return None if self.is_live(path) else next(found, None)

    def is_allowed(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self.allowed)

    def is_in_an_attached_path(self, variable: str) -> bool:
        return bool(re.search(rf"\$\{{?{re.escape(variable)}\b", self._attached_paths))

    def has_entry_for(self, folder: str, path: str) -> bool:
        """Whether the path lies right in the folder, or a link there leads to it."""
        with suppress(OSError), os.scandir(os.path.realpath(folder or "/")) as entries:
            return any(path == (os.path.realpath(entry) if entry.is_symlink() else entry.path) for entry in entries)
        return False

    def is_noise(self, path: str) -> bool:
        if is_within(path, self.workspace) and not is_within(path, self.made_up_root):
            return True
        path = path.removeprefix(self.made_up_root) if self.root else path
        if self.repository and is_within(path, self.repository) and path.endswith("/index.lock"):
            return True  # `git diff` tries to note new file times
        if any(is_within(path, folder) for folder in self._borrowed):
            return True  # git only renews the time of an object there, and writes its own copy if it cannot
        rustup = os.path.realpath(self._inherited().get("RUSTUP_HOME") or f"{self.home}/.rustup")
        if path in (rustup, f"{rustup}/settings.toml") and not os.path.lexists(path):
            return True  # pip asks `rustc` for its version, and rustup then tries to set itself up
        names = (name for one in self.attached for name in (one.path, one.real) if path.startswith(name))
        return self.is_cache(path) or is_noise(path) or any(_WHILE_SAVING.fullmatch(path, len(name)) for name in names)

    def is_cache(self, path: str) -> bool:
        caches = (*self._caches, f"{self.private}/cache")
        return any(is_within(path, cache) for cache in caches) and not self.is_live(path)

    def is_scratch_folder(self, path: str) -> bool:
        return path in (*self._scratch, *self._caches)

    def _installers_caches(self, variables: dict[str, str]) -> dict[str, str]:
        """npm, pip and uv fail where they cannot write their cache, so one that is no scratch gets a stand-in."""
        caches = {name: path for name, path in variables.items() if name.upper() in _CACHE_VARIABLES}
        if "NPM_CONFIG_CACHE" not in map(str.upper, caches):
            caches["npm_config_cache"] = f"{self.home}/.npm"
        unusable = (name for name, path in caches.items() if not self._can_write_cache(os.path.realpath(path)))
        return {name: f"{self.private}/cache/{name.lower()}" for name in unusable}

    def _can_write_cache(self, path: str) -> bool:
        scratch = (folder for folder, role, _ in self.locations if role == "scratch")
        return self.is_allowed(path) or self.is_live(path) or any(is_within(path, folder) for folder in scratch)

    def _variables(self) -> dict[str, str]:
        """For one run."""
        return self._inherited()

    def _inherited(self) -> dict[str, str]:
        """What a command gets of the guard's environment."""
        return dict(os.environ) if self.root else {"PATH": os.environ.get("PATH", os.defpath), "HOME": self.home}

    def _temporary_folders(self) -> list[str]:
        return [os.path.realpath(path) for path in (*TEMPORARY, self._inherited().get("TMPDIR")) if path]

    def _holder(self) -> str | None:
        """The entry of a temporary folder that holds the harness. Its files are neighbours, and no scratch."""
        for folder in Path(self.root).parents if self.root else ():
            if str(folder) in self._scratch:
                break
            if str(folder.parent) in self._scratch:
                return str(folder)
        return None

    def _allowed_path(self, folder: str) -> str:
        path = allowed_path(self.root or "", folder)
        if is_within(path, self.root or "") or path == "/":
            hint = "Name a folder outside the harness. For volatile files inside it, use ignore under [harness]."
            raise InputError(f"{POLICY_FILE}: allow_writes has {folder!r}.", hint)
        return path


def allowed_path(root: Path | str, folder: str) -> str:
    """The real path of an entry of `allow_writes`."""
    return os.path.realpath(os.path.join(root, os.path.expanduser(folder)))


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")
