"""One connection from a device: who it is, then its calls and its proxy requests. Never an open relay."""

import asyncio
import socket
import time
from contextlib import suppress

import orjson
from pydantic import ValidationError

from broker.channel import Accepted
from broker.core import Broker
from broker.credentials.served import ServedLoan
from broker.errors import BrokerError, Refusal
from broker.leases import Lease
from broker.log import explain
from broker.permissions.gate import Unanswered
from broker.processes import peer_of
from broker.proxy.exchange import exchange
from broker.proxy.framing import Malformed
from broker.proxy.messages import Request
from broker.proxy.replies import CLOSE, TUNNEL_OPEN, error_reply, reply, status_of
from broker.proxy.session import split_absolute_url
from broker.proxy.stream import Client
from broker.services import Services
from broker.team import api, devices
from broker.team.devices import Device
from broker.team.occupancy import Occupancy, origin_of
from broker.team.passes import Overreach
from broker.team.protocol import PASSES, SERVER_NAME
from broker.team.replica import Replica
from broker.team.throttle import WINDOW_SECONDS, Throttle

MAX_CONNECTIONS_OF_DEVICE = 512
MAX_STRANGERS = 1024
_LOGIN_SECONDS = 10
_CALL_SECONDS = 60  # for its body to arrive
_IDLE_SECONDS = 300  # A laptop that went to sleep never closes its connections.
_MAX_LOGIN_BYTES = 1024
_JSON = "application/json"


class Throttled(Refusal):
    pass


