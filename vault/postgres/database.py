"""Transactions and locks on PostgreSQL."""

import re
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg.errors import ConnectionTimeout, UndefinedColumn, UndefinedTable
from sqlalchemy import Connection, create_engine, event, exc, func, select

from vault.errors import BadInput, StorageFailed, Unreachable, VaultError, WrongPassword
from vault.postgres.address import Address, describe
from vault.postgres.connection import PATIENCE_SECONDS, Session, Silent
from vault.sql import RESTORE_HINT, SqlDatabase

# The first of an advisory lock's two numbers.
WRITERS, TURNS, LANES = range(0x66620001, 0x66620004)

_RETRY_SECONDS = 0.01
_REST_SECONDS = 0.5  # After a timeout, callers that queued behind it fail at once.


class Postgres(SqlDatabase):
    """Connects only when it is used."""

    is_shared = True
    wait_seconds = 60  # for another broker's lock
    _patience: float = PATIENCE_SECONDS
    _writers = 0  # which lock its write transactions take

    def __init__(self, address: Address, path: Path, remedy: str = RESTORE_HINT) -> None:
        super().__init__(describe(address), path, remedy)
        self.address = address
        self.credential_files = tuple(address[name] for name in ("passfile", "sslkey") if name in address)
        self._timed_out = float("-inf")
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=self.connect,
            hide_parameters=True,
            use_native_hstore=False,
            pool_size=3,
            pool_timeout=PATIENCE_SECONDS,
            pool_pre_ping=True,  # So that the first call after a restart of the server succeeds.
        )

        @event.listens_for(self._engine, "handle_error")
        def remember(context: Any) -> None:
            self._note(context.original_exception)

    def connect(self, application: str = "fb") -> Session:
        """A connection of the caller's own. Use it inside `explained`."""
        if time.monotonic() - self._timed_out < _REST_SECONDS:
            raise psycopg.OperationalError("it does not answer")
        return Session.open(self.address, application)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        with self.explained(), self._engine.begin() as connection:
            if write:
                # Not one snapshot, which would date from before the wait for the last writer.
                connection.exec_driver_sql("BEGIN")
                self._wait_for_other_writers(connection)
            else:
                connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            session = connection.connection.driver_connection
            assert session
            session.patience = self._patience
            try:
                yield connection
            finally:
                session.patience = PATIENCE_SECONDS

    def _wait_for_other_writers(self, connection: Connection) -> None:
        # Asking again and again tells a busy server from a silent one.
        deadline = time.monotonic() + self.wait_seconds
        while not connection.scalar(select(func.pg_try_advisory_xact_lock(WRITERS, self._writers))):
            if time.monotonic() > deadline:
                raise self.busy()
            time.sleep(_RETRY_SECONDS)

    def try_turn(self, session: Session, name: str) -> bool:
        """Take the lock with this name if it is free. It is held until the session ends."""
        return try_lock(session, TURNS, zlib.crc32(name.encode()) >> 1)

    def busy(self) -> StorageFailed:
        return StorageFailed(f"another broker has kept {self.name} busy for {self.wait_seconds} s; try again")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except exc.DBAPIError as error:
            raise self._explain(error.orig) from None
        except psycopg.Error as error:
            raise self._explain(error) from None
        except exc.TimeoutError:
            raise Unreachable(f"cannot reach {self.name}: every connection to it is waiting") from None

    def _note(self, error: BaseException | None) -> None:
        if isinstance(error, Silent | ConnectionTimeout):
            self._timed_out = time.monotonic()

    def _explain(self, error: BaseException | None) -> VaultError:
        self._note(error)
        # Later lines can quote a row. The start of the first repeats the address.
        cause = re.sub(
            r"^connection (failed|is bad): (connection to .*? failed: )?", "", str(error).partition("\n")[0]
        )
        cause = re.sub(r"(FATAL|ERROR): +", "", cause)
        if isinstance(error, UndefinedTable | UndefinedColumn | psycopg.IntegrityError):
            return self.damaged(cause)
        if isinstance(error, psycopg.DataError):
            return BadInput(f"{self.name} cannot hold that text: it is too long, or has a NUL")
        if not isinstance(error, psycopg.OperationalError) or (error.sqlstate or "08")[:2] not in (
            "08",
            "57",
        ):
            return StorageFailed(f"cannot use {self.name}: {cause}")
        if error.pgconn and (error.pgconn.needs_password or "password authentication failed" in cause):
            return WrongPassword(f"{self.name} needs the right password; name a file with ?passfile=FILE")
        if "certificate" in cause or "SSL was required" in cause:
            cause += "; it needs TLS, and ?sslrootcert=FILE names a private CA"
        return Unreachable(f"cannot reach {self.name}: {cause}")


def try_lock(session: Session, kind: int, number: int) -> bool:
    return session.execute("SELECT pg_try_advisory_lock(%s, %s)", (kind, number)).fetchone() == (True,)
