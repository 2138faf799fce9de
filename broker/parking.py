"""Keeping leases across a lock, a restart or an upgrade, so that running commands carry on."""

from collections.abc import Callable
from contextlib import suppress

import orjson

from broker.catalog import Catalog
from broker.credentials.kinds import kind_named
from broker.errors import BrokerError
from broker.leases import Lease, Leases
from broker.permissions.callers import Caller
from broker.processes import start_time

DOCUMENT = "leases"
NO_LEASES = b"[]"
_CLOCK_SLACK_SECONDS = 2


def park(leases: Leases) -> bytes:
    return orjson.dumps(
        [
            {
                "pid": lease.pid,
                "started": start_time(lease.pid),
                "token": lease.token,
                "caller": (lease.caller.who, lease.caller.context.cwd, "", lease.caller.interactive),
                "loans": [(name, loan.kind, loan.placeholders) for name, loan in lease.loans.items()],
            }
            for lease in leases
        ]
    )


def resume(parked: bytes, leases: Leases, catalog: Catalog, caller: Callable[..., Caller]) -> None:
    """Take up the leases whose process still runs, with their secrets as they are now."""
    for entry in orjson.loads(parked):
        started = start_time(entry["pid"])
        if not (started and entry["started"]) or abs(started - entry["started"]) > _CLOCK_SLACK_SECONDS:
            continue
        loans = {
            name: kind_named(kind)(secret, placeholders)
            for name, kind, placeholders in entry["loans"]
            if (secret := catalog.find(name)) and secret.kind == kind
        }
        with suppress(ProcessLookupError, BrokerError):
            leases.add(Lease(entry["pid"], caller(*entry["caller"]), loans, entry["token"]))
