"""What the fault tests share: their size, leases without a child process, and a broker's footprint."""

import base64
import os
import socket
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from broker.door import wire
from tests.support.fb import Lease

DEEP = bool(os.environ.get("FB_DEEP_TESTS"))
MIB = 1 << 20


class OwnLease(Lease):
    """Lent to the test's own process, so it costs one call at the door."""

    def __init__(self, fb, name):
        fields = wire.join_lists([wire.NEVER_ASK, bytes(fb.work), b""], [name.encode()], [b"true"], [])
        self.env = dict(field.decode().partition("=")[::2] for field in fb.door("run", *fields))
        proxy = urlsplit(self.env["HTTPS_PROXY"])
        self.address = (proxy.hostname, proxy.port)
        self.login = b"Proxy-Authorization: Basic %b\r\n" % base64.b64encode(f"fb:{proxy.password}".encode())


class Footprint(NamedTuple):
    memory: int
    descriptors: int


def footprint(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    # The broker cannot be dumped, so only root may list the folder. Since Linux 6.2 its size is the count.
    folder = f"/proc/{pid}/fd"
    return Footprint(pages * os.sysconf("SC_PAGESIZE"), os.stat(folder).st_size or len(os.listdir(folder)))


def pid_of(fb):
    return fb.json("broker", "status")["pid"]


def logged_errors(fb):
    """An error that fb did not word itself leaves its place in the log."""
    log = (fb.home / "broker.log").read_text()
    return log[log.index(" ERROR ") :] if " ERROR " in log else ""


def push(connection, data):
    """Send until the peer stops reading. Returns how much it took."""
    connection.setblocking(False)
    try:
        return connection.send(data, socket.MSG_NOSIGNAL)
    except (BlockingIOError, ConnectionError):
        return 0
