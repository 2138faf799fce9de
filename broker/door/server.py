"""The agent door: one call per connection, from a caller whom the kernel or the listener names."""

import asyncio
import os
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from broker.core import Broker
from broker.door import wire
from broker.door.calls import Call
from broker.door.connection import Connection, accept_forever
from broker.door.operations import OF_ANY_BUILD, OPERATIONS, OUTSIDE_THREADS
from broker.door.upgrading import may_be_replaced
from broker.errors import BrokerError, Refusal
from broker.log import explain
from broker.permissions.gate import Unanswered
from broker.processes import peer_of
from broker.threads.running import Thread

_CALL_SECONDS = 10
_BUILD = re.compile(rb"[0-9]{1,20}(\.[0-9]{1,20}){0,5}")


async def serve_door(
    broker: Broker, listener: socket.socket, thread: Callable[[], Thread] | None = None
) -> None:
    """Whoever comes through a thread's own listener is inside that thread."""
    await accept_forever(listener, partial(_serve, broker, thread))


async def _serve(broker: Broker, thread: Callable[[], Thread] | None, connection: Connection) -> None:
    try:
        reply = await _answer(broker, thread, connection)
        connection.hold(2 * sum(map(len, reply)))  # It is kept, packed too, until the caller reads it.
    except (ConnectionError, TimeoutError):
        return
    except Exception as unexpected:
        error = explain(unexpected)
        message = str(error).replace("\0", "").encode(errors="replace")
        if isinstance(error, Unanswered):
            reply = [wire.WAITING, error.approval_id.encode(), message]
        else:
            reply = [wire.FAIL, b"%d" % error.exit_status, message]
    with suppress(ConnectionError):
        await connection.send(reply)


async def _answer(broker: Broker, thread: Callable[[], Thread] | None, connection: Connection) -> list[bytes]:
    peer = peer_of(connection.socket)
    async with asyncio.timeout(_CALL_SECONDS):
        message = await connection.receive()
    if peer.uid != os.getuid():
        raise Refusal("this broker serves only the user who runs it")
    if len(message) < 2 or not _BUILD.fullmatch(message[0]):
        raise BrokerError("the call to the broker is malformed")
    build, name, *fields = message
    if not thread and name not in OF_ANY_BUILD and wire.is_newer(build.decode(), broker.build):
        if await may_be_replaced(broker):
            return [wire.OUTDATED]
        if name not in OPERATIONS:
            raise BrokerError("an older broker still serves running commands; end them, or `fb broker stop`")
    if name not in OPERATIONS:
        raise Refusal("the agent door has no such operation")
    if thread and name in OUTSIDE_THREADS:
        raise Refusal("this cannot be done inside a thread; a person can run it outside")
    call = Call(broker, peer, fields, connection, thread, partial(serve_door, broker))
    return [wire.OK, *await OPERATIONS[name](call)]
