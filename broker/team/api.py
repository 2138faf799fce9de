"""All that a device can ask. None of it returns a value, answers an approval or changes a rule."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import orjson
from pydantic import BaseModel

from broker.credentials.kinds import kind_named
from broker.policy.redaction import redact_action
from broker.services import Services
from broker.team import devices
from broker.team.board import Changes
from broker.team.devices import Device, Devices
from broker.team.protocol import POLL_SECONDS, Borrowing, Loans, Login, State, Welcome
from broker.team.replica import Replica

_Listing = tuple[str, list[dict[str, Any]]]
# For each state of the vault, and each choice of secrets: many devices share one.
_listings: WeakKeyDictionary[asyncio.Event, dict[tuple[str, ...], _Listing]] = WeakKeyDictionary()


async def enrol(services: Services, replica: Replica, body: bytes) -> Welcome:
    code, credential = Login.model_validate_json(body).code, devices.new_proof()
    invited = replica.devices.invited_by(code, time.time())  # First, so that a wrong code writes nothing.
    await services.audit.write("login", {**invited.who, "decision": "allow"})

    def redeem(known: Devices) -> None:
        device = known.invited_by(code, time.time())
        known.change(device.name, code_hash="", credential_hash=devices.digest(credential))

    await replica.edit_devices(redeem)
    return _welcome(invited, credential)


async def identify(_services: Services, _replica: Replica, device: Device, _body: bytes) -> Welcome:
    return _welcome(device, "")


async def loans(_services: Services, replica: Replica, device: Device, body: bytes) -> Loans:
    return Loans(loans=await replica.visitors.lend(device, Borrowing.model_validate_json(body)))


async def asks(services: Services, replica: Replica, device: Device, body: bytes) -> Changes:
    board = replica.board
    news = board.admissible(Changes.model_validate_json(body), device.scope_prefix, device.who, time.time())
    for ask in (ask for ask in news.asks if ask.id not in board.asks and not ask.used):
        # Not a "prompt": the report could not judge it again without the device's files.
        request = redact_action(ask.decision.action, services.catalog.recognisable_values()).to_json()
        record = {**ask.who, "request": request, "decision": "ask", "approval": ask.id}
        ask.prompt = await services.audit.write("device prompt", record)
    if news:
        await replica.post(news)
    return Changes()


async def state(services: Services, replica: Replica, device: Device, body: bytes) -> State:
    """Waits until something differs from what the device has."""
    seen = State.model_validate_json(body).stamps
    with suppress(TimeoutError):
        async with asyncio.timeout(POLL_SECONDS):
            while True:
                parts = _parts(services, replica, device)
                if news := {name: part for name, (stamp, part) in parts.items() if stamp != seen.get(name)}:
                    return State(stamps={name: stamp for name, (stamp, _) in parts.items()}, **news)
                await replica.changed.wait()
    return State(stamps=seen)


def _parts(services: Services, replica: Replica, device: Device) -> dict[str, tuple[str, Any]]:
    listings, rulebook = _listings.setdefault(replica.changed, {}), services.gate.rulebook
    if device.secrets not in listings:
        found = filter(None, map(services.catalog.find, filter(device.may_use, services.catalog.names())))
        listed = [one.describe() for one in found if kind_named(one.kind).is_brokered(one.binding)]
        listings[device.secrets] = _stamp(orjson.dumps(listed)), listed
    board = replica.board.part_of(device.scope_prefix)
    return {
        "rules": (f"{rulebook.version} {len(rulebook.text)}", rulebook.text),
        "device_rules": (_stamp(device.rules.encode()), device.rules),
        "secrets": listings[device.secrets],
        "board": (_stamp(board.model_dump_json().encode()), board),
    }


def _stamp(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _welcome(device: Device, credential: str) -> Welcome:
    return Welcome(device=device.name, user=device.user, expires=device.expires, credential=credential)


OPERATIONS: dict[bytes, Callable[[Services, Replica, Device, bytes], Awaitable[BaseModel]]] = {
    b"/v1/identify": identify,
    b"/v1/loans": loans,
    b"/v1/asks": asks,
    b"/v1/state": state,
}
