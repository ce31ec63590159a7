"""The file with which systemd or launchd keeps `watch --enforce` running. Nothing here starts it."""

from __future__ import annotations

import hashlib
import os
import plistlib
import re
import shlex
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from evoundo.guard.harness import OpenHarness
from evoundo.guard.notify.reach import AgentReach, variables_in
from evoundo.guard.results import Service, ServiceFile
from evoundo.model.errors import InputError
from evoundo.model.policy import Policy
from evoundo.model.state_folder import state_folder

# A service gets none of the shell's environment. The first are harmless, and the others may hold secrets.
_PUBLIC = ("PATH", "XDG_STATE_HOME", "LANG", "LC_ALL", "EVOUNDO_BACKEND", "PYTHONPATH")
_PRIVATE = re.compile(
    r"(?i)(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|DOCKER_(HOST|TLS_VERIFY|CERT_PATH)"
)
_GIVEN = {"HOME", "USER", "LOGNAME", "SHELL", "PWD", "OLDPWD", "TMPDIR", "RANDOM", "_"}
_UNIT = """\
# Written by `evoundo service`. Running that again replaces this file.
[Unit]
Description=EvoUndo guards {title}
StartLimitIntervalSec=0

[Service]
ExecStart={command}
WorkingDirectory=/
{environment}
Restart=always
RestartSec=5
KillMode=mixed
OOMPolicy=continue
SyslogIdentifier=evoundo

[Install]
WantedBy=default.target
"""


def service_for(harness: OpenHarness, manager: str | None = None, *, with_secrets: bool = True) -> Service:
    """`manager` is "systemd" or "launchd"; by default, this machine's. Without secrets, the files are fit to print."""
    root, policy = os.path.realpath(harness.root), harness.policy
    readable = re.sub(r"[^a-z0-9]+", "-", os.path.basename(root).lower())[:32].strip("-")
    name = "-".join(filter(None, ["evoundo", readable, hashlib.sha256(os.fsencode(root)).hexdigest()[:8]]))
    # -P: nothing is imported from the folder that it starts in.
    command = [os.path.abspath(sys.executable), "-P", "-m", "evoundo", "-C", root, "watch", "--enforce"]
    public = {key: os.environ[key] for key in _PUBLIC if os.environ.get(key)}
    folders = (one for one in public.get("PATH", os.defpath).split(":") if os.path.isabs(one))
    public["PATH"] = ":".join(dict.fromkeys(folders))
    public |= {"XDG_STATE_HOME": str(state.parent)} if (state := state_folder()) else {}
    wanted = {*_named_by(policy), *filter(_PRIVATE.fullmatch, os.environ)} - _GIVEN - {*_PUBLIC}
    if any(one.kind == "postgres" for one in harness.scope.attachments.servers):
        wanted.update(key for key in os.environ if key.startswith("PG"))  # they fill in what the URL leaves open
    private = {key: os.environ[key] for key in sorted(wanted) if key in os.environ}
    manager = manager or ("launchd" if sys.platform == "darwin" else "systemd")
    if manager == "launchd":
        files, start, output, remove = _launchd(
            name, command, public | (private if with_secrets else {}), bool(private)
        )
    else:
        files, start, output, remove = _systemd(name, command, public, private, with_secrets)
    warnings = harness.notifier().problems()
    reach = AgentReach([root])
    for what, path in {"EvoUndo": __file__, "Its Python": command[0], "The service file": files[0].path}.items():
        if reach.leads_in(path):
            warnings += [f"{what} lies in the harness, so the service cannot start once that is removed: {path}"]
    if not policy.notify.has_targets:
        warnings += ["The policy has no [notify], so nobody is told when a change is taken back."]
    remove += (shlex.join(["evoundo", "-C", root, "watch", "--stop-enforcing"]),)
    return Service(manager, name, files, tuple(private), start, output, remove, tuple(warnings))


def write_service(service: Service) -> None:
    for file in service.files:
        (path := Path(file.path)).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # which only its owner can enter
            (draft := Path(folder, path.name)).write_bytes(os.fsencode(file.text))
            draft.chmod(0o600 if file.is_private else 0o644)
            draft.replace(path)
    if service.manager == "launchd":
        _log_of(service.name).parent.mkdir(parents=True, exist_ok=True)
    elif len(service.files) == 1:
        Path(service.files[0].path).with_suffix(".env").unlink(missing_ok=True)  # secrets that it no longer needs


