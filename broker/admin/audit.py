"""Reading and verifying the audit log."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from broker.admin.proof import TheBroker
from vault import audit_query

reading = APIRouter(prefix="/audit")
proven = APIRouter(prefix="/audit")

MAX_PAGE = 5000
_SETTLE_SECONDS, _SETTLE_TRIES = 0.1, 50


@reading.get("")
async def page(
    broker: TheBroker,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)],
    after: int | None = None,
    before: int | None = None,
    containing: str | None = None,
    settled: bool = False,
) -> list[dict[str, Any]]:
    audit = broker.services().audit
    await audit.flushed()
    wanted = audit_query.Page(limit, after, before, containing=containing, settled=settled)
    return await asyncio.to_thread(audit_query.read, audit.store.database, wanted)


@reading.get("/export")
async def export(broker: TheBroker) -> StreamingResponse:
    """Every record up to now, a page at a time."""
    audit = broker.services().audit
    await audit.flushed()
    database = audit.store.database
    last = await asyncio.to_thread(audit_query.newest, database)
    for _ in range(_SETTLE_TRIES):
        if await asyncio.to_thread(database.settled) >= last:
            break
        await asyncio.sleep(_SETTLE_SECONDS)

    async def pages() -> AsyncIterator[bytes]:
        after = 0
        while after < last:
            lines, after = await asyncio.to_thread(audit_query.export, database, after, last, MAX_PAGE)
            yield lines

    return StreamingResponse(pages(), media_type="application/x-ndjson")


@reading.get("/verify")
async def verify(broker: TheBroker) -> dict[str, Any]:
    audit = broker.services().audit
    await audit.flushed()
    return asdict(await asyncio.to_thread(audit.store.verify))
