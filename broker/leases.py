"""Secrets lent to one process and its children, until that process exits."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from broker.binding import Secret
from broker.channel import Accepted
from broker.credentials.limits import Limited, with_limits
from broker.credentials.loan import Loan
from broker.errors import Refusal
from broker.hosts import Origin
from broker.permissions.callers import Caller
from broker.policy.actions import Action
from broker.processes import watch_exit
from broker.proxy.upstream import TEAM, Destination
from broker.scrub.scrubber import Mask

if TYPE_CHECKING:
    from broker.credentials.ssh.front import AgentSocket

MAX_LEASES = 10_000
MAX_LEASES_PER_THREAD = 1000
NO_PROCESS = 0  # for a device's lease, which ends when its passes do
MAX_SUPERSEDED = 16
LINGER_SECONDS = 30  # for what a process sent just before it exited
_MAX_ROUTES = 1024


@dataclass(frozen=True, slots=True)
class Route:
    """What a lease has for one origin."""

    loans: list[Loan | Limited]
    # Covers every response from a bound host, since a server may repeat a value in a later one.
    mask: Mask | None
    destination: Destination
    authority: bytes
    label: str


class NetworkLimits(NamedTuple):
    """What a thread may reach besides its secrets' hosts."""

    strict: bool
    reach: frozenset[tuple[str, int]]

    def shuts_out(self, host: str, port: int) -> bool:
        return self.strict and (host, port) not in self.reach


def _new_token() -> str:
    return secrets.token_hex(16)


@dataclass(eq=False)
class Lease:
    pid: int
    caller: Caller
    loans: dict[str, Loan]
    token: str = field(default_factory=_new_token, repr=False)
    limits: NetworkLimits | None = None
    # A client that ignores proxy variables is known only as its thread, so that has its commands' loans too.
    thread_lease: "Lease | None" = None
    inner: set["Lease"] = field(default_factory=set)
    on_end: Callable[[], None] | None = None
    # Each with what it is doing right now, so that a new deny can end it.
    connections: dict[Accepted, Sequence[Action]] = field(default_factory=dict)
    # Where each connection goes, under every scheme that it might speak.
    origins: dict[Accepted, Sequence[Origin]] = field(default_factory=dict)
    has_ended: bool = False
    # Earlier values, which their hosts may still repeat.
    superseded: list[Loan] = field(default_factory=list)
    agent_socket: "AgentSocket | None" = None
    cancel_keys: dict[bytes, str] = field(default_factory=dict)  # of PostgreSQL sessions, with whose they are
    _served: dict[Accepted, str] = field(default_factory=dict)  # each with the secret that serves it
    _masks: dict[str, Mask | None] = field(default_factory=dict)
    _routes: dict[Origin, Route] = field(default_factory=dict)

    @property
    def program(self) -> str:
        return str(self.caller.who["program"])

    def route(self, origin: Origin) -> Route:
        route = self._routes.get(origin)
        if route is None:
            if len(self._routes) >= _MAX_ROUTES:
                self._routes.clear()
            live = [lease for lease in (self, *self.inner) if not lease.has_ended]
            lent = dict.fromkeys(loan for lease in live for loan in lease.loans.values())
            loans = [loan for loan in lent if loan.covers(origin)]
            earlier = [loan for lease in live for loan in lease.superseded if loan.covers(origin)]
            stand_ins = {
                value: shown for loan in earlier + loans for value, shown in loan.stand_ins().items()
            }
            is_relayed = any(loan.is_relayed for loan in loans)
            mask = Mask(stand_ins) if loans and not is_relayed else None
            route = Route(
                list(map(with_limits, loans)),
                mask,
                TEAM if is_relayed else Destination(origin, bound=True),
                origin.authority.encode(),
                str(origin),
            )
            self._routes[origin] = route
        return route

    def mask_of(self, name: str) -> Mask | None:
        """For a connection that one secret serves: its value, and its earlier ones."""
        if name not in self._masks:
            loans = (loan for loan in (*self.superseded, *self.loans.values()) if loan.secret.name == name)
            stand_ins = {value: shown for loan in loans for value, shown in loan.stand_ins().items()}
            self._masks[name] = Mask(stand_ins) if stand_ins else None
        return self._masks[name]

    @contextmanager
    def serving(self, channel: Accepted, loan: Loan) -> Iterator[None]:
        """The connection ends with the lease, with the secret or its binding, and at its expiry."""
        self.connections[channel], self._served[channel] = (), loan.secret.name
        left = (loan.secret.binding.expires or 0) - time.time()
        expiry = asyncio.get_running_loop().call_later(left, channel.hang_up) if left > 0 else None
        try:
            yield
        finally:
            if expiry:
                expiry.cancel()
            self.connections.pop(channel, None)
            self._served.pop(channel, None)

    def update(self, name: str, secret: Secret | None) -> None:
        """Follow a change to a secret. None withdraws it."""
        old = self.loans.pop(name, None)
        if old is None:
            return
        new = old.renewed(secret) if secret else None
        if new:
            self.loans[name] = new
        if not (new and _masks_as_much(new, old)):
            self.superseded = [*self.superseded, old][-MAX_SUPERSEDED:]
        self.forget_routes()
        if self.agent_socket:
            self.agent_socket.refresh()
        if not (secret and secret.binding.means_the_same(old.secret.binding)):
            for connection in [one for one, served_by in self._served.items() if served_by == name]:
                connection.hang_up()
        for lease in filter(None, (self, self.thread_lease)):
            for connection, origins in list(lease.origins.items()):
                if any(_terms_at(origin, old) != _terms_at(origin, new) for origin in origins):
                    connection.hang_up()

    def forget_routes(self) -> None:
        self._routes.clear()
        self._masks.clear()
        if self.thread_lease:
            self.thread_lease.forget_routes()


