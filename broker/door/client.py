"""Calling the agent door. Every import here is paid for by each `fb secret run`."""

import _socket

from broker.door import wire
from broker.errors import BrokerError, Refusal
from broker.home import Home, socket_address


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
        if not home.in_thread:  # There, the launcher starts it.
            from broker.launch import ensure_running

            ensure_running(home)
    return call_running(home, operation, *fields)


def call_running(home: Home, operation: str, *fields: bytes) -> "list[bytes]":
    connection, answer = open_call(home, operation, list(fields), [])
    connection.close()
    return answer


def open_call(
    home: Home, operation: str, fields: "list[bytes]", descriptors: "list[int]"
) -> "tuple[_socket.socket, list[bytes]]":
    """The answer, with the connection still open for an operation that goes on."""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect(socket_address(home.agent_door))
        message = wire.pack([wire.build().encode(), operation.encode(), *fields])
        wire.send_with_descriptors(connection, message, descriptors)
        return connection, read_answer(connection)
    except BaseException as error:
        connection.close()
        if isinstance(error, FileNotFoundError | NotADirectoryError | ConnectionError):
            raise NotRunning("the broker is not running; `fb doctor` may say why") from None
        if isinstance(error, OSError):
            raise BrokerError(
                f"cannot reach the broker at {home.agent_door}: {error.strerror or error}"
            ) from None
        raise


def read_answer(connection: _socket.socket) -> "list[bytes]":
    """The next message, and no byte beyond it. Raises what the broker says went wrong."""
    received = bytearray()
    while (reply := wire.unpack(received)) is None:
        data = connection.recv(min(wire.announced_size(received) - len(received), 1 << 20))
        if not data:
            raise ConnectionResetError
        received += data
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
