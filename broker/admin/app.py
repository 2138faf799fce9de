"""The admin app. Each area has a router for what anyone at the socket may read, and one that needs proof."""

from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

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
from broker.core import Broker
from broker.errors import BrokerError, Refusal
from broker.log import explain
from vault.errors import VaultError

AREAS = (secrets, keys, config, audit, policy, approvals, threads, aws, importing)


def create_app(broker: Broker) -> FastAPI:
    app = FastAPI(title="fb admin", openapi_url=None)
    app.state.broker = broker
    app.include_router(proof.router)
    app.include_router(report.reading)
    for area in AREAS:
        app.include_router(area.reading)
        app.include_router(area.proven, dependencies=[Depends(proof.require_session)])
    for kind in (BrokerError, VaultError, OSError, RequestValidationError, Exception):
        app.add_exception_handler(kind, _one_line)
    return app


async def _one_line(_request: Request, raised: Exception) -> JSONResponse:
    if isinstance(raised, RequestValidationError):
        # FastAPI's own answer would quote the input, which may be a value.
        first = raised.errors()[0]
        raised = BrokerError(f"{first['loc'][-1]}: {first['msg']}")
    error = explain(raised)
    body = {"error": str(error), "exit_status": error.exit_status}
    return JSONResponse(body, 403 if isinstance(error, Refusal) else 400)


class Server(uvicorn.Server):
    def __init__(self, broker: Broker) -> None:
        settings = uvicorn.Config(
            create_app(broker),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        settings.load()
        super().__init__(settings)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The daemon handles them.
