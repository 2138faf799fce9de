"""The leases of devices. Each is rebuilt from its passes wherever it turns up, so any may be dropped."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from broker.channel import Accepted
from broker.credentials.kinds import kind_named
from broker.credentials.limits import unexpired
from broker.credentials.loan import Lender, Loan
from broker.errors import BrokerError, Refusal
from broker.leases import NO_PROCESS, Lease
from broker.policy.actions import Action
from broker.policy.project import narrowing
from broker.services import Services
from broker.team.devices import Device, Devices
from broker.team.occupancy import Occupancy
from broker.team.passes import Overreach, Pass, Passes, caller_on
from broker.team.project_rules import Ration
from broker.team.protocol import PASS_SECONDS, Borrowing, Lent

_MAX_LEASES_OF_DEVICE = 64
_SWEEP_SECONDS = 0.5
rules_of = lru_cache(maxsize=256)(narrowing)


class _Visit(NamedTuple):
    lease: Lease
    until: float


class Visitors:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._passes = Passes(services.ticket_key)
        self._visits: defaultdict[str, dict[bytes, _Visit]] = defaultdict(dict)
        self._swept = 0.0
        self.ration = Ration()
        self.connections = Occupancy[Accepted]()  # by device
        self.asking: set[str] = set()  # the devices that are posting to the board

    async def lend(self, device: Device, borrowing: Borrowing) -> list[Lent]:
        services, gate = self._services, self._services.gate
        if len({one.name for one in borrowing.secrets}) < len(borrowing.secrets):
            raise Refusal("a secret is named twice")
        borrowing.asker.require_small()
        self.ration.spend(device.name, borrowing.asker.narrowing, time.time())
        caller = caller_on(device, borrowing.asker, rules_of(device.rules))
        earlier = {
            one.name: self._passes.open(one.earlier_pass, device)
            for one in borrowing.secrets
            if one.earlier_pass
        }
        decisions = []
        for wanted in borrowing.secrets:
            self._require_available(device, wanted.name)
            decision = gate.decide(caller, Action.secret(wanted.name, caller.who["program"]))
            old = earlier.get(wanted.name)
            # A loan that is renewed in time has had its yes.
            if decision.effect == "deny" or not (
                old and old.is_renewed_by(wanted.name, borrowing.asker, time.time())
            ):
                decisions.append(decision)
        await gate.permit(caller, decisions, borrowing.wait)

        lent = []
        for wanted in borrowing.secrets:
            secret, old = services.catalog.get(wanted.name).seen_as(wanted.variable), earlier.get(wanted.name)
            same = old.placeholders if old and (old.secret, old.kind) == (secret.name, secret.kind) else None
            loan = kind_named(secret.kind)(unexpired(secret), Lender(services, caller), same)
            if borrowing.command:
                loan.check_command(borrowing.command)
            lent.append(self._described(loan, device, borrowing))
        record = {**caller.who, "secrets": [one.name for one in borrowing.secrets], "decision": "allow"}
        await services.audit.write("lease", record)
        return lent

    def lease_for(self, device: Device, passes: bytes) -> Lease:
        visits = self._visits[device.name]
        visit = visits.get(passes)
        if visit is None or visit.lease.has_ended:
            idle = [key for key, one in visits.items() if not one.lease.connections]
            for key in idle[: max(0, len(visits) + 1 - _MAX_LEASES_OF_DEVICE)]:
                self._services.leases.end([visits.pop(key).lease])
            visit = visits[passes] = self._rebuild(
                device, [self._passes.open(one, device) for one in passes.split()]
            )
        if visit.until < time.time():
            raise Refusal("this loan has expired; run the command again")
        return visit.lease

    def hang_up(self, is_affected: Callable[[str], bool]) -> None:
        for name in list(filter(is_affected, self._visits)):
            self._services.leases.end([visit.lease for visit in self._visits.pop(name).values()])
        for name in list(filter(is_affected, self.connections.by_owner)):
            for connection in list(self.connections.by_owner[name]):
                connection.hang_up()

    def sweep(self, devices: Devices) -> None:
        if (now := time.time()) - self._swept < _SWEEP_SECONDS:
            return
        self._swept = now
        self.hang_up(lambda name: name not in devices.by_name or devices.by_name[name].expires < now)
        for visits in self._visits.values():
            for key in [key for key, one in visits.items() if one.until < now and not one.lease.connections]:
                self._services.leases.end([visits.pop(key).lease])

    def _rebuild(self, device: Device, passes: Sequence[Pass]) -> _Visit:
        if not passes:
            raise Overreach("this broker relays only requests that carry a loan")
        services = self._services
        self.ration.spend(device.name, passes[0].asker.narrowing, time.time())
        caller, loans = caller_on(device, passes[0].asker, rules_of(device.rules)), {}
        for one in passes:
            self._require_available(device, one.secret)
            secret = services.catalog.get(one.secret)
            use = Action.secret(one.secret, str(one.asker.who.get("program", "")))
            if secret.kind == one.kind and services.gate.decide(caller, use).effect != "deny":
                loans[secret.name] = kind_named(secret.kind)(
                    secret, Lender(services, caller), one.placeholders
                )
        services.leases.add(lease := Lease(NO_PROCESS, caller, loans))
        return _Visit(lease, min(one.until for one in passes))

    def _require_available(self, device: Device, name: str) -> None:
        if not device.may_use(name):
            advice = f"an admin can add it with `fb device set {device.name} -s ...`"
            raise Overreach(f"the device {device.name} may not use {name}; {advice}")
        secret = self._services.catalog.get(name)
        if not kind_named(secret.kind).is_brokered(secret.binding):
            raise BrokerError(f"{name} is bound to no host, and a team broker injects nothing")

    def _described(self, loan: Loan, device: Device, borrowing: Borrowing) -> Lent:
        loan_pass = Pass(
            secret=loan.secret.name,
            kind=loan.kind,
            placeholders=loan.placeholders,
            asker=borrowing.asker,
            until=time.time() + PASS_SECONDS,
        )
        environment = loan.environment(borrowing.inherited)
        published = (
            path for path in environment.values() if path and path in self._services.bundles.published
        )
        return Lent(
            loan_pass=self._passes.seal(loan_pass, device),
            placeholders=loan.placeholders,
            environment=environment,
            files={path: Path(path).read_text() for path in published},
            git_settings=loan.git_settings(),
        )
