"""The private server, and an empty database on it that is set up like the live one."""

from __future__ import annotations

import secrets
import signal
import time
from collections.abc import Iterable
from contextlib import closing, suppress

import psycopg

from evoundo.model.errors import MachineError
from evoundo.resources.daemon import Daemon
from evoundo.resources.postgres.client.connection import Session, configure
from evoundo.resources.postgres.image import literal, quote
from evoundo.resources.postgres.private import log
from evoundo.resources.postgres.private.catalogs import Catalogs
from evoundo.resources.postgres.private.files import FIRST_ROLE, archive_for, make_files
from evoundo.resources.postgres.private.original import OriginalDatabase
from evoundo.resources.postgres.private.programs import find

_ADMIN = "evoundo_private_admin"
_END_SECONDS = 60
_SETTINGS = """
listen_addresses = ''
port = 5432
dynamic_shared_memory_type = mmap
shared_buffers = 16MB
maintenance_work_mem = 32MB
max_locks_per_transaction = 256
fsync = off
full_page_writes = off
synchronous_commit = off
wal_level = minimal
max_wal_senders = 0
wal_init_zero = off
autovacuum = off
max_parallel_workers = 0
jit = off
"""
# Postgres calls an extension trusted if any role may install it. These are not, but reach no file, program or host.
_HARMLESS = """
    vector vectorscale postgis postgis_topology earthdistance moddatetime insert_username autoinc bloom intagg
    pg_stat_statements pg_uuidv7
"""
_FUNCTIONS_THAT_MAY_REACH_OUT = """
    SELECT objid::regprocedure::text FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
    JOIN pg_available_extension_versions v ON (v.name, v.version) = (extname, extversion)
    WHERE classid = 'pg_proc'::regclass AND deptype = 'e' AND NOT trusted AND extname <> ALL(%s)
"""
_SESSIONS = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s AND pid <> %s"


