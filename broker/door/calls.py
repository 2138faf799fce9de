"""One call at the agent door, and reading its fields."""

import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from broker.core import Broker
from broker.door import wire
from broker.door.connection import Connection
from broker.errors import BrokerError, Refusal
from broker.permissions.callers import Caller
from broker.processes import Peer
from broker.threads.running import Thread


class Call(NamedTuple):
    broker: Broker
    peer: Peer
    fields: list[bytes]
    connection: Connection
    thread: Callable[[], Thread] | None  # set if the call came from inside one
    serve_door: Callable[[socket.socket, Callable[[], Thread]], Awaitable[None]]

    def caller(self, who: dict[str, Any], cwd: str, anchor: str = "", interactive: bool = True) -> Caller:
        if self.thread:
            return self.thread().caller(who, cwd, anchor, interactive)
        return self.broker.services().bare_caller(who, cwd, anchor, interactive)

    def within_reach(self, threads: list[str]) -> list[str]:
        """The threads that a call concerns. From inside one, that is the caller's own."""
        if self.thread is None:
            return threads
        own = self.thread().name
        if set(threads) - {own}:
            raise Refusal(f"from inside, only this thread, {own}, can be named")
        return [own]


def texts(fields: list[bytes]) -> list[str]:
    return [field.decode(errors="replace") for field in fields]


def read_patience(field: str) -> tuple[bool, int]:
    """Whether a person may be asked, and for how many seconds the caller would wait."""
    return (False, 0) if field == wire.NEVER_ASK.decode() else (True, int(field[:6]))


@contextmanager
def malformed_if_failing() -> Iterator[None]:
    try:
        yield
    except (ValueError, IndexError):
        raise BrokerError("the call to the broker is malformed") from None
