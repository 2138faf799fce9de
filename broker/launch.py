"""Starting and stopping the daemon, from the CLI's side."""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from broker.door.client import NotRunning, Outdated, call_running
from broker.errors import BrokerError
from broker.home import Home

READY = "ready"
_STOP_SECONDS = 30
# What the keyring and desktop notifications need. No proxy, CA or Python variable is among them.
_KEPT_VARIABLES = ("HOME", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")
# Else each buffer of a large transfer goes back to the kernel, and the next one is faulted in anew.
_KEEP_BUFFERS = f"glibc.malloc.mmap_threshold={4 << 20}:glibc.malloc.trim_threshold={8 << 20}"


def daemon_command(*options: str) -> list[str]:
    # -I: neither the current folder nor PYTHONPATH can supply a `broker` of its own.
    return [sys.executable, "-I", "-m", "broker", *options]


def daemon_environment(home: Home) -> dict[str, str]:
    kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    fixed = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "GLIBC_TUNABLES": _KEEP_BUFFERS}
    return kept | fixed | {"FB_HOME": home.root}


def require_vault(home: Home) -> None:
    home.require_outside_thread()
    if not home.has_vault:
        raise BrokerError(f"there is no vault in {home.root}; a person can run `fb init`")


def ensure_running(home: Home) -> None:
    require_vault(home)
    # Of many first callers, one starts the daemon while the rest wait here, and then find it running.
    with starts_held_off(home):
        with suppress(NotRunning, Outdated):
            call_running(home, "ping")
            return
        daemon = subprocess.Popen(
            daemon_command("--background"),
            env=daemon_environment(home),
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            text=True,
        )
        last_line = daemon.communicate()[0].strip().rpartition("\n")[2]
        if last_line != READY:
            raise BrokerError(last_line or f"the broker did not start; see {home.log}")


@contextmanager
def starts_held_off(home: Home) -> Iterator[None]:
    home.make_folders()
    with open(os.open(home.start_lock, os.O_CREAT | os.O_RDWR, 0o600)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def take_over(home: Home) -> tuple[int, bool]:
    """Stop the running daemon, if any. Returns the lock that it held, and whether there was one."""
    lock = os.open(home.daemon_lock, os.O_CREAT | os.O_RDWR, 0o600)
    deadline = time.monotonic() + _STOP_SECONDS
    asked = False
    while not try_lock(lock):
        if time.monotonic() > deadline:
            os.close(lock)
            raise BrokerError(f"the running broker did not stop within {_STOP_SECONDS} s")
        with suppress(NotRunning):
            if not asked:
                call_running(home, "stop")
                asked = True
        time.sleep(0.005)
    return lock, asked


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def stopped(home: Home) -> Iterator[bool]:
    """Stop the daemon and keep it from starting. Yields whether it was running."""
    with starts_held_off(home):
        lock, was_running = take_over(home)
        try:
            yield was_running
        finally:
            os.close(lock)
