"""Searching and charting the audit log through its index."""

import asyncio
import math
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request

from broker.admin.proof import TheBroker
from broker.errors import BrokerError
from vault import audit_index
from vault.audit_query import Page
from vault.sql import SqlDatabase

router = APIRouter(prefix="/activity")

_TOP = 8
_REST_SECONDS = 10  # between runs, so that a busy proxy does not keep a core indexing


class Indexer:
    """Starts the worker when a page is looked at and the index is behind."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._run: asyncio.Task[None] | None = None
        self._ended = -math.inf
        self.problem = ""

    async def catch_up(self, log: SqlDatabase) -> int:
        """Returns at once, with the number of records that charts still leave out."""
        waiting = await asyncio.to_thread(audit_index.backlog, log)
        is_rested = (self._run is None or self._run.done()) and time.monotonic() > self._ended + _REST_SECONDS
        if waiting > 2 * audit_index.BLOCK and is_rested:
            self._run = asyncio.create_task(self._work())
        return 0 if audit_index.is_complete(waiting) else waiting

    async def stop(self) -> None:
        if self._run:
            self._run.cancel()
            await asyncio.wait([self._run])

    async def _work(self) -> None:
        command = (sys.executable, "-I", "-m", "broker.admin.console.index_worker", self._log)
        worker = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=PIPE)
        try:
            self.problem = (await worker.communicate())[0][:500].decode(errors="replace")
        finally:
            self._ended = time.monotonic()
            if worker.returncode is None:
                with suppress(ProcessLookupError):
                    worker.kill()


async def _log(broker: TheBroker) -> SqlDatabase:
    audit = broker.services().audit
    await audit.flushed()
    return audit.store.database


Log = Annotated[SqlDatabase, Depends(_log)]


@router.get("")
async def search(
    log: Log,
    limit: Annotated[int, Query(ge=1, le=500)],
    containing: Annotated[str, Query(max_length=200)] = "",
    event: Annotated[tuple[str, ...], Query(max_length=16)] = (),
    before: Annotated[int | None, Query(ge=1, le=1 << 62)] = None,
) -> list[dict[str, Any]]:
    if 0 < len(containing) < audit_index.MIN_SEARCH:
        raise BrokerError(f"a search needs at least {audit_index.MIN_SEARCH} characters")
    return await asyncio.to_thread(audit_index.search, log, Page(limit, None, before, event, containing))


@router.get("/use")
async def use(
    request: Request,
    broker: TheBroker,
    log: Log,
    first_hour: Annotated[int, Query(ge=0, le=1 << 32)],
    hours: Annotated[int, Query(ge=1, le=24 * 31)],
    steps: Annotated[int, Query(ge=1, le=100)],
) -> dict[str, Any]:
    indexer: Indexer = request.app.state.indexer
    waiting = await indexer.catch_up(log)
    series = await asyncio.to_thread(audit_index.uses, log, first_hour, hours, steps)
    state = {"records": len(broker.services().audit.store), "waiting": waiting, "problem": indexer.problem}
    return state | {kind: _busiest(by_name) for kind, by_name in series.items()}


@router.get("/last-use")
async def last_use(request: Request, log: Log) -> dict[str, Any]:
    waiting = await request.app.state.indexer.catch_up(log)
    return {"waiting": waiting, "secrets": await asyncio.to_thread(audit_index.last_uses, log)}


def _busiest(by_name: dict[str, list[int]]) -> dict[str, Any]:
    ranked = sorted(by_name.items(), key=lambda pair: (-sum(pair[1]), pair[0]))
    return {"top": ranked[:_TOP], "others": len(ranked[_TOP:])}
