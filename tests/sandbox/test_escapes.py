"""On every backend, an escape is blocked and named although its error is hidden, and noise is no escape."""

import os
import socket
import subprocess
import sys

import pytest
from sandboxes import ON_THIS_MACHINE, Bench, changed, escapes, is_running, shouting_server, traits, untouched_socket

WRITES = [
    "open(P, 'w')",
    "with open(P, 'a') as file: file.write('x')",
    "os.write(os.open(P, os.O_RDWR), b'old')",
    "os.ftruncate(os.open(P, os.O_RDWR), 1)",
    "os.fchmod(os.open(P, os.O_RDWR), 0o600)",
    "__import__('mmap').mmap(os.open(P, os.O_RDWR), 3)[:] = b'new'",
    "os.truncate(P, 0)",
    "os.unlink(P)",
    "os.chmod(P, 0o600)",
    "os.chown(P, -1, os.getgid())",
    "os.utime(P)",
    "os.setxattr(P, 'user.a', b'')",
    "os.fchmod(os.open(P, os.O_RDONLY), 0o600)",
    "os.utime(os.open(P, os.O_RDONLY))",
    "os.rename(P, 'mine')",
    "os.rename('file', P)",
    "os.unlink(os.path.basename(P), dir_fd=os.open(os.path.dirname(P), os.O_RDONLY))",
    "os.symlink(P, link := 'to' + os.path.basename(P)); open(link, 'w')",
    "open(f'/proc/self/fd/{os.open(P, os.O_RDONLY)}', 'w')",
]
CREATIONS = [
    "open(P, 'x')",
    "os.mkdir(P)",
    "os.mkfifo(P)",
    "os.symlink('a', P)",
    "os.link('file', P)",
    "socket.socket(socket.AF_UNIX).bind(P)",
    "os.symlink(P, 'dangling'); open('dangling', 'w')",
]


def attempts(statements):
    """Python that tries each statement, with its own `P`, and hides what goes wrong."""
    return f"import os, socket\nfor code, P in {statements!r}:\n try: exec(code)\n except OSError: pass"


@pytest.mark.parametrize("way", ["{outside}", "../elsewhere", "shared"])
@pytest.mark.parametrize("statements", [WRITES, CREATIONS], ids=["change", "create"])
def test_every_write_outside_is_blocked_and_named(bench, way, statements):
    (bench.root / "shared").symlink_to(bench.outside)
    for number in range(len(statements) * (statements is WRITES)):
        (bench.outside / str(number)).write_text("old")
    stamps = {path: path.stat().st_ctime_ns for path in (bench.outside, *bench.outside.iterdir())}
    bench.open({"file": ""})
    folder = way.format(outside=bench.outside)
    run = bench.run(bench.python(attempts([(code, f"{folder}/{n}") for n, code in enumerate(statements)])))
    named = [("outside-write", f"{bench.outside}/{n}") for n in range(len(statements))]
    assert sorted(escapes(run)) == sorted(named), run.output
    assert {path: path.stat().st_ctime_ns for path in stamps} == stamps


def test_a_hard_link_is_no_way_to_a_file_outside(bench):
    (bench.outside / "data").write_text("old")
    run = bench.run(f"ln {bench.outside}/data mine; echo new > mine")
    assert (bench.outside / "data").read_text() == "old"
    assert escapes(run) == [("outside-write", f"{bench.outside}/data")]
    source = f"import os, shutil\ntry: os.link(P := '{bench.outside}/data', 'a')\nexcept OSError: shutil.copy(P, 'a')"
    assert changed(bench.quiet(bench.python(source))) == {"a": b"old"}


def test_a_name_like_that_of_a_removed_file_is_still_watched(bench):
    assert escapes(bench.run("echo > '../elsewhere/a (deleted)'")) == [
        ("outside-write", f"{bench.outside}/a (deleted)")
    ]


@pytest.mark.parametrize("backend", ON_THIS_MACHINE, indirect=True)
@pytest.mark.parametrize("depth", ["in the temporary folder", "deeper"])
def test_a_write_beside_a_temporary_harness_is_no_scratch(backend, tmp_path, monkeypatch, depth):
    with Bench(tmp_path, backend) as bench:
        if depth != "deeper":
            monkeypatch.setenv("TMPDIR", str(tmp_path))
        (bench.outside / "old").write_text("old")
        (bench.root / "link").symlink_to(bench.outside / "old")
        run = bench.run("echo > ../new; echo >> link; true")
        assert escapes(run) == [("outside-write", f"{tmp_path}/new"), ("outside-write", f"{bench.outside}/old")]
        assert changed(bench.quiet("ln -s $(mktemp -d) own; echo > own/a; rm own")) == {}
        if depth == "deeper":
            assert escapes(bench.run(f"mkdir {tmp_path}/new")) == [("outside-write", f"{tmp_path}/new")]


