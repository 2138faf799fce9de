"""Connections to servers: resolved once, checked, verified, and kept warm for the next request."""

import asyncio
import base64
import os
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, NamedTuple

from aiohappyeyeballs import start_connection

from broker.channel import Channel
from broker.config import CompanyProxy, Config
from broker.errors import BrokerError, Refusal
from broker.hosts import Origin
from broker.proxy.addresses import objection
from broker.proxy.framing import Malformed, ResponseReader
from broker.proxy.messages import Response
from broker.proxy.stream import Stream
from broker.roots import system_roots
from broker.specialising import with_own_bytecode

_CONNECT_SECONDS = 30
_IDLE_SECONDS = 55  # Just under the 60 after which many load balancers drop a connection without a word.
_MAX_IDLE_PER_ORIGIN = 64


class Unreachable(BrokerError):
    pass


class Destination(NamedTuple):
    """Connections are pooled by this, so none is reused under checks that it did not pass."""

    origin: Origin
    bound: bool = False  # it may be sent a value
    addresses: tuple[str, ...] = ()  # already resolved and checked


# On a device, all requests that need a secret share the connections to its team broker.
TEAM = Destination(Origin("https", "", 0))


@with_own_bytecode
class Upstream(Stream[Response]):
    reader: ResponseReader

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel, ResponseReader())
        self.idle_since = 0.0
        self.is_forward_proxy = False
        self.proxy_login: bytes | None = None

    @property
    def is_spotless(self) -> bool:
        """Bytes that nobody asked for must never become the next caller's response."""
        reader = self.reader
        return self.channel.is_quiet and not (reader.messages or reader.mid_message or reader.error)


class Upstreams:
    def __init__(
        self, config: Config, connect_to_team: Callable[[], Awaitable[Upstream]] | None = None
    ) -> None:
        self._config = config
        self._idle: dict[Destination, list[Upstream]] = {}
        self._closed = False
        self._connect_to_team = connect_to_team

    def take_idle(self, destination: Destination) -> Upstream | None:
        idle = self._idle.get(destination)
        while idle:
            upstream = idle.pop()
            if upstream.channel.is_quiet and time.monotonic() - upstream.idle_since < _IDLE_SECONDS:
                return upstream
            upstream.channel.abort()
        return None

    def give_back(self, destination: Destination, upstream: Upstream) -> None:
        idle = self._idle.setdefault(destination, [])
        if upstream.is_spotless and len(idle) < _MAX_IDLE_PER_ORIGIN and not self._closed:
            upstream.idle_since = time.monotonic()
            idle.append(upstream)
        else:
            upstream.channel.abort()

    def sweep(self) -> None:
        oldest = time.monotonic() - _IDLE_SECONDS
        for key, idle in list(self._idle.items()):
            while idle and (self._closed or idle[0].idle_since < oldest):
                idle.pop(0).channel.abort()
            if not idle:
                del self._idle[key]

    def close(self) -> None:
        self._closed = True
        self.sweep()

    async def resolve(self, origin: Origin) -> tuple[str, ...]:
        """The addresses to check before connecting. None are known if only the company proxy can tell."""
        target = self._config.redirect(origin)
        try:
            return await _look_up(target)
        except OSError as error:
            if self._config.proxy_for(target):
                return ()
            raise _unreachable(origin, error) from None

    async def connect(self, destination: Destination) -> Upstream:
        """A connection that speaks HTTP to the destination, over verified TLS if that is https."""
        if destination == TEAM and self._connect_to_team:
            return await self._connect_to_team()
        origin = destination.origin
        proxy = self._config.proxy_for(self._config.redirect(origin))
        if origin.scheme == "http" and proxy and not destination.bound:
            upstream = Upstream(await self._open(Destination(proxy.origin), proxy.origin, None, secure=True))
            upstream.is_forward_proxy, upstream.proxy_login = True, self.proxy_authorization
            return upstream
        target = self._config.redirect(origin)
        return Upstream(
            await self._open(destination, target, proxy if origin.scheme == "https" else None, True)
        )

    async def tunnel(self, destination: Destination) -> Channel:
        target = self._config.redirect(destination.origin)
        return await self._open(destination, target, self._config.proxy_for(target), secure=False)

    @property
    def proxy_authorization(self) -> bytes | None:
        proxy = self._config.proxy
        return b"Basic " + base64.b64encode(proxy.login) if proxy and proxy.login else None

    async def _open(
        self, destination: Destination, target: Origin, proxy: CompanyProxy | None, secure: bool
    ) -> Channel:
        origin, channel = destination.origin, None
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                if proxy:
                    channel = await self._open(Destination(proxy.origin), proxy.origin, None, secure=True)
                    await self._ask_for_tunnel(channel, target)
                else:
                    channel = await dial(destination, target)
                if secure and origin.scheme == "https":
                    await channel.start_tls(self._tls, origin.host)
                return channel
        except BaseException as error:
            if channel:
                channel.abort()
            if isinstance(error, OSError):
                raise _unreachable(origin, error) from None
            raise

    async def _ask_for_tunnel(self, channel: Channel, target: Origin) -> None:
        authority = f"{target.bracketed_host}:{target.port}".encode()
        login = b"Proxy-Authorization: %b\r\n" % self.proxy_authorization if self.proxy_authorization else b""
        channel.write(b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (authority, authority, login))
        try:
            reply = await Upstream(channel).next_message()
        except Malformed:
            raise Unreachable("the upstream proxy does not speak HTTP") from None
        if not 200 <= reply.status < 300:
            raise Unreachable(f"the upstream proxy answered {reply.status} to CONNECT {authority.decode()}")
        if reply.pieces:
            channel.unread(reply.take())  # A server that speaks first, as SSH does.

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=system_roots())
        if self._config.upstream_ca:
            context.load_verify_locations(cadata=self._config.upstream_ca)
        # The same on every Python: company CAs often fail 3.13's strict profile.
        context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
        context.set_alpn_protocols(["http/1.1"])
        return context


async def _look_up(target: Origin) -> tuple[str, ...]:
    found = await asyncio.get_running_loop().getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    return tuple(dict.fromkeys(str(address[0]) for *_, address in found))


async def dial(destination: Destination, target: Origin) -> Channel:
    """Resolve once, and connect only to addresses that were checked."""
    addresses = destination.addresses or await _look_up(target)
    for address in addresses if destination.bound else ():
        if reason := objection(destination.origin, address):
            raise Refusal(f"{destination.origin.authority} resolves to {address}: {reason}")
    candidates: list[Any] = [
        (
            socket.AF_INET6 if ":" in address else socket.AF_INET,
            socket.SOCK_STREAM,
            0,
            "",
            (address, target.port),
        )
        for address in addresses
    ]
    connected = await start_connection(candidates, happy_eyeballs_delay=0.25)
    connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    _, channel = await asyncio.get_running_loop().create_connection(Channel, sock=connected)
    return channel


def _unreachable(origin: Origin, error: OSError) -> Unreachable:
    return Unreachable(f"cannot reach {origin.authority}: {reason_for(error)}")


def reason_for(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        hint = "for a private CA, a person can run `fb config set upstream-ca FILE`"
        return f"its certificate is not trusted ({error.verify_message}); {hint}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason}); a loopback server without TLS is bound as http://HOST:PORT"
    if isinstance(error, TimeoutError):
        return (
            "it did not answer; behind a company proxy, a person can run `fb config set upstream-proxy URL`"
        )
    if isinstance(error, socket.gaierror):
        return "its name does not resolve"
    return os.strerror(error.errno) if error.errno else "the connection failed"
