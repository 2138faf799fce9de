"""The report on past prompts. It changes nothing: a proposal's `text` is adopted like a project's file."""

import asyncio
import sys
from asyncio.subprocess import PIPE
from typing import TYPE_CHECKING, Annotated

import orjson
from fastapi import APIRouter, Query, Response

from broker.admin.proof import TheBroker
from broker.core import Broker
from broker.errors import BrokerError

if TYPE_CHECKING:
    from broker.admin.report_worker import Job

reading = APIRouter(prefix="/report")

_one_at_a_time = asyncio.Lock()  # Anyone at the socket may ask, and each report takes a core.


@reading.get("")
async def whole(broker: TheBroker) -> Response:
    return Response(await _work_out(broker), media_type="application/json")


@reading.get("/family")
async def one_family(broker: TheBroker, name: str, limit: Annotated[int, Query(ge=0)] = 0) -> Response:
    found = await _work_out(broker, name, limit)
    if found == b"null":
        raise BrokerError(f"there is no family {name!r}; `fb report` lists them")
    return Response(found, media_type="application/json")


@reading.get("/iam")
async def iam_policy(broker: TheBroker, name: str, profile: str | None = None) -> Response:
    if (kind := broker.services().catalog.get(name).kind) != "aws":
        raise BrokerError(f"{name} is of kind {kind}, and --iam takes an aws secret")
    return Response(await _work_out(broker, iam=(name, profile)), media_type="application/json")


async def _work_out(
    broker: Broker, family: str | None = None, limit: int = 0, iam: tuple[str, str | None] | None = None
) -> bytes:
    """The worker's JSON, unparsed: a long report then costs the event loop nothing."""
    async with _one_at_a_time:
        services = broker.services()
        await services.audit.flushed()
        context = services.bare_caller({}, "/").context
        job: Job = {
            "audit": broker.home.audit,
            "rules": services.gate.rulebook.text,
            "home": context.home,
            "protected": context.protected,
            "family": family,
            "limit": limit,
            "iam": iam,
        }
        worker = await asyncio.create_subprocess_exec(
            sys.executable, "-I", "-m", "broker.admin.report_worker", stdin=PIPE, stdout=PIPE
        )
        try:
            printed, _ = await worker.communicate(orjson.dumps(job))
        finally:
            if worker.returncode is None:
                worker.kill()
    if worker.returncode:
        raise BrokerError(f"the report failed: {printed[:500].decode(errors='replace') or 'it was stopped'}")
    return printed
