"""What the kernel knows of processes: who is calling, and when one has exited."""

import asyncio
import os
import select
import socket
import struct
import sys
from collections.abc import Callable
from typing import NamedTuple

from broker.threads.launcher import kernel

_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2


class Peer(NamedTuple):
    pid: int
    uid: int


def peer_of(connection: socket.socket) -> Peer:
    if sys.platform == "linux":
        pid, uid, _gid = struct.unpack(
            "iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
    else:
        pid = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
        _version, uid = struct.unpack_from("II", connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, 76))
    return Peer(pid, uid)


def watch_exit(pid: int, exited: Callable[[], None]) -> Callable[[], None]:
    """Call `exited` when the process ends. Returns the function that stops watching."""
    if sys.platform == "linux":
        descriptor = kernel.open_process(pid)
    else:
        queue = select.kqueue()
        queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
        descriptor = os.dup(queue.fileno())
        queue.close()
    loop = asyncio.get_running_loop()
    loop.add_reader(descriptor, exited)

    def stop() -> None:
        loop.remove_reader(descriptor)
        os.close(descriptor)

    return stop


def start_time(pid: int) -> float | None:
    """With the pid, this names one process: pids alone are reused."""
    import psutil

    try:
        return psutil.Process(pid).create_time()
    except psutil.Error:
        return None