class TeamSession:
    def __init__(
        self, broker: Broker, throttle: Throttle, strangers: Occupancy[Accepted], channel: Accepted
    ) -> None:
        self._broker = broker
        self._throttle = throttle
        self._strangers = strangers
        self._channel = channel
        self._client = Client(channel)
        raw = channel.transport.get_extra_info("socket")
        self._uid = peer_of(raw).uid if raw.family == socket.AF_UNIX else None
        self._address = (
            f"uid {self._uid}"
            if self._uid is not None
            else origin_of(channel.transport.get_extra_info("peername")[0])
        )
        self._credential = (b"", "")  # as it was last sent, and its hash
        self._who: dict[str, str] = {}
        self.busy = False

    async def serve(self) -> None:
        request, replica = None, None
        self._strangers.add(self._channel, self._address)
        if len(self._strangers) > MAX_STRANGERS:
            self._strangers.evict().hang_up()
        try:
            services, replica = self._broker.services(), self._broker.replica()
            async with asyncio.timeout(_LOGIN_SECONDS):
                if self._uid is None:
                    await self._channel.start_tls(services.authority.context_for(SERVER_NAME))
                request = await self._client.next_message()
                if not replica.is_fresh:
                    await replica.require_fresh()
                if request.target in (b"/v1/authority", b"/v1/enrol"):
                    return await self._greet(services, replica, request)
            while await self._answer(services, replica, request):
                if self._channel.is_backed_up:
                    await self._channel.drain()
                self._client.reader.restart_after_switch()
                async with asyncio.timeout(_IDLE_SECONDS):
                    request = await self._client.next_message()
                if not replica.is_fresh:
                    await replica.require_fresh()
        except (OSError, TimeoutError):
            return None
        except Exception as unexpected:
            if isinstance(unexpected, Overreach):
                services.audit.note(
                    "device refusal", {**self._who, "decision": "deny", "reason": str(unexpected)[:500]}
                )
            with suppress(ConnectionError):
                self._channel.write(_failure(unexpected, request))
            self.busy = False
            await self._channel.discard_input()
        finally:
            self._strangers.discard(self._channel)
            if replica:
                replica.visitors.connections.discard(self._channel)

    async def _greet(self, services: Services, replica: Replica, request: Request) -> None:
        """All that a stranger gets: the CA's certificate, and a try with a code."""
        if request.target == b"/v1/authority":
            return self._channel.write(
                reply(200, "application/x-pem-file", services.authority.certificate_pem, CLOSE)
            )
        body = await self._body(request, _MAX_LOGIN_BYTES)
        self._require_unthrottled()  # Only now, or many tries could pass it before any had failed.
        try:
            welcome = await api.enrol(services, replica, body)
        except Refusal as refusal:
            raise self._failed(services, refusal) from None
        return self._channel.write(reply(200, _JSON, welcome.model_dump_json().encode(), CLOSE))

    async def _answer(self, services: Services, replica: Replica, request: Request) -> bool:
        device = self._device(services, replica, request)
        if device.name != self._who.get("device"):
            self._admit(replica.visitors.connections, device)
        if operation := api.OPERATIONS.get(request.target):
            async with asyncio.timeout(_CALL_SECONDS):
                body = await self._body(request, operation.max_bytes)
            self.busy = operation.answer is not api.state
            answer = await operation.answer(services, replica, device, body)
            self._channel.write(reply(200, _JSON, answer.model_dump_json().encode()))
            self.busy = False
            return True

        lease = replica.visitors.lease_for(device, request.fields.get(PASSES, b""))
        if request.method == b"CONNECT":
            await self._hand_over(lease)
            return False
        return await self._relay(services, lease, request)

    def _admit(self, connections: Occupancy[Accepted], device: Device) -> None:
        if connections.count(device.name) >= MAX_CONNECTIONS_OF_DEVICE:
            raise Throttled(f"a device is limited to {MAX_CONNECTIONS_OF_DEVICE} connections to a replica")
        self._strangers.discard(self._channel)
        connections.add(self._channel, device.name)
        self._who = device.who

    async def _hand_over(self, lease: Lease) -> None:
        """Where the CONNECT says to go is ignored: the loan knows its own server."""
        served = [loan for loan in lease.loans.values() if isinstance(loan, ServedLoan)]
        if len(served) != 1:
            raise Overreach("this broker opens no tunnels")
        self._channel.write(TUNNEL_OPEN)
        self.busy = True
        with suppress(BrokerError):  # The loan has recorded it, and said so in its own protocol.
            await served[0].serve(self._channel, lease)

    async def _relay(self, services: Services, lease: Lease, request: Request) -> bool:
        origin = split_absolute_url(request)
        if not lease.route(origin).loans:
            raise Overreach(f"none of this command's secrets may go to {origin} now")
        request.remove_header(PASSES)
        lease.connections[self._channel], lease.origins[self._channel] = (), [origin]
        self.busy = True
        try:
            reusable = await exchange(services, lease, self._client, origin, request)
        finally:
            self.busy = False
            lease.connections.pop(self._channel, None)
            lease.origins.pop(self._channel, None)
        if not reusable and not request.complete:
            await self._channel.discard_input()
        return reusable

    def _device(self, services: Services, replica: Replica, request: Request) -> Device:
        """At every request. A valid credential is never throttled: strangers may share its address."""
        sent = request.fields.get(b"proxy-authorization", b"")
        if sent != self._credential[0]:
            self._credential = sent, devices.digest(sent.removeprefix(b"Bearer ").decode("latin-1"))
        if device := replica.devices.proven_by(
            self._credential[1] if self._uid is None else self._uid, time.time()
        ):
            return device
        self._require_unthrottled()
        who = "this device" if self._uid is None else self._address
        raise self._failed(
            services, Refusal(f"{who} is not enrolled, or no longer; an admin can run `fb device add`")
        )

    def _require_unthrottled(self) -> None:
        if self._throttle.is_blocked(self._address, time.monotonic()):
            raise Throttled(f"too many failed logins from {self._address}; wait {WINDOW_SECONDS} s")

    def _failed(self, services: Services, refusal: Refusal) -> Refusal:
        self._throttle.failed(self._address)
        services.audit.note("login", {"from": self._address, "decision": "deny", "reason": str(refusal)})
        return refusal

    async def _body(self, request: Request, limit: int) -> bytes:
        body = bytearray()
        async for piece in self._client.pieces_of(request):
            body += piece
            if len(body) > limit:
                raise Refusal(f"this call to the team broker is limited to {limit:,} bytes")
        return bytes(body)


def _failure(raised: Exception, request: Request | None) -> bytes:
    """A proxy request's failure goes on to the program that made it. A call's is for the device's broker."""
    if isinstance(raised, ValidationError):  # Its own message would quote the input.
        raised = Malformed("this call is not one that this version of fb knows")
    error: BrokerError = explain(raised)
    status = 429 if isinstance(error, Throttled) else status_of(error)
    if request is None or not request.target.startswith(b"/v1/") or PASSES in request.fields:
        return error_reply(error, CLOSE, request, status)
    approval = error.approval_id if isinstance(error, Unanswered) else None
    return reply(status, _JSON, orjson.dumps({"error": str(error), "approval": approval}), CLOSE)
