"""What only an admin does to threads: a reload may widen one, and removing one deletes its home."""

import asyncio
from typing import Any

from fastapi import APIRouter

from broker.admin.proof import TheBroker
from broker.errors import BrokerError
from broker.threads import files, records
from broker.threads.kit import Kit

reading = APIRouter(prefix="/threads")
proven = APIRouter(prefix="/threads")


@proven.post("/reload")
async def reload(broker: TheBroker, name: str) -> dict[str, Any]:
    services = broker.services()
    thread = services.threads.get(name)
    async with services.audit.change("thread reload", thread=name):
        services.threads.reload(thread)
    await services.gate.settle_decided()
    return thread.describe()


@proven.post("/remove")
async def remove(broker: TheBroker, name: str) -> None:
    async with broker.changing:
        services = broker.services()
        threads = services.threads
        if name not in threads.records:
            raise BrokerError(f"there is no thread {name}; `fb thread list` shows them")
        if threads.find(name):
            raise BrokerError(f"{name} is running; stop it first with `fb thread stop {name}`")
        async with services.audit.change("thread rm", thread=name):
            kept = {other: record for other, record in threads.records.items() if other != name}
            await asyncio.to_thread(files.remove, Kit(broker.home, name).top)
            await asyncio.to_thread(broker.documents.put, records.DOCUMENT, records.dump(kept))
            threads.records = kept
