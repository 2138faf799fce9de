"""What an admin does to permissions: changing the rules, and answering approvals."""

import asyncio
import math
from collections.abc import Callable
from typing import Literal

from broker.audit import acting_admin
from broker.core import Broker
from broker.errors import BrokerError
from broker.permissions.rulebook import Rulebook, checked
from broker.policy.actions import Action
from broker.policy.editing import add_rules
from broker.policy.rules import RuleSet
from broker.services import Services

Duration = Literal["hour", "thread", "always"]
_SECONDS = {"hour": 3600, "thread": math.inf, "always": math.inf}


async def change_rules(broker: Broker, summary: str, edit: Callable[[str], str]) -> Rulebook:
    """Store the edited text as the next version. If it is not valid, the old rules stay."""
    async with broker.changing:
        services = broker.services()
        current = services.gate.rulebook
        try:
            text = await asyncio.to_thread(edit, current.text)
        except ValueError as error:
            raise BrokerError(str(error).partition("\n")[0]) from None
        if text == current.text:
            return current
        settings = await asyncio.to_thread(checked, text)
        async with services.audit.change("policy change", version=current.version + 1):
            stored = await asyncio.to_thread(Rulebook.store, broker.documents, text, settings, summary)
        await put_in_force(services, stored)
    return stored


async def put_in_force(services: Services, rulebook: Rulebook) -> None:
    services.gate.use(rulebook)
    _enforce_on_running(services)
    await services.gate.settle_decided()


def _enforce_on_running(services: Services) -> None:
    """A new deny reaches leases and open connections at once."""
    for lease in services.leases:
        for name in list(lease.loans):
            if services.gate.decide(lease.caller, Action.secret(name, lease.program)).effect == "deny":
                lease.update(name, None)
        for connection, actions in list(lease.connections.items()):
            if any(services.gate.decide(lease.caller, action).effect == "deny" for action in actions):
                connection.hang_up()


async def deny(broker: Broker, approval_id: str) -> None:
    services = broker.services()
    approval = services.gate.approvals.get(approval_id)
    admin = acting_admin.get()
    # Nothing waits for these: a deny holds even if it cannot be recorded.
    services.audit.note(
        "admin", {"admin": admin, "action": "deny", "approval": approval_id, "decision": "allow"}
    )
    services.audit.note("outcome", {"answer": "deny", "admin": admin}, about=approval.prompt)
    services.gate.approvals.settle(approval, "denied")


async def allow(broker: Broker, approval_id: str, tier_label: str | None, duration: Duration) -> None:
    """Allow it once or, given one of its tiers, everything in that tier for a while."""
    services = broker.services()
    gate = services.gate
    approval = gate.approvals.get(approval_id)
    in_thread = "thread" in approval.caller.who
    tier = next((tier for tier in approval.tiers if tier.label == tier_label), None)
    if tier_label and tier is None:
        offered = ", ".join(tier.label for tier in approval.tiers) or "none, so it can only be allowed once"
        raise BrokerError(f"approval {approval_id} has no scope {tier_label!r}; its scopes are: {offered}")
    if tier and duration == "thread" and not in_thread:
        raise BrokerError(f"approval {approval_id} does not come from a thread; choose hour or always")

    answer = f"allow {tier.label} for {duration}" if tier else "allow once"
    await services.audit.write("admin", {"action": "approve", "approval": approval_id, "decision": "allow"})
    if tier and duration == "always":
        await change_rules(broker, f"approval {approval_id}", lambda text: add_rules(text, tier.rules))
    # A thread's settings are frozen, so "always" reaches it as a grant of its own.
    if tier and (duration != "always" or in_thread):
        gate.grant(approval.caller.scope, RuleSet(tier.rules), _SECONDS[duration])
    services.audit.note("outcome", {"answer": answer, "admin": acting_admin.get()}, about=approval.prompt)
    gate.approvals.settle(approval, "allowed")
    if tier:
        gate.approvals.forget(approval)  # The rule lets a retry through; nothing is owed beyond it.
        await gate.settle_decided()
