"""Where traffic that carries no secret may go. A bare command could dial anywhere itself; a thread cannot."""

import socket
from collections.abc import Iterable

from broker.errors import Refusal
from broker.hosts import Origin
from broker.leases import Lease
from broker.policy.actions import Action
from broker.proxy.addresses import is_public
from broker.proxy.upstream import Destination
from broker.services import Services


async def admit(
    services: Services, lease: Lease, origin: Origin, action: Action
) -> tuple[Destination, Action]:
    """Where to connect, and `action` with the default that holds for those addresses."""
    limits = lease.limits
    if limits is None:
        return Destination(origin), action
    reachable = (origin.host, origin.port) in limits.reach
    action = action._replace(default="deny" if limits.shuts_out(origin.host, origin.port) else "allow")
    if services.gate.decide(lease.caller, action).effect == "deny":
        return Destination(origin), action  # Not even looked up: a name can carry data.
    addresses = await services.upstreams.resolve(origin)
    internal = _any_internal(addresses)
    if services.config.redirect(origin).port in services.own_ports and (internal or not addresses):
        raise Refusal("fb's own ports are never reachable from a thread")
    if internal and not reachable and not limits.strict and not services.config.names_address_for(origin):
        action = action._replace(default="ask")
    return Destination(origin, addresses=addresses), action


def _any_internal(addresses: Iterable[str]) -> bool:
    return any(not is_public(address) or _is_this_machine(address) for address in addresses)


def _is_this_machine(address: str) -> bool:
    """Only a local address can be bound. Nothing is sent."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind((address, 0))
    except OSError:
        return False
    return True