def _masks_as_much(new: Loan, old: Loan) -> bool:
    same_hosts = new.secret.binding.hosts == old.secret.binding.hosts
    return same_hosts and new.stand_ins().keys() >= old.stand_ins().keys()


def _terms_at(origin: Origin, loan: Loan | None) -> tuple[str | None, ...] | None:
    """All that a loan means for the requests to one origin."""
    if not (loan and loan.covers(origin)):
        return None
    binding = loan.secret.binding
    return loan.kind, binding.header, binding.query, binding.access


class Leases:
    def __init__(self) -> None:
        self._by_token: dict[str, Lease] = {}
        self._stop_watching: dict[Lease, Callable[[], None]] = {}
        self._lingering: dict[Lease, asyncio.TimerHandle] = {}

    def __iter__(self) -> Iterator[Lease]:
        """With those that only linger, since a revocation must reach their connections too."""
        return iter([*self._by_token.values(), *self._lingering])

    def __len__(self) -> int:
        return len(self._by_token)

    def find(self, token: str) -> Lease | None:
        return self._by_token.get(token)

    def add(self, lease: Lease) -> None:
        if len(self._stop_watching) >= MAX_LEASES:
            raise Refusal(f"{MAX_LEASES} leases are live, which is the limit; end some commands first")
        if lease.thread_lease and len(lease.thread_lease.inner) >= MAX_LEASES_PER_THREAD:
            raise Refusal(f"a thread's limit is {MAX_LEASES_PER_THREAD} leases; end some commands first")
        if lease.pid != NO_PROCESS:
            self._stop_watching[lease] = watch_exit(lease.pid, lambda: self._process_exited(lease))
        self._by_token[lease.token] = lease
        if lease.thread_lease:
            lease.thread_lease.inner.add(lease)
            lease.forget_routes()

    def end(self, leases: Iterable[Lease]) -> None:
        """At once, with every connection."""
        for lease in leases:
            self.end(list(lease.inner))
            self._withdraw(lease)
            if deadline := self._lingering.pop(lease, None):
                deadline.cancel()
            for connection in list(lease.connections):
                connection.hang_up()
            if lease.thread_lease:
                lease.thread_lease.inner.discard(lease)

    def _process_exited(self, lease: Lease) -> None:
        """Its last bytes may still lie in a socket's buffer."""
        family = (*lease.inner, lease)
        if not any(connection.lingers for member in family for connection in member.connections):
            self.end([lease])
            return
        for member in family:
            self._withdraw(member)
            for connection in list(member.connections):
                if not connection.lingers:
                    connection.hang_up()
            if member not in self._lingering:
                self._lingering[member] = asyncio.get_running_loop().call_later(
                    LINGER_SECONDS, self.end, [member]
                )

    def _withdraw(self, lease: Lease) -> None:
        """From here on, no request gets a secret from it."""
        if not self._by_token.pop(lease.token, None):
            return
        if stop_watching := self._stop_watching.pop(lease, None):
            stop_watching()
        lease.has_ended = True
        lease.token = _new_token()  # The one that was given out must not be parked and come back.
        lease.forget_routes()
        if lease.agent_socket:
            lease.agent_socket.close()
            lease.agent_socket = None
        if lease.on_end:
            lease.on_end()
