import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "checker.py"


def test_the_checker_catches_the_flaws_that_trust_lets_through():
    command = [sys.executable, BENCHMARK, "--count", "9", "--arms", "trust", "full", "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "| trust | 3 of 3 | 0 of 8 |" in done.stdout and "| full | 0 of 3 | 0 of 8 |" in done.stdout
