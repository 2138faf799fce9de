"""Connections to servers: resolved once, checked, verified, and kept warm for the next request."""

import asyncio
import base64
import os
import socket
import ssl
import time
from functools import cached_property
from typing import Any

from aiohappyeyeballs import start_connection

from broker.channel import Channel
from broker.config import Config
from broker.errors import BrokerError, Refusal
from broker.hosts import Origin
from broker.proxy.addresses import objection
from broker.proxy.framing import Malformed, ResponseReader
from broker.proxy.messages import Response
from broker.proxy.stream import Stream
from broker.roots import system_roots

_CONNECT_SECONDS = 30
_IDLE_SECONDS = 55  # Just under the 60 after which many load balancers drop a connection without a word.
_MAX_IDLE_PER_ORIGIN = 64


class Unreachable(BrokerError):
    pass


class Upstream(Stream[Response]):
    reader: ResponseReader

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel, ResponseReader())
        self.idle_since = 0.0
        self.is_forward_proxy = False

    @property
    def is_spotless(self) -> bool:
        """Bytes that nobody asked for must never become the next caller's response."""
        reader = self.reader
        return self.channel.is_quiet and not (reader.messages or reader.mid_message or reader.error)


class Upstreams:
    def __init__(self, config: Config) -> None:
        self._config = config
        # Connections that passed the checks for carrying a value are pooled apart from the rest.
        self._idle: dict[tuple[Origin, bool], list[Upstream]] = {}
        self._closed = False

    def take_idle(self, origin: Origin, bound: bool) -> Upstream | None:
        idle = self._idle.get((origin, bound))
        while idle:
            upstream = idle.pop()
            if upstream.channel.is_quiet and time.monotonic() - upstream.idle_since < _IDLE_SECONDS:
                return upstream
            upstream.channel.abort()
        return None

    def give_back(self, origin: Origin, bound: bool, upstream: Upstream) -> None:
        idle = self._idle.setdefault((origin, bound), [])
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

    async def connect(self, origin: Origin, bound: bool) -> Upstream:
        """A connection that speaks HTTP to `origin`, over verified TLS if that is https."""
        if origin.scheme == "http" and (proxy := self._config.proxy_for(origin)) and not bound:
            upstream = Upstream(await self._reach(proxy.origin, None, verify=proxy.origin))
            upstream.is_forward_proxy = True
            return upstream
        return Upstream(await self._reach(origin, origin if bound else None, verify=origin, chain=True))

    async def tunnel(self, origin: Origin) -> Channel:
        return await self._reach(origin, None, verify=None, chain=True)

    @property
    def proxy_authorization(self) -> bytes | None:
        proxy = self._config.proxy
        return b"Basic " + base64.b64encode(proxy.login) if proxy and proxy.login else None

    async def _reach(
        self, origin: Origin, guard: Origin | None, verify: Origin | None, chain: bool = False
    ) -> Channel:
        target = self._config.redirect(origin) if chain else origin
        proxy = self._config.proxy_for(target) if chain and origin.scheme == "https" else None
        channel = None
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                if proxy:
                    channel = await self._reach(proxy.origin, None, verify=proxy.origin)
                    await self._ask_for_tunnel(channel, target)
                else:
                    channel = await _dial(target, guard)
                if verify and verify.scheme == "https":
                    await channel.start_tls(self._tls, verify.host)
                return channel
        except BaseException as error:
            if channel:
                channel.abort()
            if isinstance(error, OSError):
                raise Unreachable(f"cannot reach {origin.authority}: {_reason(error)}") from None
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


async def _dial(target: Origin, guard: Origin | None) -> Channel:
    """Resolve once, and connect only to addresses that were checked."""
    loop = asyncio.get_running_loop()
    found: list[Any] = await loop.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    for *_, (address, *_) in found:
        if guard and (reason := objection(guard, address)):
            raise Refusal(f"{guard.authority} resolves to {address}: {reason}")
    connected = await start_connection(found, happy_eyeballs_delay=0.25)
    connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    _, channel = await loop.create_connection(Channel, sock=connected)
    return channel


def _reason(error: OSError) -> str:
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
