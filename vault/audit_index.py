"""A cache beside the audit log, so that neither a search nor a chart reads the whole log.

It is made from the log alone, a block of records at a time, and made anew if it is damaged or belongs to
another log. It only says which blocks to read: every record that is shown comes from the log itself.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, func, select

from vault import audit_query
from vault.audit import now_ms
from vault.audit_query import Page
from vault.audit_usage import HOUR_MS, Usage
from vault.database import LOG_PRAGMAS, Database, files_of
from vault.errors import Damaged
from vault.schema import audit
from vault.sql import SqlDatabase

BLOCK = 256  # records. A block's rowid is the seq of its first.
MIN_SEARCH = 3  # The index holds every run of three characters.
_BLOCKS_AT_ONCE = 64
_FLOOD_PER_SECOND, _REST_PER_WORK = 4000, 20
_MAX_TAIL = 8 * BLOCK  # Records past the index that a chart counts by itself.
_PUNCTUATION = re.compile(r'[",\\\x00-\x1f]')  # What JSON adds or escapes; pieces lie between.
_TABLES = (
    "TABLE IF NOT EXISTS progress (seq INTEGER NOT NULL, mac BLOB NOT NULL)",
    "VIRTUAL TABLE IF NOT EXISTS blocks USING fts5(pieces, events, last UNINDEXED, tokenize=trigram)",
    "TABLE IF NOT EXISTS hourly (hour, kind, name, uses, PRIMARY KEY (hour, kind, name)) WITHOUT ROWID",
    "TABLE IF NOT EXISTS latest (name PRIMARY KEY, at) WITHOUT ROWID",
)


def path_beside(log: Path) -> Path:
    return log.with_name("audit-index.db")


def update(log: SqlDatabase) -> None:
    """Index every complete block. This is the slow part, and one process at a time does it."""
    try:
        _update(log)
    except Damaged:
        for file in files_of(path_beside(log.path)):
            file.unlink()
        _update(log)


def _update(log: SqlDatabase) -> None:
    with _opened(log) as index:
        with index.transaction(write=True) as connection:
            for table in _TABLES:
                connection.exec_driver_sql(f"CREATE {table}")
            _forget_what_is_gone(log, connection)
        while True:
            started = time.monotonic()
            with index.transaction(write=True) as connection:
                if not _add_blocks(log, connection):
                    return
            if _is_flooded(log):
                time.sleep((time.monotonic() - started) * _REST_PER_WORK)


def _is_flooded(log: SqlDatabase) -> bool:
    """Even at the lowest priority, indexing slows a proxy that works flat out."""
    earlier = select(audit.c.at).order_by(audit.c.seq.desc()).offset(_FLOOD_PER_SECOND).limit(1)
    with log.transaction() as connection:
        at = connection.scalar(earlier)
    return isinstance(at, int) and 0 <= now_ms() - at < 1000


def _forget_what_is_gone(log: SqlDatabase, index: Connection) -> None:
    if not _covered(log, index):
        for table in ("progress", "blocks", "hourly", "latest"):
            index.exec_driver_sql(f"DELETE FROM {table}")
    with log.transaction() as connection:
        oldest = connection.execute(select(audit.c.seq, audit.c.at).order_by(audit.c.seq).limit(1)).first()
    if oldest and isinstance(oldest.at, int):
        index.exec_driver_sql("DELETE FROM blocks WHERE rowid < ?1 AND last < ?1", (oldest.seq,))
        index.exec_driver_sql("DELETE FROM hourly WHERE hour < ?", (oldest.at // HOUR_MS,))


def _add_blocks(log: SqlDatabase, index: Connection) -> bool:
    new = (audit.c.seq > _covered(log, index)) & (audit.c.seq <= log.settled())
    query = select(audit).where(new).order_by(audit.c.seq)
    with log.transaction() as connection:
        rows = connection.execute(query.limit(BLOCK * _BLOCKS_AT_ONCE)).all()
    rows = rows[: len(rows) // BLOCK * BLOCK]
    if not rows:
        return False
    records = [row for row in rows if row.about is None]
    usage = Usage((row.at, row.event, row.body) for row in records)
    writes: dict[str, list[tuple[Any, ...]]] = {
        "INSERT INTO blocks (rowid, pieces, events, last) VALUES (?, ?, ?, ?)": [
            _block(rows[start : start + BLOCK]) for start in range(0, len(rows), BLOCK)
        ],
        "INSERT INTO hourly VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET uses = uses + excluded.uses": [
            (*key, uses) for key, uses in usage.hourly.items()
        ],
        "REPLACE INTO latest VALUES (?, ?)": list(usage.latest.items()),
        "REPLACE INTO progress (rowid, seq, mac) VALUES (1, ?, ?)": [(rows[-1].seq, rows[-1].mac)],
    }
    for statement, values in writes.items():
        if values:
            index.exec_driver_sql(statement, values)
    return True


def _block(rows: Sequence[Any]) -> tuple[int, str, str, int]:
    pieces: set[str] = set()
    events = set()
    for _seq, _at, event, about, body, _mac in rows:
        if about is None:
            pieces.update(_PUNCTUATION.split(str(body)))
            events.add(f"<{event}>")
    return rows[0].seq, "\n".join(pieces), "".join(events), rows[-1].seq


def _covered(log: SqlDatabase, index: Connection) -> int:
    """The last record that is indexed. 0 if the log no longer has it: it was reset, restored or pruned."""
    seq, mac = index.exec_driver_sql("SELECT seq, mac FROM progress").first() or (0, b"")
    with log.transaction() as connection:
        return int(seq) if connection.scalar(select(audit.c.mac).where(audit.c.seq == seq)) == mac else 0


@contextmanager
def _opened(log: SqlDatabase) -> Iterator[Database]:
    index = Database(path_beside(log.path), LOG_PRAGMAS, "delete it")
    try:
        yield index
    finally:
        index.close()


def _ask(log: SqlDatabase, query: str, *values: object) -> tuple[int, Sequence[Any]]:
    """How far the index reaches, and its answer. One that is missing or damaged reaches nowhere."""
    try:
        with _opened(log) as index, index.transaction() as connection:
            covered = _covered(log, connection)
            return covered, connection.exec_driver_sql(query, values).all() if covered else ()
    except Damaged:
        return 0, ()


def backlog(log: SqlDatabase) -> int:
    """How many records wait to be indexed."""
    covered = _ask(log, "SELECT last FROM blocks LIMIT 0")[0]
    with log.transaction() as connection:
        if log.is_shared:  # Its numbers have gaps.
            return connection.scalar(select(func.count()).where(audit.c.seq > covered)) or 0
        oldest, newest = (connection.scalar(select(end(audit.c.seq))) or 0 for end in (func.min, func.max))
    return int(newest - max(covered, oldest - 1))


def search(log: SqlDatabase, page: Page) -> list[dict[str, Any]]:
    """The same records as `audit_query.read` gives, for a page that reads back from `before` or the end."""
    pieces = [piece for piece in _PUNCTUATION.split(page.containing or "") if len(piece) >= MIN_SEARCH]
    terms = [f'pieces: "{piece}"' for piece in pieces]
    if page.events:
        terms.append(f"events: ({' OR '.join(_phrase(f'<{event}>') for event in page.events)})")
    if not terms:
        return audit_query.read(log, page)
    found: list[dict[str, Any]] = []
    for within in _ranges_to_read(log, " AND ".join(terms), (page.before or 1 << 62) - 1):
        rest = replace(page, limit=page.limit - len(found), before=None, within=within)
        found = audit_query.read(log, rest) + found
        if len(found) == page.limit:
            break
    return found


def _ranges_to_read(log: SqlDatabase, match: str, last: int) -> Iterator[tuple[int, int]]:
    """From `last` backwards: the records that are not indexed, and the blocks that match."""
    query = "SELECT rowid, last FROM blocks WHERE blocks MATCH ? AND rowid <= ? ORDER BY rowid DESC LIMIT ?"
    while last > 0:
        covered, blocks = _ask(log, query, match, last, _BLOCKS_AT_ONCE)
        if covered < last:
            yield covered + 1, last
        for start, end in blocks:
            yield start, min(end, last)
        last = blocks[-1][0] - 1 if len(blocks) == _BLOCKS_AT_ONCE else 0


def _phrase(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def uses(log: SqlDatabase, first_hour: int, hours: int, steps: int) -> dict[str, dict[str, list[int]]]:
    """For each secret and each host, its uses in `steps` spans of `hours` hours."""
    query = "SELECT (hour - ?) / ?, kind, name, sum(uses) FROM hourly WHERE hour >= ? GROUP BY 1, 2, 3"
    covered, rows = _ask(log, query, first_hour, hours, first_hour)
    tail: Sequence[Any] = [
        ((hour - first_hour) // hours, *key, n) for (hour, *key), n in _tail(log, covered).hourly.items()
    ]
    series: dict[str, dict[str, list[int]]] = {"secret": {}, "host": {}}
    for step, kind, name, count in (*rows, *tail):
        if 0 <= step < steps:
            series[kind].setdefault(name, [0] * steps)[step] += count
    return series


def last_uses(log: SqlDatabase) -> dict[str, int]:
    """When each secret was last used, in milliseconds since 1970."""
    covered, rows = _ask(log, "SELECT name, at FROM latest")
    return dict(rows) | _tail(log, covered).latest


def _tail(log: SqlDatabase, covered: int) -> Usage:
    query = select(audit.c.at, audit.c.event, audit.c.body).where(audit.c.seq > covered)
    with log.transaction() as connection:
        rows = connection.execute(query.order_by(audit.c.seq.desc()).limit(_MAX_TAIL)).all()
    return Usage(reversed(rows))


def is_complete(waiting: int) -> bool:
    """Whether `uses` and `last_uses` count every record, with this backlog."""
    return waiting <= _MAX_TAIL
