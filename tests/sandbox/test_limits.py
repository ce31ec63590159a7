"""A runaway command gets a finding, and nothing is left behind. Each runaway here would end by itself, and soon."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from sandboxes import changed, is_running, wait_until


def test_a_timeout_ends_the_whole_tree_and_the_sandbox_goes_on(bench):
    seconds = f"31.{os.getpid()}"
    run = bench.run(f"trap '' TERM; setsid sleep {seconds} & sleep {seconds}", timeout=0.3)
    assert (run.stopped.kind, run.escapes) == ("timeout", ()) and not is_running(f"sleep\0{seconds}")
    assert changed(bench.quiet("printf a > a")) == {"a": b"a"}


def test_each_limit_stops_the_command_and_names_its_setting(bench):
    bench.open(memory_mb=40, processes=8, output_mb=1, write_mb=2)
    runaways = [
        ("memory_mb", bench.python("import time; kept = b'x' * 60_000_000; time.sleep(20)")),
        ("processes", "for n in 1 2 3 4 5 6 7 8 9; do sleep 20 & done; wait"),
        ("output_mb", "head -c 3000000 /dev/zero"),
        ("write_mb", "head -c 3000000 /dev/zero > big; mv big moved"),
        ("write_mb", "for n in 1 2 3; do head -c 1000000 /dev/zero > $(mktemp); done"),
        ("write_mb", "exec > $(mktemp); rm $(readlink /proc/$$/fd/1); head -c 2900000 /dev/zero; sleep 20"),
    ]
    for setting, text in runaways:
        run = bench.run(text)
        assert run.stopped.kind == "limit" and f"raise {setting} " in run.stopped.hint
        assert len(run.output) <= 1 << 16 and "moved" not in run.after


def test_a_large_file_that_was_there_counts_only_for_what_it_gains(bench):
    bench.open({"d/big": bytes(3_000_000)}, write_mb=2)
    assert bench.quiet("echo >> d/big; mv d/big d/moved").after["d/moved"].content.size == 3_000_001


def test_an_endless_nest_of_folders_fails_and_the_next_command_may_be_long(bench):
    run = bench.run(bench.python("import os\nfor _ in range(100): os.mkdir('d' * 50); os.chdir('d' * 50)"))
    assert run.exit_code == 1 and "File name too long" in run.output and len(changed(run)) == 58
    assert changed(bench.quiet(f"printf {'x' * 200_000} > a")) == {"a": b"x" * 200_000}


GUARD = """
import sys
from pathlib import Path
from sandboxes import Bench
Bench(Path(sys.argv[1]), sys.argv[2]).run(sys.argv[3], wrapped=sys.argv[4] == "wrapped")
"""


@pytest.mark.parametrize("how", ["proposed", "wrapped"])
def test_nothing_is_left_when_the_guard_is_killed(backend, home_folder, how):
    (temporary := home_folder / "tmp").mkdir()
    mark = f"32.{os.getpid()}"
    text = f"mkdir -p a/b; chmod 0 a; s={mark}; setsid sleep $s & sleep $s"
    environment = {**os.environ, "TMPDIR": str(temporary), "PYTHONPATH": str(Path(__file__).parents[1])}
    arguments = [sys.executable, "-c", GUARD, home_folder, backend, text, how]
    with subprocess.Popen(arguments, env=environment, stdin=subprocess.DEVNULL, start_new_session=True) as guard:
        try:
            wait_until(lambda: is_running(f"sleep\0{mark}"))
            assert list(temporary.iterdir())
        finally:
            os.killpg(guard.pid, signal.SIGKILL)
    wait_until(lambda: not (is_running(mark) or is_running(str(temporary)) or list(temporary.iterdir())))
    assert str(temporary) not in Path("/proc/self/mountinfo").read_text()
    if backend == "docker":
        import docker

        wait_until(lambda: str(temporary) not in str(docker.from_env().api.containers(all=True)))
