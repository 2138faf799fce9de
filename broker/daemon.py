"""The daemon's life: open the doors and the proxy, keep house, and stop without breaking a request."""

import asyncio
import gc
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from broker.admin.door import AdminDoor
from broker.core import Broker
from broker.door.server import serve_door
from broker.errors import BrokerError
from broker.home import Home, socket_address
from broker.log import log
from broker.proxy import listener
from broker.proxy.session import Entrance
from broker.serving import Serving
from vault.store import Vault

_HOUSEKEEPING_SECONDS = 5
_DRAIN_SECONDS = 10
# While a worker thread computes, a request waits this long after each of its some twenty system calls.
_SWITCH_SECONDS = 0.0005


async def serve(
    home: Home,
    vault: Vault,
    serving: Serving,
    unlock: Callable[[Broker], Awaitable[None]],
    announce_ready: Callable[[], None],
) -> None:
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(_log_without_data)
    proxy_socket = listener.bind(Path(home.port_file))
    broker = Broker(home, vault, proxy_socket.getsockname()[1], bool(serving.listen or serving.status_listen))
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, broker.stop_requested.set)
    await broker.start(unlock)
    team = None
    if broker.serves_devices:
        from broker.team.listening import TeamPorts

        await (team := TeamPorts(broker)).open(serving)

    admin_door = AdminDoor(broker, _bind_door(home.admin_door))
    proxy = await broker.proxy.listen(proxy_socket, Entrance())
    agent_door = asyncio.create_task(serve_door(broker, _bind_door(home.agent_door)))
    gc.freeze()  # What is loaded by now lives as long as the process; the collector need not walk it again.
    gc.enable()
    sys.setswitchinterval(_SWITCH_SECONDS)
    log.info("serving %s as process %d", home.root, os.getpid())
    announce_ready()

    await _keep_house(broker)
    if team:
        await team.drain(_DRAIN_SECONDS)
    await admin_door.close()
    await broker.proxy.wait_for_lull(_DRAIN_SECONDS)
    proxy.close()
    agent_door.cancel()
    await broker.close("stop")


async def _keep_house(broker: Broker) -> None:
    """Until asked to stop, or until FB_HOME is deleted and nobody could ask any more."""
    ours = _identity(broker.home.agent_door)
    while not broker.stop_requested.is_set() and _identity(broker.home.agent_door) == ours:
        if not broker.is_locked:
            broker.services().upstreams.sweep()
        with suppress(TimeoutError):
            await asyncio.wait_for(broker.stop_requested.wait(), _HOUSEKEEPING_SECONDS)


def _identity(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _bind_door(path: str) -> socket.socket:
    Path(path).unlink(missing_ok=True)
    door = socket.socket(socket.AF_UNIX)
    door.bind(socket_address(path))
    door.listen(4096)
    return door


def _log_without_data(_loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # asyncio's own handler prints the objects involved, and those can hold a request.
    error = context.get("exception")
    if isinstance(error, BrokerError) and "shielded" in context["message"]:
        return  # Python 3.14 reports an ordinary refusal this way, if its caller has left.
    if not isinstance(error, OSError):
        log.error("unhandled error in the event loop", exc_info=error)
