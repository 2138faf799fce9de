"""Reading the audit log, with each record's follow-ups (its outcome, its scrubs) folded into it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from sqlalchemy import func, or_, select

from vault.schema import audit
from vault.sql import SqlDatabase


@dataclass(frozen=True)
class Page:
    limit: int
    after: int | None = None  # Read forward from here. Without it, the newest records.
    before: int | None = None
    events: Sequence[str] = ()
    containing: str | None = None
    within: tuple[int, int] | None = None  # Only these record numbers, ends included.
    settled: bool = False  # Stop short of the records that another broker's could still come before.


def read(database: SqlDatabase, page: Page) -> list[dict[str, Any]]:
    """One page of records, oldest first."""
    query = select(audit).where(audit.c.about.is_(None)).limit(page.limit)
    if page.after is None:
        query = query.order_by(audit.c.seq.desc())
    else:
        query = query.where(audit.c.seq > page.after).order_by(audit.c.seq)
    if page.before is not None:
        query = query.where(audit.c.seq < page.before)
    if page.within:
        query = query.where(audit.c.seq.between(*page.within))
    if page.settled:
        query = query.where(audit.c.seq <= database.settled())
    if page.events:
        query = query.where(audit.c.event.in_(page.events))
    if page.containing:
        # As JSON stores it, and as typed. LIKE would stop reading at a NUL.
        spellings = {orjson.dumps(page.containing)[1:-1].decode(), page.containing.replace("\0", "\\u0000")}
        # SQLite's LIKE ignores case by itself, and faster.
        contains = audit.c.body.icontains if database.is_shared else audit.c.body.contains
        query = query.where(or_(*(contains(text, autoescape=True) for text in spellings)))
    with database.transaction() as connection:
        found = {
            seq: {"seq": seq, "at": at if isinstance(at, int) else 0, "event": str(event), **fields_of(body)}
            for seq, at, event, _about, body, _mac in connection.execute(query)
        }
        follow_ups = select(audit.c.about, audit.c.body).where(audit.c.about.in_(found))
        for about, body in connection.execute(follow_ups.order_by(audit.c.about, audit.c.seq)):
            found.get(about, {}).update(fields_of(body))
    return [found[seq] for seq in sorted(found)]


def newest(database: SqlDatabase) -> int:
    with database.transaction() as connection:
        return connection.scalar(select(func.max(audit.c.seq))) or 0


def export(database: SqlDatabase, after: int, last: int, limit: int) -> tuple[bytes, int]:
    """Some records as they were written, follow-ups apart, and the number of the last of them."""
    query = select(audit).where(audit.c.seq > after, audit.c.seq <= last).order_by(audit.c.seq)
    with database.transaction() as connection:
        rows = connection.execute(query.limit(limit)).all()
    return b"".join(export_line(*row[:-1]) for row in rows), rows[-1].seq if rows else last


def export_line(seq: int, at: int, event: str, about: int | None, body: str) -> bytes:
    record = {"seq": seq, "at": at, "event": event, **({"about": about} if about else {}), **fields_of(body)}
    return orjson.dumps(record, default=str, option=orjson.OPT_APPEND_NEWLINE)


def fields_of(body: str) -> dict[str, Any]:
    try:
        return dict(orjson.loads(body))
    except (ValueError, TypeError):
        return {"damaged": True}
