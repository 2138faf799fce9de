"""A real PostgreSQL on loopback, which a test may stop, crash, freeze and start again."""

import glob
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support.fb import eventually
from tests.support.programs import need

PASSWORD = "pg-Marker-7f3Qx"  # of the role `guarded`. The role `fb` needs none.
sqlite_only = pytest.mark.parametrize("backend", ["sqlite"])
_RULES = "host all guarded 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"


class Postgres:
    def __init__(self, *settings):
        """Each setting is NAME=VALUE."""
        debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
        self._programs = Path(debian[-1] if debian else need("initdb")).resolve().parent
        self._settings = ["unix_socket_directories=", "listen_addresses=127.0.0.1", *settings]
        self._numbers = itertools.count()
        self._server = None
        # Not under pytest's folder, which only its owner may enter: PostgreSQL refuses to run as root.
        self.folder = Path(tempfile.mkdtemp(prefix="fb-postgres-"))
        self._as_owner = {"cwd": self.folder}
        if os.getuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def __enter__(self):
        options = ["--pgdata=data", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [self._programs / "initdb", *options], check=True, capture_output=True, **self._as_owner
        )
        (self.folder / "data/pg_hba.conf").write_text(_RULES)
        self.start()
        self.sql(f"CREATE ROLE fb LOGIN; CREATE ROLE guarded LOGIN PASSWORD '{PASSWORD}' IN ROLE fb")
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def new_database(self):
        """The URL of an empty database, owned by a role with no special rights."""
        name = f"vault{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER fb")
        return f"postgresql://fb@127.0.0.1:{self.port}/{name}"

    def drop_database(self, url):
        self.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def sql(self, statement, parameters=None, url=None):
        url = url or f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def start(self):
        if self._server:
            return
        command = [self._programs / "postgres", "-D", "data", "-p", str(self.port)]
        with (self.folder / "log").open("ab") as log:
            self._server = subprocess.Popen(
                [*command, *(f"--{one}" for one in self._settings)], stdout=log, stderr=log, **self._as_owner
            )
        eventually(self._answers, 30)

    def stop(self, crash=False):
        if self._server:
            self._server.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._server.wait()
            self._server = None

    def restart(self, crash=False):
        self.stop(crash)
        self.start()

    @contextmanager
    def frozen(self):
        """Connections stay open, and nothing answers."""
        server = psutil.Process(self._server.pid)
        server.suspend()
        processes = [server, *server.children()]
        try:
            for process in processes:
                process.suspend()
            yield
        finally:
            for process in processes:
                process.resume()

    def _answers(self):
        assert self._server.poll() is None, (self.folder / "log").read_text()
        try:
            return self.sql("SELECT 1")
        except psycopg.OperationalError:
            return False


@pytest.fixture(scope="session")
def postgres():
    """Import this and `database_url` into a conftest.py."""
    with Postgres("fsync=off") as server:  # A crash of the server alone loses nothing without it.
        yield server


@pytest.fixture
def database_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.start()
    postgres.drop_database(url)
