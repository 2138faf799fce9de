"""Everything that an agent can ask of the broker.

None of these returns a value, answers an approval or changes a rule.
"""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import orjson

from broker.core import Broker
from broker.door import wire
from broker.errors import BrokerError
from broker.lending import lend
from broker.processes import Peer


class Call(NamedTuple):
    broker: Broker
    peer: Peer
    fields: list[bytes]


async def run(call: Call) -> list[bytes]:
    try:
        names, command, variables = (
            [_text(field) for field in fields] for fields in wire.split_lists(call.fields)
        )
        inherited = dict(variable.split("=", 1) for variable in variables)
        _program = command[0]
    except (ValueError, IndexError):
        raise BrokerError("the call to the broker is malformed") from None
    changes = await lend(call.broker.services(), call.peer, names, command, inherited)
    return [(name if value is None else f"{name}={value}").encode() for name, value in changes.items()]


async def secrets(call: Call) -> list[bytes]:
    catalog = call.broker.services().catalog
    names = [_text(field) for field in call.fields] or catalog.names()
    return [orjson.dumps([catalog.describe(name) for name in names])]


async def status(call: Call) -> list[bytes]:
    return [orjson.dumps(call.broker.status())]


async def ping(call: Call) -> list[bytes]:
    return []


async def lock(call: Call) -> list[bytes]:
    await call.broker.lock()
    return []


async def stop(call: Call) -> list[bytes]:
    call.broker.stop_requested.set()
    return []


OPERATIONS: dict[bytes, Callable[[Call], Awaitable[list[bytes]]]] = {
    operation.__name__.encode(): operation for operation in (run, secrets, status, ping, lock, stop)
}
# A newer CLI may ask these of an older broker. Their form never changes.
OF_ANY_BUILD = (b"status", b"lock", b"stop")


def _text(field: bytes) -> str:
    return field.decode(errors="replace")