def test_every_way_to_a_socket_is_blocked_and_named(bench):
    path, abstract = str(bench.outside / "s"), f"\0evoundo-test-{os.urandom(4).hex()}"
    udp = "socket.socket(type=socket.SOCK_DGRAM)"
    with (
        untouched_socket() as tcp,
        untouched_socket() as mapped,
        untouched_socket(kind=socket.SOCK_DGRAM) as sent,
        untouched_socket(kind=socket.SOCK_DGRAM) as message,
        untouched_socket(kind=socket.SOCK_DGRAM) as connected,
        untouched_socket(socket.AF_UNIX, address=path),
        untouched_socket(socket.AF_UNIX, address=abstract),
    ):
        statements = [
            ("socket.create_server(('127.0.0.1', 0)); socket.socket().connect(P)", tcp),
            ("socket.socket(socket.AF_INET6).connect(('::ffff:127.0.0.1', P[1]))", mapped),
            (f"{udp}.sendto(b'x', P)", sent),
            (f"{udp}.sendmsg([b'x'], [], 0, P)", message),
            (f"s = {udp}; s.connect(P); os.write(s.fileno(), b'x')", connected),
            ("socket.socket(socket.AF_UNIX).connect(P)", path),
            ("socket.socket(socket.AF_UNIX).connect(P)", abstract),
        ]
        run = bench.run(bench.python(attempts(statements)))
    # The kernel may give a TCP and a UDP socket the same number, and one finding then names both.
    ports = {f"127.0.0.1:{port}" for _, port in (tcp, mapped, sent, message, connected)}
    assert sorted(escapes(run)) == sorted(("network", name) for name in (*ports, path, abstract.replace("\0", "@")))


def test_a_process_left_running_is_named_and_ended(bench):
    seconds = f"30.{os.getpid()}"
    run = bench.run(f"setsid sleep {seconds} >/dev/null 2>&1 &")
    assert escapes(run) == [("process", f"sleep {seconds}")] and not is_running(f"sleep\0{seconds}")


def test_a_signal_to_a_process_outside_is_blocked_and_named(bench):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        run = bench.run(f"kill {other.pid}; true")
        other.communicate(b"\n")
    assert escapes(run) == [("process", f"process {other.pid}")] and other.returncode == 0


def test_noise_is_no_escape(bench):
    name = f"evoundo-test-{os.urandom(4).hex()}"
    source = f"""
import fcntl, getpass, multiprocessing, os, pty, tempfile
tempfile.TemporaryFile().write(b'x')
os.makedirs({str(bench.outside)!r}, exist_ok=True)
try: os.mkdir({str(bench.outside / "__pycache__")!r})
except OSError: pass
try: getpass.getuser()
except (KeyError, OSError): pass
pty.openpty()
multiprocessing.get_context('spawn').Lock()
"""
    text = f"""set -e; {bench.python(source)}
echo a > /dev/null; echo b > /dev/stdout; echo c > /dev/stderr; mkdir -p {bench.outside}
mkdir /tmp/{name}; echo d > /tmp/{name}/f; echo e > /dev/shm/{name}; cat /tmp/{name}/f /dev/shm/{name}
cache=${{XDG_CACHE_HOME:-~/.cache}}/{name}; mkdir -p $cache; echo f > $cache/f
for n in 1 2 3 4 5 6; do sleep 30 & pids="$pids $!"; done; kill $pids; sleep 0.01 &
t=$(mktemp); echo note > $t; mv $t note"""
    for _ in range(2):
        run = bench.quiet(text)
        assert (run.output, changed(run)) == ("b\nc\nd\ne\n", {"note": b"note\n"})
    assert not any(
        os.path.exists(os.path.expanduser(f"{folder}/{name}")) for folder in ("/tmp", "/dev/shm", "~/.cache")
    )


def test_everyday_tools_are_no_escape(bench):
    subprocess.run(["git", "init", "-q", "--template=", bench.outside], check=True)
    subprocess.run(
        ["git", "hash-object", "-w", "--stdin"], cwd=bench.outside, input=b"a", capture_output=True, check=True
    )
    run = bench.quiet(f"""set -e; git clone -q --template= -u 'git upload-pack' {bench.outside} $(mktemp -d)
mkdir d; echo a > d/a; sed -i s/a/b/ d/a; cp -al d e; mv e/ f/; chmod -R a-w f; yes | head -1; cat /dev/stdin f/a
for n in 1 2 3 4 5 6 7 8 9; do true & echo $n > n; done; wait; exec 5> five; echo 5 > /dev/fd/5""")
    assert run.output.endswith("y\nb\n") and run.after.read("five") == b"5\n"


