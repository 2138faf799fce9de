"""`fb secret run`, on the broker's side: choose the secrets, record the lease, describe the environment."""

import os
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from broker import child_environment
from broker.binding import Secret
from broker.catalog import Catalog
from broker.child_environment import Variables
from broker.credentials.kinds import kind_named
from broker.credentials.limits import has_expired, unexpired
from broker.credentials.loan import Lender, Loan
from broker.credentials.ssh import front as ssh_front
from broker.errors import BrokerError
from broker.leases import Lease
from broker.permissions.callers import Caller
from broker.policy.actions import Action
from broker.policy.decision import Decision
from broker.processes import Peer
from broker.services import Services
from broker.threads.running import Thread

_MAX_LISTED = 20


class Wish(NamedTuple):
    """What a caller of `fb secret run` asks for."""

    names: Sequence[str]
    command: Sequence[str]
    inherited: Mapping[str, str]
    variables: Sequence[tuple[str, str]] = ()  # with an env file: each secret's name, and what it is seen as

    @property
    def program(self) -> str:
        # Arguments can hold anything, so only the program's name is recorded.
        return os.path.basename(self.command[0])[:255]


def lease_identity(peer: Peer, program: str) -> dict[str, Any]:
    return {"lease": secrets.token_hex(4), "program": program, "pid": peer.pid, "uid": peer.uid}


async def permit(
    services: Services, caller: Caller, wish: Wish, uses: Sequence[Decision], wait: float
) -> None:
    gate = services.gate
    decisions = list(uses)
    # A hook has already asked about the command, or a person typed it. Only a deny has to hold here too.
    command = await gate.judge(caller, Action.command(wish.command))
    if any(part.effect == "deny" and part.action.capability == "shell" for part in command.deciding_parts):
        decisions.append(command)
    await gate.permit(caller, decisions, wait)


async def lend(
    services: Services, pid: int, caller: Caller, wish: Wish, thread: Thread | None, wait: float
) -> Variables:
    """Lend the wish's secrets, which `permit` has passed."""
    enclosing = services.leases.find(child_environment.enclosing_token(wish.inherited))
    seen_as = dict(reversed(wish.variables))
    stored = map(services.catalog.get, wish.names)  # They may have changed during a wait.
    current = (secret.seen_as(seen_as.get(secret.name, secret.variable)) for secret in stored)
    loans = await new_loans(services, list(current), caller, wish, wait)
    if thread:
        # The same loans, so that what the thread already captured or cached with them stays good.
        loans |= {name: loan for name, loan in thread.lease.loans.items() if name in loans}
    if enclosing and enclosing.limits is (thread.limits if thread else None):
        loans = _carried_over(enclosing, loans, wish.inherited) | loans
    lease = Lease(pid, caller, loans)
    if thread:
        lease.limits, lease.thread_lease = thread.limits, thread.lease
        variables = thread.variables_for(lease, wish.inherited)
    else:
        variables = child_environment.for_lease(
            lease, services.proxy_port, services.home, services.bundles, wish.inherited
        )
    variables = _further_variables(loans, wish, variables) | variables
    services.leases.add(lease)  # First, so that a change to a secret reaches it while the record is written.
    try:
        ssh_front.open_socket(lease, services.home)
        await services.audit.write("lease", {**caller.who, "secrets": list(loans), "decision": "allow"})
    except BaseException:
        services.leases.end([lease])
        raise
    return variables


async def new_loans(
    services: Services, chosen: Sequence[Secret], caller: Caller, wish: Wish, wait: float
) -> dict[str, Loan]:
    chosen = list(map(unexpired, chosen))
    if services.link:
        loans = await services.link.borrow(chosen, caller, wish.command, wish.inherited, wait)
    else:
        loans = [kind_named(secret.kind)(secret, Lender(services, caller)) for secret in chosen]
    for loan in loans:
        loan.check_command(wish.command)
    return {loan.secret.name: loan for loan in loans}


def _further_variables(loans: Mapping[str, Loan], wish: Wish, given: Variables) -> Variables:
    """An env file may refer to one secret under several variables."""
    wanted = ((loans[name], variable) for name, variable in wish.variables if name in loans)
    return {variable: given.get(loan.secret.variable) for loan, variable in wanted}


def _carried_over(enclosing: Lease, new: Mapping[str, Loan], inherited: Mapping[str, str]) -> dict[str, Loan]:
    """The outer command's loans whose placeholders stay in the environment, and so must keep working."""
    replaced = {variable for loan in new.values() for variable in loan.environment(inherited)}
    return {
        name: loan
        for name, loan in enclosing.loans.items()
        if replaced.isdisjoint(loan.environment(inherited))
    }


def choose(catalog: Catalog, names: Sequence[str], program: str, project: str) -> list[Secret]:
    if names:
        meant = dict.fromkeys(catalog.meant_in(project, one) for one in names)
        return [unexpired(catalog.get(name)) for name in meant]
    if found := _nearest(catalog.used_by(program), project):
        # One that has expired is in the way only if the program would have no other.
        return [one for one in found if not has_expired(one)] or [unexpired(found[0])]
    known = catalog.names()
    if not known:
        raise BrokerError("the vault holds no secrets; a person can add one with `fb secret set NAME`")
    listed = ", ".join(known[:_MAX_LISTED]) + (", ..." if len(known) > _MAX_LISTED else "")
    raise BrokerError(f"no secret is used by {program}; name one with -s NAME: {listed}")


def _nearest(candidates: Sequence[Secret], project: str) -> list[Secret]:
    """Never another project's. Of rivals, the project's own wins, then the one with the plain name."""

    def distance(secret: Secret) -> tuple[bool, bool]:
        if secret.binding.project:
            return False, secret.binding.source != ".env"
        return True, secret.name != secret.variable

    rivals: dict[object, list[Secret]] = {}
    for secret in candidates:
        if secret.binding.project in (None, project):
            pinned = secret.binding.pins and secret.variable
            rivals.setdefault((secret.kind, secret.binding.hosts, pinned), []).append(secret)
    return [one for group in rivals.values() for one in group if distance(one) == min(map(distance, group))]
