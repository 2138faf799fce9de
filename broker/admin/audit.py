"""Reading and verifying the audit log."""

import asyncio
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query

from broker.admin.proof import TheBroker
from vault import audit_query

reading = APIRouter(prefix="/audit")
proven = APIRouter(prefix="/audit")

MAX_PAGE = 5000


@reading.get("")
async def page(
    broker: TheBroker,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)],
    after: int | None = None,
    before: int | None = None,
    containing: str | None = None,
) -> list[dict[str, Any]]:
    audit = broker.services().audit
    audit.flush()
    wanted = audit_query.Page(limit, after, before, containing=containing)
    return await asyncio.to_thread(audit_query.read, audit.store.database, wanted)


@reading.get("/verify")
async def verify(broker: TheBroker) -> dict[str, Any]:
    audit = broker.services().audit
    audit.flush()
    return asdict(await asyncio.to_thread(audit.store.verify))
