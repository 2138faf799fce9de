"""Logging in and out. A code travels where a token does, so that no stranger's body is ever parsed."""

import time
from typing import Annotated

from fastapi import APIRouter, Body, Request

from broker.admin.console.guard import bearer
from broker.admin.proof import TheBroker, act_as
from broker.core import Broker
from broker.errors import Refusal

router = APIRouter(prefix="/login")


async def act_as_admin(request: Request, broker: TheBroker) -> None:
    await _act_for(request, broker, bearer(request.headers))


async def _act_for(request: Request, broker: Broker, token: str) -> None:
    prover = request.app.state.logins.prover_of(token)
    if prover is None:
        raise Refusal("this needs a login; run `fb console`")
    await act_as(broker, prover)


@router.post("")
async def log_in(request: Request, broker: TheBroker) -> dict[str, str]:
    token = request.app.state.logins.redeem(bearer(request.headers), time.monotonic())
    if token is None:
        raise Refusal("that code is wrong, used or too old; `fb console` prints a new one")
    await _act_for(request, broker, token)
    await broker.services().audit.write("admin", {"action": "console login", "decision": "allow"})
    return {"token": token}


@router.post("/touch")
async def touch(request: Request) -> None:
    request.app.state.logins.touch(bearer(request.headers), time.monotonic())


@router.post("/hand-over")
async def hand_over(request: Request, code: Annotated[str, Body(min_length=32, max_length=64)]) -> None:
    request.app.state.logins.hand_over(bearer(request.headers), code, time.monotonic())


@router.post("/end")
async def log_out(request: Request) -> None:
    request.app.state.logins.end(bearer(request.headers))
