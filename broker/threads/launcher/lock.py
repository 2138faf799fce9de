"""Running one command behind the lock that the broker planned."""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import fcntl
import marshal
import os
import select
import stat
import sys

from broker.door import wire
from broker.errors import FAILED, BrokerError
from broker.home import Home, socket_address
from broker.threads.launcher import link
from broker.threads.launcher.inside import LINE, STOPPED, UP
from broker.threads.launcher.relay import Filter, feed_from
from broker.threads.launcher.sockets import listen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from broker.threads.launcher.terminal import Terminal
    from broker.threads.plan import Launch

STOP = _signal.SIGUSR1  # from `fb thread stop`
PASSED_ON = (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP, _signal.SIGQUIT, _signal.SIGTSTP)
_GRACE_SECONDS = 3
_NOT_STARTED = b"n"  # in place of UP, and followed by the errno
NAMESPACE_REMEDY = (
    "Where user namespaces are restricted: on Ubuntu 24.04 and later, install deploy/apparmor/fb-bwrap; "
    "in a container, allow them (docs/threads.md)"
)
_NO_NAMESPACES = f"bubblewrap could not build the lock, so nothing was run. {NAMESPACE_REMEDY}"


class Front:
    """How the command appears to whoever started it."""

    def __init__(self, tell: "Callable[[str], None]", output: Filter, pause: "Callable[[], None]") -> None:
        self.tell = tell
        self.output = output  # for what it writes to a terminal
        self.pause = pause  # called when it was suspended; returns when it should go on


def run_locked(home: Home, launch: "Launch", command: "list[str]", front: Front) -> int:
    """Returns the command's exit status."""
    if any(stat.S_ISDIR(os.fstat(standard).st_mode) for standard in range(3)):
        raise BrokerError("stdin, stdout and stderr cannot be folders: one would be a way out of the lock")
    if not launch["thread"]:
        return _run(home, launch, command, front)
    held = os.open(os.path.dirname(launch["door"]), os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_SH)  # Meanwhile the broker leaves the thread's home alone.
    try:
        return _run(home, launch, command, front)
    finally:
        fcntl.flock(held, fcntl.LOCK_UN)


def _run(home: Home, launch: "Launch", command: "list[str]", front: Front) -> int:
    feed = _shield_input() if launch["thread"] and "program" not in launch["orders"] else None
    published = [_publish(port) for port in launch["publish"]]
    terminal = _own_terminal()
    line, inner_line = _socket.socketpair()
    sandbox = _spawn(launch, inner_line, terminal)
    try:
        news = line.recv(1)
        if news == _NOT_STARTED:
            raise BrokerError(f"cannot run {launch['sandbox'][0]}: {os.strerror(line.recv(1)[0])}")
        if news != UP:
            if terminal:
                terminal.start(front.output)  # It holds what bubblewrap had to say.
                terminal.finish()
            raise BrokerError(_NO_NAMESPACES if sys.platform == "linux" else "sandbox-exec refused the lock")
        watched = _complete(home, launch, sandbox, published, front) if launch["thread"] else []
        if feed:
            _thread.start_new_thread(feed_from, feed)
        standard = terminal.replaced[0] if terminal else None
        orders = marshal.dumps({**launch["orders"], "command": command, "terminal": standard})
        line.sendall(wire.pack([orders]))
        _supervise(sandbox, line, watched, terminal, front)
    except BaseException:
        os.kill(sandbox, _signal.SIGKILL)
        raise
    status = os.waitstatus_to_exitcode(os.waitpid(sandbox, 0)[1])
    return status if status >= 0 else 128 - status


def _shield_input() -> "tuple[int, int] | None":
    """Put a pipe in place of a file, which the thread could open again for writing, through /proc."""
    if not stat.S_ISREG(os.fstat(0).st_mode):
        return None
    file, (outlet, inlet) = os.dup(0), os.pipe()
    os.dup2(outlet, 0)
    os.close(outlet)
    os.register_at_fork(after_in_child=lambda: os.close(inlet))  # The warden must not keep it open.
    return file, inlet


def _publish(port: int) -> _socket.socket:
    try:
        return listen("127.0.0.1", port)
    except OSError as error:
        raise BrokerError(f"cannot publish port {port}: {error.strerror}") from None


