"""What only an admin does to threads: widening one, or deleting its home."""

import asyncio
from typing import Any

from fastapi import APIRouter

from broker.admin.proof import TheBroker
from broker.credentials.kinds import first_binding
from broker.credentials.token import TokenLoan
from broker.errors import BrokerError
from broker.secret_requests import SecretRequest
from broker.services import Services
from broker.threads import files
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
    services = broker.services()
    threads = services.threads
    threads.record(name)
    if threads.find(name):
        raise BrokerError(f"{name} is running; stop it first with `fb thread stop {name}`")
    async with services.audit.change("thread rm", thread=name):
        await asyncio.to_thread(files.remove, Kit(broker.home, name).top)
        await threads.desks.clear(name)
        await threads.remember(name, None)


@reading.get("/requests")
async def requests(broker: TheBroker) -> list[dict[str, Any]]:
    services = broker.services()
    return [
        request.describe()
        | {"exists": request.name in services.catalog.names(), "goes_to": _hosts_for(services, request)}
        for request in services.secret_requests.pending()
    ]


def _hosts_for(services: Services, request: SecretRequest) -> tuple[str, ...]:
    """A well-known name keeps its provider's hosts: the agent may have named its own to get the value."""
    return first_binding(TokenLoan.kind, request.name, services.config.providers).hosts or request.hosts


@proven.post("/requests/answer")
async def answer_request(broker: TheBroker, request_id: str, grant: bool) -> None:
    """To grant it, the secret is stored first."""
    services = broker.services()
    request = services.secret_requests.get(request_id)
    if grant:
        services.catalog.get(request.name)
    action = "request granted" if grant else "request refused"
    async with services.audit.change(action, secrets=[request.name], thread=request.thread):
        if grant and request.thread:
            await services.threads.lend(request.thread, request.name)
    services.secret_requests.answer(request, grant)
