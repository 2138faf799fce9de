"""The ports of a broker that serves devices, and closing them without breaking a request."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path

from broker.channel import Accepted
from broker.core import Broker
from broker.errors import BrokerError
from broker.home import socket_address
from broker.hosts import parse_authority
from broker.serving import Serving
from broker.team.occupancy import Occupancy
from broker.team.session import TeamSession
from broker.team.status import Status
from broker.team.throttle import Throttle

_MAX_CONNECTIONS = 30_000  # under half of the descriptors, since each may need one upstream
_NOTICE_SECONDS = 2  # for a load balancer to see that this replica is no longer ready


class TeamPorts:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._throttle = Throttle()
        self._strangers = Occupancy[Accepted]()  # by address, until they log in
        self._sessions: dict[TeamSession, Accepted] = {}
        self._servers: list[asyncio.Server] = []
        self._status: asyncio.Server | None = None

    async def open(self, serving: Serving) -> None:
        loop = asyncio.get_running_loop()
        for address in serving.listen:
            listener = _bind(address)
            create = loop.create_unix_server if listener.family == socket.AF_UNIX else loop.create_server
            self._servers.append(await create(lambda: Accepted(self._serve), sock=listener, backlog=4096))
        if serving.status_listen:
            status = Status(self._broker, self._sessions.__len__)
            self._status = await loop.create_server(
                lambda: Accepted(status.serve), sock=_bind(serving.status_listen)
            )

    async def drain(self, seconds: float) -> None:
        if self._status:
            await asyncio.sleep(_NOTICE_SECONDS)
        for server in self._servers:
            server.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._sessions:
                    for session, channel in self._sessions.items():
                        if not session.busy:
                            channel.close()
                    await asyncio.sleep(0.01)

    async def _serve(self, channel: Accepted) -> None:
        if len(self._sessions) >= _MAX_CONNECTIONS:
            return
        session = TeamSession(self._broker, self._throttle, self._strangers, channel)
        self._sessions[session] = channel
        try:
            await session.serve()
        finally:
            del self._sessions[session]


def _bind(address: str) -> socket.socket:
    try:
        if address.startswith("unix:"):
            return _bind_for_all_users(os.path.abspath(address.removeprefix("unix:")))
        origin = parse_authority("https", address)
        if origin is None or not address.endswith(f":{origin.port}"):
            raise BrokerError(f"{address!r} is neither ADDRESS:PORT nor unix:PATH")
        family = socket.AF_INET6 if ":" in origin.host else socket.AF_INET
        return socket.create_server((origin.host, origin.port), family=family)
    except OSError as error:
        raise BrokerError(f"cannot listen on {address}: {os.strerror(error.errno or 0)}") from None


def _bind_for_all_users(path: str) -> socket.socket:
    if Path(path).is_socket():
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(socket_address(path))
    os.chmod(path, 0o666)  # Each caller is then known by its uid.
    return listener
