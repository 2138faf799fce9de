"""One client connection: who it is, where it wants to go, and whether the broker looks inside."""

import asyncio
import base64
import binascii
import re
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple

from broker.channel import Accepted
from broker.credentials.kinds import kind_named
from broker.credentials.postgres import front as postgres_front
from broker.errors import BrokerError, Refusal
from broker.hosts import Origin, parse_authority
from broker.leases import NO_PROCESS, Lease
from broker.log import explain
from broker.policy.actions import Action
from broker.proxy.admission import admit
from broker.proxy.exchange import exchange
from broker.proxy.framing import Malformed
from broker.proxy.messages import Request
from broker.proxy.replies import CHALLENGE, CLOSE, TUNNEL_OPEN, error_reply
from broker.proxy.stream import Client
from broker.proxy.tunnel import splice
from broker.proxy.upstream import Destination
from broker.services import Services

_LOGIN_SECONDS = 30
_HTTP_PORT = 80
_ABSOLUTE_URL = re.compile(rb"(https?)://([^/?#]*)(.*)", re.IGNORECASE)

Intercepted = tuple[Lease, Origin]  # a connection whose requests the broker reads from here on


class Entrance(NamedTuple):
    """How a connection came in. A thread's listener says who is calling, and perhaps what they dialled."""

    thread_lease: Callable[[], Lease] | None = None
    dialled: Callable[[Accepted], Origin] | None = None


