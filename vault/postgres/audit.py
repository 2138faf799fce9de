"""One broker's share of the audit log: appending to its lane, and pruning and verifying all of them."""

import time
from collections.abc import Sequence

import orjson
from sqlalchemy import Connection, delete, select

from vault.audit import BREAK_BODY, excess, now_ms
from vault.chain import BREAK, FLOOR, HEAD, Entry, Verdict
from vault.errors import StorageFailed, Unreachable
from vault.lanes import MAX_LANES, Lanes, Position, next_seq
from vault.postgres import log
from vault.postgres.connection import Session
from vault.postgres.database import LANES, try_lock
from vault.postgres.log import PostgresLog
from vault.schema import audit, audit_anchors

# One statement, so one round trip. Nothing is added unless the head is where this broker left it, and the
# numbers are recent. The rows travel as JSON, which costs far less to encode than parameters.
_APPEND = f"""
WITH moved AS (
    UPDATE audit_anchors SET seq = %(seq)s, mac = %(mac)s, tag = %(tag)s
    WHERE name = %(name)s AND tag = %(before)s AND {log.CLOCK_MS.format("now()")} <= %(latest)s RETURNING 1
), added AS (
    INSERT INTO audit
    SELECT (r->>0)::bigint, (r->>1)::bigint, r->>2, (r->>3)::bigint, r->>4, decode(r->>5, 'hex')
    FROM moved, jsonb_array_elements(%(rows)s::jsonb) r
)
SELECT count(*) FROM moved
"""


