import os
import re

from driver import run_evoundo


def test_the_demo_tells_its_five_scenes_and_leaves_nothing_behind(tmp_path):
    done = run_evoundo("demo", cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert done.returncode == 0, done.stdout + done.stderr
    _, accepted, wrong_undo, escape, undone, stranded = re.split(r"(?m)^\d\. ", done.stdout)
    assert "accepted" in accepted and "config.yaml#/retries" in accepted
    assert "accepted" in wrong_undo and "supplied undo failed" in wrong_undo
    assert "irreversible" in escape and "network at 127.0.0.1" in escape
    assert "retries: 3, timeout: 90, author: night-shift" in undone
    assert re.search(
        r"(?s)accepted.*Cannot undo .*7 notes were written to diary.txt.*Carried 7.*reads 9 notes", stranded
    )
    assert not list(tmp_path.iterdir())
