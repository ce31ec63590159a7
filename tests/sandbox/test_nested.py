"""A command's own bubblewrap works inside the sandbox, and neither of the two loosens the other."""

import shlex
import shutil

import pytest
from sandboxes import changed, escapes, untouched_socket

from evoundo.sandbox.table import BACKENDS

pytestmark = [
    pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap"),
    pytest.mark.parametrize("backend", [name for name, row in BACKENDS.items() if row.nests], indirect=True),
]


def nested(text, *options):
    """As Codex starts it."""
    flags = "--as-pid-1 --new-session --die-with-parent --ro-bind / / --dev /dev --proc /proc --unshare-user"
    flags += " --unshare-pid --unshare-ipc --unshare-net --cap-drop ALL"
    return shlex.join(["bwrap", *flags.split(), *map(str, options), "--", "sh", "-c", text])


def test_its_writes_are_seen_under_whatever_name(bench):
    bench.open({"folder/a": "a"})
    text = "printf b > /mnt/b; mv /mnt/folder /mnt/moved; ln -s /mnt/c /tmp/link; printf c > /tmp/link"
    text += "; mv /tmp/link /tmp/x; echo out > /dev/stdout; echo > /dev/null; kill -CONT 1; sleep 9 & kill $!"
    run = bench.quiet(nested(text, "--bind", bench.root, "/mnt", "--tmpfs", "/tmp"))
    assert changed(run) == {"b": b"b", "c": b"c", "folder": None, "folder/a": None, "moved": None, "moved/a": b"a"}


def test_what_it_made_read_only_stays_so(bench):
    bench.open({"kept/folder/a": "a"})
    kept = bench.root / "kept"
    text = "! mv kept/folder kept/other && ! mv kept/folder . && ! mv kept gone && ! touch kept/b && rm -rf folder"
    assert changed(bench.quiet(nested(text, "--bind", bench.root, bench.root, "--ro-bind", kept, kept))) == {}


def test_it_leads_nowhere_outside(bench):
    with untouched_socket() as (host, port):
        bench.open(allow_hosts=(f"{host}:{port}",))
        connect = bench.python(f"import socket; socket.socket().connect_ex({(host, port)})")
        text = f"touch /mnt/a; ls -A /srv/.evoundo; {connect}"
        run = bench.run(nested(text, "--bind", bench.outside, "/mnt", "--bind", bench.root, "/srv"))
    assert (escapes(run), list(bench.outside.iterdir())) == ([("outside-write", f"{bench.outside}/a")], [])
    assert "HEAD" not in run.output and run.outside == ()
