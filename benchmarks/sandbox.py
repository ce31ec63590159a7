"""One sandboxed run of `true`, against bubblewrap with an overlay and `docker run`.

    python benchmarks/sandbox.py [--rounds N] [--image IMAGE]

The contenders take turns, so that load on the machine falls on all alike. Docker is measured only with an image.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from evoundo.live import Live
from evoundo.model.policy import SandboxSettings
from evoundo.model.run import Command
from evoundo.model.scope import Scope
from evoundo.sandbox import open_sandbox
from evoundo.sandbox.table import BACKENDS


def contenders(folder: Path, image: str | None, stack: ExitStack) -> dict[str, Callable[[], object]]:
    (root := folder / "harness").mkdir()
    for number in range(100):
        (root / f"{number}.md").write_text(f"- rule {number}\n")
    with Live.create(root, Scope()).locked(Scope()) as scan:
        pass
    found: dict[str, Callable[[], object]] = {}
    for backend in [name for name in BACKENDS if image or name != "docker"]:
        sandbox = stack.enter_context(open_sandbox(SandboxSettings(backend, image or ""), Scope(), scan))
        found[backend] = partial(sandbox.run, Command("true", 60), scan.state)

    def bubblewrap() -> None:
        """Its layers are on disk too, since a guard has to read the changes afterwards."""
        with tempfile.TemporaryDirectory() as upper, tempfile.TemporaryDirectory() as work:
            machine = ["--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
            overlay = ["--overlay-src", str(root), "--overlay", upper, work, str(root)]
            subprocess.run(["bwrap", *machine, *overlay, "sh", "-c", "true"], check=True)

    if shutil.which("bwrap"):
        found["bubblewrap"] = bubblewrap
    if image:
        command = ["docker", "run", "--rm", "--network", "none", image, "sh", "-c", "true"]
        found["docker run"] = partial(subprocess.run, command, check=True)
    return found


def measure(rounds: int, image: str | None) -> dict[str, float]:
    """Each contender's median seconds a run. A turn is a burst, as the runs of one proposal are."""
    with tempfile.TemporaryDirectory(dir=Path.home()) as folder, ExitStack() as stack:
        runs = contenders(Path(folder), image, stack)
        seconds: dict[str, list[float]] = {name: [] for name in runs}
        for _ in range(rounds):
            for name, run in runs.items():
                for _ in range(1 if name == "docker run" else 12):
                    started = time.perf_counter()
                    run()
                    seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(times) for name, times in seconds.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--image")
    medians = measure(**vars(parser.parse_args()))
    for name, median in medians.items():
        print(f"{name:12}{median * 1000:8.1f} ms{median / medians['namespaces']:8.1f} x namespaces")
