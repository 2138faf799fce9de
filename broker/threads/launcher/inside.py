"""The first process inside the lock: probe it, then run the command and pass signals to and fro.

It runs in a bare interpreter and imports nothing of fb's. Descriptor 3 leads to the launcher.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LINE = 3
UP, STOPPED = b"u", b"s"
_CLOSE_ON_EXEC = 1
_FAILED, _CANNOT_RUN, _NOT_FOUND = 125, 126, 127


def breaches(probe: "dict[str, list[str]]", host_port: int) -> "list[str]":
    """Try what must not work. Each entry of `absent` and `same` is "DEVICE INODE PATH"."""
    found = [f"{path} can be written" for path in probe["read_only"] if os.access(path, os.W_OK)]
    found += [
        f"{_path(one)} can be read"
        for one in probe["absent"]
        if _is_there(one) and os.access(_path(one), os.R_OK)
    ]
    found += [f"{_path(one)} is not the folder that was meant" for one in probe["same"] if not _is_there(one)]
    if _socket.socket().connect_ex(("127.0.0.1", host_port)) == 0:
        found.append("the host's network can be reached")
    if sys.platform == "linux":
        with open("/proc/self/status", "rb") as file:
            status = file.read()
        if os.getpid() != 1:
            found.append("the host's processes can be seen")
        if b"CapPrm:\t0000000000000000" not in status or b"NoNewPrivs:\t1" not in status:
            found.append("privileges were not dropped")
    return found


def _path(entry: str) -> str:
    return entry.split(" ", 2)[2]


def _is_there(entry: str) -> bool:
    try:
        found = os.stat(_path(entry))
    except OSError:
        return False
    return entry.startswith(f"{found.st_dev} {found.st_ino} ")


def _become(
    program: "str | None", command: "list[str]", environment: "dict[str, str]", terminal: "int | None"
) -> None:
    os.setpgid(0, 0)
    if terminal is not None:
        _signal.signal(_signal.SIGTTOU, _signal.SIG_IGN)
        os.tcsetpgrp(terminal, os.getpid())
    for number in (_signal.SIGTTOU, _signal.SIGPIPE, _signal.SIGXFSZ, _signal.SIGINT):
        _signal.signal(number, _signal.SIG_DFL)
    name, status, reason = program or command[0], _NOT_FOUND, "command not found in this thread"
    for path in (
        [name] if "/" in name else [f"{folder or '.'}/{name}" for folder in environment["PATH"].split(":")]
    ):
        try:
            os.execve(path, command, environment)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            status, reason = _CANNOT_RUN, str(error.strerror)
    print(f"fb: {ascii(name)[1:-1]}: {reason}", file=sys.stderr, flush=True)
    os._exit(status)


def _signal_group(leader: int, number: int) -> None:
    try:  # noqa: SIM105
        os.killpg(leader, number)
    except (ProcessLookupError, PermissionError):
        pass


def _pass_signals(child: int) -> None:
    while True:
        numbers = os.read(LINE, 16)
        for number in numbers or [_signal.SIGKILL]:
            _signal_group(child, number)
        if not numbers:
            return


def _receive_orders() -> "dict[str, Any]":
    """Exactly their bytes, since signals follow on the same line."""
    size, received = int.from_bytes(os.read(LINE, 4)), b""
    while len(received) < size and (data := os.read(LINE, size - len(received))):
        received += data
    if not size or len(received) < size:
        os._exit(_FAILED)
    return dict(marshal.loads(received))


def _file_in_memory(name: str) -> int:
    import ctypes  # `os.memfd_create` is missing from Pythons that were built for old systems.

    return int(ctypes.CDLL(None).memfd_create(name.encode(), _CLOSE_ON_EXEC))


def main() -> int:
    os.closerange(LINE + 1, 1 << 20)
    os.set_inheritable(LINE, False)
    os.write(LINE, UP)
    orders = _receive_orders()
    if orders["probe"] and (found := breaches(orders["probe"], orders["host_port"])):
        print(f"fb: the lock does not hold, so nothing was run: {ascii(found[0])[1:-1]}", file=sys.stderr)
        return _FAILED
    try:
        os.chdir(orders["cwd"])
    except OSError as error:
        print(f"fb: cannot start in {orders['cwd']!a}: {error.strerror}", file=sys.stderr)
        return _FAILED
    for name, content in orders.get("files", {}).items():
        with open(_file_in_memory(name), "wb", closefd=False) as file:
            file.write(content)
        orders["environment"][name] = f"/proc/{os.getpid()}/fd/{file.name}"
    if os.getsid(0) != os.getpid():
        os.setsid()
    if orders["terminal"] is not None:
        import fcntl
        import termios

        fcntl.ioctl(orders["terminal"], termios.TIOCSCTTY, 0)
    child = os.fork()
    if child == 0:
        _become(orders.get("program"), orders["command"], orders["environment"], orders["terminal"])
    try:  # noqa: SIM105 - Both sides do it, so that the group exists before the first signal.
        os.setpgid(child, child)
    except OSError:
        pass
    _thread.start_new_thread(_pass_signals, (child,))
    while True:
        pid, status = os.waitpid(-1, os.WUNTRACED)  # As process 1, this reaps orphans too.
        if pid == child and os.WIFSTOPPED(status):
            os.write(LINE, STOPPED)
        elif pid == child:
            _signal_group(child, _signal.SIGKILL)  # Outside a lock, nothing else would end its leftovers.
            return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def run() -> None:
    os._exit(main())
