"""The admin app. Each area has a router for what anyone at the socket may read, and one that needs proof."""

import socket

from fastapi import Depends, FastAPI

from broker.admin import (
    approvals,
    audit,
    aws,
    config,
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

AREAS = (secrets, keys, config, audit, policy, approvals, threads, aws, importing, opening)


def create_app(broker: Broker) -> FastAPI:
    app = new_app(broker)
    app.state.console = None
    app.include_router(proof.router)
    app.include_router(report.reading)
    for area in AREAS:
        app.include_router(area.reading)
        app.include_router(area.proven, dependencies=[Depends(proof.require_session)])
    return app


class Server(EmbeddedServer):
    def __init__(self, broker: Broker) -> None:
        self._app = create_app(broker)
        super().__init__(self._app)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await opening.close(self._app)
