"""Starting the runner of an injected command. The value goes to it over a socket, and nowhere else."""

import asyncio
import marshal
import os
import re
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from broker.child_environment import Variables
from broker.errors import BrokerError
from broker.injection.choosing import Injection
from broker.permissions.callers import Caller
from broker.services import Services
from broker.threads import files, launching
from broker.threads.preparing import prepare_sibling
from broker.threads.running import Thread

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_PLAIN_NAME = re.compile(r"[\w.@+-]{1,64}")  # never a path, which could name a file to load
_MAX_VARIABLE_BYTES = 128 * 1024 - 256  # the kernel's limit
_running: set[asyncio.Task[None]] = set()


class Job(NamedTuple):
    injection: Injection
    command: Sequence[str]
    caller: Caller
    thread: Thread | None
    lent: Variables  # for the secrets that are brokered to the same command
    inherited: Mapping[str, str]
    descriptors: Sequence[int]  # the caller's stdin, stdout and stderr, and a line for signals


async def start(services: Services, job: Job) -> None:
    """Returns once the runner has its orders. From then on it deals with the caller itself."""
    if len(job.descriptors) != 4:
        raise BrokerError("the call to the broker is malformed")
    if ":" in os.path.dirname(job.injection.program):  # On the PATH, it would name more folders to show.
        raise BrokerError("a program that gets a value cannot lie in a folder with ':' in its name")
    variables, in_files = _values(job.injection)
    search_path = ":".join(dict.fromkeys([os.path.dirname(job.injection.program), *_SYSTEM_PATH]))
    looks = {
        name: job.inherited[name]
        for name in ("TERM", "LANG")
        if _PLAIN_NAME.fullmatch(job.inherited.get(name, ""))
    }
    base = {"PATH": search_path, "HOME": services.user_home, "LANG": "C.UTF-8", **looks}
    with ExitStack() as tidying:
        if job.thread:
            launch, kit = await prepare_sibling(job.thread, base, job.caller.context.cwd, job.lent)
            tidying.callback(files.remove, kit.top)
        else:
            launch = launching.unlocked(
                job.caller.context.cwd, base | {n: v for n, v in job.lent.items() if v is not None}
            )
        launch["orders"]["environment"] |= variables
        launch["orders"] |= {"files": in_files, "program": job.injection.program}

        names = [secret.name for secret in job.injection.secrets]
        record = {**job.caller.who, "secrets": names, "into": job.injection.program, "decision": "allow"}
        seq = await services.audit.write("injection", record)
        ours, runner = _spawn(services, job)
        tidying.callback(ours.close)
        if job.thread:
            services.threads.add_sibling(job.thread, runner.pid)
        values = [secret.value for secret in job.injection.secrets]
        orders: Any = {"launch": launch, "command": list(job.command), "values": values}
        await asyncio.get_running_loop().sock_sendall(ours, marshal.dumps(orders, 4))
        task = asyncio.create_task(_await_end(services, ours, runner, seq, tidying.pop_all()))
    _running.add(task)
    task.add_done_callback(_running.discard)


def _values(injection: Injection) -> tuple[dict[str, str], dict[str, bytes]]:
    variables, in_files = {}, {}
    for secret in injection.secrets:
        if secret.binding.inject_as == "file":
            if sys.platform != "linux":
                raise BrokerError("injection as a file needs Linux's in-memory files")
            in_files[secret.variable] = secret.value
        elif b"\0" in secret.value or len(secret.value) > _MAX_VARIABLE_BYTES:
            remedy = f"a person can run `fb secret bind {secret.name} --inject-as file`"
            raise BrokerError(f"{secret.name} is binary or too large for a variable; {remedy}")
        else:
            variables[secret.variable] = os.fsdecode(secret.value)
    return variables, in_files


def _spawn(services: Services, job: Job) -> tuple[socket.socket, "subprocess.Popen[bytes]"]:
    ours, theirs = socket.socketpair()
    stdin, stdout, stderr, line = job.descriptors
    with theirs:
        runner = subprocess.Popen(
            [sys.executable, "-I", "-m", "broker.injection.runner", str(theirs.fileno()), str(line)],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=(theirs.fileno(), line),
            env=dict(os.environ) | {"FB_HOME": services.home.root},
            start_new_session=True,
            umask=0o022,
        )
    ours.setblocking(False)
    return ours, runner


async def _await_end(
    services: Services, line: socket.socket, runner: "subprocess.Popen[bytes]", seq: int, tidying: ExitStack
) -> None:
    result = b""
    with suppress(ConnectionError):
        while data := await asyncio.get_running_loop().sock_recv(line, 64):
            result += data
    tidying.close()
    status, masked = marshal.loads(result) if result else (None, 0)
    services.audit.note("outcome", {"exit": status} | ({"scrubbed": masked} if masked else {}), about=seq)
    await asyncio.to_thread(runner.wait)
