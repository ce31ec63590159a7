"""Commands on a real disk of 3 MB that has no room left. Each test has a mount namespace of its own."""

import os
import shlex
import subprocess

import pytest
from driver import EVOUNDO

SETUP = f"""
    mount -t tmpfs -o size=3m tmpfs "$PWD" && cd "$PWD" || exit 77
    evoundo() {{ {shlex.join(EVOUNDO)} "$@"; }}
    fill() {{ cat /dev/zero >> ../filler 2> /dev/null || true; }}
    free() {{ df -k --output=avail . | tail -1; }}
    noise() {{ head -c "$1" /dev/urandom; }}
    mkdir agent; cd agent; echo hi > notes.md; printf '[verify]\\nstates = 1\\n' > evoundo.toml
    set -e
"""
# A first copy is made only where there is much room.
MIRROR_HERE = """
    export XDG_STATE_HOME="$PWD/../state"; mount -o remount,size=64m ..; evoundo init; mount -o remount,size=3m ..
    test -e ../state/evoundo/mirrors/*/HEAD
"""


def on_small_disk(folder, script):
    unshare = ["unshare", "-m" if os.geteuid() == 0 else "-rm"]
    done = subprocess.run([*unshare, "sh", "-xc", SETUP + script], cwd=folder, capture_output=True, text=True)
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        pytest.skip("this machine has no mount namespaces")
    assert done.returncode == 0, done.stderr
    return done


def test_gc_makes_room_beside_the_mirror_and_an_edit_that_does_not_fit(home_folder):
    script = """
        for n in $(seq 30); do noise 15000 > small$n; done; noise 300000 > big; evoundo log > /dev/null
        rm big small*; evoundo log > /dev/null; rm .evoundo/reserve
        noise 200000 > later; fill
        evoundo log; evoundo status
        evoundo undo $(evoundo log | tail -1 | cut -c1-8) || test $? = 3
        evoundo gc --older-than 0; test $(free) -gt 1000
        evoundo log | tail -1 | grep later; git --git-dir .evoundo fsck; git --git-dir ../state/evoundo/mirrors/* fsck
    """
    done = on_small_disk(home_folder, MIRROR_HERE + script)
    assert "latest edits are not in the journal" in done.stdout and "`evoundo gc` shrinks the store" in done.stderr


def test_gc_takes_content_out_of_a_pack_with_the_reserve_alone(home_folder):
    script = """
        for n in $(seq 30); do noise 15000 > small$n; done; evoundo init; rm small*; evoundo gc
        fill; evoundo gc --older-than 0; test $(free) -gt 400; git --git-dir .evoundo fsck
    """
    on_small_disk(home_folder, script)


@pytest.mark.long
def test_a_run_that_does_not_fit_is_kept_until_it_does(home_folder):
    script = """
        evoundo init; fill
        evoundo wrap -- 'echo learned >> notes.md' || test $? = 3
        rm ../filler; evoundo approve $(evoundo log --flat | cut -c1-8); grep learned notes.md
    """
    assert "The run's changes to notes.md are kept in" in on_small_disk(home_folder, script).stderr
