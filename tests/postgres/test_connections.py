"""URLs, and servers that cannot be used."""

import os
import signal
import socket
import traceback

import pytest
from servers import PASSWORD, free_port

from evoundo.model.errors import InputError, ServerAway
from evoundo.model.server import Server
from evoundo.resources.postgres import client, urls

pytest.importorskip("psycopg")

from evoundo.resources.postgres.client import connection


@pytest.fixture(autouse=True)
def no_defaults(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("url", "place", "endpoints", "private"),
    [
        ("postgres://u:p%40@DB/app", "db:5432/app", ["DB:5432"], "postgres://u@H:5432/app"),
        ("postgresql://u@[::1]:7", "localhost:7/u", ["[::1]:7"], "postgresql://u@H:5432/u"),
        (
            "postgresql+psycopg://u:p@a:1,b:2/x?sslmode=require&options=-csearch_path%3Ds&password=q",
            "a:1,b:2/x",
            ["a:1", "b:2"],
            "postgresql+psycopg://u@H:5432/x?options=-csearch_path%3Ds&sslmode=disable",
        ),
        ("postgresql:///x?host=/s&port=7&user=u", "%2Fs:7/x", ["/s/.s.PGSQL.7"], "postgresql://u@H:5432/x"),
        ("postgresql://u@%2Fs:7/x", "%2Fs:7/x", ["/s/.s.PGSQL.7"], "postgresql://u@H:5432/x"),
    ],
)
def test_the_spellings_of_a_url(url, place, endpoints, private):
    assert (urls.place(url), urls.endpoints(url)) == (f"postgresql://{place}", endpoints)
    assert urls.private_url(url, "H") == private


@pytest.mark.parametrize("password", ["se@cret", "se/cret", "12/cret"])
def test_a_password_that_breaks_the_url_is_not_shown(password):
    with pytest.raises(InputError) as raised:
        urls.place(f"postgresql://u:{password}@db/app")
    assert "cret" not in f"{raised.value} {raised.value.hint}"


def failure(url):
    with pytest.raises(ServerAway) as raised:
        client.read(Server("@memory", "DATABASE_URL", url), None)
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    return f"{raised.value} {raised.value.hint}"


def test_a_server_that_is_down_or_refuses(postgres_daemon):
    url = postgres_daemon.url()
    assert "is running" in failure(url.replace(str(postgres_daemon.port), str(free_port())))
    assert "password in $DATABASE_URL" in failure(url.replace(PASSWORD, f"{PASSWORD}x"))
    assert "Create it" in failure(postgres_daemon.url("missing"))


@pytest.mark.long
def test_a_server_that_never_answers_or_stops(postgres, monkeypatch):
    monkeypatch.setattr(connection, "ANSWER_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timeout" in failure(f"postgresql://u:{PASSWORD}@127.0.0.1:{silent.getsockname()[1]}/x")
    server = Server("@memory", "DATABASE_URL", postgres.url)
    with pytest.raises(ServerAway, match="stopped answering"), connection.connected(server) as session:
        session.execute("select pg_sleep(1.5)")
        os.kill(backend := session.info.backend_pid, signal.SIGSTOP)
        try:
            session.execute("select")
        finally:
            os.kill(backend, signal.SIGCONT)
