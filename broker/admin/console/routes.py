"""What the command line gets through the agent door, from the same functions."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Request
from pydantic import BaseModel

from broker.admin.proof import TheBroker
from broker.credentials.kinds import KINDS
from broker.errors import BrokerError
from broker.policy.actions import CAPABILITIES, Action, Capability
from broker.threads.desk import COLUMNS, Desk

router = APIRouter()


async def _known_thread(broker: TheBroker, name: str) -> str:
    return broker.services().threads.record(name).name


Thread = Annotated[str, Depends(_known_thread)]
Field = Annotated[str, Body(embed=True)]


class Trial(BaseModel):
    capability: Capability
    text: str
    cwd: str


@router.get("/about")
async def about(request: Request, broker: TheBroker) -> dict[str, Any]:
    places = {"home": broker.services().user_home, "cwd": request.app.state.cwd}
    kinds = {name: sorted(loan.settings) for name, loan in KINDS.items()}
    return {**places, "kinds": kinds, "capabilities": CAPABILITIES, "columns": COLUMNS}


@router.post("/lock")
async def lock(broker: TheBroker) -> None:
    await broker.lock()


@router.get("/secrets")
async def list_secrets(broker: TheBroker) -> list[dict[str, Any]]:
    catalog = broker.services().catalog
    return [catalog.describe(name) for name in catalog.names()]


@router.post("/policy/check")
async def check(broker: TheBroker, trial: Trial) -> dict[str, Any]:
    services = broker.services()
    try:
        action = Action.from_text(trial.capability, trial.text)
    except ValueError:
        raise BrokerError(f"that cannot be read as an action of the kind {trial.capability}") from None
    return (await services.gate.judge(services.bare_caller({}, trial.cwd), action)).to_json()


@router.get("/threads")
async def list_threads(broker: TheBroker) -> dict[str, Any]:
    services = broker.services()
    described = [services.threads.describe(name) for name in sorted(services.threads.records)]
    return {"threads": described, "settings_version": services.gate.rulebook.version}


@router.post("/threads/stop")
async def stop(broker: TheBroker, name: str) -> None:
    services = broker.services()
    thread = services.threads.get(name)
    services.audit.note("thread", {"action": "thread stop", "thread": name})
    services.threads.stop(thread)


@router.get("/desk")
async def read_desk(broker: TheBroker, thread: Thread) -> Desk:
    return await broker.services().threads.desks.read(thread)


@router.post("/desk/add-note")
async def add_note(broker: TheBroker, thread: Thread, text: Field) -> None:
    await broker.services().threads.desks.change(thread, lambda d: d.add_note(text, "person", time.time()))


@router.post("/desk/edit-note")
async def edit_note(broker: TheBroker, thread: Thread, number: str, text: Field) -> None:
    desks = broker.services().threads.desks
    await desks.change(thread, lambda d: d.edit_note(number, text, "person", time.time()))


@router.post("/desk/remove-note")
async def remove_note(broker: TheBroker, thread: Thread, number: str) -> None:
    await broker.services().threads.desks.change(thread, lambda d: d.remove_note(number))


@router.post("/desk/add-card")
async def add_card(broker: TheBroker, thread: Thread, column: str, text: Field) -> None:
    desks = broker.services().threads.desks
    await desks.change(thread, lambda d: d.add_card(text, column, "person", time.time()))


@router.post("/desk/move-card")
async def move_card(broker: TheBroker, thread: Thread, number: str, column: str) -> None:
    await broker.services().threads.desks.change(thread, lambda d: d.move_card(number, column, time.time()))


@router.post("/desk/remove-card")
async def remove_card(broker: TheBroker, thread: Thread, number: str) -> None:
    await broker.services().threads.desks.change(thread, lambda d: d.remove_card(number))
