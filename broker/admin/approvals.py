"""The approval queue."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from broker.admin.proof import TheBroker
from broker.core import Broker
from broker.permissions import changes
from broker.permissions.approvals import Approval

reading = APIRouter(prefix="/approvals")
proven = APIRouter(prefix="/approvals")

_POLL_SECONDS = 2  # Short, because a watcher that has gone counts as present until its poll ends.


class Answer(BaseModel):
    id: str
    allow: bool
    tier: str | None = None
    duration: changes.Duration = "hour"
    code: str = ""


def _describe(approval: Approval) -> dict[str, Any]:
    caller = approval.caller
    return {
        "id": approval.id,
        "asked": approval.asked,
        "program": caller.who.get("program"),
        "thread": caller.who.get("thread"),
        "device": caller.who.get("device"),
        "user": caller.who.get("user"),
        "cwd": caller.context.cwd,
        "waiting": approval.waiting + approval.waiting_elsewhere,
        "code_for": approval.code_for or None,
        **approval.decision.to_json(),
        "tiers": [
            {"label": tier.label, "patterns": [f"{rule.capability} {rule.match[0]}" for rule in tier.rules]}
            for tier in approval.tiers
        ],
    }


def _queue(broker: Broker) -> dict[str, Any]:
    approvals = broker.services().gate.approvals
    return {"revision": approvals.revision, "pending": [_describe(one) for one in approvals.pending()]}


@reading.get("")
async def pending(broker: TheBroker) -> dict[str, Any]:
    return _queue(broker)


@proven.get("/watch")
async def watch(broker: TheBroker, revision: int) -> dict[str, Any]:
    """The queue, once it differs from `revision` or some time has passed."""
    approvals = broker.services().gate.approvals
    with approvals.watched():
        await approvals.change_after(revision, _POLL_SECONDS)
    return _queue(broker)


@proven.post("/answer")
async def answer(broker: TheBroker, given: Answer) -> None:
    if given.allow:
        approval = broker.services().gate.approvals.get(given.id)
        if approval.code_for:
            approval.take_code(given.code)
        await changes.allow(broker, given.id, given.tier, given.duration)
    else:
        await changes.deny(broker, given.id)
