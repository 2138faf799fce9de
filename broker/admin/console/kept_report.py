"""The last report, kept so that its page opens at once. Working one out takes as long as the history is."""

import asyncio
import time
from dataclasses import dataclass
from typing import Annotated
from weakref import WeakKeyDictionary

import orjson
from fastapi import APIRouter, Depends, Response

from broker.admin import report
from broker.admin.proof import TheBroker
from broker.core import Broker
from broker.policy.report.history import EVENTS
from broker.services import Services
from vault import audit_index
from vault.audit_query import Page

router = APIRouter(prefix="/report")

_RECENT = Page(50, events=EVENTS)  # More than the newest prompt, since an answer can come late.


@dataclass
class _Kept:
    report: bytes = b"null"
    at: float = 0
    basis: object = None
    replaying: asyncio.Task[None] | None = None


# In memory alone, because rules are adopted from it. It outlasts a login, and goes when the vault is locked.
_kept: WeakKeyDictionary[Services, _Kept] = WeakKeyDictionary()


async def _of_this_vault(broker: TheBroker) -> _Kept:
    return _kept.setdefault(broker.services(), _Kept())


Kept = Annotated[_Kept, Depends(_of_this_vault)]


@router.get("/kept")
async def read(broker: TheBroker, kept: Kept) -> Response:
    is_current = kept.basis == await _basis(broker)
    body = {"is_current": is_current, "at": kept.at, "report": orjson.Fragment(kept.report)}
    return Response(orjson.dumps(body), media_type="application/json")


@router.post("/replay")
async def replay(broker: TheBroker, kept: Kept) -> None:
    """Joins one that is under way, so that coming back to the page does not queue another."""
    if kept.replaying is None or kept.replaying.done():
        kept.replaying = asyncio.create_task(_work_out(broker, kept))
    await asyncio.shield(kept.replaying)


async def _work_out(broker: Broker, kept: _Kept) -> None:
    basis, at = await _basis(broker), time.time()
    kept.report = bytes((await report.whole(broker)).body)
    kept.basis, kept.at = basis, at


async def _basis(broker: Broker) -> object:
    services = broker.services()
    await services.audit.flushed()
    prompts = await asyncio.to_thread(audit_index.search, services.audit.store.database, _RECENT)
    return services.gate.rulebook.version, prompts
