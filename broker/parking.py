"""Keeping leases across a lock, a restart or an upgrade, so that running commands carry on."""

from contextlib import suppress

import orjson

from broker.catalog import Catalog
from broker.credentials.kinds import kind_named
from broker.leases import Lease, Leases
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
                "who": lease.who,
                "loans": [(name, loan.kind, loan.placeholders) for name, loan in lease.loans.items()],
            }
            for lease in leases
        ]
    )


def resume(parked: bytes, leases: Leases, catalog: Catalog) -> None:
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
        with suppress(ProcessLookupError):
            leases.add(Lease(entry["pid"], entry["who"], loans, entry["token"]))
