"""The machines and OS users that this broker serves."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.admin.proof import TheBroker
from broker.core import Broker
from broker.errors import BrokerError
from broker.permissions.rulebook import checked
from broker.team import board, devices
from broker.team.devices import Device, Devices
from broker.team.protocol import enrolment_code

reading = APIRouter(prefix="/devices")
proven = APIRouter(prefix="/devices")

_DAY = 24 * 3600
_DEFAULT_DAYS = 90


class Terms(BaseModel):
    name: str
    secrets: list[str] | None = Field(None, max_length=1000)
    rules: str | None = Field(None, max_length=1 << 16)
    days: float | None = Field(None, gt=0, le=3650)

    def given(self) -> dict[str, Any]:
        if self.rules and not all(rule.restricts for rule in checked(self.rules).rules.rules):
            raise BrokerError("a device's rules only narrow the team's, so they hold deny and ask, not allow")
        fields = {
            "secrets": None if self.secrets is None else tuple(filter(None, self.secrets)),
            "rules": self.rules,
            "expires": self.days and time.time() + self.days * _DAY,
        }
        return {name: item for name, item in fields.items() if item is not None}


class NewDevice(Terms):
    user: str
    uid: int | None = Field(None, ge=0, lt=1 << 32)


@reading.get("")
async def listed(broker: TheBroker) -> list[dict[str, Any]]:
    broker.services()
    known = Devices(await asyncio.to_thread(broker.documents.read, devices.DOCUMENT, b""))
    return [known.by_name[name].describe(time.time()) for name in sorted(known.by_name)]


@proven.post("/add")
async def add(broker: TheBroker, new: NewDevice) -> dict[str, Any]:
    """The one time that its code is shown."""
    now, proof = time.time(), devices.new_proof()
    terms: dict[str, Any] = {"secrets": (), "rules": "", "expires": now + _DEFAULT_DAYS * _DAY} | new.given()
    invited: dict[str, Any] = {"code_hash": devices.digest(proof), "code_expires": now + devices.CODE_SECONDS}
    device = Device(new.name, new.user, uid=new.uid, **terms | (invited if new.uid is None else {}))
    await _change(broker, "device add", new, lambda known: known.add(device))
    code = enrolment_code(broker.services().authority.certificate_pem, proof)
    return device.describe(now) | {"code": code if new.uid is None else None}


@proven.post("/set")
async def change(broker: TheBroker, terms: Terms) -> None:
    given = terms.given()
    await _change(broker, "device set", terms, lambda known: known.change(terms.name, **given))


@proven.post("/remove")
async def remove(broker: TheBroker, terms: Terms) -> None:
    await _change(broker, "device rm", terms, lambda known: known.remove(terms.name))
    # Else its questions would stay in the queue, and the next device of that name would inherit its grants.
    ending = partial(board.edited, lambda old: old.ending(devices.scope_prefix(terms.name)), time.time())
    await asyncio.to_thread(broker.documents.update, board.DOCUMENT, ending, b"")
    await broker.catch_up()


async def _change(broker: Broker, action: str, terms: Terms, edit: Callable[[Devices], None]) -> None:
    facts = terms.model_dump(include={"secrets", "days", "uid", "rules"}, exclude_none=True)
    async with broker.services().audit.change(action, device=terms.name[:64], **facts):
        await asyncio.to_thread(broker.documents.update, devices.DOCUMENT, partial(devices.edited, edit), b"")
        await broker.catch_up()
