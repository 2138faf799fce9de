"""A real PostgreSQL as an application's database: roles with passwords, over TLS."""

import itertools
import os
import subprocess
from urllib.parse import quote

from tests.support.daemons import write_certificate
from tests.support.fb import MARKER
from tests.support.postgres import Postgres

# A role's name says how it logs in.
_RULES = """
host all postgres 127.0.0.1/32 trust
hostnossl all +plain_scram 127.0.0.1/32 scram-sha-256
hostssl all +tls_scram 127.0.0.1/32 scram-sha-256
hostssl all +tls_md5 127.0.0.1/32 md5
host all +any_cleartext 127.0.0.1/32 password
"""


class Database(Postgres):
    def __init__(self, *settings):
        super().__init__("fsync=off", *settings)
        self._roles = itertools.count()

    def __enter__(self):
        super().__enter__()
        write_certificate(data := self.folder / "data", "db.test")
        (data / "private.key").chmod(0o600)
        for name in ("private.key", "public.crt"):
            os.chown(data / name, data.stat().st_uid, -1)
        self.sql("; ".join(f"CREATE ROLE {line.split()[2][1:]}" for line in _RULES.strip().splitlines()[1:]))
        self.sql("CREATE DATABASE shop")
        self.sql("GRANT ALL ON SCHEMA public TO PUBLIC", url=self.admin_url)
        (data / "pg_hba.conf").write_text(_RULES)
        self._settings += ["ssl=on", "ssl_cert_file=public.crt", "ssl_key_file=private.key"]
        self.restart()
        return self

    @property
    def admin_url(self):
        return f"postgresql://postgres@127.0.0.1:{self.port}/shop"

    def program(self, name):
        return str(self._programs / name)

    def new_login(self, group="tls_scram", password=MARKER, host="localhost", query="?sslmode=verify-full"):
        """The URL of a new role."""
        role, hashing = f"app{next(self._roles)}", "md5" if "md5" in group else "scram-sha-256"
        self.sql(
            f"SET password_encryption = '{hashing}'; "
            f"CREATE ROLE {role} LOGIN PASSWORD '{password}' IN ROLE {group}"
        )
        return f"postgresql://{role}:{quote(password, safe='')}@{host}:{self.port}/shop{query}"

    def accepts(self, url):
        command = [self.program("psql"), "-Xwc", "", url.partition("?")[0]]
        return subprocess.run(command, capture_output=True, env={}).returncode == 0
