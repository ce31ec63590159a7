"""A command gets a private copy of each attached server, and never the live one."""

import os
import time

import pytest
from sandboxes import changed, escapes, shouting_server
from servers import PASSWORD, RedisDaemon, free_port

from evoundo.model.content import Content
from evoundo.model.errors import MachineError, ServerAway
from evoundo.model.policy import Attachment
from evoundo.model.state import Excerpt, Image, Unread
from evoundo.resources.table import SERVERS

# The image of the docker backend has no client library.
CLIENT = """
import os, socket, sys, urllib.parse
def connect(host=None, port=None):
    url = urllib.parse.urlsplit(os.environ["REDIS_URL"])
    return socket.create_connection((host or url.hostname, port or url.port or 6379))
def ask(line, connection=None):
    stream = (connection or connect()).makefile("rw", newline="")
    print(line, end="\\r\\n", file=stream, flush=True)
    first = stream.readline().strip()
    return stream.readline().strip() if first[0] == "$" and first != "$-1" else first
"""


@pytest.fixture
def cache(bench, redis):
    """The bench, with a Redis attached as @cache."""
    redis.set("greeting", "hello")
    bench.attached.append(Attachment("cache", url="$REDIS_URL"))
    bench.client = lambda source: bench.python(CLIENT + source)
    return bench


@pytest.fixture
def starts(monkeypatch):
    """Lists the private servers that are started. Each takes `starts.delay` seconds longer."""
    client, started = SERVERS["redis"].client, type("Started", (list,), {"delay": 0})()
    start = client.start_private

    def counted(server):
        time.sleep(started.delay)
        started.append(start(server))
        return started[-1]

    class Counting:
        start_private = staticmethod(counted)

        def __getattr__(self, name):
            return getattr(client, name)

    monkeypatch.setattr(type(SERVERS["redis"]), "client", Counting())
    return started


def test_a_command_works_on_a_copy_of_the_state_that_it_is_given(cache, redis, starts):
    idle = cache.quiet("ls -A; echo x > file")
    assert (idle.output, list(changed(idle)), starts) == ("", ["file"], [])
    assert isinstance(idle.after["@cache"], Unread)

    first = cache.quiet(cache.client("print(ask('GET greeting'), ask('SET greeting hi'))"))
    assert (first.output, first.outside, list(changed(first))) == ("hello +OK\n", (), ["@cache"])
    assert isinstance(first.before["@cache"], Image)
    assert redis.get("greeting") == b"hello"

    read = cache.client("print(ask('GET greeting'), os.listdir())")
    assert cache.quiet(read, first.after, reach="none").output == "hi []\n"
    again = cache.quiet(read)
    assert (again.output, changed(again)) == ("hello []\n", {})
    part = first.after.edit({"@cache": Excerpt("redis", first.after["@cache"].content)})
    assert cache.quiet(cache.client("assert ask('GETDEL greeting') == 'hello'"), part).after == part
    assert len(starts) == 1
    cache.close()
    assert not os.path.exists(starts[0].socket)


