"""The broker's side towards the server: a verified connection, and the login."""

import asyncio
import hashlib
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

from broker.channel import Channel
from broker.credentials.postgres import wire
from broker.credentials.postgres.urls import Url
from broker.errors import BrokerError
from broker.proxy.upstream import Destination, Unreachable, dial, reason_for
from broker.roots import system_roots

if TYPE_CHECKING:
    from broker.services import Services

_LOGIN_SECONDS = 30
_MECHANISM = "SCRAM-SHA-256"


class ServerError(BrokerError):
    """Only the code is in the message. The server's own words may quote anything."""

    def __init__(self, body: bytes) -> None:
        self.body = body
        code = wire.error_field(body, b"C")
        self.code = code.decode() if code.isalnum() and len(code) == 5 else "unknown"
        super().__init__(f"the server answered with the error {self.code}")


@asynccontextmanager
async def connected(services: "Services", url: Url) -> AsyncIterator[Channel]:
    destination = Destination(url.origin, bound=True)
    if url.origin.scheme == "https":
        server = await services.upstreams.tunnel(destination)
    else:
        async with _reaching(url):  # Never through a company proxy, and only to a loopback address.
            server = await dial(destination, services.config.redirect(url.origin))
    try:
        if url.origin.scheme == "https":
            async with _reaching(url):
                server.write(wire.opening(wire.ASK_FOR_TLS))
                # Exactly this. Bytes that came with it would be unauthenticated.
                if await server.read() != b"S":
                    raise Unreachable(f"{url.address} does not offer TLS, so it is not sent the password")
                await server.start_tls(_tls(services.config.upstream_ca), url.origin.host)
        yield server
    finally:
        server.close()


async def log_in(server: Channel, url: Url, parameters: Mapping[bytes, bytes]) -> None:
    """Returns once the server has said that the login is good. Its greeting is still to be read."""
    async with _reaching(url):
        server.write(wire.startup({**parameters, b"user": url.user.encode()}))
        method, detail = await _next_step(server)
        if method == wire.OK:
            return
        if method == wire.SASL and _MECHANISM.encode() in detail.split(b"\0"):
            await _scram(server, url.password)
        elif method == wire.MD5:
            stored = hashlib.md5((url.password + url.user).encode()).hexdigest().encode()
            server.write(wire.message(b"p", b"md5%b\0" % hashlib.md5(stored + detail).hexdigest().encode()))
        elif method == wire.CLEARTEXT and url.origin.scheme == "https":
            server.write(wire.message(b"p", url.password.encode() + b"\0"))
        else:
            raise BrokerError(
                f"{url.address} asks for a login that fb does not make; let it use {_MECHANISM}"
            )
        await _expect(server, wire.OK)


async def _scram(server: Channel, password: str) -> None:
    import scramp  # type: ignore[import-untyped]  # Slow to import.

    try:
        # The server takes the user from the start-up packet, and ignores this one.
        client = scramp.ScramClient([_MECHANISM], "fb", password)
        first = client.get_client_first().encode()
        server.write(wire.message(b"p", b"%b\0%b%b" % (_MECHANISM.encode(), len(first).to_bytes(4), first)))
        client.set_server_first((await _expect(server, wire.SASL_CONTINUE)).decode())
        server.write(wire.message(b"p", (await asyncio.to_thread(client.get_client_final)).encode()))
        client.set_server_final((await _expect(server, wire.SASL_FINAL)).decode())
    except (scramp.ScramException, ValueError):
        raise BrokerError(
            f"{_MECHANISM} failed: the server did not prove that it knows the password"
        ) from None


async def _expect(server: Channel, wanted: bytes) -> bytes:
    method, detail = await _next_step(server)
    if method != wanted:
        raise BrokerError("the server left out a step of the login")
    return detail


async def _next_step(server: Channel) -> tuple[bytes, bytes]:
    while True:
        tag, body = await wire.read_message(server)
        if tag == b"E":
            raise ServerError(body)
        if tag == b"R":
            return body[:4], body[4:]
        if tag != b"N":  # a notice
            raise BrokerError("the server does not speak PostgreSQL's protocol")


@asynccontextmanager
async def _reaching(url: Url) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_LOGIN_SECONDS):
            yield
    except OSError as error:
        raise Unreachable(f"cannot reach {url.address}: {reason_for(error)}") from None


@lru_cache(maxsize=1)
def _tls(upstream_ca: str) -> ssl.SSLContext:
    """Not the proxy's own, since PostgreSQL 17 refuses a client that offers HTTP."""
    context = ssl.create_default_context(cafile=system_roots())
    if upstream_ca:
        context.load_verify_locations(cadata=upstream_ca)
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    context.set_alpn_protocols(["postgresql"])
    return context
