"""All that a device can ask. None of it returns a value, answers an approval or changes a rule."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import orjson
from pydantic import BaseModel

from broker.credentials.kinds import kind_named
from broker.errors import BrokerError, Refusal
from broker.permissions.callers import caller_elsewhere
from broker.policy.redaction import redact_action
from broker.services import Services
from broker.team import devices, vetting
from broker.team.board import Ask, Board, Changes
from broker.team.devices import Device, Devices
from broker.team.protocol import POLL_SECONDS, Borrowing, Loans, Login, State, Welcome
from broker.team.replica import Replica

_POST_GAP_SECONDS = 0.05  # Each change to the board wakes every device.
_OF_THE_BROKERS_MACHINE = {"pins": (), "consents": ()}

_Listing = tuple[str, list[dict[str, Any]]]
# For each state of the vault, and each choice of secrets: many devices share one.
_listings: WeakKeyDictionary[asyncio.Event, dict[tuple[str, ...], _Listing]] = WeakKeyDictionary()
_boards: WeakKeyDictionary[asyncio.Event, dict[str, Board]] = WeakKeyDictionary()
_NO_BOARD = Board()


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
    """One call at a time, so that each is measured against all that came before it."""
    if device.name in (asking := replica.visitors.asking):
        raise BrokerError("this device is posting already; try again")
    asking.add(device.name)
    posting = asyncio.create_task(_post(services, replica, device, body))
    posting.add_done_callback(lambda _: asking.remove(device.name))
    await asyncio.shield(posting)  # Hanging up does not end the device's turn.
    return Changes()


async def _post(services: Services, replica: Replica, device: Device, body: bytes) -> None:
    if news := vetting.admissible(replica.board, Changes.model_validate_json(body), device, time.time()):
        for ask in [ask for ask in news.asks if ask.id not in replica.board.asks]:
            await _take_in(services, replica, device, ask)
        await replica.post(news)
        await asyncio.sleep(_POST_GAP_SECONDS)


async def _take_in(services: Services, replica: Replica, device: Device, ask: Ask) -> None:
    rules = [rule for tier in ask.tiers for rule in tier.rules]
    caller = caller_elsewhere(ask.who, ask.cwd, ask.scope)
    try:
        replica.visitors.ration.spend(f"scopes of {device.name}", rules, time.time())
        ask.tiers = await asyncio.to_thread(
            vetting.offered, ask, services.gate.policy(caller), caller.context
        )
    except Refusal:
        ask.tiers = []  # It can still be allowed once.
    # Not a "prompt": the report could not judge it again without the device's files.
    request = redact_action(ask.decision.action, services.catalog.recognisable_values()).to_json()
    record = {**ask.who, "request": request, "decision": "ask", "approval": ask.id}
    ask.prompt = await services.audit.write("device prompt", record)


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
        listed = [
            one.describe() | _OF_THE_BROKERS_MACHINE
            for one in found
            if kind_named(one.kind).is_brokered(one.binding)
        ]
        listings[device.secrets] = _stamp(orjson.dumps(listed)), listed
    if replica.changed not in _boards:
        _boards[replica.changed] = replica.board.by_device()
    board = _boards[replica.changed].get(device.scope_prefix, _NO_BOARD)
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


class Operation(NamedTuple):
    answer: Callable[[Services, Replica, Device, bytes], Awaitable[BaseModel]]
    max_bytes: int


OPERATIONS = {
    b"/v1/identify": Operation(identify, 1 << 10),
    b"/v1/loans": Operation(loans, 256 << 10),
    b"/v1/asks": Operation(asks, vetting.MAX_BYTES),
    b"/v1/state": Operation(state, 1 << 10),
}
