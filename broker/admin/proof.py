"""Admin proof: a passphrase or key file buys a token, which lives in the caller's memory alone."""

import secrets
import time
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Header, Request
from pydantic import Base64Bytes, BaseModel

from broker.core import Broker
from broker.errors import Refusal
from vault.errors import Locked, WrongKey
from vault.slots import SlotKey

_IDLE_SECONDS = 15 * 60

router = APIRouter()


async def _broker(request: Request) -> Broker:
    broker: Broker = request.app.state.broker
    return broker


TheBroker = Annotated[Broker, Depends(_broker)]


class OfferedKey(BaseModel):
    kind: Literal["passphrase", "key-file", "keyring"]
    material: Base64Bytes
    location: dict[str, str] = {}

    def as_slot_key(self) -> SlotKey:
        return SlotKey(self.kind, self.material, self.location)


class Proof(OfferedKey):
    kind: Literal["passphrase", "key-file"]
    unlock: bool = False


@router.post("/sessions")
async def log_in(broker: TheBroker, proof: Proof) -> dict[str, str]:
    if broker.is_locked and broker.was_locked_on_purpose and not proof.unlock:
        raise Locked
    try:
        await broker.unlock(proof.as_slot_key())
    except WrongKey as error:
        if not broker.is_locked:
            broker.services().audit.note(
                "admin", {"action": "prove", "decision": "deny", "reason": str(error)}
            )
        raise
    now = time.monotonic()
    broker.admin_sessions = {token: end for token, end in broker.admin_sessions.items() if end > now}
    token = secrets.token_urlsafe(32)
    broker.admin_sessions[token] = now + _IDLE_SECONDS
    return {"token": token}


async def require_session(broker: TheBroker, authorization: Annotated[str, Header()] = "") -> None:
    token = authorization.removeprefix("Bearer ")
    if broker.admin_sessions.get(token, 0) <= time.monotonic():
        raise Refusal("this needs the admin's passphrase or key file")
    broker.admin_sessions[token] = time.monotonic() + _IDLE_SECONDS