class Session:
    def __init__(
        self, channel: Accepted, current_services: Callable[[], Services], entrance: Entrance
    ) -> None:
        self._channel = channel
        self._current_services = current_services
        self._entrance = entrance
        self._client = Client(channel)
        self._lease: Lease | None = None
        self._speaks_http = entrance.dialled is None
        self.busy = False  # A request or a tunnel is under way, so stopping now would break it.

    async def serve(self) -> None:
        try:
            if self._entrance.dialled and self._entrance.thread_lease:
                lease = self._belong_to(self._entrance.thread_lease())
                origin = self._entrance.dialled(self._channel)
                self._speaks_http = origin.port == _HTTP_PORT
                inside = await self._connect(lease, origin)
            else:
                inside = await self._serve_as_proxy()
            # Here, and not further down: each wait would wake every coroutine on the way.
            while inside and await self._exchange(*inside, await self._client.next_message()):
                pass
        except (ConnectionError, TimeoutError):
            return
        except Exception as unexpected:
            self.busy = self._channel.lingers = False
            error = explain(unexpected)
            if not self._speaks_http:
                self._channel.reset()
                return
            with suppress(ConnectionError):
                self._channel.write(error_reply(error, CLOSE))
            await self._channel.discard_input()
        finally:
            self.busy = False
            if self._lease:
                self._lease.connections.pop(self._channel, None)
                self._lease.origins.pop(self._channel, None)

    async def _serve_as_proxy(self) -> Intercepted | None:
        async with asyncio.timeout(_LOGIN_SECONDS):
            if opening := await self._channel.read():
                self._channel.unread(opening)
            self._speaks_http = not opening.startswith(postgres_front.FIRST_BYTE)
            if self._speaks_http:
                lease, request = await self._log_in()
        if not self._speaks_http:
            await postgres_front.serve(
                self._channel, self._leases, lambda: self._current_services().authority
            )
            return None
        while request.method != b"CONNECT":
            asked = split_absolute_url(request)
            lease.origins[self._channel] = [asked]
            if not await self._exchange(lease, asked, request):
                return None
            lease, request = await self._log_in()
        origin = parse_authority("https", request.target.decode("latin-1"))
        if origin is None:
            raise Malformed("CONNECT needs HOST:PORT")
        return await self._connect(lease, origin)

    async def _connect(self, lease: Lease, origin: Origin) -> Intercepted | None:
        # Some clients, such as Node's, tunnel plain HTTP too.
        candidates = lease.origins[self._channel] = (origin, origin._replace(scheme="http"))
        for candidate in candidates:
            if lease.route(candidate).loans:
                return await self._intercept(lease, candidate)
        await self._tunnel(lease, origin)
        return None

    async def _log_in(self) -> tuple[Lease, Request]:
        """The next request that comes with a live lease."""
        while True:
            request = await self._client.next_message()
            lease = self._lease_for(request)
            if lease and self._lease in (None, lease):
                return self._belong_to(lease), request
            refusal = Refusal(
                "this proxy serves only commands that `fb secret run` started and that still run"
            )
            farewell = b"" if request.complete else CLOSE
            self._channel.write(error_reply(refusal, CHALLENGE + farewell, request, status=407))
            if farewell:
                raise ConnectionAbortedError
            await self._channel.drain()
            self._client.reader.restart_after_switch()

    def _lease_for(self, request: Request) -> Lease | None:
        """A token counts only at the listener of the place where it was given out."""
        named = self._current_services().leases.find(_lease_token(request))
        if self._entrance.thread_lease is None:
            return named if named and not named.limits else None
        own = self._entrance.thread_lease()
        return named if named and named.thread_lease is own else own

    def _leases(self) -> list[Lease]:
        """The live ones whose placeholders count at this listener."""
        if self._entrance.thread_lease:
            own = self._entrance.thread_lease()
            here = [own, *own.inner]
        else:
            here = [
                one for one in self._current_services().leases if not one.limits and one.pid != NO_PROCESS
            ]
        return [lease for lease in here if not lease.has_ended]

    def _belong_to(self, lease: Lease) -> Lease:
        self._lease = lease
        lease.connections[self._channel] = ()
        return lease

    async def _intercept(self, lease: Lease, origin: Origin) -> Intercepted | None:
        self._open_tunnel()
        if origin.scheme == "https":
            try:
                await self._channel.start_tls(self._current_services().authority.context_for(origin.host))
            except OSError:
                return None
        self._speaks_http = True
        return lease, origin

    async def _exchange(self, lease: Lease, origin: Origin, request: Request) -> bool:
        self.busy = True
        reusable = await exchange(self._current_services(), lease, self._client, origin, request)
        self.busy = False
        if not reusable or lease.has_ended:
            if not request.complete:
                await self._channel.discard_input()
            return False
        if self._channel.is_backed_up:
            await self._channel.drain()  # A client that asks and never reads must not fill our memory.
        self._client.reader.restart_after_switch()
        return True

    async def _tunnel(self, lease: Lease, origin: Origin) -> None:
        services = self._current_services()
        action = Action.connection(origin.host, origin.port, public=True)
        if _is_dialled_for_a_secret(lease, origin):
            destination = Destination(origin, bound=True)
        else:
            destination, action = await admit(services, lease, origin, action)
        await services.gate.permit(lease.caller, [services.gate.decide(lease.caller, action)])
        lease.connections[self._channel] = [action]
        self.busy = self._channel.lingers = True
        seq = await services.audit.write(
            "tunnel", {**lease.caller.who, "host": str(origin), "decision": "allow"}
        )
        try:
            server = await services.upstreams.tunnel(destination)
        except BrokerError as error:
            services.audit.note("outcome", {"error": str(error)}, about=seq)
            raise
        with closing(server):
            self._open_tunnel()
            await splice(self._channel, server)

    def _open_tunnel(self) -> None:
        if self._entrance.dialled:
            return
        self._channel.write(TUNNEL_OPEN)
        if early := self._client.reader.unparsed:
            self._channel.unread(early)
        self._client = Client(self._channel)


def _is_dialled_for_a_secret(lease: Lease, origin: Origin) -> bool:
    """A thread reaches an SSH key's hosts unasked, as it does a token's."""
    live = (one for one in (lease, *lease.inner) if not one.has_ended)
    lent = (loan.secret for one in live for loan in one.loans.values())
    return any(kind_named(one.kind).is_dialled_by_client and one.binding.covers(origin) for one in lent)


def _lease_token(request: Request) -> str:
    scheme, _, encoded = request.fields.get(b"proxy-authorization", b"").partition(b" ")
    try:
        login = base64.b64decode(encoded) if scheme.lower() == b"basic" else b""
    except binascii.Error:
        return ""
    return login.partition(b":")[2].decode("latin-1")


def split_absolute_url(request: Request) -> Origin:
    """The origin that a proxy request names. Its target becomes the path alone."""
    match = _ABSOLUTE_URL.fullmatch(request.target)
    origin = match and parse_authority(match[1].lower().decode(), match[2].decode("latin-1"))
    if not match or not origin:
        raise Malformed("a proxy needs CONNECT or a full URL")
    request.target = match[3] if match[3].startswith(b"/") else b"/" + match[3]
    if b"host" not in request.fields:
        request.set_header(b"Host", match[2])
    return origin
