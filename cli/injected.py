"""The caller's side of an injection: hand over our streams, pass signals on, and take on the exit status."""

import _signal  # type: ignore[import-not-found]
import _socket
import os

from broker.door import wire
from broker.door.client import open_call
from broker.errors import BrokerError
from broker.home import Home

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGWINCH", "SIGCONT")


def begin(home: Home, fields: "list[bytes]") -> _socket.socket:
    """Ask again, this time with our streams. Returns the line to the command's runner."""
    ours, theirs = _socket.socketpair()
    try:
        connection, answer = open_call(home, "run", fields, [_input(), 1, 2, theirs.fileno()])
    finally:
        theirs.close()
    connection.close()
    if answer != [wire.INJECTED]:
        raise BrokerError("the secret's binding changed meanwhile; run the command again")
    return ours


def follow(line: _socket.socket) -> int:
    def pass_on(number: int, _frame: object) -> None:
        try:  # noqa: SIM105
            line.send(bytes([number]))
        except OSError:
            pass

    for name in _SIGNALS:
        _signal.signal(getattr(_signal, name), pass_on)
    while (news := line.recv(1)) == b"s":
        os.kill(os.getpid(), _signal.SIGSTOP)
    status = line.recv(1) if news else b""
    if not status:
        raise BrokerError("the command's runner ended without a result")
    return status[0]


def _input() -> int:
    """A job in the background must not read the keys that are meant for the shell."""
    try:
        in_background = os.isatty(0) and os.tcgetpgrp(0) != os.getpgrp()
    except OSError:
        in_background = False
    return os.open(os.devnull, os.O_RDONLY) if in_background else 0
