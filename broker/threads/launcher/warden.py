"""A process with one foot in the thread: in its network and mounts, but not among its processes.

It opens the listeners, mounts the covers, keeps those in place, and carries published ports inward.
"""

import _socket
import _thread
import errno
import marshal
import os

from broker.door import wire
from broker.errors import BrokerError
from broker.threads.launcher import covers, kernel, netlink
from broker.threads.launcher.sockets import listen, relay_inward

TYPE_CHECKING = False
if TYPE_CHECKING:
    from broker.threads.plan import Launch


def start(
    launch: "Launch", pid: int, published: "list[_socket.socket]"
) -> "tuple[_socket.socket, list[int], str]":
    """Returns the line whose closing ends the warden, the listeners, and a notice if there is one."""
    ours, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    if os.fork() == 0:
        try:
            ours.close()
            _serve(launch, pid, published, theirs)
        except OSError as error:
            hints = {errno.ENOSYS: " (Linux 5.12 or later is needed)", errno.ENOENT: "; try again"}
            theirs.send(marshal.dumps((f"{error.strerror}{hints.get(error.errno or 0, '')}", "")))
        finally:
            os._exit(0)
    theirs.close()
    message, descriptors = wire.receive_with_descriptors(ours)
    failure, notice = marshal.loads(message) if message else ("its helper died", "")
    if failure:
        raise BrokerError(f"the lock could not be completed, so nothing was run: {failure}")
    return ours, descriptors, notice


def _serve(launch: "Launch", pid: int, published: "list[_socket.socket]", line: _socket.socket) -> None:
    os.setsid()
    os.closerange(0, 3)
    mount_table = os.open(f"/proc/{pid}/mountinfo", os.O_RDONLY)
    kernel.enter_namespaces(pid)
    listeners = [listen(address, port, udp=role == "names") for role, address, port in launch["listeners"]]
    notice = ""
    try:
        _kept_open = netlink.redirect_outward_tcp(launch["redirect_port"])
    except OSError as error:
        notice = f"only programs that use HTTPS_PROXY have a network here (nftables: {error.strerror})"
    watcher = kernel.watch_for_new_entries({os.path.dirname(path) for path, _, _ in launch["covers"]})
    covers.apply(launch["covers"])
    wire.send_with_descriptors(line, marshal.dumps(("", notice)), [one.fileno() for one in listeners])

    def keep_covers() -> None:
        try:
            covers.keep_in_place(launch["covers"], mount_table, watcher)
        finally:
            os._exit(0)  # The launcher sees the line close, and ends the thread.

    _thread.start_new_thread(keep_covers, ())
    for listener in published:
        _thread.start_new_thread(relay_inward, (listener,))
    line.recv(1)
