"""The client on a live server that others write to, and the private server."""

import socket
import subprocess
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from redis_server.keyspace import REDIS, TOP, contents, send, sides
from servers import PASSWORD, RedisDaemon, free_port, program

from evoundo.model.errors import InputError, ServerAway
from evoundo.model.server import Server
from evoundo.resources.redis.client import connection, edit
from evoundo.resources.redis.image import RedisKey, ServerClock, opened

pytest.importorskip("redis", reason="needs the extra `redis`")
client = REDIS.client
QUEUE = "XADD s 1-0 a 1; XADD s 2-0 b 2; XGROUP CREATE s g 0; XREADGROUP GROUP g w STREAMS s >"


def edit_of(keys, start, script):
    """The excerpts of a change that has not been made."""
    keys.after(start)
    pair = sides(keys.change(script))
    keys.after(start)
    return pair


@pytest.mark.parametrize(
    ("url", "place"),
    [
        ("redis://:a%40b@127.0.0.1:7000", "redis://localhost:7000/0"),
        ("rediss://me:pw@Cache.example:7000/2?ssl_cert_reqs=none", "redis://cache.example:7000/2"),
        ("valkey://[fe80::1]:7000?db=3&password=pw", "redis://[fe80::1]:7000/3"),
        ("unix://:pw@/a/./b.sock?db=1", "unix:///a/b.sock?db=1"),
        *((url, None) for url in ("redis://me:pw/x@host", "redis://me:12#pw@host", "redis://host/one", "unix://x")),
    ],
)
def test_the_place_of_a_url_has_no_password(url, place):
    if place:
        assert REDIS.place(url) == place == REDIS.place(place)
    else:
        with pytest.raises(InputError, match="malformed") as raised:
            REDIS.place(url)
        assert "pw" not in str(raised.value)


def test_a_stamp_moves_with_each_write_and_a_server_at_rest_gives_the_same_image(keys):
    keys(QUEUE)
    for script in ("XACK s g 1-0", "SET a 1", "SET a 2; SAVE", "EXPIRE a 99", "FLUSHALL"):
        last = client.read(keys.server, None)
        assert client.is_unchanged(keys.server, last.stamp) and client.read(keys.server, last).content is last.content
        keys(script)
        assert not client.is_unchanged(keys.server, last.stamp)
        assert not REDIS.merger.same(last.content, client.read(keys.server, last).content)


def test_only_is_read_and_written_as_redis_matches_it(keys):
    names = ["a:1", "a:é", "b1", "b-", "bz", "c*", "cx", "d\n", "e]", "other"]
    pair = edit_of(keys, "", [("SET", name, "1") for name in names])
    keys.only("a:?", "b[^2-0]", "c\\*", "d*", "e[\\]]")
    assert len(client.replay(keys.server, *pair)) == 4
    assert set(keys.contents()) == {b"a:1", b"b-", b"bz", b"c*", b"d\n", b"e]"}
    keys([("SET", name, "1") for name in names])
    with opened(keys.image()) as image:
        assert {name for name, _ in image} == {"a:1", "b-", "bz", "c*", "d\n", "e]"}


def test_a_write_between_the_check_and_the_commit_stays(keys):
    pair = edit_of(keys, "HSET h a 1; RPUSH l a; SET k 1", "HSET h a 2; RPUSH l x; SET k 2")
    with client.prepare(keys.server, *pair) as prepared:
        keys("HSET h b 1; RPUSH l x; SET k theirs")
        prepared.commit()
    assert keys.contents() == keys.after("HSET h a 2 b 1; RPUSH l a x x; SET k theirs")


def test_a_key_that_never_stands_still_gets_its_edit(keys, monkeypatch):
    pair = edit_of(keys, "HSET h a 1; RPUSH l a x b", "HSET h a 2; LREM l 1 x")
    clock = connection.RedisLink.clock  # it is asked between each reading and its EXEC
    monkeypatch.setattr(connection.RedisLink, "clock", lambda link: keys("HINCRBY h n 1; LPUSH l n") and clock(link))
    client.replay(keys.server, *pair)
    count = int(keys("HGET h n"))
    assert count > 5 and keys("HGET h a") == b"2" and keys("LRANGE l 0 -1") == [b"n"] * count + [b"a", b"b"]


@pytest.mark.parametrize(("theirs", "left"), [("HSET h a 7", b"7"), ("HDEL h a", None), ("HSET h b 7", b"2")])
def test_a_write_in_the_instant_without_a_watch_stays(keys, monkeypatch, theirs, left):
    pair = edit_of(keys, "HSET h a 1", "HSET h a 2 c 3")
    clock, scripts = connection.RedisLink.clock, iter(["HINCRBY h n 1"] * edit._WATCHED_TRIES + [theirs])
    monkeypatch.setattr(connection.RedisLink, "clock", lambda link: (keys(next(scripts, "")), clock(link))[1])
    client.replay(keys.server, *pair)
    assert keys("HGET h a") == left and keys("HGET h c") == b"3"


