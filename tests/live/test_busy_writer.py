import subprocess
import sys
from contextlib import suppress

from stores import Guarded

from evoundo.live import Moved
from evoundo.resources.inodes import with_files

LINES = 400
APPENDER = f"""
import time
for number in range({LINES}):
    with open("notes.md", "a") as notes:
        notes.write(f"line {{number}}\\n")
    time.sleep(number % 9 / 1000)
"""


def test_no_line_is_lost_while_commits_rewrite_the_file_that_a_process_appends_to(tmp_path):
    guarded, landed = Guarded(tmp_path, {"notes.md": "# \n\nstart\n"}), 0
    with subprocess.Popen([sys.executable, "-c", APPENDER], cwd=guarded.root) as appender:
        while appender.poll() is None or not landed:
            with suppress(Moved):
                guarded.commit(lambda s: with_files(s, {"notes.md": s.read("notes.md").replace(b"# ", b"# x")}))
                landed += 1
    title, _, _, *lines = guarded.read("notes.md").splitlines()
    assert sorted(lines) == sorted(f"line {number}" for number in range(LINES))
    assert (title, list(guarded.files())) == ("# " + "x" * landed, ["notes.md"])
