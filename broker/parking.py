"""Keeping leases across a lock, a restart or an upgrade, so that running commands carry on."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import orjson

from broker.credentials.kinds import kind_named
from broker.credentials.loan import Lender, Loan
from broker.errors import BrokerError
from broker.leases import NO_PROCESS, Lease, Leases
from broker.permissions.callers import Caller
from broker.processes import start_time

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
    """A thread's own lease is left out: its launcher brings that back."""
    return orjson.dumps(
        [
            {
                "pid": lease.pid,
                "started": start_time(lease.pid),
                "token": lease.token,
                "caller": (lease.caller.who, lease.caller.context.cwd, "", lease.caller.interactive),
                "thread": lease.thread_lease.token if lease.thread_lease else None,
                "loans": describe_loans(lease),
            }
            for lease in leases
            if (lease.thread_lease or not lease.limits) and lease.pid != NO_PROCESS and not lease.has_ended
        ]
    )


def resume(services: "Services", thread_lease: Lease | None, caller_at: Callable[..., Caller]) -> None:
    """Take up the parked leases, of one thread or of none, whose process still runs."""
    for entry in services.parked_leases:
        ours = entry["thread"] == (thread_lease.token if thread_lease else None)
        if (
            not ours
            or services.leases.find(entry["token"])
            or not is_same_process(entry["pid"], entry["started"])
        ):
            continue
        with suppress(ProcessLookupError, BrokerError):
            caller = caller_at(*entry["caller"])
            loans = revive_loans(entry["loans"], Lender(services, caller))
            limits = thread_lease.limits if thread_lease else None
            services.leases.add(Lease(entry["pid"], caller, loans, entry["token"], limits, thread_lease))
