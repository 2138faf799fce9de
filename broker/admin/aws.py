"""AWS profiles and key rotation."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

import orjson
from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from broker.admin.proof import TheBroker
from broker.core import Broker
from broker.credentials.aws import importing, profiles
from broker.credentials.aws.rotation import Rotation
from broker.errors import BrokerError
from broker.log import explain

reading = APIRouter(prefix="/aws")
proven = APIRouter(prefix="/aws")

_one_at_a_time = asyncio.Lock()  # Each reads a secret's profiles, and later stores them changed.
_rotations: set[asyncio.Task[None]] = set()


class Import(BaseModel):
    name: str
    profiles: dict[str, dict[str, Any]]
    hosts: list[str] = []


class Rotate(BaseModel):
    name: str
    profile: str | None = None
    discard: str | None = None


@proven.post("/import")
async def import_profiles(broker: TheBroker, given: Import) -> dict[str, Any]:
    async with _one_at_a_time:
        secret = await importing.import_profiles(broker, given.name, given.profiles, given.hosts)
    found = profiles.read(secret.value)
    return secret.describe() | {"profiles": list(found), "default": profiles.default_name(found)}


@proven.post("/rotate")
async def rotate(broker: TheBroker, given: Rotate) -> StreamingResponse:
    """Streams JSON lines: each a `step`, then `done` or an `error`."""
    if _rotations:
        raise BrokerError("a rotation is still under way; `fb audit tail` shows its calls")
    news: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    # Its own task, so that it is finished even if the caller leaves.
    rotation = asyncio.create_task(_rotate(broker, given, news.put_nowait))
    _rotations.add(rotation)
    rotation.add_done_callback(_rotations.discard)

    async def lines() -> AsyncIterator[bytes]:
        while "step" in (line := await news.get()):
            yield orjson.dumps(line) + b"\n"
        yield orjson.dumps(line) + b"\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


async def _rotate(broker: Broker, given: Rotate, report: Callable[[dict[str, Any]], None]) -> None:
    try:
        async with _one_at_a_time, broker.services().audit.change("secret rotate", secrets=[given.name]):
            rotation = Rotation(broker, given.name, lambda step: report({"step": step}))
            await rotation.run(given.profile, given.discard)
        report({"done": True})
    except Exception as error:
        report({"error": str(explain(error))})
