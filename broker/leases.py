"""Secrets lent to one process and its children, until that process exits."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from broker.binding import Secret
from broker.channel import Accepted
from broker.credentials.loan import Loan
from broker.errors import Refusal
from broker.hosts import Origin
from broker.permissions.callers import Caller
from broker.policy.actions import Action
from broker.processes import watch_exit
from broker.proxy.upstream import Destination
from broker.scrub.scrubber import Mask

MAX_LEASES = 10_000
_MAX_ROUTES = 1024


class Route(NamedTuple):
    """What a lease has for one origin."""

    loans: list[Loan]
    # Covers every response from a bound host, since a server may repeat a value in a later one.
    mask: Mask | None
    destination: Destination
    authority: bytes
    label: str


class NetworkLimits(NamedTuple):
    """What a thread may reach besides its secrets' hosts."""

    strict: bool
    reach: frozenset[tuple[str, int]]


@dataclass(eq=False)
class Lease:
    pid: int
    caller: Caller
    loans: dict[str, Loan]
    token: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    limits: NetworkLimits | None = None
    # A client that ignores proxy variables is known only as its thread, so that has its commands' loans too.
    thread_lease: "Lease | None" = None
    inner: set["Lease"] = field(default_factory=set)
    on_end: Callable[[], None] | None = None
    # Each with what it is doing right now, so that a new deny can end it.
    connections: dict[Accepted, Sequence[Action]] = field(default_factory=dict)
    _routes: dict[Origin, Route] = field(default_factory=dict)

    @property
    def program(self) -> str:
        return str(self.caller.who["program"])

    def route(self, origin: Origin) -> Route:
        route = self._routes.get(origin)
        if route is None:
            if len(self._routes) >= _MAX_ROUTES:
                self._routes.clear()
            lent = dict.fromkeys(loan for lease in (self, *self.inner) for loan in lease.loans.values())
            loans = [loan for loan in lent if loan.covers(origin)]
            stand_ins = {value: shown for loan in loans for value, shown in loan.stand_ins().items()}
            mask = Mask(stand_ins) if loans else None
            route = Route(
                loans, mask, Destination(origin, bound=True), origin.authority.encode(), str(origin)
            )
            self._routes[origin] = route
        return route

    def update(self, name: str, secret: Secret | None) -> None:
        """Follow a change to a secret. None withdraws it."""
        old = self.loans.pop(name, None)
        if old is None:
            return
        if secret:
            self.loans[name] = old.renewed(secret)
        self.forget_routes()
        if secret is None or secret.binding != old.secret.binding:
            self.hang_up()
            if self.thread_lease:
                self.thread_lease.hang_up()

    def forget_routes(self) -> None:
        self._routes.clear()
        if self.thread_lease:
            self.thread_lease.forget_routes()

    def hang_up(self) -> None:
        for connection in list(self.connections):
            connection.hang_up()


class Leases:
    def __init__(self) -> None:
        self._by_token: dict[str, Lease] = {}
        self._stop_watching: dict[Lease, Callable[[], None]] = {}

    def __iter__(self) -> Iterator[Lease]:
        return iter(list(self._by_token.values()))

    def __len__(self) -> int:
        return len(self._by_token)

    def find(self, token: str) -> Lease | None:
        return self._by_token.get(token)

    def add(self, lease: Lease) -> None:
        if len(self._by_token) >= MAX_LEASES:
            raise Refusal(f"{MAX_LEASES} leases are live, which is the limit; end some commands first")
        self._stop_watching[lease] = watch_exit(lease.pid, lambda: self.end([lease]))
        self._by_token[lease.token] = lease
        if lease.thread_lease:
            lease.thread_lease.inner.add(lease)
            lease.forget_routes()

    def end(self, leases: Iterable[Lease]) -> None:
        for lease in leases:
            if self._by_token.pop(lease.token, None):
                self._stop_watching.pop(lease)()
                lease.hang_up()
                self.end(list(lease.inner))
                if lease.on_end:
                    lease.on_end()
                if lease.thread_lease:
                    lease.thread_lease.inner.discard(lease)
                    lease.forget_routes()