def test_many_connections_and_a_last_write_that_nobody_waits_for(cache, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{free_port()}")
    source = """
from concurrent.futures import ThreadPoolExecutor
pool = list(ThreadPoolExecutor(8).map(lambda _: connect(), range(20)))
[ask("INCR count", one) for one in pool]
pool[0].sendall(b"INCR count\\r\\n" * 500)
os._exit(0)
"""
    run = cache.quiet(cache.client(source))
    assert cache.quiet(cache.client("print(ask('GET count'))"), run.after).output == "520\n"


@pytest.mark.parametrize("everything", [False, True])
def test_no_allowance_opens_the_live_server(cache, redis, redis_daemon, everything):
    port, hosts = redis_daemon.port, ["127.0.0.1", "localhost", "127.0.0.2", "0.0.0.0"]
    cache.open(allow_hosts=[f"{host}:{port}" for host in hosts], quiet_hosts=["127.0.0.1"])
    connections = redis.info()["total_connections_received"]
    source = f"""
for host in {hosts}:
    try: connect(host, {port}); print("reached", host)
    except OSError: pass
"""
    run = cache.run(cache.client(source), all_hosts=everything, is_mutation=False)
    assert (run.output, run.outside) == ("", ())
    assert {("network", f"{host}:{port}") for host in hosts if host != "localhost"} <= set(escapes(run))
    assert all("live server of @cache" in one.message and "$REDIS_URL" in one.hint for one in run.escapes)
    assert redis.info()["total_connections_received"] == connections


def test_the_live_server_stays_closed_while_its_variable_is_not_set(cache, redis_daemon, monkeypatch):
    cache.open()
    monkeypatch.delenv("REDIS_URL")
    cache.open()
    source = f"import socket; socket.create_connection(('127.0.0.1', {redis_daemon.port}))"
    run = cache.run(cache.python(source), all_hosts=True)
    assert (run.exit_code, run.outside) == (1, ())
    assert "live server of @cache" in run.escapes[0].message


def test_other_hosts_stay_allowed(cache):
    with shouting_server() as port:
        cache.open(allow_hosts=[f"127.0.0.1:{port}"])
        run = cache.quiet(cache.client(f"connect('127.0.0.1', {port}); ask('SET a 1')"))
    assert [one.address for one in run.outside] == [f"127.0.0.1:{port}"]
    assert list(changed(run)) == ["@cache"]


def test_no_variable_has_the_live_url_or_password(cache, redis, redis_daemon, monkeypatch):
    variables = {
        "BROKER": redis.url,
        "SPELLED": redis.url.replace("default:", ":").removesuffix("/0"),
        "SETTINGS": f'{{"url": "{redis.url}"}}',
        "OTHER_DATABASE": redis_daemon.url(3),
        "REDISCLI_AUTH": PASSWORD,
        "CACHE_PASSWORD": PASSWORD,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    output = cache.quiet("env").output
    seen = dict(line.split("=", 1) for line in output.splitlines() if "=" in line)
    assert PASSWORD not in output
    assert "127.84.0.1" in seen["REDIS_URL"]
    assert seen["BROKER"] == seen["SPELLED"] == seen["REDIS_URL"]
    assert seen["SETTINGS"] == f'{{"url": "{seen["REDIS_URL"]}"}}'
    assert seen["OTHER_DATABASE"].endswith(f":{redis_daemon.port}/3")


def test_no_file_takes_the_name_of_a_server(cache):
    run = cache.run("cat @cache; echo x > @cache")
    assert ([kind for kind, _ in escapes(run)], changed(run), run.stopped) == (["outside-write"], {}, None)


def test_a_server_that_is_away_stops_only_commands_that_connect(bench, monkeypatch):
    with RedisDaemon.running() as server:
        monkeypatch.setenv("REDIS_URL", server.url())
        bench.attached.append(Attachment("cache", url="$REDIS_URL"))
        bench.open()
        server.stop()
        bench.quiet("echo x > file")
        swallowing = bench.python(CLIENT + "ask('PING')") + " || sleep 50"
        with pytest.raises(ServerAway):
            bench.run(swallowing)
        check = bench.run(swallowing, is_mutation=False)
    assert (check.stopped.kind, check.stopped.address, check.escapes) == ("missing-evidence", "@cache", ())


def test_a_missing_extra_stops_only_commands_that_connect(cache, monkeypatch):
    def missing(_):
        raise MachineError("Its extra is not installed.")

    cache.open()
    monkeypatch.setattr(type(SERVERS["redis"]), "client", property(missing))
    assert PASSWORD not in cache.quiet("env").output
    with pytest.raises(MachineError, match="extra is not installed"):
        cache.run(cache.client("ask('PING')"))


def test_an_image_that_no_server_holds_is_no_evidence(cache):
    cache.open()
    state, read = cache.scan.state.edit({"@cache": Image("redis", Content(b"no image"))}), cache.client("ask('PING')")
    run = cache.run(read, state, reach="none")
    assert isinstance(run.unserved, MachineError)
    assert (run.succeeded, run.after) == (False, state)
    cache.quiet(read)


@pytest.mark.long
def test_loading_is_not_the_commands_time(cache, starts):
    starts.delay = 3
    cache.quiet(cache.client("ask('PING')"), timeout=2.5)
    assert cache.run(cache.client("\nwhile True: ask('PING')"), timeout=1).stopped.kind == "timeout"


@pytest.mark.long
def test_a_client_that_gave_up_waiting_is_run_again(cache, starts):
    starts.delay = 2
    cache.quiet(cache.client("import time; start = time.time(); ask('PING'); sys.exit(time.time() - start > 1.5)"))
