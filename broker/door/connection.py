"""The broker's end of a door. Unlike the event loop's own sockets, it can be passed descriptors."""

import asyncio
import os
import socket
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from broker.door import wire
from broker.errors import BrokerError

_MAX_CONNECTIONS = 1024
_MAX_DESCRIPTORS = 4096
_MAX_HELD_BYTES = 2 * wire.MAX_CALL_BYTES
_ALWAYS_BYTES = 64 * 1024  # for each connection, so that ordinary calls pass during a flood of large ones
_BYTES_PER_FIELD = 64  # what even an empty one takes once it is read
_BACK_OFF_SECONDS = 0.05


@dataclass
class _Room:
    """What the connections of one door hold between them."""

    memory: int = 0
    descriptors: int = 0


class Connection:
    """One task serves it, and is cancelled when the caller hangs up."""

    def __init__(self, accepted: socket.socket, serve: "Serve", room: _Room) -> None:
        self.socket = accepted
        self.descriptors: list[int] = []  # closed with the connection; duplicate one to keep it
        self._loop = asyncio.get_running_loop()
        self._room = room
        self._held = 0
        self._received = bytearray()
        self._missing = wire.announced_size(self._received)
        self._refusal: BrokerError | None = None
        self._arrived = asyncio.Event()
        accepted.setblocking(False)
        self.task = self._loop.create_task(serve(self))
        self.task.add_done_callback(self._close)
        # Most calls are here already, and are answered in the task's first step.
        self._loop.call_soon(self._keep_reading)
        self._read()

    def _keep_reading(self) -> None:
        if not self.task.done():
            self._loop.add_reader(self.socket.fileno(), self._read)

    async def receive(self) -> list[bytes]:
        """The connection's one call."""
        while self._missing:
            self._arrived.clear()
            await self._arrived.wait()
        if self._refusal:
            raise self._refusal
        message, self._received = wire.unpack(self._received), bytearray()
        return message or []

    def hold(self, size: int) -> None:
        """Count memory against the door's room, until the connection ends."""
        if self._held + size > _ALWAYS_BYTES and self._room.memory + size > _MAX_HELD_BYTES:
            limit = f"{_MAX_HELD_BYTES >> 20} MiB"
            raise BrokerError(f"too much is passing through the broker's door; the limit is {limit} at once")
        self._held += size
        self._room.memory += size

    async def send(self, fields: list[bytes]) -> None:
        await self._loop.sock_sendall(self.socket, wire.pack(fields))

    def _read(self) -> None:
        try:
            data, descriptors = wire.receive_with_descriptors(self.socket)
        except BlockingIOError:
            return
        except OSError:
            data, descriptors = b"", []
        if not (self._keep(descriptors) and data):
            self._loop.remove_reader(self.socket.fileno())
            self.task.cancel()
        elif self._missing:
            self._take(data)
            self._arrived.set()

    def _keep(self, descriptors: list[int]) -> bool:
        room = min(wire.MAX_DESCRIPTORS - len(self.descriptors), _MAX_DESCRIPTORS - self._room.descriptors)
        if len(descriptors) > room:
            for descriptor in descriptors:
                os.close(descriptor)
            return False
        self.descriptors += descriptors
        self._room.descriptors += len(descriptors)
        return True

    def _take(self, data: bytes) -> None:
        """A call for which there is no room is still read to its end, so that its sender gets the answer."""
        if self._refusal:
            self._missing = max(0, self._missing - len(data))
            return
        self._received += data
        size = wire.announced_size(self._received)
        self._missing = max(0, size - len(self._received))
        if size > wire.MAX_CALL_BYTES:
            self._missing = 0
            self._refusal = BrokerError(f"a call to the broker is limited to {wire.MAX_CALL_BYTES >> 20} MiB")
            return
        try:
            self.hold(len(data) + _BYTES_PER_FIELD * data.count(0))
        except BrokerError as refusal:
            self._refusal, self._received = BrokerError(str(refusal)), bytearray()
            self._release()

    def _release(self) -> None:
        self._room.memory -= self._held
        self._held = 0

    def _close(self, _task: object) -> None:
        self._loop.remove_reader(self.socket.fileno())
        self.socket.close()
        self._release()
        self._room.descriptors -= len(self.descriptors)
        for descriptor in self.descriptors:
            os.close(descriptor)


Serve = Callable[[Connection], Coroutine[Any, Any, None]]


async def accept_forever(listener: socket.socket, serve: Serve) -> None:
    """Each door has its own limits, so that a flood at one leaves the others served."""
    loop = asyncio.get_running_loop()
    tasks: set[asyncio.Task[None]] = set()
    room = _Room()
    overloaded = asyncio.Event()

    def accept() -> None:
        if len(tasks) >= _MAX_CONNECTIONS:
            overloaded.set()
            return
        try:
            task = Connection(listener.accept()[0], serve, room).task
        except BlockingIOError:
            return
        except OSError:
            overloaded.set()  # out of descriptors
            return
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    listener.setblocking(False)
    try:
        while True:
            loop.add_reader(listener.fileno(), accept)
            await overloaded.wait()
            loop.remove_reader(listener.fileno())
            await asyncio.sleep(_BACK_OFF_SECONDS)
            overloaded.clear()
    finally:
        loop.remove_reader(listener.fileno())
        listener.close()
