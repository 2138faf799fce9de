"""The admin socket. FastAPI is loaded only when somebody first knocks: most brokers never need it."""

import asyncio
import socket
from importlib import import_module
from typing import TYPE_CHECKING

from broker.core import Broker

if TYPE_CHECKING:
    from broker.admin.app import Server


class AdminDoor:
    def __init__(self, broker: Broker, listener: socket.socket) -> None:
        self._broker = broker
        self._listener = listener
        self._serving: asyncio.Task[None] | None = None
        self._server: Server | None = None
        asyncio.get_running_loop().add_reader(listener.fileno(), self._knocked)

    async def close(self) -> None:
        if self._serving is None:
            asyncio.get_running_loop().remove_reader(self._listener.fileno())
        elif self._server:
            self._server.should_exit = True
            await self._serving

    def _knocked(self) -> None:
        asyncio.get_running_loop().remove_reader(self._listener.fileno())
        self._serving = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        try:
            app = await asyncio.to_thread(import_module, "broker.admin.app")
            self._server = server = await asyncio.to_thread(app.Server, self._broker)
            await server.serve([self._listener])
        finally:
            self._listener.close()