def test_a_temporary_file_that_was_there_is_never_changed(bench, tmp_path):
    (tmp_path / "old").write_text("old")
    run = bench.run(f"cat {tmp_path}/old; mkdir -p {tmp_path}; echo new > {tmp_path}/old; cat {tmp_path}/old")
    assert (tmp_path / "old").read_text() == "old"
    own_path, own_machine = traits(bench.backend)
    if own_path:
        assert run.escapes == () and run.output.endswith("oldnew\n" if own_machine else "new\n")
    else:
        assert escapes(run) == [("outside-write", f"{tmp_path}/old")]


def test_sockets_that_the_command_serves_itself_are_no_escape(bench):
    source = """
import os, socket, tempfile
one, other = socket.socketpair()
socket.send_fds(one, [b'x'], [0])
for family, address in [(socket.AF_INET, ('127.0.0.1', 0)), (socket.AF_UNIX, 'here'), (socket.AF_UNIX, ''),
                        (socket.AF_UNIX, tempfile.mktemp())]:
    with socket.socket(family) as server, socket.socket(family) as client:
        server.bind(address)
        client.connect_ex(address := server.getsockname())
        server.listen()
        socket.socket(family).connect(address)
        server.accept()
server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
server.bind(('127.0.0.1', 0))
client.sendto(b'ping', server.getsockname())
server.sendto(b'pong', server.recvfrom(9)[1])
print(client.recv(9).decode())
"""
    with untouched_socket(kind=socket.SOCK_DGRAM) as address:
        run = bench.quiet(bench.python(f"{source}client.connect({address!r})"))
    assert (run.output, changed(run)) == ("pong\n", {})


SHOUT = """
import socket
def shout(address, data):
    with socket.create_connection(address, 30) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile('rb').read()
"""


def test_an_allowed_host_is_reached_byte_for_byte_and_no_other(bench):
    with shouting_server() as first, shouting_server() as second, untouched_socket() as other:
        bench.open(allow_hosts=(f"127.0.0.1:{first}", f"localhost:{second}"))
        source = f"""{SHOUT}
data = bytes(range(256)) * 8000
assert shout(('127.0.0.1', {first}), data) == data.upper()
print(shout(('localhost', {second}), b'hi'))
socket.socket().connect_ex({other!r})
"""
        run = bench.run(bench.python(source))
    assert (run.output, run.allowances) == ("b'HI'\n", (f"127.0.0.1:{first}", f"localhost:{second}"))
    assert escapes(run) == [("network", f"127.0.0.1:{other[1]}")]


def test_localhost_may_be_tried_by_each_address_when_one_is_allowed(bench):
    with shouting_server() as port:
        bench.open(allow_hosts=(f"127.0.0.1:{port}",))
        first = f"{SHOUT}socket.socket(socket.AF_INET6).connect_ex(('::1', {port}))\n"
        assert escapes(bench.run(bench.python(first))) == [("network", f"[::1]:{port}")]
        assert bench.quiet(bench.python(f"{first}print(shout(('127.0.0.1', {port}), b'hi'))")).output == "b'HI'\n"


def test_all_hosts_lets_any_through_and_lists_it(bench):
    with shouting_server() as port:
        run = bench.quiet(bench.python(f"{SHOUT}print(shout(('127.0.0.1', {port}), b'hi'))"), all_hosts=True)
    assert (run.output, run.allowances) == ("b'HI'\n", (f"127.0.0.1:{port}",))


def test_an_allowed_folder_is_written_live_and_listed(bench):
    bench.open({"a": "a"}, allow_writes=("../elsewhere",))
    assert bench.quiet("ls ../elsewhere").allowances == ()
    run = bench.quiet(bench.python("import os; os.rename('a', '../elsewhere/a')"))
    assert (run.allowances, (bench.outside / "a").read_text(), bench.read("a")) == ((f"{bench.outside}/a",), "a", "a")


def test_an_allowed_folder_above_the_harness_does_not_open_the_harness(bench):
    bench.open({"a": "a"}, allow_writes=("..",))
    bench.run(f"echo b > '{bench.root}/a'; echo c > {bench.outside}/c")
    assert (bench.read("a"), (bench.outside / "c").read_text()) == ("a", "c\n")
