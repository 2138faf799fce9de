"""Storage of the audit log. It has a file of its own, so that no request waits on a key rotation."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from vault.audit_journal import Journal
from vault.chain import BREAK, FLOOR, HEAD, START, Chain, Entry, Link, Verdict
from vault.database import LOG_PRAGMAS, Database
from vault.schema import audit, audit_anchors

RESET_HINT = "`fb audit reset` sets it aside and starts a new log"
BREAK_BODY = '{"reason":"the log\'s anchors were missing or did not match"}'
_MAX_SEQ = 1 << 62


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def excess(records: int, limit: int) -> int:
    """How many to prune. A little extra goes each time, so that not every commit has to."""
    return records - limit + limit // 100


class AuditStore:
    """One thread appends and prunes. Any thread may read."""

    step = 1  # from one record of a commit to the next

    def __init__(self, path: Path, key: bytes, *, new: bool = False) -> None:
        self._chain = Chain(key)
        self.database = Database(path, LOG_PRAGMAS, RESET_HINT)
        self.database.migrate()
        self._file = path.stat()
        self._insert = self.database.sql(insert(audit))
        move_anchor = update(audit_anchors).values(
            {column: bindparam(column) for column in ("seq", "mac", "tag")}
        )
        self._move_anchor = self.database.sql(move_anchor.where(audit_anchors.c.name == bindparam("anchor")))
        with self.database.transaction(write=True) as connection:
            if new:
                self._write_anchors(connection, {FLOOR: START, HEAD: START})
            anchors = self._read_anchors(connection)
            newest = connection.scalar(select(func.max(audit.c.seq))) or 0
            if not isinstance(newest, int) or newest > _MAX_SEQ:
                raise self.database.damaged("a record's number is impossible")
            self._floor, self._head = anchors.get(FLOOR, START), anchors.get(HEAD, START)
            if len(anchors) < 2 or newest > self._head.seq:
                self._record_break(connection, max(newest, self._head.seq, self._floor.seq))
        try:
            self._journal = Journal(path.with_name(f"{path.name}-pending"), self._chain, self._head)
        except OSError as error:
            raise self.database.damaged(f"its -pending file cannot be read: {error.strerror}") from None
        self._is_stuck = False

    def __len__(self) -> int:
        return self._head.seq - self._floor.seq

    def append_soon(self, entries: Sequence[Entry]) -> int:
        """As `append`, but readers find them only after the next one."""
        if self._is_stuck:
            self.append([])  # Nothing piles up in front of a database that cannot take it.
        first = self._next_seq()
        self._journal.add(entries)
        return first

    def append(self, entries: Sequence[Entry]) -> int:
        """Commit the entries together, after those in the journal. Returns the number of the first."""
        first = self._next_seq()
        rows, head = self._link([*self._journal.entries, *entries])
        if not rows:
            return first
        self._is_stuck = bool(self._journal.entries)
        self.database.write_directly(
            (self._insert, rows), (self._move_anchor, [(*head, self._chain.tag(HEAD, head), HEAD)])
        )
        self._head, self._is_stuck = head, False
        self._journal.restart(head)
        return first

    def prune_to(self, limit: int, at_most: int) -> None:
        self.prune(min(excess(len(self), limit), at_most))

    def prune(self, count: int) -> None:
        """Drop the oldest `count` records and raise the floor to match."""
        # The new floor's number comes from memory. Taken from the rows, it would jump over removed ones.
        seq = min(self._floor.seq + count, self._head.seq)
        with self.database.transaction(write=True) as connection:
            mac = connection.scalar(select(audit.c.mac).where(audit.c.seq == seq))
            floor = Link(seq, mac if isinstance(mac, bytes) else self._floor.mac)
            connection.execute(delete(audit).where(audit.c.seq <= floor.seq))
            self._write_anchors(connection, {FLOOR: floor, HEAD: self._head})
        self._floor = floor

    def close(self) -> None:
        self._journal.close()
        self.database.close()

    def verify(self) -> Verdict:
        # Two things that only a running broker knows: which file it writes to, and how far it has got.
        path, written = self.database.path, self._head.seq
        if not (path.exists() and os.path.samestat(path.stat(), self._file)):
            return Verdict(0, "its file was deleted or replaced")
        with self.database.transaction() as connection:
            anchors = self._read_anchors(connection)
            if HEAD in anchors and anchors[HEAD].seq < written:
                return Verdict(0, f"it was set back from record {written} to record {anchors[HEAD].seq}")
            with connection.execute(select(audit).order_by(audit.c.seq)) as rows:
                return self._chain.verify(anchors, rows.yield_per(1000))

    def _next_seq(self) -> int:
        return self._head.seq + len(self._journal.entries) + 1

    def _link(self, entries: Sequence[Entry]) -> tuple[list[tuple[Any, ...]], Link]:
        """Their rows, and the chain's new head."""
        seq, mac = self._head
        rows = []
        for at, event, about, body in entries:
            seq += 1
            mac = self._chain.mac(mac, seq, at, event, about, body)
            # The driver searches for an adapter for each `bytes`, and takes a bytearray as it is.
            rows.append((seq, at, event, about, body, bytearray(mac)))
        return rows, Link(seq, mac)

    def _record_break(self, connection: Connection, newest: int) -> None:
        self._head = Link(newest, self._head.mac)
        [row], self._head = self._link([(now_ms(), BREAK, None, BREAK_BODY)])
        connection.execute(insert(audit).values(row))
        self._write_anchors(connection, {FLOOR: self._floor, HEAD: self._head})

    def _read_anchors(self, connection: Connection) -> dict[str, Link]:
        return self._chain.anchors(connection.execute(select(audit_anchors)))

    def _write_anchors(self, connection: Connection, anchors: dict[str, Link]) -> None:
        connection.execute(delete(audit_anchors))
        rows = [(name, *link, self._chain.tag(name, link)) for name, link in anchors.items()]
        connection.execute(insert(audit_anchors).values(rows))