def test_an_acknowledgement_while_a_stream_is_rebuilt_is_not_lost(keys):
    before, after = edit_of(keys, QUEUE, "XDEL s 1-0")
    keys("XDEL s 1-0")
    with client.prepare(keys.server, after, before) as prepared:
        keys("XACK s g 2-0")
        prepared.commit()
    assert keys.contents() == keys.after(f"{QUEUE}; XACK s g 2-0")


@pytest.mark.parametrize("since", ["", "RPUSH l y; LPUSH l z", "LPOP l", "LPOP l 2", "DEL l"])
def test_a_replay_doubles_no_item(keys, since):
    pair = edit_of(keys, "RPUSH l a", "RPUSH l x y; SET k 1")
    client.replay(keys.server, *pair)
    keys(since)
    now = keys.contents()
    client.replay(keys.server, *pair)
    assert keys.contents() == now == keys.after(f"RPUSH l a x y; SET k 1; {since}")


def test_missing_rights_and_full_memory_show_before_the_decision(keys):
    pair = edit_of(keys, "SET k 1", "SET k 2; HSET h a 1")
    keys(f"ACL SETUSER narrow reset on >{PASSWORD} ~* +@read +@write +@transaction +@connection -hset")
    narrow = replace(keys.server, url=keys.server.url.replace("default", "narrow"))
    assert REDIS.merger.same(keys.image(), client.read(narrow, None).content)
    with pytest.raises(ServerAway, match=r"no permissions.*hset"), client.prepare(narrow, *pair):
        pass
    keys("CONFIG SET maxmemory 1")
    try:
        assert REDIS.merger.same(pair[0], keys.image())
        with pytest.raises(ServerAway, match="maxmemory"), client.prepare(keys.server, *pair):
            pass
    finally:
        keys("CONFIG SET maxmemory 0")
    assert keys("GET k") == b"1"


