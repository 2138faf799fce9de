"""The admin app. Each area has a router for what anyone at the socket may read, and one that needs proof."""

import socket

from fastapi import Depends, FastAPI

from broker.admin import (
    approvals,
    audit,
    aws,
    config,
    devices,
    importing,
    keys,
    policy,
    proof,
    report,
    secrets,
    threads,
)
from broker.admin.console import opening
from broker.admin.serving import EmbeddedServer, new_app
from broker.core import Broker
from broker.errors import Refusal

AREAS = (secrets, keys, config, audit, policy, approvals, threads, aws, importing, opening, devices)

_OF_A_DEVICE = (threads, config)


async def _refuse() -> None:
    raise Refusal("this is done by an admin, at the team broker")


def create_app(broker: Broker) -> FastAPI:
    app = new_app(broker)
    app.state.console = None
    app.include_router(proof.router)
    app.include_router(report.reading)
    for area in AREAS:
        app.include_router(area.reading)
        guard = _refuse if broker.home.is_device and area not in _OF_A_DEVICE else proof.require_session
        app.include_router(area.proven, dependencies=[Depends(guard)])
    return app


class Server(EmbeddedServer):
    def __init__(self, broker: Broker) -> None:
        self._app = create_app(broker)
        super().__init__(self._app)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await opening.close(self._app)
