"""The agent door's operations on threads. From inside a thread, they concern that thread alone."""

import asyncio
import marshal
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import orjson

from broker.door import wire
from broker.door.calls import Call, malformed_if_failing, read_patience, texts
from broker.door.desk import desk
from broker.door.requesting import secret_request
from broker.errors import BrokerError, Refusal
from broker.hosts import Origin, parse_authority
from broker.proxy.session import Entrance
from broker.threads import preparing, starting
from broker.threads.names import Names
from broker.threads.running import Thread
from broker.threads.variables import is_passed_in


async def thread_start(call: Call) -> list[bytes]:
    with malformed_if_failing():
        (patience, cwd, program, *words), variables, *given = map(texts, wire.split_lists(call.fields))
        options = {name: values for name, *values in given}
        interactive, wait = read_patience(patience)
        passed = {
            name: value for name, value in (one.split("=", 1) for one in variables) if is_passed_in(name)
        }
    request = starting.Request(cwd, options, (program, *words), passed, interactive, wait)
    launch: Any = await starting.start(call.broker.services(), call.peer, request)
    # Hexadecimal, since a field cannot hold NUL. The launcher trusts its broker, and imports no JSON.
    return [marshal.dumps(launch, 4).hex().encode()]


async def thread_attach(call: Call) -> list[bytes]:
    """Serve a thread's listeners for as long as its launcher keeps this call open."""
    with malformed_if_failing():
        name, first_process, *roles = texts(call.fields)
        door, *descriptors = call.connection.descriptors
        listeners = list(zip(roles, descriptors, strict=True))
        root = int(first_process)

    def thread() -> Thread:
        # Looked up anew each time, because locking the vault puts every thread aside.
        found = call.broker.services().threads.get(name)
        if found.ticket.pid == call.peer.pid:
            found.view.first_process = root
        elif call.peer.pid not in found.ticket.siblings:
            raise Refusal(f"these listeners belong to an earlier run of the thread {name}")
        return found

    names = Names()
    with ExitStack() as closing:
        for role, descriptor in listeners:
            listener = socket.socket(fileno=os.dup(descriptor))
            if role == "names":
                endpoint, _ = await asyncio.get_running_loop().create_datagram_endpoint(
                    lambda: names, sock=listener
                )
                closing.callback(endpoint.close)
            else:
                entrance = Entrance(lambda: thread().lease, _dialled(role, names))
                closing.callback((await call.broker.proxy.listen(listener, entrance)).close)
        await call.connection.send([wire.OK])
        await call.serve_door(socket.socket(fileno=os.dup(door)), thread)
    return []


async def thread_finish(call: Call) -> list[bytes]:
    services = call.broker.services()
    with malformed_if_failing():
        [name] = texts(call.fields)
        record = services.threads.records.get(name)
    thread = services.threads.find(name)
    if record is None or (thread and thread.ticket.pid != call.peer.pid):
        return []
    try:
        lines = await preparing.report(services, name, record.options.folders or (record.place,))
    finally:
        if thread:
            services.threads.end(thread)
    return [os.fsencode(line) for line in lines]


async def threads(call: Call) -> list[bytes]:
    known = call.broker.services().threads
    names = call.within_reach(texts(call.fields)) or sorted(known.records)
    return [orjson.dumps([known.describe(name) for name in names])]


async def thread_stop(call: Call) -> list[bytes]:
    services = call.broker.services()
    for name in call.within_reach(texts(call.fields)):
        thread = services.threads.get(name)
        services.audit.note("thread", {"action": "thread stop", "thread": name})
        services.threads.stop(thread)
    return []


def _dialled(role: str, names: Names) -> Callable[[Any], Origin] | None:
    if role in ("proxy", "redirect"):
        return names.dialled if role == "redirect" else None
    origin = parse_authority("https", role)
    if origin is None:
        raise BrokerError("the call to the broker is malformed")
    return lambda _channel: origin


ANYWHERE = (threads, thread_stop, desk, secret_request)
OUTSIDE = (thread_start, thread_attach, thread_finish)
