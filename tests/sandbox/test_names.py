"""Look-ups. The guard runs in a network of the test's own, so that no mistake could reach a real resolver."""

import fcntl
import os
import socket
import struct
from pathlib import Path

from sandboxes import Bench, escapes, shouting_server
from stores import in_child

from evoundo.sandbox.inside import kernel, names


def enter_own_network():
    uid, gid = os.geteuid(), os.getegid()
    kernel.call("unshare", 0x40000000 | (0x10000000 if uid else 0))
    for name, text in [("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")] * bool(uid):
        Path("/proc/self", name).write_text(text)
    with socket.socket() as control:
        fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))


def test_an_allowed_name_is_reached_and_any_other_is_named_without_being_looked_up(backend, home_folder):
    def look_up():
        enter_own_network()
        asked = []

        def resolver(host, port, *_, **__):
            asked.append(host)
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

        socket.getaddrinfo = resolver
        with shouting_server() as port, Bench(home_folder, backend) as bench:
            bench.open(allow_hosts=(f"*.model.test:{port}",))
            source = f"""
import socket
socket.getfqdn()
with socket.create_connection(('api.model.test', {port})) as connection:
    connection.sendall(b'hi'); connection.shutdown(socket.SHUT_WR); print(connection.recv(9))
for address in [('api.model.test', {port + 1}), ('tracker.test', {port})]:
    try: socket.create_connection(address)
    except OSError as error: print(type(error).__name__)
"""
            run = bench.run(bench.python(source))
        assert run.output == "b'HI'\nConnectionRefusedError\ngaierror\n"
        assert escapes(run) == [("network", f"api.model.test:{port + 1}"), ("network", "tracker.test")]
        assert (run.allowances, set(asked)) == ((f"api.model.test:{port}",), {"api.model.test", "127.0.0.1"})

    status, failure = in_child(look_up)
    assert status == 0, failure


def test_a_look_up_without_a_connection_is_answered_from_the_address_that_was_given(backend, home_folder):
    """As musl does it, and so Codex."""

    def look_up():
        enter_own_network()
        socket.getaddrinfo = lambda *_, **__: [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.9", 0))]
        source = r"""
import ctypes, socket, struct
server, client = ctypes.create_string_buffer(struct.pack('<H', 2) + b'\0\x35\x7f\0\0\x02', 16), socket.socket(type=2)
client.settimeout(20)
for name in (b'\5model', b'\7tracker'):
    packet = bytes(12) + name + b'\4test\0\0\1\0\1'
    ctypes.CDLL(None).sendto(client.fileno(), packet, len(packet), 0, server, 16)
    answer, (host, port) = client.recvfrom(512)
    print(server.raw[2:8] == struct.pack('!H', port) + socket.inet_aton(host), answer.endswith(b'\x7f\0\0\x09'))
"""
        with Bench(home_folder, backend) as bench:
            bench.open(allow_hosts=("model.test:443",))
            run = bench.run(bench.python(source))
        assert (run.output, escapes(run)) == ("True True\nTrue False\n", [("network", "tracker.test")])

    status, failure = in_child(look_up)
    assert status == 0, failure


def test_a_packet_that_is_cut_short_is_no_question():
    packet = bytes(12) + b"\x01A\x04test\x00\x00\x01\x00\x01"
    assert names.question(packet + b"more") == ("a.test", packet)
    assert [names.question(packet[:length]) for length in range(len(packet))] == [None] * len(packet)


def test_npm_and_pip_are_told_not_to_look_for_updates_of_themselves(bench):
    assert bench.quiet("echo $npm_config_update_notifier $PIP_DISABLE_PIP_VERSION_CHECK").output == "false 1\n"