def test_a_server_that_is_down_or_slow_or_refuses_is_away(keys, monkeypatch):
    monkeypatch.setattr(connection, "SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        urls = [f"redis://:{PASSWORD}@127.0.0.1:{one.getsockname()[1]}" for one in (silent, closed)]
        for url in (*urls, keys.server.url.replace(PASSWORD, PASSWORD + "x")):
            with pytest.raises(ServerAway, match=r"at 127\.0\.0\.1:\d+ cannot be reached") as raised:
                client.read(replace(keys.server, url=url), None)
            assert PASSWORD not in repr(raised.value) and raised.value.__suppress_context__


@contextmanager
def started(*options):
    class Special(RedisDaemon):
        def command(self):
            return [*super().command(), *options]

    with Special.running() as daemon:
        yield daemon


def test_a_cluster_and_a_replica_are_refused():
    with socket.create_server(("127.0.0.1", 0)) as primary, socket.create_server(("127.0.0.1", 0)) as bus:
        replica = "--replicaof", "127.0.0.1", str(primary.getsockname()[1])
        cluster = "--cluster-enabled", "yes", "--cluster-port", str(bus.getsockname()[1])
        bus.close()
        for options, words in ((replica, "is a replica"), (cluster, "cluster mode")):
            with started(*options) as daemon:
                assert words in client.needs(Server(TOP, "REDIS_URL", daemon.url()))[0].problem


def test_a_unix_socket_and_tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    key, certificate = folder / "key", folder / "certificate"
    request = [
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        "/CN=localhost",
    ]
    subprocess.run([program("openssl"), *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"
    with started("--unixsocket", "socket", "--tls-port", str(port := free_port()), *tls) as daemon:
        send(daemon.redis.Redis.from_url(daemon.url(4)), "SET k 1")
        secure = f"rediss://:{PASSWORD}@localhost:{port}/4"
        for url in (f"unix://:{PASSWORD}@{daemon.folder}/socket?db=4", f"{secure}?ssl_ca_certs={certificate}"):
            assert REDIS.merger.value_at(TOP, client.read(Server(TOP, "URL", url), None).content, "k") == "1"
        with pytest.raises(ServerAway, match="certificate"):
            client.read(Server(TOP, "URL", secure), None)


@pytest.fixture(scope="module")
def copy(redis_daemon):
    """A private server of the keys `a*`, and a command's client of it."""
    with closing(client.start_private(Server(TOP, "REDIS_URL", redis_daemon.url(2), ("a*",)))) as server:
        yield server, lambda: redis_daemon.redis.Redis(unix_socket_path=server.socket, db=2)


def run_on(copy, image, script):
    server, _ = copy
    server.load(image)
    with socket.socket(socket.AF_UNIX) as command:
        command.connect(server.socket)
        command.sendall(f"SELECT 2;{script};QUIT;".replace(";", "\r\n").encode())
        while replies := command.recv(1 << 16):
            server.hear(replies)
    return server.collect(rehearse=True)


def test_a_copy_holds_all_and_gives_back_what_a_command_did(keys, copy):
    keys(f"{QUEUE}; RENAME s as; SET a 1 EX 99; HSET ah f 1; RPUSH al a a; SADD ae 1 x; ZADD az 0.1 x")
    copy[0].load(image := keys.image())
    with copy[1]() as command:
        assert contents(command) == keys.contents()
    harmless = "HELLO 2; CLIENT SETINFO lib-name x; INFO; COMMAND DOCS get; SELECT 2; CONFIG GET maxmemory; MODULE LIST"
    assert run_on(copy, image, harmless) == (image, (), None, ())
    script = "EVAL \"return redis.call('hset', KEYS[1], 'f', 2)\" 1 ah; XACK as g 1-0; XDEL as 2-0; LPOP al"
    done = run_on(copy, image, script)
    keys(script)
    assert done[1:] == ((), None, ()) and REDIS.merger.same(done.content, keys.image())
    done = run_on(copy, image, "FLUSHALL")
    assert not done.gap and REDIS.merger.filled(done.content) == [] and "outside its `only`" in done.notes[0]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        *(("CONFIG SET maxmemory 1", "CONFIG SET"), ("SAVE", "SAVE"), ("SHUTDOWN NOSAVE", "SHUTDOWN")),
        *(("REPLICAOF NO ONE", "REPLICAOF"), ("DEBUG SLEEP 0", "DEBUG"), ("MODULE UNLOAD none", "MODULE UNLOAD")),
        *(("ACL SETUSER default +@all", "ACL SETUSER"), ("FUNCTION LOAD none", "FUNCTION LOAD")),
        *(("PUBLISH news 1", "publish"), ("EVAL \"redis.pcall('publish', 'news', 1)\" 0", "publish")),
        *((one, "another database") for one in ("SELECT 1", "MOVE a 1", "SWAPDB 1 2", "COPY a a DB 1")),
        *((one, "outside the attachment") for one in ("SET b 1", "GET b", "RENAME a b")),
    ],
)
def test_what_goes_beyond_the_attachment_is_noticed(keys, copy, script, words):
    keys("SET a 1")
    done = run_on(copy, image := keys.image(), script)
    assert [(one.kind, words in one.message) for one in done.escapes] == [("outside-write", True)]
    assert done.content is image


def test_a_command_cannot_make_the_copy_connect_anywhere(keys, copy):
    keys("SET a 1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        there = f"127.0.0.1 {listener.getsockname()[1]}"
        assert len(run_on(copy, keys.image(), f"MIGRATE {there} a 0 100; REPLICAOF {there}").escapes) == 2
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def edited(content, change):
    with opened(content, to_write=True) as image:
        change(image)
        return image.finish()


def test_a_time_to_live_holds_by_the_clock_of_the_live_server(keys, copy):
    hour, now = 3_600_000, time.time_ns() // 1_000_000

    def an_hour_behind(image):
        image.clock = ServerClock(now - hour, -hour, True)
        image.put("a", RedisKey("string", "1", now - hour + 60_000))

    done = run_on(copy, image := edited(keys.image(), an_hour_behind), "SET ab 1 EX 60")
    assert [one.address for one in REDIS.merger.differences(TOP, image, done.content)] == ["@cache#ab"]
    with opened(done.content) as after:
        assert abs(after.get("ab").expires - after.get("a").expires) < 30_000


def test_a_value_that_the_copy_cannot_hold_is_kept_and_a_change_to_it_is_a_gap(keys, copy):
    image = edited(keys.image(), lambda image: image.put("aj", RedisKey("ReJSON-RL", "a dump of some module")))
    done = run_on(copy, image, "SET a 1")
    assert not done.gap and len(REDIS.merger.differences(TOP, image, done.content)) == 1
    for script, words in (("DEL aj", "cannot be compared"), ("COPY aj ak", "cannot hold")):
        assert words in run_on(copy, image, script).gap.message


@pytest.mark.parametrize(
    ("script", "words"),
    [
        *(("JSON.SET aj $ 1", "JSON.SET"), ("FCALL f 0", "Function not found"), ("SORT a BY b*", "SORT")),
        *((f"EVAL \"redis.{call}('ft.create')\" 0", "nknown") for call in ("call", "pcall")),
        (f"EVALSHA {'0' * 40} 0", "No matching script"),
        ("CLIENT NONE; GET; HGET a f; EVAL \"redis.pcall('incr', 'a')\" 0; MULTI; GET; EXEC", None),
        (f"EVALSHA {'0' * 40} 0; EVAL 'return 1' 0", None),
        ("ECHO '-ERR Function not found'", None),
    ],
)
def test_what_only_the_live_server_may_be_able_to_do_is_a_gap(keys, copy, script, words):
    keys("RPUSH a x")
    gap = run_on(copy, keys.image(), script).gap
    assert words in gap.message if words else not gap


def test_a_last_id_that_is_set_by_hand_is_a_gap(keys, copy):
    keys("XADD as 1-0 a 1")
    assert (
        run_on(copy, keys.image(), "XSETID as 9-0").gap
        and not run_on(copy, keys.image(), "XADD as 9-0 a 1; XDEL as 9-0").gap
    )


def test_the_rehearsal_catches_a_faulty_edit(keys, copy, monkeypatch):
    keys("SET a 1 EX 99")
    monkeypatch.setattr(edit, "commands", lambda name, old, new: [("SET", name, new.value)])
    assert "came out wrong" in run_on(copy, keys.image(), "SET a 2").gap.message
