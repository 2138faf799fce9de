"""Handing a thread's listeners to the broker, and again to each broker that follows it."""

import _socket
import _thread
import select

from broker.door.client import NotRunning, open_call
from broker.errors import BrokerError
from broker.home import Home

_RETRY_SECONDS = 0.3


def attach(home: Home, fields: "list[bytes]", listeners: "list[int]") -> None:
    """The launcher keeps its own copies, so callers queue there while no broker runs."""

    def hand_over() -> _socket.socket:
        return open_call(home, "thread-attach", fields, listeners)[0]

    def stay_attached(line: _socket.socket) -> None:
        while True:
            select.select([line], [], [])  # The broker never speaks again, so this is its end.
            line.close()
            while (again := try_again()) is None:
                pass
            line = again

    def try_again() -> "_socket.socket | None":
        try:
            try:
                return hand_over()
            except NotRunning:
                # As everywhere, the broker starts on first use and not before.
                if select.select(listeners, [], [], _RETRY_SECONDS)[0]:
                    from broker.launch import ensure_running

                    ensure_running(home)
        except (BrokerError, OSError):
            select.select([], [], [], _RETRY_SECONDS)
        return None

    _thread.start_new_thread(stay_attached, (hand_over(),))
