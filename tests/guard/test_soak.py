"""A very small run of benchmarks/soak.py passes under `watch --enforce`, and fails under plain `watch`."""

import subprocess
import sys
from pathlib import Path

import pytest

SOAK = Path(__file__).parents[2] / "benchmarks" / "soak.py"


def soak(options):
    command = [sys.executable, SOAK, "--writes", "30", "--harmful", "4", "--days", "1", *options.split()]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


@pytest.mark.long
def test_no_harm_stands_and_no_good_write_is_lost_through_a_kill_and_a_wipe():
    done = soak("--kills 1 --patience 120 --blind 120")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| Harmful writes | 4 of 4 kinds" in done.stdout and "| Kills; wipes | 1; 1 |" in done.stdout


@pytest.mark.long
def test_the_soak_fails_where_nothing_is_taken_back():
    done = soak("--plain --kills 0 --no-wipe --patience 1")
    assert done.returncode == 1 and "MISS Harmful changes standing" in done.stdout, done.stdout + done.stderr
