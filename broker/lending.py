"""`fb secret run`, on the broker's side: choose the secrets, record the lease, describe the environment."""

import os
import secrets
from collections.abc import Mapping, Sequence

from broker import child_environment
from broker.binding import Secret
from broker.catalog import Catalog
from broker.child_environment import Variables
from broker.credentials.kinds import kind_named
from broker.credentials.loan import Loan
from broker.errors import BrokerError
from broker.leases import Lease
from broker.processes import Peer
from broker.services import Services

_MAX_LISTED = 20


async def lend(
    services: Services, peer: Peer, names: Sequence[str], command: Sequence[str], inherited: Mapping[str, str]
) -> Variables:
    # Arguments can hold anything, so only the program's name is ever recorded.
    program = os.path.basename(command[0])[:255]
    who = {"lease": secrets.token_hex(4), "program": program, "pid": peer.pid, "uid": peer.uid}
    chosen = choose(services.catalog, names, program)
    loans = {secret.name: kind_named(secret.kind)(secret) for secret in chosen}
    if enclosing := services.leases.find(child_environment.enclosing_token(inherited)):
        loans = _carried_over(enclosing, loans, inherited) | loans
    lease = Lease(peer.pid, who, loans)
    variables = child_environment.for_lease(lease, services.proxy_port, services.bundles, inherited)
    services.leases.add(lease)  # First, so that a change to a secret reaches it while the record is written.
    try:
        await services.audit.write("lease", {**who, "secrets": list(loans), "decision": "allow"})
    except BaseException:
        services.leases.end([lease])
        raise
    return variables


def _carried_over(enclosing: Lease, new: Mapping[str, Loan], inherited: Mapping[str, str]) -> dict[str, Loan]:
    """The outer command's loans whose placeholders stay in the environment, and so must keep working."""
    replaced = {variable for loan in new.values() for variable in loan.environment(inherited)}
    return {
        name: loan
        for name, loan in enclosing.loans.items()
        if replaced.isdisjoint(loan.environment(inherited))
    }


def choose(catalog: Catalog, names: Sequence[str], program: str) -> list[Secret]:
    if names:
        return [catalog.get(name) for name in names]
    if found := catalog.used_by(program):
        return found
    known = catalog.names()
    if not known:
        raise BrokerError("the vault holds no secrets; a person can add one with `fb secret set NAME`")
    listed = ", ".join(known[:_MAX_LISTED]) + (", ..." if len(known) > _MAX_LISTED else "")
    raise BrokerError(f"no secret is used by {program}; name one with -s NAME: {listed}")
