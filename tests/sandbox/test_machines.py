"""Which backend a machine gets, also as an ordinary user, and when its kernel forbids some."""

import ctypes
import errno
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from sandboxes import ON_THIS_MACHINE, Bench, changed, escapes, traits, untouched_socket
from stores import NOBODY, as_ordinary_user, import_all, in_child

from evoundo import Guard
from evoundo.model.errors import InputError, MachineError
from evoundo.model.policy import SandboxSettings
from evoundo.model.scope import Scope
from evoundo.sandbox import channel, chosen, open_sandbox, survey
from evoundo.sandbox.inside import kernel
from evoundo.sandbox.table import BACKENDS


@pytest.fixture(autouse=True)
def no_engine(monkeypatch, tmp_path):
    """Also where there is one to test with."""
    monkeypatch.delenv("EVOUNDO_BACKEND", raising=False)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")


def test_the_documented_backends_keep_their_order_and_their_traits():
    """The suite asks of a backend what its layout claims, so a claim must not weaken unnoticed."""
    documented = {"namespaces": (True, True), "copy": (False, True), "docker": (True, False)}
    assert [(name, traits(name)) for name in BACKENDS if name in documented] == list(documented.items())


def forbidding(calls, check):
    """Runs the check where the kernel refuses these calls, as a container's filter does."""

    def filtered():
        code = [(0x20, 0, 0, 0)]
        for name in calls:
            code += [(0x15, 0, 1, kernel.NUMBERS[name]), (6, 0, 0, 0x50000 | errno.EPERM)]
        code.append((6, 0, 0, 0x7FFF0000))
        buffer = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in code))
        kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
        kernel.call("seccomp", 1, 0, struct.pack("HP", len(code), ctypes.addressof(buffer)))
        check()

    status, failure = in_child(filtered)
    assert status == 0, failure


# Containers refuse the namespaces; Ubuntu 24.04 grants them, and then refuses the mounts.
@pytest.mark.parametrize("call", ["unshare", "mount", "mount_setattr"])
def test_copy_is_chosen_where_namespaces_are_forbidden(home_folder, call):
    def check():
        assert chosen(SandboxSettings()) == "copy"
        with Bench(home_folder, "auto") as bench:
            run = bench.run("printf a > a; touch ../elsewhere/b")
        assert (changed(run), escapes(run)) == ({"a": b"a"}, [("outside-write", f"{bench.outside}/b")])

    forbidding([call], check)


@pytest.mark.parametrize("calls", [["unshare", "landlock_create_ruleset"], ["seccomp"]])
def test_without_a_backend_nothing_runs_and_the_error_has_each_fix(home_folder, calls):
    def check():
        assert chosen(SandboxSettings()) is None
        assert [backend.usable for backend in survey(SandboxSettings())] == [False] * len(BACKENDS)
        with Bench(home_folder, "auto") as bench, pytest.raises(MachineError) as raised:
            bench.run("touch ran ../elsewhere/ran")
        assert re.search(r"(?s)user namespaces.*Landlock enabled.*running Docker engine", str(raised.value))
        assert not list(home_folder.rglob("ran"))

    forbidding(calls, check)


def test_an_unknown_backend_or_a_bad_allowance_is_named(home_folder, monkeypatch):
    with Bench(home_folder, "auto") as bench:
        bench.open(allow_writes=("logs",))
        with pytest.raises(InputError, match="outside the harness"):
            bench.run("true")
    monkeypatch.setenv("EVOUNDO_BACKEND", "namespace")
    with pytest.raises(InputError, match="Did you mean 'namespaces'"):
        open_sandbox(SandboxSettings(), Scope())


@pytest.mark.parametrize("chosen_instead", ["", "copy"])
def test_an_unknown_backend_in_the_policy_is_named_before_a_sandbox_is_needed(harness, monkeypatch, chosen_instead):
    monkeypatch.setenv("EVOUNDO_BACKEND", chosen_instead)
    harness.write({"evoundo.toml": '[sandbox]\nbackend = "chroot"\n'})
    for use in (lambda: Guard.init(harness.root), lambda: open_sandbox(SandboxSettings("chroot"), Scope())):
        with pytest.raises(InputError, match=r"evoundo.toml: \[sandbox\] has backend='chroot'") as raised:
            use()
        assert raised.value.hint == f"Expected one of auto, {', '.join(BACKENDS)}."


def python_for_an_ordinary_user():
    """Root's own interpreter may lie in a folder that is closed to others. The system's then stands in."""
    user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
    usable = "import ctypes, sys; sys.exit(sys.version_info < (3, 11))"
    for python in (os.path.realpath(sys.executable), shutil.which("python3", path=f"/usr/local/bin:{os.defpath}")):
        with suppress(OSError):
            if python and not subprocess.run([python, "-I", "-S", "-c", usable], cwd="/", **user).returncode:
                return python
    pytest.skip("only root can run this Python, and the system has no Python 3.11 or newer")


@pytest.mark.parametrize("backend", ON_THIS_MACHINE, indirect=True)
def test_an_ordinary_user_needs_no_privilege_and_gains_none(backend):
    import_all("evoundo.sandbox")
    python = python_for_an_ordinary_user()

    def check(folder):
        # That user may be unable to read this checkout, or to enter the home that it inherits.
        channel.__file__, sys.executable = f"{source}/channel.py", python
        os.environ["HOME"] = str(folder)
        kernel.prctl(kernel.PR_SET_DUMPABLE, 1)
        with Bench(folder, backend) as bench, untouched_socket() as address:
            (bench.outside / "old").mkdir()
            bench.open({"d/a": "a", "locked": ""}, allow_writes=("../elsewhere",))
            rename = bench.python(f"import os, socket; os.rename('d', 'e'); socket.socket().connect_ex({address!r})")
            run = bench.run(f"{rename}; chmod 0 e locked; echo x > locked; id -u; mkdir -p ~/.cache/x")
            assert run.output.endswith(f"Permission denied\n{os.geteuid()}\n"), run.output
            assert changed(run) == {"d": None, "d/a": None, "e": None, "e/a": b"a", "locked": b""}
            assert escapes(run) == [("network", f"127.0.0.1:{address[1]}")]
            assert bench.quiet("stat -c %a e", run.after).output == "0\n"
            run = bench.quiet("mv ../elsewhere/old ../elsewhere/new", reach="hold")
            assert run.allowances == (f"{bench.outside}/new", f"{bench.outside}/old")
            assert (bench.outside / "old").exists() == (backend == "namespaces")

    with tempfile.TemporaryDirectory() as source:
        shutil.copytree(Path(channel.__file__).with_name("inside"), f"{source}/inside")
        subprocess.run(["chmod", "-R", "a+rX", source], check=True)
        as_ordinary_user(check)


def test_the_package_imports_without_the_parts_that_only_linux_has():
    source = (
        "import sys, evoundo.sandbox; print([name for name in sys.modules if '.inside.' in name or name == 'docker'])"
    )
    loaded = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout
    assert sorted(re.findall(r"(\w+)'", loaded)) == ["paths", "protocol"]


def test_no_two_calls_share_a_number_on_either_machine():
    for column, _ in kernel.MACHINES.values():
        numbers = [row[column] for row in kernel.TABLE.values() if row[column] is not None]
        assert len(numbers) == len(set(numbers))
