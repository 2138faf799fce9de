"""PostgreSQL clients at the proxy's port. The placeholder in their password says whose they are."""

import asyncio
import hmac
from collections.abc import Callable, Iterable
from contextlib import suppress

from broker.channel import Accepted
from broker.credentials.loan import Loan
from broker.credentials.postgres import wire
from broker.credentials.postgres.loan import PostgresLoan
from broker.errors import Refusal
from broker.leases import Lease
from broker.log import explain
from broker.proxy.authority import Authority

FIRST_BYTE = b"\0"  # of a start-up packet's length, and of no HTTP request
_LOGIN_SECONDS = 30
_EXTENSION = b"_pq_."


async def serve(
    channel: Accepted, leases: Callable[[], Iterable[Lease]], authority: Callable[[], Authority]
) -> None:
    """`leases` are the live ones that belong to the listener where the connection came in."""
    try:
        async with asyncio.timeout(_LOGIN_SECONDS):
            packet = await _opening(channel, authority)
            if packet.startswith(wire.CANCEL):
                found = _owner_of_session(packet.removeprefix(wire.CANCEL), leases())
            else:
                packet = _negotiated(packet, channel)
                found = _owner_of_password(await _password(channel), leases())
    except (OSError, TimeoutError):
        return
    except Exception as unexpected:
        channel.write(wire.fatal(explain(unexpected)))
        return
    if found is None:
        return
    lease, loan = found
    channel.unread(wire.opening(packet))
    if packet.startswith(wire.CANCEL):
        await loan.serve(channel, lease)
        return
    channel.write(wire.message(b"R", wire.OK))
    greeting = _Greeting(channel, lease, loan)
    try:
        await loan.serve(channel, lease)
    finally:
        lease.cancel_keys.pop(greeting.cancel_key, None)


async def _opening(channel: Accepted, authority: Callable[[], Authority]) -> bytes:
    packet = await wire.read_opening(channel)
    if packet == wire.ASK_FOR_GSS:
        channel.write(b"N")
        packet = await wire.read_opening(channel)
    if packet == wire.ASK_FOR_TLS:  # It guards nothing on loopback, but many programs insist.
        context = authority().context_for("127.0.0.1")
        channel.write(b"S")
        await channel.start_tls(context)
        packet = await wire.read_opening(channel)
    return packet


def _negotiated(packet: bytes, channel: Accepted) -> bytes:
    """The client has to be told now, before any server is known, so it is always plain 3.0."""
    parameters = wire.parameters_of(packet)
    extensions = [name for name in parameters if name.startswith(_EXTENSION)]
    if extensions or not packet.startswith(wire.VERSION_3_0):
        unknown = len(extensions).to_bytes(4) + b"".join(name + b"\0" for name in extensions)
        channel.write(wire.message(b"v", wire.VERSION_3_0 + unknown))
    return wire.startup({name: item for name, item in parameters.items() if name not in extensions})[4:]


async def _password(channel: Accepted) -> bytes:
    channel.write(wire.message(b"R", wire.CLEARTEXT))
    tag, body = await wire.read_message(channel)
    return body.removesuffix(b"\0") if tag == b"p" else b""


def _owner_of_password(password: bytes, leases: Iterable[Lease]) -> tuple[Lease, Loan]:
    for lease in leases:
        for loan in lease.loans.values():
            is_postgres = loan.secret.kind == PostgresLoan.kind
            if is_postgres and hmac.compare_digest(loan.placeholders["password"].encode(), password):
                return lease, loan
    raise Refusal("this password is not the placeholder of a running command; use `fb secret run`")


def _owner_of_session(cancel_key: bytes, leases: Iterable[Lease]) -> tuple[Lease, Loan] | None:
    for lease in leases:
        if loan := lease.loans.get(lease.cancel_keys.get(cancel_key, "")):
            return lease, loan
    return None


class _Greeting:
    """A cancel request names only the key from a session's greeting, so that is read on its way out.

    Here and not in the loan, which may be on a team broker.
    """

    def __init__(self, channel: Accepted, lease: Lease, loan: Loan) -> None:
        self._channel, self._lease, self._name = channel, lease, loan.secret.name
        self._seen = b""
        self.cancel_key = b""
        channel.write = self._write  # type: ignore[method-assign]

    def _write(self, data: bytes) -> None:
        self._seen += data
        for tag, body in wire.whole_messages(self._seen):
            if tag == b"K":
                self.cancel_key, self._lease.cancel_keys[body] = body, self._name
            elif tag in (b"Z", b"E"):  # The greeting is over, and the session pays nothing for this.
                with suppress(AttributeError):
                    del self._channel.write
        Accepted.write(self._channel, data)
