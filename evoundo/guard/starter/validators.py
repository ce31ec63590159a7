"""An agent's own test of its config, which becomes a check only after a trial in the sandbox."""

from __future__ import annotations

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from evoundo.model.errors import MachineError
from evoundo.model.policy import SandboxSettings
from evoundo.model.run import Command
from evoundo.model.scope import Scope
from evoundo.resources.inodes import state_of
from evoundo.sandbox import open_sandbox

_TIMEOUT = 30


@dataclass(frozen=True, slots=True)
class Validator:
    program: str
    command: str  # {program} is its full path, and {python} the interpreter that is installed beside it
    config: str
    invalid: bytes  # a config that parses, and that it must refuse


# `hermes config check` exits 0 whatever it finds, so this calls the function behind `hermes doctor`.
HERMES = Validator(
    "hermes",
    """HERMES_HOME="$PWD" {python} -I -B -c 'import sys, yaml
from hermes_cli.config import validate_config_structure as validate
issues = validate(yaml.safe_load(open("config.yaml", "rb")) or dict())
sys.exit("\\n".join("fault: " + issue.message for issue in issues if issue.severity == "error") or 0)'""",
    "config.yaml",
    b"custom_providers:\n  name: not a list\n",
)
OPENCLAW = Validator(
    "openclaw", 'OPENCLAW_STATE_DIR="$PWD" {program} config validate', "openclaw.json", b'{"gateway": {"port": []}}\n'
)


def try_validator(root: Path, validator: Validator) -> tuple[str, str | None]:
    """The command, and why it would be no good as a check, if so."""
    if not (found := shutil.which(validator.program)):
        return "", f"`{validator.program}` is not on PATH"
    python = Path(found).resolve().with_name("python")
    command = validator.command.format(
        program=shlex.quote(str(Path(found).absolute())), python=shlex.quote(str(python))
    )
    try:
        configs = (root / validator.config).read_bytes(), validator.invalid
        with open_sandbox(SandboxSettings(), Scope()) as sandbox:
            own, invalid = (sandbox.run(Command(command, _TIMEOUT), state_of({validator.config: c})) for c in configs)
    except OSError:
        return command, f"{validator.config} cannot be read"
    except MachineError:
        return command, "this machine has no sandbox (see `evoundo doctor`)"
    faults = {
        "it tries to leave the sandbox": own.escapes,
        f"in the sandbox it does not pass {validator.config} as it is": not own.succeeded,
        "it passes a config that is invalid": not invalid.exit_code,
    }
    return command, next((fault for fault, is_found in faults.items() if is_found), None)
