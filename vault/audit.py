"""Storage of the audit log. It has a file of its own, so that no request waits on a key rotation."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from vault.chain import BREAK, FLOOR, HEAD, START, Chain, Link, Verdict
from vault.database import LOG_PRAGMAS, Database
from vault.schema import audit, audit_anchors

# Milliseconds since 1970, the event, the record that this one follows up, and a JSON object.
Entry = tuple[int, str, int | None, str]


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class AuditStore:
    """One thread appends and prunes. Any thread may read."""

    def __init__(self, path: Path, key: bytes, *, new: bool = False) -> None:
        self._chain = Chain(key)
        self.database = Database(path, LOG_PRAGMAS)
        self.database.migrate()
        self._insert = self.database.sql(insert(audit))
        move_anchor = update(audit_anchors).values(
            {column: bindparam(column) for column in ("seq", "mac", "tag")}
        )
        self._move_anchor = self.database.sql(move_anchor.where(audit_anchors.c.name == bindparam("anchor")))
        with self.database.transaction(write=True) as connection:
            if new:
                self._write_anchors(connection, {FLOOR: START, HEAD: START})
            anchors = self._read_anchors(connection)
            newest = (
                connection.execute(select(audit.c.seq).order_by(audit.c.seq.desc()).limit(1)).scalar() or 0
            )
            self._floor, self._head = anchors.get(FLOOR, START), anchors.get(HEAD, START)
            if len(anchors) < 2 or newest > self._head.seq:
                self._record_break(connection, max(newest, self._head.seq, self._floor.seq))

    def __len__(self) -> int:
        return self._head.seq - self._floor.seq

    def append(self, entries: Sequence[Entry]) -> int:
        """Commit the entries together, and return the number of the first."""
        rows = self._link(entries)
        head = Link(rows[-1][0], rows[-1][-1])
        with self.database.driver_transaction() as cursor:
            cursor.executemany(self._insert, rows)
            cursor.execute(self._move_anchor, (*head, self._chain.tag(HEAD, head), HEAD))
        self._head = head
        return int(rows[0][0])

    def prune(self, count: int) -> None:
        """Drop the oldest `count` records and raise the floor to match."""
        last_dropped = select(audit.c.seq, audit.c.mac).where(audit.c.seq >= self._floor.seq + count)
        with self.database.transaction(write=True) as connection:
            row = connection.execute(last_dropped.order_by(audit.c.seq).limit(1)).first()
            floor = Link(*row) if row else self._head
            connection.execute(delete(audit).where(audit.c.seq <= floor.seq))
            self._write_anchors(connection, {FLOOR: floor, HEAD: self._head})
        self._floor = floor

    def verify(self) -> Verdict:
        with self.database.transaction() as connection:
            anchors = self._read_anchors(connection)
            rows = connection.execute(select(audit).order_by(audit.c.seq)).yield_per(1000)
            return self._chain.verify(anchors, rows)

    def _link(self, entries: Sequence[Entry]) -> list[tuple[Any, ...]]:
        seq, mac = self._head
        rows = []
        for at, event, about, body in entries:
            seq += 1
            mac = self._chain.mac(mac, seq, at, event, about, body)
            rows.append((seq, at, event, about, body, mac))
        return rows

    def _record_break(self, connection: Connection, newest: int) -> None:
        self._head = Link(newest, self._head.mac)
        body = orjson.dumps({"reason": "the log's anchors were missing or did not match"}).decode()
        [row] = self._link([(now_ms(), BREAK, None, body)])
        connection.execute(insert(audit).values(row))
        self._head = Link(row[0], row[-1])
        self._write_anchors(connection, {FLOOR: self._floor, HEAD: self._head})

    def _read_anchors(self, connection: Connection) -> dict[str, Link]:
        return self._chain.anchors(connection.execute(select(audit_anchors)))

    def _write_anchors(self, connection: Connection, anchors: dict[str, Link]) -> None:
        connection.execute(delete(audit_anchors))
        rows = [(name, *link, self._chain.tag(name, link)) for name, link in anchors.items()]
        connection.execute(insert(audit_anchors).values(rows))
