"""The console's port. It is open only while somebody has a login or a code, and the vault stays unlocked."""

import asyncio
import math
import os
import secrets
import socket
import time
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from broker.admin import approvals, audit, keys, policy, report, threads
from broker.admin import secrets as secret_routes
from broker.admin.console import activity, entering, kept_report, routes
from broker.admin.console.guard import Guard
from broker.admin.console.logins import Logins
from broker.admin.console.outsiders import OtherProcessesOnly
from broker.admin.serving import EmbeddedServer, new_app
from broker.core import Broker
from broker.errors import BrokerError

_STATIC = Path(__file__).with_name("static")
_API = "/api"


class Console(EmbeddedServer):
    def __init__(self, broker: Broker, port: int) -> None:
        self._broker = broker
        self._services = broker.services()
        self._listener = _listen(port)
        self.port: int = self._listener.getsockname()[1]
        self.authority = f"127.0.0.1:{self.port}"
        self.logins = Logins()
        # A session that nobody holds. Whatever ends all the admin's sessions, as locking does, ends this one.
        self._session = secrets.token_urlsafe(32)
        self.app = _create_app(broker, self.logins)
        files = (f"/{path.relative_to(_STATIC)}" for path in _STATIC.rglob("*.*"))
        guard = Guard(self.app, self.authority, {"/", f"{_API}/login", *files}, self._admits)
        super().__init__(guard, http=OtherProcessesOnly, server_header=False, timeout_keep_alive=30)

    @property
    def is_open(self) -> bool:
        return self._session in self._broker.admin_sessions and not self.should_exit

    def open(self) -> None:
        self._broker.admin_sessions[self._session] = math.inf
        self._services.own_ports.add(self.port)
        self._serving = asyncio.create_task(self._serve_until_unused())

    async def close(self) -> None:
        self.should_exit = True
        await self._serving

    async def on_tick(self, counter: int) -> bool:
        if not (self.is_open and self.logins.sweep(time.monotonic())):
            self.should_exit = True
        return await super().on_tick(counter)

    def _admits(self, token: str) -> bool:
        return self.is_open and self.logins.admits(token, time.monotonic())

    async def _serve_until_unused(self) -> None:
        try:
            await self.serve([self._listener])
        finally:
            self._listener.close()
            self._services.own_ports.discard(self.port)
            self._broker.admin_sessions.pop(self._session, None)
            await self.app.state.indexer.stop()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise BrokerError(f"cannot listen on port {port}: {reason}; choose another with --port") from None


def _create_app(broker: Broker, logins: Logins) -> FastAPI:
    """The guard stands in for the admin's proof. Of the keys, only what cannot take the vault elsewhere."""
    app = new_app(broker)
    app.state.logins, app.state.indexer = logins, activity.Indexer(Path(broker.home.audit))
    api = APIRouter(dependencies=[Depends(entering.act_as_admin)])
    for area in (approvals, threads, secret_routes, policy, audit):
        api.include_router(area.reading)
        api.include_router(area.proven)
    for router in (keys.reading, report.reading, routes.router, activity.router, kept_report.router):
        api.include_router(router)
    api.add_api_route("/keys/rotate", keys.rotate, methods=["POST"])
    app.include_router(api, prefix=_API)
    app.include_router(entering.router, prefix=_API)
    app.mount("/", StaticFiles(directory=_STATIC, html=True))
    return app