def _own_terminal() -> "Terminal | None":
    replaced = [standard for standard in range(3) if os.isatty(standard)]
    if not replaced:
        return None
    from broker.threads.launcher.terminal import Terminal

    return Terminal(replaced)


def _spawn(launch: "Launch", line: _socket.socket, terminal: "Terminal | None") -> int:
    if launch["thread"] and sys.platform == "linux":
        from broker.threads.launcher import kernel

        kernel.leave_session_keyring()
    places = [(terminal.inner, standard) for standard in terminal.replaced] if terminal else []
    sandbox = os.fork()  # Not every Python's `posix_spawn` can start a session.
    if sandbox == 0:
        try:
            os.setsid()  # It never has our terminal, and signals reach it only through us.
            for source, target in (*places, (line.fileno(), LINE)):
                os.set_inheritable(os.dup2(source, target), True)
            os.execve(launch["sandbox"][0], launch["sandbox"], {})
        except OSError as error:
            line.send(_NOT_STARTED + bytes([error.errno or 0]))
        finally:
            os._exit(FAILED)
    line.close()
    return sandbox


def _complete(
    home: Home, launch: "Launch", sandbox: int, published: "list[_socket.socket]", front: Front
) -> "list[_socket.socket]":
    """Give the lock its covers and its network. Returns the lines whose closing means that it has failed."""
    if sys.platform == "linux":
        from broker.threads.launcher import warden

        with open(f"/proc/{sandbox}/task/{sandbox}/children") as children:
            first_process = int(children.read())
        warden_line, listeners, notice = warden.start(launch, first_process, published)
        watched = [warden_line]
        if notice:
            front.tell(notice)
    else:
        first_process, watched = sandbox, []
        listeners = [listen(address, port).detach() for _, address, port in launch["listeners"]]
    door = _socket.socket(_socket.AF_UNIX)
    door.bind(socket_address(launch["door"]))
    door.listen(1024)
    roles = (role.encode() for role, _, _ in launch["listeners"])
    link.attach(home, [launch["thread"].encode(), b"%d" % first_process, *roles], [door.detach(), *listeners])
    return watched


def _supervise(
    sandbox: int,
    line: _socket.socket,
    watched: "list[_socket.socket]",
    terminal: "Terminal | None",
    front: Front,
) -> None:
    """Until the first process inside has gone, which takes every other with it."""

    def pass_on(number: int, _frame: object = None) -> None:
        try:  # noqa: SIM105
            line.send(bytes([number]))
        except OSError:
            pass

    def stop(_number: int, _frame: object) -> None:
        pass_on(_signal.SIGTERM)
        _signal.alarm(_GRACE_SECONDS)

    def kill(_number: int, _frame: object) -> None:
        pass_on(_signal.SIGKILL)
        if watched:  # Behind a lock, this takes every process in it, whatever was done to the first.
            os.kill(sandbox, _signal.SIGKILL)

    # A signal may land on another thread, and its handler runs only once this one wakes.
    signalled, waker = _socket.socketpair()
    waker.setblocking(False)
    _signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)  # That warning can deadlock Python.
    if terminal:
        terminal.start(front.output)
        _signal.signal(_signal.SIGWINCH, lambda *_: terminal.copy_size())
        _signal.signal(_signal.SIGCONT, lambda *_: terminal.take_over())
    try:
        for number in PASSED_ON:
            _signal.signal(number, pass_on)
        _signal.signal(STOP, stop)
        _signal.signal(_signal.SIGALRM, kill)
        while set(ready := select.select([line, signalled, *watched], [], [])[0]).isdisjoint(watched):
            if signalled in ready:
                signalled.recv(64)
                continue
            try:
                news = line.recv(1)
            except ConnectionResetError:
                return  # It exited with a signal of ours unread.
            if not news:
                return
            if news == STOPPED and terminal:
                terminal.hand_back()
            if news == STOPPED:
                front.pause()
                if terminal:
                    terminal.take_over()
                pass_on(_signal.SIGCONT)
        os.kill(sandbox, _signal.SIGKILL)
        raise BrokerError("a protected file could not be kept covered, so the thread was ended")
    finally:
        _signal.set_wakeup_fd(-1)
        if terminal:
            terminal.finish()
