"""The admin socket's route behind `fb console`."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Request
from pydantic import BaseModel, Field

from broker.admin.console.logins import CODE_SECONDS
from broker.admin.console.server import Console
from broker.admin.proof import TheBroker, TheProver

reading = APIRouter(prefix="/console")
proven = APIRouter(prefix="/console")


class Wanted(BaseModel):
    cwd: str  # where the box that tries a command starts
    port: Annotated[int, Field(ge=0, le=65535)] = 0
    idle_seconds: Annotated[float, Field(gt=0, le=24 * 3600)]


@proven.post("")
async def open_console(
    request: Request, broker: TheBroker, prover: TheProver, wanted: Wanted
) -> dict[str, Any]:
    async with broker.changing, broker.services().audit.change("console open"):
        console: Console | None = request.app.state.console
        if not (console and console.is_open and wanted.port in (0, console.port)):
            if console and console.port == wanted.port:
                await console.close()
            new = Console(broker, wanted.port)  # If the port is taken, an open console stays.
            await close(request.app)
            request.app.state.console = console = new
            console.open()
        console.app.state.cwd = wanted.cwd
        code = console.logins.new_code(prover, wanted.idle_seconds, time.monotonic())
    return {"address": f"http://{console.authority}/", "code": code, "code_seconds": CODE_SECONDS}


async def close(app: FastAPI) -> None:
    if app.state.console:
        await app.state.console.close()
