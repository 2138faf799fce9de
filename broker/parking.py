"""Keeping leases across a lock, a restart or an upgrade, so that running commands carry on."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import orjson

from broker.binding import Binding, Secret
from broker.credentials.kinds import kind_named
from broker.credentials.loan import Lender, Loan
from broker.credentials.ssh import front as ssh_front
from broker.errors import BrokerError
from broker.leases import NO_PROCESS, Lease, Leases
from broker.permissions.callers import Caller
from broker.processes import start_time
from vault.documents import Documents
from vault.errors import VaultError

if TYPE_CHECKING:
    from broker.services import Services

DOCUMENT = "leases"
NO_LEASES = b"[]"
_CLOCK_SLACK_SECONDS = 2


def describe_loans(lease: Lease) -> list[tuple[str, str, dict[str, str]]]:
    return [(name, loan.secret.kind, loan.placeholders) for name, loan in lease.loans.items()]


def revive_loans(described: list[Any], lender: Lender) -> dict[str, Loan]:
    """The same placeholders, for the secrets as they are now."""
    link = lender.services.link
    return {
        name: (link.loan_class if link else kind_named(kind))(secret, lender, placeholders)
        for name, kind, placeholders in described
        if (secret := lender.services.catalog.find(name)) and secret.kind == kind
    }


def is_same_process(pid: int, started: float | None) -> bool:
    now_started = start_time(pid)
    return bool(started and now_started and abs(now_started - started) <= _CLOCK_SLACK_SECONDS)


def park(leases: Leases) -> bytes:
    """A thread's own lease comes back from its ticket, so all that counts here is what it masks."""
    return orjson.dumps(
        [
            {
                "pid": lease.pid,
                "started": start_time(lease.pid),
                "token": lease.token,
                "caller": (lease.caller.who, lease.caller.context.cwd, "", lease.caller.interactive),
                "thread": (lease.thread_lease or lease).token if lease.limits else None,
                "loans": describe_loans(lease),
                "superseded": [_with_value(loan) for loan in lease.superseded if not loan.is_relayed],
            }
            for lease in leases
            if lease.pid != NO_PROCESS and not lease.has_ended
        ]
    )


def resume(services: "Services", thread_lease: Lease | None, caller_at: Callable[..., Caller]) -> None:
    """Take up the parked leases of one thread, or else all of them, whose process still runs."""
    if thread_lease is None:
        _drop_ended(services)
        ssh_front.remove_leftovers(services.home, None)
    for entry in services.parked_leases:
        if entry["thread"] == (thread_lease.token if thread_lease else None):
            with suppress(OSError, BrokerError):
                _resume(services, entry, thread_lease, caller_at(*entry["caller"]))
    if thread_lease is None:
        services.threads.revive_all()


def _resume(services: "Services", entry: dict[str, Any], thread_lease: Lease | None, caller: Caller) -> None:
    lender, lease = Lender(services, caller), services.leases.find(entry["token"])
    if lease is None:
        if not is_same_process(entry["pid"], entry["started"]):
            return
        limits = thread_lease.limits if thread_lease else None
        loans = revive_loans(entry["loans"], lender)
        services.leases.add(lease := Lease(entry["pid"], caller, loans, entry["token"], limits, thread_lease))
        ssh_front.open_socket(lease, services.home)
    lease.superseded = [_from_value(lender, *one) for one in entry.get("superseded", ())]
    lease.forget_routes()


def _drop_ended(services: "Services") -> None:
    """The value of a removed secret stays in the vault only while a command needs it masked."""
    parked = services.parked_leases
    services.parked_leases = [one for one in parked if is_same_process(one["pid"], one["started"])]
    if any(one.get("superseded") for one in parked if one not in services.parked_leases):
        with suppress(VaultError):  # A full disk must not keep the vault shut.
            Documents(services.vault).put(DOCUMENT, orjson.dumps(services.parked_leases))


def _with_value(loan: Loan) -> tuple[Any, ...]:
    secret = loan.secret
    return secret.name, secret.kind, secret.binding.to_json(), secret.value.hex(), loan.placeholders


def _from_value(
    lender: Lender, name: str, kind: str, binding: str, value: str, placeholders: dict[str, str]
) -> Loan:
    secret = Secret(name, kind, 0, 0, Binding.from_fields(orjson.loads(binding)), bytes.fromhex(value))
    return kind_named(kind)(secret, lender, placeholders)
