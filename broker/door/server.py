"""The agent door: one call per connection, from a caller whom the kernel names."""

import asyncio
import os
import re
from contextlib import suppress

from broker.channel import Accepted, Channel
from broker.core import Broker
from broker.door import wire
from broker.door.calls import Call
from broker.door.operations import OF_ANY_BUILD, OPERATIONS
from broker.errors import BrokerError, Refusal
from broker.log import explain
from broker.permissions.gate import Unanswered
from broker.processes import peer_of
from broker.version import is_newer

_CALL_SECONDS = 10
_BUILD = re.compile(rb"[0-9]{1,20}(\.[0-9]{1,20}){0,5}")


async def serve(broker: Broker, channel: Accepted) -> None:
    try:
        reply = await _answer(broker, channel)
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
        channel.write(wire.pack(reply))


async def _answer(broker: Broker, channel: Channel) -> list[bytes]:
    peer = peer_of(channel.transport.get_extra_info("socket"))
    message = await _read_call(channel)
    if peer.uid != os.getuid():
        raise Refusal("this broker serves only the user who runs it")
    if len(message) < 2 or not _BUILD.fullmatch(message[0]):
        raise BrokerError("the call to the broker is malformed")
    build, name, *fields = message
    if name not in OF_ANY_BUILD and is_newer(build.decode(), broker.build):
        return [wire.OUTDATED]
    if name not in OPERATIONS:
        raise Refusal("the agent door has no such operation")
    return [wire.OK, *await OPERATIONS[name](Call(broker, peer, fields))]


async def _read_call(channel: Channel) -> list[bytes]:
    received = bytearray()
    async with asyncio.timeout(_CALL_SECONDS):
        while (message := wire.unpack(received)) is None:
            data = await channel.read()
            if not data:
                raise ConnectionResetError
            received += data
            if wire.announced_size(received) > wire.MAX_CALL_BYTES:
                raise BrokerError(f"a call to the broker is limited to {wire.MAX_CALL_BYTES >> 20} MiB")
    return message
