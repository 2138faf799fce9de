"""Calling the agent door. Every import here is paid for by each `fb secret run`."""

import _socket

from broker.door import wire
from broker.errors import BrokerError, Refusal
from broker.home import Home, socket_address
from broker.version import build


class NotRunning(BrokerError):
    pass


class Outdated(BrokerError):
    pass


class Waiting(Refusal):
    """The call needs an approval, which is in the queue."""

    approval_id = ""


def call(home: Home, operation: str, *fields: bytes) -> "list[bytes]":
    """Call an operation, first starting the broker or replacing an older one if need be."""
    try:
        return call_running(home, operation, *fields)
    except (NotRunning, Outdated):
        from broker.launch import ensure_running

        ensure_running(home)
    return call_running(home, operation, *fields)


def call_running(home: Home, operation: str, *fields: bytes) -> "list[bytes]":
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect(socket_address(home.agent_door))
        connection.sendall(wire.pack([build().encode(), operation.encode(), *fields]))
        received = bytearray()
        while (reply := wire.unpack(received)) is None:
            data = connection.recv(1 << 16)
            if not data:
                raise ConnectionResetError
            received += data
    except (FileNotFoundError, NotADirectoryError, ConnectionError):
        raise NotRunning("the broker is not running; `fb doctor` may say why") from None
    except OSError as error:
        raise BrokerError(
            f"cannot reach the broker at {home.agent_door}: {error.strerror or error}"
        ) from None
    finally:
        connection.close()

    if reply[0] == wire.OUTDATED:
        raise Outdated("an older broker is running; run `fb broker stop`")
    if reply[0] == wire.WAITING:
        waiting = Waiting(reply[2].decode())
        waiting.approval_id = reply[1].decode()
        raise waiting
    if reply[0] == wire.FAIL:
        failure = BrokerError(reply[2].decode())
        failure.exit_status = int(reply[1])
        raise failure
    return reply[1:]
