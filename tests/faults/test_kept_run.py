"""The command that journals a cut-short run is itself killed, at every third call that changes the store."""

import signal
import subprocess
from itertools import count

import pytest
from driver import EVOUNDO
from injection import Injection
from stores import import_all, in_child

from evoundo import Guard


@pytest.mark.long
def test_the_run_is_journalled_exactly_once(harness, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(harness.outside))
    monkeypatch.setenv("EVOUNDO_BACKEND", "namespaces")  # its view lies in the state folder, and so is copied below
    harness.guard({"a.md": "one\n"}, "[mirror]\nenabled = false\n")
    command = [*EVOUNDO, "-C", harness.root, "wrap", "--", "echo two >> a.md; echo; sleep 100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
        process.stdout.read()

    def shell(text):
        subprocess.run(["sh", "-ec", text], cwd=harness.root.parent, check=True)

    def killed_log(point):
        Injection(harness.root, "kill", point)
        Guard(harness.root).log()

    import_all("evoundo.live", "evoundo.store")
    shell("mkdir saved; cp -a 'an agent' elsewhere saved")
    for point in count(1, 3):
        shell("chmod -R u+rwx elsewhere; rm -rf 'an agent' elsewhere; cp -a saved/* .")
        status, _ = in_child(lambda: killed_log(point))  # noqa: B023
        (held,) = Guard(harness.root).review()
        assert "+two" in held.diff and not list(harness.outside.glob("evoundo/runs/*"))
        if status != -signal.SIGKILL:
            break
    assert point > 10
