"""A device's way to its team broker: TLS that trusts that vault's CA alone, or a Unix socket."""

import asyncio
import ssl
from dataclasses import dataclass, field
from functools import cached_property

import orjson

from broker.channel import Channel
from broker.errors import BrokerError, Refusal
from broker.home import socket_address
from broker.hosts import Origin, parse_authority
from broker.permissions.gate import Unanswered
from broker.proxy.delivery import read_whole
from broker.proxy.framing import Malformed
from broker.proxy.upstream import Destination, Unreachable, Upstream, dial, reason_for
from broker.team.protocol import PASSES, SERVER_NAME

_CONNECT_SECONDS = 10
_MAX_ANSWER_BYTES = 64 << 20


@dataclass(frozen=True)
class Membership:
    url: str
    authority: str = ""  # the CA's certificate; without it, the peer is not verified
    credential: str = field(default="", repr=False)
    device: str = ""

    @cached_property
    def login(self) -> bytes:
        return f"Bearer {self.credential}".encode()

    async def connect(self) -> Upstream:
        channel = None
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                if self.url.startswith("unix:"):
                    path = socket_address(self.url.removeprefix("unix:"))
                    _, channel = await asyncio.get_running_loop().create_unix_connection(Channel, path)
                else:
                    channel = await dial(Destination(self._origin), self._origin)
                    await channel.start_tls(self._tls, SERVER_NAME)
        except BaseException as error:
            if channel:
                channel.abort()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise Unreachable(
                    f"{self.url} is not the broker that this device was enrolled with"
                ) from None
            if isinstance(error, OSError):
                raise Unreachable(f"cannot reach the team broker {self.url}: {reason_for(error)}") from None
            raise
        upstream = Upstream(channel)
        upstream.is_forward_proxy, upstream.proxy_login = True, self.login
        return upstream

    async def call(self, upstream: Upstream, operation: str, body: bytes) -> bytes:
        head = f"POST /v1/{operation} HTTP/1.1\r\nHost: {SERVER_NAME}\r\nContent-Length: {len(body)}\r\n"
        try:
            upstream.reader.answers_head = False
            upstream.channel.write(b"%bProxy-Authorization: %b\r\n\r\n%b" % (head.encode(), self.login, body))
            response = await upstream.next_message()
            while not response.complete and sum(map(len, response.pieces)) < _MAX_ANSWER_BYTES:
                await upstream.fill()
        except (ConnectionError, Malformed):
            raise Unreachable(f"the team broker {self.url} ended the connection without an answer") from None
        if response.status == 200:
            return response.take()
        raise _failure(response.status, response.take())

    async def hand_over(self, loan_pass: bytes) -> Channel:
        """A connection that the loan serves at the team broker."""
        upstream = await self.connect()
        fields = b"%b: %b\r\nProxy-Authorization: %b" % (PASSES, loan_pass, self.login)
        try:
            upstream.channel.write(b"CONNECT %b:1 HTTP/1.1\r\n%b\r\n\r\n" % (SERVER_NAME.encode(), fields))
            response = await upstream.next_message()
            if response.status != 200:
                raise Refusal(
                    (await read_whole(upstream, response)).decode(errors="replace").removeprefix("fb: ")
                )
        except BaseException:
            upstream.channel.abort()
            raise
        return upstream.channel

    async def call_once(self, operation: str, body: bytes = b"{}") -> bytes:
        upstream = await self.connect()
        try:
            return await self.call(upstream, operation, body)
        finally:
            upstream.channel.abort()

    @cached_property
    def _origin(self) -> Origin:
        origin = parse_authority("https", self.url.removeprefix("https://").removesuffix("/"))
        if origin is None or not self.url.startswith("https://"):
            raise BrokerError("a broker's URL is https://HOST:PORT, or unix:PATH")
        return origin

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        if self.authority:
            context.load_verify_locations(cadata=self.authority)
        else:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


def _failure(status: int, body: bytes) -> BrokerError:
    try:
        told = orjson.loads(body)
        message, approval = str(told["error"]), told["approval"]
    except (ValueError, KeyError, TypeError):
        message, approval = (
            f"the team broker answered {status}: {body[:300].decode(errors='replace').strip()}",
            None,
        )
    if approval:
        return Unanswered(message, str(approval))
    return Refusal(message) if status in (403, 429) else BrokerError(message)
