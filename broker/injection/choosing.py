"""Which of a command's secrets are injected, and whether its program is the pinned one."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from broker.binding import Secret
from broker.credentials.kinds import kind_named
from broker.errors import BrokerError
from broker.injection import pins
from broker.policy.actions import Action


class Injection(NamedTuple):
    secrets: list[Secret]
    program: str  # an absolute path
    actions: list[Action]


async def plan_injection(
    secrets: Sequence[Secret],
    command: Sequence[str],
    found_program: str,
    written_by_agents: Callable[[], list[str]],
) -> Injection | None:
    """A secret is brokered wherever it can be, unless the admin pinned it to this very command."""
    pinned = {secret.name: pins.matching(secret.binding.pins, command) for secret in secrets}
    injected = [
        one for one in secrets if pinned[one.name] or not kind_named(one.kind).is_brokered(one.binding)
    ]
    if not injected:
        return None
    program = next((pin.path for pin in pinned.values() if pin), found_program)
    if not program.startswith("/"):
        raise BrokerError("the call to the broker is malformed")
    if any("\N{REPLACEMENT CHARACTER}" in word for word in (program, *command)):
        raise BrokerError(
            "a command that gets a value must be written in UTF-8, so that a person can read it"
        )
    actions = []
    for secret in injected:
        pin = pinned[secret.name]
        holds = (
            pin
            and pin.path == program
            and await asyncio.to_thread(pins.still_holds, pin, written_by_agents())
        )
        # The whole path, so that a person who is asked sees which program it really is.
        actions.append(Action.injection(secret.name, [program, *command[1:]], pinned=bool(holds)))
    return Injection(injected, program, actions)
