"""The audit log's tables as a whole: their anchors, starting anew, and how far their order is final."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select, text
from sqlalchemy.dialects.postgresql import insert

from vault.audit import RESET_HINT
from vault.lanes import AnchorRow, Lanes, seq_at
from vault.postgres.address import Address
from vault.postgres.database import LANES, Postgres
from vault.schema import audit, audit_anchors

APPENDER = "fb audit"  # the application_name of a lane's connection
LATE_MS = 1000  # The server refuses records whose numbers are older than this.
CLOCK_MS = "(extract(epoch FROM {}) * 1000)::bigint"

_OLDEST_APPEND = f"""
SELECT {CLOCK_MS.format("least(now(), min(xact_start))")} FROM pg_stat_activity
WHERE datname = current_database() AND application_name = '{APPENDER}'
"""
_HELD_LANES = f"""
SELECT count(*) FROM pg_locks JOIN pg_database ON pg_database.oid = database
WHERE datname = current_database() AND locktype = 'advisory' AND classid = {LANES}
"""


class PostgresLog(Postgres):
    """Its write transactions wait neither for the vault's, nor for appends."""

    _patience = 120  # A search may read the whole log before it answers.
    _writers = 1

    def __init__(self, address: Address, path: Path) -> None:
        super().__init__(address, path, RESET_HINT)

    def settled(self) -> int:
        with self.transaction() as connection:
            return seq_at(connection.scalar(text(_OLDEST_APPEND)) - LATE_MS) - 1


def anchor_rows(connection: Connection) -> Sequence[Sequence[Any]]:
    return connection.execute(select(audit_anchors)).all()


def write_anchors(connection: Connection, rows: Sequence[AnchorRow]) -> None:
    statement = insert(audit_anchors).values(rows)
    changes = {column: statement.excluded[column] for column in ("seq", "mac", "tag")}
    connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_=changes))


def clock_ms(connection: Connection) -> int:
    return int(connection.scalar(text(f"SELECT {CLOCK_MS.format('clock_timestamp()')}")))


def new_lanes(connection: Connection, key: bytes) -> Lanes:
    return Lanes(key, clock_ms(connection).to_bytes(8))


def running_brokers(connection: Connection) -> int:
    return int(connection.scalar(text(_HELD_LANES)))


def start_anew(connection: Connection, key: bytes) -> str | None:
    """Begin an empty log. Returns the table that now holds the earlier records, if there were any."""
    kept = None
    connection.exec_driver_sql("LOCK TABLE audit_anchors, audit")
    if connection.execute(select(audit.c.seq).limit(1)).first():
        kept = f"replaced_{time.time_ns() // 1_000_000}_audit"
        connection.exec_driver_sql(f"CREATE TABLE {kept} AS TABLE audit")
        connection.exec_driver_sql(f"CREATE TABLE {kept}_anchors AS TABLE audit_anchors")
    connection.exec_driver_sql("TRUNCATE audit_anchors, audit")
    write_anchors(connection, [new_lanes(connection, key).count_row()])
    return kept
