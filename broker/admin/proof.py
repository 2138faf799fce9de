"""Admin proof: a passphrase or key file buys a token, which lives in the caller's memory alone."""

import asyncio
import secrets
import time
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Depends, FastAPI, Header, Request
from pydantic import Base64Bytes, BaseModel

from broker.audit import acting_admin
from broker.core import Broker
from broker.errors import Refusal
from broker.team.throttle import WINDOW_SECONDS, Throttle
from vault.errors import Damaged, Locked, WrongKey
from vault.slots import PASSPHRASE, Slot, SlotKey

_IDLE_SECONDS = 15 * 60
_NEEDS_PROOF = "this needs the admin's passphrase or key file"
_THROTTLED = f"too many proofs have failed; try again in {WINDOW_SECONDS} s, or with a right key file"

router = APIRouter()


class Prover(NamedTuple):
    slot: str
    admin: str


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
async def log_in(request: Request, broker: TheBroker, proof: Proof) -> dict[str, str]:
    if broker.is_locked and broker.was_locked_on_purpose and not proof.unlock:
        raise Locked
    slot = await _attempts_of(request.app).prove(broker, proof.as_slot_key())
    now = time.monotonic()
    broker.admin_sessions = {token: end for token, end in broker.admin_sessions.items() if end > now}
    # The whole token must match, so what it says of its holder is authentic.
    token = f"{slot.id}:{slot.admin}:{secrets.token_urlsafe(32)}"
    broker.admin_sessions[token] = now + _IDLE_SECONDS
    return {"token": token}


async def require_session(broker: TheBroker, authorization: Annotated[str, Header()] = "") -> Prover:
    token = authorization.removeprefix("Bearer ")
    if broker.admin_sessions.get(token, 0) <= time.monotonic():
        raise Refusal(_NEEDS_PROOF)
    broker.admin_sessions[token] = time.monotonic() + _IDLE_SECONDS
    prover = Prover(*token.split(":")[:2])
    await act_as(broker, prover)
    return prover


TheProver = Annotated[Prover, Depends(require_session)]


async def act_as(broker: Broker, prover: Prover) -> None:
    # Another broker may have removed the slot, and cannot end this one's sessions.
    if broker.vault.is_shared and prover.slot not in (
        s.id for s in await asyncio.to_thread(broker.vault.slots)
    ):
        raise Refusal(_NEEDS_PROOF)
    acting_admin.set(prover.admin)


class _Attempts:
    """Proofs are tried one at a time, so that a burst of guesses cannot outrun the count of failures."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._throttle = Throttle()

    async def prove(self, broker: Broker, key: SlotKey) -> Slot:
        async with self._turn:
            is_blocked = self._throttle.is_blocked(key.kind, time.monotonic())
            # A key file cannot be guessed, so the right one always works: nobody can lock its holder out.
            if is_blocked and key.kind == PASSPHRASE:
                raise Refusal(_THROTTLED)
            try:
                if broker.is_locked:
                    await broker.unlock(key)
                return (await asyncio.to_thread(broker.vault.prove, key)).slot
            except (WrongKey, Damaged) as error:  # With one slot damaged, a wrong key looks like that.
                self._throttle.failed(key.kind)
                if is_blocked:
                    raise Refusal(_THROTTLED) from None
                if not broker.is_locked:
                    record = {"admin": None, "action": "prove", "decision": "deny", "reason": str(error)}
                    broker.services().audit.note("admin", record)
                raise


def _attempts_of(app: FastAPI) -> _Attempts:
    if not hasattr(app.state, "attempts"):
        app.state.attempts = _Attempts()
    attempts: _Attempts = app.state.attempts
    return attempts
