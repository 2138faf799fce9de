"""What a database is to a vault, whether it is SQLite or PostgreSQL."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from sqlalchemy import Connection, Table, delete, insert, inspect, select, text

from vault.errors import Damaged, NewerFormat
from vault.schema import REVISION

RESTORE_HINT = "`fb restore` a backup"
_FIRST_REVISION = "0001"


class SqlDatabase(ABC):
    is_shared = False  # whether other brokers write to it too
    credential_files: tuple[str, ...] = ()  # with which it is reached

    def __init__(self, name: str, path: Path, remedy: str) -> None:
        self.name = name  # for messages
        self.path = path  # of its file, or of the file that says where it is
        self._remedy = remedy

    @abstractmethod
    def transaction(self, *, write: bool = False) -> AbstractContextManager[Connection]:
        """Writers take turns, and a reader sees one moment."""

    @abstractmethod
    def close(self) -> None: ...

    def settled(self) -> int:
        """The audit record number up to which no further record can appear below a visible one."""
        return 1 << 62

    def revision(self) -> str | None:
        with self.transaction() as connection:
            if not inspect(connection).has_table("alembic_version"):
                return None
            return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()

    def migrate(self, target: str = REVISION) -> None:
        """Bring the tables to `target` in one transaction."""
        found = self.revision()
        if found == target:
            return
        if found is not None:
            require_known(found, self.name, self._remedy)
        # Alembic takes longer to import than the rest of a start, and is rarely needed.
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option(
            "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
        )
        with self.transaction(write=True) as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, target)

    def damaged(self, how: str) -> Damaged:
        return Damaged(f"{self.name} is damaged ({how}); {self._remedy}")


def copy_rows(source: Connection, target: Connection, tables: Iterable[Table]) -> None:
    """Make these tables of `target` the same as those of `source`."""
    for table in tables:
        target.execute(delete(table))
        if rows := [row._asdict() for row in source.execute(select(table))]:
            target.execute(insert(table), rows)


def require_known(revision: object, what: str, remedy: str) -> None:
    if not (isinstance(revision, str) and re.fullmatch("[0-9]{4}", revision) and revision >= _FIRST_REVISION):
        raise Damaged(f"{what} is damaged (its format number is unreadable); {remedy}")
    if revision > REVISION:
        raise NewerFormat(f"{what} has format {revision}, newer than this fb's {REVISION}; upgrade fb")
