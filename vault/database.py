"""A database in one file. Everything particular to SQLite is here."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, PoolProxiedConnection, create_engine, event
from sqlalchemy.exc import DBAPIError

from vault.errors import StorageFailed, VaultError
from vault.sql import RESTORE_HINT, SqlDatabase

# A rollback journal and zeroed pages leave nothing behind that a replaced key could open.
# Without a spill, a key rotation shuts readers out only while it commits.
KEYS_PRAGMAS = ("journal_mode=DELETE", "synchronous=EXTRA", "secure_delete=ON", "cache_spill=OFF")
# The log holds no secrets, and is written on every request.
LOG_PRAGMAS = ("journal_mode=WAL", "synchronous=NORMAL", "secure_delete=OFF")

# fb's own statements break no constraint, so a row that does was not written by fb.
_DAMAGE_CODES = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
)


class Database(SqlDatabase):
    def __init__(self, path: Path | None, pragmas: tuple[str, ...], remedy: str = RESTORE_HINT) -> None:
        """Without a path, it is in memory."""
        super().__init__(str(path or "the vault"), path or Path(f"/memory-{os.urandom(8).hex()}"), remedy)
        self._direct: PoolProxiedConnection | None = None
        if path and not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        url = URL.create("sqlite", database=str(path))
        if path is None:
            # Unlike `:memory:`, this is one database for all of the pool's connections.
            url = URL.create("sqlite", database=f"file:{self.path}", query={"vfs": "memdb", "uri": "true"})
            pragmas = ("temp_store=MEMORY",)
        self._engine = create_engine(url, hide_parameters=True)

        @event.listens_for(self._engine, "connect")
        def configure(connection: sqlite3.Connection, _record: Any) -> None:
            connection.isolation_level = None  # The driver's own BEGIN would skip reads and DDL.
            for pragma in pragmas:
                connection.execute(f"PRAGMA {pragma}")

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
        except DBAPIError as error:
            raise self._explain(error.orig) from None
        except UnicodeDecodeError:  # The driver's own message quoted a damaged schema.
            raise self.damaged("its schema is unreadable") from None

    def write_directly(self, *statements: tuple[str, Sequence[Sequence[Any]]]) -> None:
        """One transaction on a connection that stays open: statements, each with its rows."""
        try:
            self._direct = connection = self._direct or self._engine.raw_connection()
            cursor = connection.cursor()
            try:
                cursor.execute("BEGIN IMMEDIATE")
                for statement, rows in statements:
                    cursor.executemany(statement, rows)
                cursor.execute("COMMIT")
            except BaseException:
                self._release_direct()
                raise
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _release_direct(self) -> None:
        connection, self._direct = self._direct, None
        if connection:
            connection.close()  # Back to the pool, which rolls back what was not committed.

    def sql(self, statement: Any) -> str:
        """A statement as the driver's own text, for `write_directly`."""
        return str(statement.compile(self._engine))

    def checkpoint(self) -> None:
        """Bring the write-ahead log into the main file. Closing does so too, but hides a failure."""
        try:
            with closing(sqlite3.connect(self.path)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def close(self) -> None:
        self._release_direct()
        self._engine.dispose()

    def _explain(self, error: BaseException | None) -> VaultError:
        if not isinstance(error, sqlite3.Error) or not hasattr(error, "sqlite_errorcode"):
            return self.damaged("a row is unreadable")  # The driver's message would quote the row.
        code = error.sqlite_errorcode & 0xFF
        if code == sqlite3.SQLITE_FULL:
            return StorageFailed(f"the disk that holds {self.path} is full; nothing was changed")
        if code in _DAMAGE_CODES:
            return self.damaged(str(error).partition("\n")[0])
        if error.sqlite_errorcode == sqlite3.SQLITE_IOERR_SHMSIZE:
            return StorageFailed(f"the disk that holds {self.path} is full or failing; nothing was changed")
        return StorageFailed(f"cannot use {self.path} ({error}); nothing was changed")


def files_of(path: Path) -> list[Path]:
    """A database's file and the side files that belong with it, as far as they exist."""
    candidates = (Path(f"{path}{suffix}") for suffix in ("", "-journal", "-wal", "-shm", "-pending"))
    return [file for file in candidates if file.exists()]
