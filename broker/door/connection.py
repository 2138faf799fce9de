"""The broker's end of a door. Unlike the event loop's own sockets, it can be passed descriptors."""

import asyncio
import os
import socket
from collections.abc import Callable, Coroutine
from typing import Any

from broker.door import wire
from broker.errors import BrokerError

_MAX_CONNECTIONS = 1024
_READ_AHEAD = 1 << 20
_BACK_OFF_SECONDS = 0.05


class Connection:
    """One task serves it, and is cancelled when the caller hangs up."""

    def __init__(self, accepted: socket.socket, serve: "Serve") -> None:
        self.socket = accepted
        self.descriptors: list[int] = []  # closed with the connection; duplicate one to keep it
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._arrived = asyncio.Event()
        accepted.setblocking(False)
        self._loop.add_reader(accepted.fileno(), self._read)
        self.task = self._loop.create_task(serve(self))
        self.task.add_done_callback(self._close)

    async def receive(self) -> list[bytes]:
        while (message := wire.unpack(self._received)) is None:
            if wire.announced_size(self._received) > wire.MAX_CALL_BYTES:
                raise BrokerError(f"a call to the broker is limited to {wire.MAX_CALL_BYTES >> 20} MiB")
            self._arrived.clear()
            await self._arrived.wait()
        if len(self._received) > _READ_AHEAD:
            self._loop.add_reader(self.socket.fileno(), self._read)
        del self._received[: wire.announced_size(self._received)]
        return message

    async def send(self, fields: list[bytes]) -> None:
        await self._loop.sock_sendall(self.socket, wire.pack(fields))

    def _read(self) -> None:
        try:
            data, descriptors = wire.receive_with_descriptors(self.socket)
        except BlockingIOError:
            return
        except OSError:
            data, descriptors = b"", []
        self._received += data
        self.descriptors += descriptors
        self._arrived.set()
        gone = not data or len(self.descriptors) > wire.MAX_DESCRIPTORS
        needed = min(wire.announced_size(self._received), wire.MAX_CALL_BYTES)
        if gone or len(self._received) > needed + _READ_AHEAD:
            self._loop.remove_reader(self.socket.fileno())
        if gone:
            self.task.cancel()

    def _close(self, _task: object) -> None:
        self._loop.remove_reader(self.socket.fileno())
        self.socket.close()
        for descriptor in self.descriptors:
            os.close(descriptor)


Serve = Callable[[Connection], Coroutine[Any, Any, None]]


async def accept_forever(listener: socket.socket, serve: Serve) -> None:
    """Each door has its own limit, so that a flood at one leaves the others served."""
    loop = asyncio.get_running_loop()
    knocked = asyncio.Event()
    tasks: set[asyncio.Task[None]] = set()
    listener.setblocking(False)
    try:
        while True:
            try:
                if len(tasks) >= _MAX_CONNECTIONS:
                    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                task = Connection(listener.accept()[0], serve).task
                tasks.add(task)
                task.add_done_callback(tasks.discard)
            except BlockingIOError:
                knocked.clear()
                loop.add_reader(listener.fileno(), knocked.set)
                await knocked.wait()
                loop.remove_reader(listener.fileno())
            except OSError:
                await asyncio.sleep(_BACK_OFF_SECONDS)  # out of descriptors
    finally:
        loop.remove_reader(listener.fileno())
        listener.close()