_Parts = tuple[tuple[ServiceFile, ...], tuple[str, ...], str, tuple[str, ...]]


def _systemd(
    name: str, command: list[str], public: Mapping[str, str], private: Mapping[str, str], with_secrets: bool
) -> _Parts:
    unit = _config_folder() / "systemd/user" / f"{name}.service"
    title = "".join(char if char.isprintable() and char != "\\" else "?" for char in command[-3]).replace("%", "%%")
    if not re.fullmatch(r"[\w /.+@-]+", command[0]):  # systemd refuses such a program, however it is quoted
        command = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
    lines = [f"Environment={_word(f'{key}={value}')}" for key, value in public.items()]
    # Anyone can ask systemd for a unit's own variables, so these go into a file. Its name is read as a glob.
    secrets = str(unit.with_suffix(".env"))
    lines += ["EnvironmentFile=-" + re.sub(r"([\\*?[])", r"\\\1", secrets).replace("%", "%%")] * bool(private)
    words = " ".join(_word(word).replace("$", "$$") for word in command)
    files = [ServiceFile(str(unit), _UNIT.format(title=title, command=words, environment="\n".join(lines)), False)]
    if private:
        escaped = {key: re.sub(r'(["\\`$])', r"\\\1", value) * with_secrets for key, value in private.items()}
        files += [ServiceFile(secrets, "".join(f'{key}="{value}"\n' for key, value in escaped.items()), True)]
    start = (
        "systemctl --user daemon-reload",
        f"systemctl --user enable {name}",
        f"systemctl --user restart {name}",
        "loginctl enable-linger",
    )
    remove = f"systemctl --user disable --now {name}", shlex.join(["rm", *(file.path for file in files)])
    return tuple(files), start, f"journalctl --user -u {name}", remove


def _launchd(name: str, command: list[str], variables: Mapping[str, str], is_private: bool) -> _Parts:
    path, log = Path.home() / "Library/LaunchAgents" / f"{name}.plist", str(_log_of(name))
    job = {
        "Label": name,
        "ProgramArguments": command,
        "WorkingDirectory": "/",
        "EnvironmentVariables": variables,
        "RunAtLoad": True,
        "KeepAlive": True,
        "ThrottleInterval": 5,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    try:
        text = plistlib.dumps(job, sort_keys=False).decode()
    except ValueError:
        message = "A path or a variable has a control character or bytes that are no text, which launchd cannot take."
        raise InputError(message, "Rename the folder, or correct the variable.") from None
    stop, quoted = f"launchctl bootout gui/$(id -u)/{name}", shlex.quote(str(path))
    start = (*[stop] * path.exists(), f"launchctl bootstrap gui/$(id -u) {quoted}")
    return (ServiceFile(str(path), text, is_private),), start, f"tail -f {shlex.quote(log)}", (stop, f"rm {quoted}")


def _named_by(policy: Policy) -> list[str]:
    settings = policy.harness
    texts = [policy.notify.run, *policy.notify.urls, *(f"{probe.run}\n{probe.recall}" for probe in policy.probes)]
    texts += [text for one in settings.attachments for text in (one.path, one.url, one.if_harness, one.unless_guarded)]
    texts += [*settings.protect, *settings.review, *settings.ignore, *settings.secrets, *policy.sandbox.allow_writes]
    texts += [policy.mirror.path]
    return [policy.sandbox.home_variable, *variables_in("\n".join(texts))]


def _word(text: str) -> str:
    """One word of a unit's command or environment."""
    if re.fullmatch(r"[\w/.:=+@-]+", text, re.ASCII):
        return text

    def escaped(char: str) -> str:
        if char.isprintable():
            return {"\\": "\\\\", '"': '\\"', "%": "%%"}.get(char, char)
        return "".join(f"\\x{byte:02x}" for byte in os.fsencode(char))

    return '"' + "".join(map(escaped, text)) + '"'


def _config_folder() -> Path:
    given = os.environ.get("XDG_CONFIG_HOME", "")
    return Path(given) if os.path.isabs(given) else Path.home() / ".config"


def _log_of(name: str) -> Path:
    return Path.home() / "Library/Logs" / f"{name}.log"
