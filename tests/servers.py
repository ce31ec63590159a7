"""Real Postgres and Redis servers for the tests. Each test process starts one of each, when a test first asks."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "s3cret-Pa55w0rd"
_numbers = itertools.count()


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH: see .ci/install-servers")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Daemon:
    """A test that stops a server makes one of its own."""

    def __init__(self, folder):
        self.folder, self.port, self.process = Path(folder), free_port(), None

    def start(self):
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(self.command(), cwd=self.folder, stdout=log, stderr=log, **self.user)
        deadline = time.monotonic() + 60
        while not self.is_ready():
            assert self.process.poll() is None and time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.02)

    def stop(self):
        if self.process:
            self.process.send_signal(self.signal)
            self.process.wait()
            self.process = None

    @classmethod
    @contextmanager
    def running(cls):
        with tempfile.TemporaryDirectory(prefix="evoundo-test-server-") as folder:
            server = cls(folder)
            try:
                server.start()
                yield server
            finally:
                server.stop()


class PostgresDaemon(Daemon):
    signal = 2  # a fast shutdown

    def __init__(self, folder):
        super().__init__(folder)
        self.psycopg = pytest.importorskip("psycopg")
        self.user = {"user": "nobody"} if os.geteuid() == 0 else {}
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(folder, "nobody")
        options = ["-U", "admin", "-A", "password", "--pwfile", "password", "-E", "UTF8", "--no-sync"]
        command = [program("initdb"), "-D", "data", *options]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **self.user)

    def command(self):
        return [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", self.folder, "-F"]

    def url(self, database="postgres", user="admin"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def is_ready(self):
        try:
            self.psycopg.connect(self.url()).close()
        except self.psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        """Its owner is an ordinary role."""
        name = f"agent{next(_numbers)}"
        admin = Database(self.url())
        admin(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
        admin(f"CREATE DATABASE {name} OWNER {name}")
        return Database(self.url(name, name), Database(self.url(name)))


class Database:
    """Call it with SQL. `admin` is the same database, for a superuser."""

    def __init__(self, url, admin=None):
        self.url, self.admin = url, admin

    def __call__(self, sql, values=None):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql, values)
            return cursor.fetchall() if cursor.description else None


class RedisDaemon(Daemon):
    signal = 15

    def __init__(self, folder):
        super().__init__(folder)
        self.redis, self.user = pytest.importorskip("redis"), {}

    def command(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", PASSWORD]
        return [program("redis-server"), *options, "--save", "", "--appendonly", "yes", "--appendfsync", "no"]

    def url(self, database=0):
        return f"redis://default:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def is_ready(self):
        try:
            socket.create_connection(("127.0.0.1", self.port)).close()
            return self.client().ping()
        except (OSError, self.redis.RedisError):
            return False

    def client(self):
        client = self.redis.Redis.from_url(self.url())
        client.url = self.url()
        return client


@pytest.fixture(scope="session")
def postgres_daemon():
    with PostgresDaemon.running() as server:
        yield server


@pytest.fixture(scope="session")
def redis_daemon():
    with RedisDaemon.running() as server:
        yield server


@pytest.fixture
def postgres(postgres_daemon, monkeypatch, state_home, tmp_path_factory):
    """An empty database, which $DATABASE_URL names. The private copies of all tests share one `initdb`."""
    (shared := tmp_path_factory.getbasetemp() / "postgres").mkdir(exist_ok=True)
    (state_home / "evoundo").mkdir(0o700, exist_ok=True)
    (state_home / "evoundo/postgres").symlink_to(shared)
    database = postgres_daemon.new_database()
    monkeypatch.setenv("DATABASE_URL", database.url)
    return database


@pytest.fixture
def redis(redis_daemon, monkeypatch):
    """A client of an empty server, which $REDIS_URL names."""
    with redis_daemon.client() as client:
        client.flushall()
        monkeypatch.setenv("REDIS_URL", client.url)
        yield client


def attach_server(name, variable, **settings):
    """The table of a policy."""
    lines = (
        f"{key} = {json.dumps(value)}\n" for key, value in {"name": name, "url": f"${variable}", **settings}.items()
    )
    return "[[attach]]\n" + "".join(lines)