class PostgresCluster:
    """`user` is the only role that needs no password, and it can connect to `database` alone."""

    admin: Session
    _session: Session

    def __init__(self, original: OriginalDatabase, user: str, database: str) -> None:
        self._original, self._user, self._database = original, user, database
        self._password = secrets.token_hex(16)
        self._roles, self._is_used = {*original.roles, user, _ADMIN, FIRST_ROLE}, False
        self.programs = find(original.major)
        self.differences: dict[str, None] = {}  # from the live server, as phrases
        if self.programs.major != original.major:
            self.differences[f"Postgres {self.programs.major}, and the live server has {original.major}"] = None
        self._lacking: dict[str, str] = {}  # why each extension of the live server cannot be had
        self._schemas = {"public", *original.extensions.values(), *(schema for schema, _ in original.outside)}
        self.daemon = Daemon("Postgres")
        self.socket = str(self.daemon.folder / ".s.PGSQL.5432")
        try:
            self._start()
            self._make_database()
        except BaseException as error:
            self.daemon.close()
            if isinstance(error, Exception) and (archive := archive_for(self.programs)):
                with suppress(OSError):
                    archive.unlink()  # it may be damaged
            raise

    def _connect(self, role: str = "", database: str = "") -> Session:
        """Every option that the guard's variables could set otherwise is given."""
        options = "-c search_path=pg_catalog,pg_temp -c default_transaction_isolation=read\\ committed"
        return psycopg.connect(
            **dict.fromkeys(("sslmode", "gssencmode", "channel_binding"), "disable"),  # type: ignore[arg-type]
            host=str(self.daemon.folder),
            hostaddr="",
            port=5432,
            user=role or self._user,
            password=self._password,
            dbname=database or self._database,
            options=options + " -c log_statement=none" * bool(role),
            target_session_attrs="any",
            client_encoding="UTF8",
            autocommit=True,
            prepare_threshold=None,
        )

    def only_session(self) -> Session:
        """The guard's own, as the command's role. The others have ended, and their temporary tables too."""
        try:
            self._session.execute("DISCARD ALL")
        except psycopg.OperationalError:  # the command has ended it
            self._session = self._connect()
        deadline = time.monotonic() + _END_SECONDS
        while self.admin.execute(_SESSIONS, [self._user, self._session.info.backend_pid]).fetchall():
            if time.monotonic() > deadline:
                raise psycopg.OperationalError("a query of the command does not end")
            time.sleep(0.002)
        configure(self._session)
        return self._session

    def emptied(self) -> Session:
        """Dropping what the role owns is quick, and nearly always enough."""
        was_used, self._is_used = self._is_used, True
        if not was_used:
            return self._session
        with suppress(psycopg.Error):
            self.admin.execute(f"DROP OWNED BY {quote(self._user)} CASCADE")
            self._grant()
            if self.catalogs.facts() == self._empty:
                return self._session
        self._disconnect()
        self._make_database()
        return self.only_session()

    def add_roles(self, names: Iterable[str]) -> None:
        """Those that an image names, and the live server no longer has. Nobody can act as one."""
        for name in set(names) - self._roles:
            with suppress(psycopg.errors.ReservedName):
                self.admin.execute(f"CREATE ROLE {quote(name)}")
                self._roles.add(name)

    def close(self) -> None:
        self._disconnect()
        self.daemon.close()

    def _disconnect(self) -> None:
        self.admin.close()
        self._session.close()

    def _start(self) -> None:
        daemon, folder = self.daemon, self.programs.folder
        make_files(daemon, self.programs)
        daemon.write("data/pg_hba.conf", f"local all {_ADMIN} scram-sha-256\nlocal all all trust\n")
        sockets = f"unix_socket_directories = {literal(str(daemon.folder))}\n"
        daemon.write("data/postgresql.conf", _SETTINGS + log.SETTINGS + sockets)

        def is_ready() -> bool:
            with suppress(OSError):
                return "ready" in (daemon.folder / "data/postmaster.pid").read_text().split()
            return False

        daemon.start([str(folder / "postgres"), "-D", "data"], stop=signal.SIGQUIT, is_ready=is_ready)
        with closing(self._connect(FIRST_ROLE, "template1")) as db:
            db.execute(f"CREATE ROLE {_ADMIN} SUPERUSER LOGIN PASSWORD '{self._password}'")
            db.execute(f"ALTER ROLE {FIRST_ROLE} NOLOGIN")
            # A migration may grant something to a role, perhaps only if that exists.
            others = set(self._original.roles) - {self._user, _ADMIN, FIRST_ROLE}
            db.execute("".join(f"CREATE ROLE {quote(name)};" for name in others))

    def _make_database(self) -> None:
        name, original = quote(self._database), self._original
        with closing(self._connect(_ADMIN, "template1")) as db:
            db.execute("REVOKE ALL ON DATABASE template1 FROM PUBLIC")
            for old in {name, "postgres"}:
                db.execute(f"DROP DATABASE IF EXISTS {old} WITH (FORCE)")
            db.execute(f"DROP ROLE IF EXISTS {quote(self._user)}")
            db.execute(f"CREATE ROLE {quote(self._user)} LOGIN" + " BYPASSRLS" * original.sees_all_rows)
            create = f"CREATE DATABASE {name} TEMPLATE template0 ENCODING {literal(original.encoding)}"
            create += " STRATEGY file_copy" * (self.programs.major >= 15)
            for locale in (original.locale, {"LOCALE": "C.UTF-8"}, {}):
                with suppress(psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError):
                    db.execute(create + "".join(f" {key} {literal(value)}" for key, value in locale.items()))
                    break
                self.differences["another collation, since this machine lacks that of the live database"] = None
            for key, value in original.settings.items():
                with suppress(psycopg.DataError), db.transaction():
                    db.execute("SELECT pg_catalog.set_config(%s, %s, true)", [key, value])
                    db.execute(f"ALTER DATABASE {name} SET {quote(key)} FROM CURRENT")
        self.admin = self._connect(_ADMIN)
        self.admin.execute("SET standard_conforming_strings = on")
        for schema in self._schemas - {"pg_catalog"}:
            self.admin.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(schema)} AUTHORIZATION pg_database_owner")
        self._install_extensions()
        # A query fails as soon as it names a composite type, whatever columns it asks for.
        # `pg_dump` leaves out what belongs to an extension.
        for table in (".".join(map(quote, table)) for table in original.outside):
            self.admin.execute(f"CREATE TYPE {table} AS (); ALTER EXTENSION plpgsql ADD TYPE {table}")
        self.admin.execute(log.LOG_REFRESHES)
        self.catalogs = Catalogs(self.admin)
        self._grant()
        self._empty = self.catalogs.facts()
        self._session = self._connect()

    def _install_extensions(self) -> None:
        for name, schema in self._original.extensions.items():
            try:
                self.admin.execute(f"CREATE EXTENSION IF NOT EXISTS {quote(name)} SCHEMA {quote(schema)} CASCADE")
            except psycopg.Error as error:
                self._lacking[name] = error.diag.message_primary or str(error)
        for (function,) in self.admin.execute(_FUNCTIONS_THAT_MAY_REACH_OUT, [_HARMLESS.split()]).fetchall():
            self.admin.execute(f"REVOKE ALL ON ROUTINE {function} FROM PUBLIC")

    def _grant(self) -> None:
        schemas, user = ", ".join(map(quote, self._schemas - {"pg_catalog"})), quote(self._user)
        self.admin.execute(f"GRANT ALL ON DATABASE {quote(self._database)} TO {user}")
        self.admin.execute(f"GRANT ALL ON SCHEMA {schemas} TO {user}")

    def lack(self, top: str) -> MachineError | None:
        """An extension that cannot be had is an error only once something needs it."""
        if not self._lacking:
            return None
        causes = "; ".join(f"{name} ({why})" for name, why in self._lacking.items())
        return MachineError(
            f"The private copy of {top} needs an extension that Postgres {self.programs.major} in "
            f"{self.programs.folder} cannot install: {causes}.",
            "Install it on this machine too (`vector` is pgvector), or put a Postgres that has it first on PATH.",
        )