class LaneStore:
    """One thread appends. Any other may read, or prune."""

    step = MAX_LANES  # from one record of a commit to the next

    def __init__(self, database: PostgresLog, key: bytes) -> None:
        self.database = database
        self._key = key
        self._session: Session | None = None
        self._lane = 0
        self._lanes = Lanes(key, b"")
        self._head = Position()  # the last record that the server acknowledged
        self._attempt = Position()  # the last that it was sent
        self._clock_offset = 0
        self._records = 0
        self._claim()

    def __len__(self) -> int:
        """As of the last pruning."""
        return self._records

    def append(self, entries: Sequence[Entry]) -> int:
        """Commit the entries together, and return the number of the first."""
        if self._session:
            try:
                return self._send(entries)
            except Unreachable:
                # The server may merely have restarted, and the commit may have been made.
                sent = self._attempt
                if self._claim():
                    return sent.seq - (len(entries) - 1) * self.step
        else:
            self._claim()
        return self._send(entries)

    def close(self) -> None:
        self._release()
        self.database.close()

    def verify(self) -> Verdict:
        written = (self._lanes.log_id, self._lane, self._head)
        with self.database.transaction() as connection:
            lanes = Lanes.read(self._key, log.anchor_rows(connection))
            if lanes is None:
                return Verdict(0, "an anchor of the log was altered or removed")
            if _was_set_back(lanes, *written):
                return Verdict(0, f"it was set back to before record {written[2].seq}")
            in_order = select(audit).order_by(audit.c.seq).execution_options(yield_per=2000)
            with connection.execute(in_order) as rows:
                return lanes.verify(rows)

    def prune_to(self, limit: int, at_most: int) -> bool:
        """Drop some of the oldest records if there are more than `limit`. Returns whether any went."""
        with self.database.transaction(write=True) as connection:
            lanes = Lanes.read(self._key, log.anchor_rows(connection))
            self._records = len(lanes or ())
            if lanes is None or len(lanes) <= limit:
                return False
            # Only what verifies goes. Else rows that were planted could push real ones out.
            oldest = select(audit).order_by(audit.c.seq).limit(min(excess(len(lanes), limit), at_most))
            rows = connection.execute(oldest).all()
            if not (rows and all(map(lanes.raise_floor, rows))):
                raise self.database.damaged("its oldest audit records do not verify")
            connection.execute(delete(audit).where(audit.c.seq.in_([row.seq for row in rows])))
            log.write_anchors(connection, lanes.floor_rows())
        self._records = len(lanes)
        return True

    def _send(self, entries: Sequence[Entry]) -> int:
        assert self._session
        now = _monotonic_ms() + self._clock_offset
        first = next_seq(self._lane, self._head, now)
        rows, mac, chain = [], self._head.mac, self._lanes.chain
        for seq, entry in zip(range(first, 1 << 53, self.step), entries, strict=False):
            mac = chain.mac(mac, seq, *entry)
            rows.append((seq, *entry, mac.hex()))
        self._attempt = head = Position(rows[-1][0], mac, self._head.records + len(rows))
        anchor = zip(
            ("name", "seq", "mac", "tag"), self._lanes.anchor_row(HEAD, self._lane, head), strict=True
        )
        parameters = dict(anchor) | {
            "before": self._lanes.anchor_row(HEAD, self._lane, self._head)[-1],
            "latest": now + log.LATE_MS,
            "rows": orjson.dumps(rows).decode(),
        }
        try:
            with self.database.explained():
                if self._session.execute(_APPEND, parameters, prepare=True).fetchone() != (1,):
                    raise Unreachable(f"{self.database.name} took too long, or its audit log was changed")
        except BaseException:
            self._release()
            raise
        self._head = head
        return first

    def _claim(self) -> bool:
        """Take a lane and find its head. Returns whether the last records that were sent are in the log."""
        try:
            with self.database.explained():
                self._session = session = self.database.connect(log.APPENDER)
                lane = next((one for one in range(MAX_LANES) if try_lock(session, LANES, one)), None)
            if lane is None:
                raise StorageFailed(
                    f"{MAX_LANES} brokers already use {self.database.name}, which is the limit"
                )
            with self.database.transaction(write=True) as connection:
                # Waits for a commit of the lost connection, should it still be under way.
                old_head = select(audit_anchors).where(audit_anchors.c.name == f"{HEAD} {self._lane}")
                connection.execute(old_head.with_for_update())
                sent = select(audit.c.mac).where(audit.c.seq == self._attempt.seq)
                has_landed = connection.scalar(sent) == self._attempt.mac
                lanes, head = self._take_up(connection, lane)
                self._clock_offset = log.clock_ms(connection) - _monotonic_ms()
        except BaseException:
            self._release()
            raise
        self._lanes, self._lane, self._head, self._records = lanes, lane, head, len(lanes)
        return bool(has_landed)

    def _take_up(self, connection: Connection, lane: int) -> tuple[Lanes, Position]:
        """Anchor the lane. Whatever is amiss is written into it, so that carrying on cannot hide it."""
        found = Lanes.read(self._key, log.anchor_rows(connection))
        lanes = found or log.new_lanes(connection, self._key)
        is_whole = found and not _was_set_back(found, self._lanes.log_id, self._lane, self._head)
        is_whole = is_whole and (lane >= lanes.count or lanes.is_anchored(lane))
        anchors = {}
        for one in {lane, *range(lanes.count, lane)}:
            for end, positions in ((FLOOR, lanes.floors), (HEAD, lanes.heads)):
                anchors[end, one] = positions.setdefault(one, Position())
        lanes.count, head = max(lanes.count, lane + 1), lanes.heads[lane]
        if not is_whole:
            record = (next_seq(lane, head, log.clock_ms(connection)), now_ms(), BREAK, None, BREAK_BODY)
            head = Position(record[0], lanes.chain.mac(head.mac, *record), head.records + 1)
            connection.execute(audit.insert().values((*record, head.mac)))
            anchors[HEAD, lane] = head
        rows = [lanes.anchor_row(*name, position) for name, position in anchors.items()]
        log.write_anchors(connection, [lanes.count_row(), *rows])
        return lanes, head

    def _release(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()


def _was_set_back(lanes: Lanes, log_id: bytes, lane: int, written: Position) -> bool:
    """A later log is no setback: only a holder of the key can start one."""
    if lanes.log_id != log_id:
        return lanes.log_id < log_id
    return lanes.heads.get(lane, Position()).records < written.records


def _monotonic_ms() -> int:
    return time.monotonic_ns() // 1_000_000
