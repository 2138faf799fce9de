"""The daemon's process: `fb broker serve`, or with --background what a first use starts."""

import gc

# Imports make many objects and no garbage. The daemon turns the collector on again once it serves.
gc.disable()

import os
import resource
import socket
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import uvloop

from broker import launch
from broker.core import Broker
from broker.daemon import serve
from broker.errors import FAILED, BrokerError
from broker.home import Home
from broker.log import explain, start_logging
from broker.memory import protect_memory
from broker.serving import Serving
from broker.storage import open_vault
from vault import key_file

_OPEN_FILES = 65_536


def main(background: bool, serving: Serving) -> None:
    protect_memory()
    os.umask(0o077)
    _raise_file_limit()
    home = Home.from_environment()
    launch.require_vault(home)
    home.make_folders()
    start_logging(home.log if background else None, as_json=serving.json_logs)
    if home.is_device and serving.listen:
        raise BrokerError("this machine is a device of another broker, and holds nothing to serve")
    starting = ExitStack()
    if background:
        starting.callback(_detach)
    else:
        # Else a command that finds no door yet would start a broker of its own, which would stop this one.
        starting.enter_context(launch.starts_held_off(home))
        starting.callback(_tell_systemd, serving.notify_socket)
    if background or serving.replace:
        launch.take_over(home)  # Everything is imported by now, so an older broker's callers barely wait.
    elif not launch.try_lock(os.open(home.daemon_lock, os.O_CREAT | os.O_RDWR, 0o600)):
        raise BrokerError("a broker is already running; stop it with `fb broker stop`")
    unlock = partial(_unlock_with, Path(serving.key_file)) if serving.key_file else Broker.unlock_by_itself
    uvloop.run(serve(home, open_vault(home), serving, unlock, starting.close))
    gc.freeze()  # The next broker waits for this one's exit, and a last collection would triple that.


async def _unlock_with(path: Path, broker: Broker) -> None:
    """A restart does not undo `fb lock`."""
    await broker.unlock(key_file.read(path), by_itself=True)


def _raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _tell_systemd(address: str) -> None:
    """sd_notify(3). A shell may have inherited an address at which nobody listens."""
    if address:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(b"READY=1", f"\0{address[1:]}" if address.startswith("@") else address)


def _detach() -> None:
    """Tell the CLI that started us, and let go of its pipe."""
    with suppress(BrokenPipeError):
        os.write(1, f"\n{launch.READY}\n".encode())
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    os.close(nowhere)


if __name__ == "__main__":
    in_background = "--background" in sys.argv
    # The starter goes on to become the user's command, which must not find a child that it never made.
    if in_background and os.fork():
        os._exit(0)
    try:
        main(
            in_background,
            Serving() if in_background or not sys.argv[1:] else Serving.from_argument(sys.argv[1]),
        )
    except Exception as error:
        print(f"{'' if in_background else 'fb: '}{explain(error)}", file=sys.stderr)
        sys.exit(FAILED)
