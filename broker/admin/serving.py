"""What the admin socket and the console's port share: how errors are worded, and how uvicorn runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp

from broker.core import Broker
from broker.errors import BrokerError, Refusal
from broker.log import explain
from vault.errors import VaultError


def new_app(broker: Broker) -> FastAPI:
    app = FastAPI(title="fb admin", openapi_url=None)
    app.state.broker = broker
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


class EmbeddedServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, **options: Any) -> None:
        settings = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
            **options,
        )
        settings.load()
        super().__init__(settings)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The daemon handles them.
