"""`fb secret run`: get a lease, then become the command. Every import here is paid for on each run."""

import _signal  # type: ignore[import-not-found]
import os

from broker.door import wire
from broker.door.client import Waiting, call
from broker.errors import NOT_FOUND, BrokerError, Refusal
from broker.home import Home
from broker.notices import tell
from cli.options import parse

TYPE_CHECKING = False  # `typing` is too slow to import here.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    Answer = TypeVar("Answer")

_USAGE = "usage: fb secret run [-s NAME]... [--env-file FILE] [--no-interactive] [--] COMMAND..."
_VALUED = {"-s": "--secret", "--secret": "--secret", "--env-file": "--env-file"}
_AS_LONG_AS_ALLOWED = 99_999
_NO_INTERPRETER_LINE = 8  # ENOEXEC


def main(arguments: "list[str]", key_file: "str | None" = None) -> None:
    parsed = parse(arguments, _VALUED, ("--no-interactive",), _USAGE)
    if parsed is None:
        return
    options, command = parsed
    program = find_program(command[0])
    inherited = [f"{name}={os.environ[name]}" for name in wire.INHERITED_VARIABLES if name in os.environ]

    env_file = _env_file(options.get("--env-file", []))
    home = Home.from_environment()

    def fields(seconds: int) -> "list[bytes]":
        patience = wire.patience("--no-interactive" not in options, seconds)
        caller = [patience, os.getcwdb(), os.fsencode(os.path.abspath(program)), *env_file]
        lists = (
            [os.fsencode(text) for text in texts]
            for texts in (options.get("--secret", ()), command, inherited)
        )
        return wire.join_lists(caller, *lists)

    changes = with_approvals(lambda seconds: call(home, "run", *fields(seconds)), key_file)
    while changes and changes[0].startswith(wire.NOTICE):
        tell(changes.pop(0).removeprefix(wire.NOTICE).decode())
    if changes == [wire.INJECTED]:
        from cli import injected

        os._exit(
            injected.follow(with_approvals(lambda seconds: injected.begin(home, fields(seconds)), key_file))
        )
    environment = dict(os.environb)
    for change in changes:
        name, is_set, value = change.partition(b"=")
        if is_set:
            environment[name] = value
        else:
            environment.pop(name, None)
    become(program, command, environment)


def _env_file(paths: "list[str]") -> "list[bytes]":
    """Its path and content. The broker parses it, and never opens a path that a caller names."""
    if len(paths) > 1:
        raise BrokerError("give --env-file once")
    if not paths:
        return []
    with open(paths[0], "rb") as file:
        content = file.read(wire.MAX_ENV_FILE_BYTES + 1)
    return [os.fsencode(os.path.abspath(paths[0])), content.hex().encode()]


def with_approvals(attempt: "Callable[[int], Answer]", key_file: "str | None") -> "Answer":
    """Make a call that may need approvals. `attempt` is told how many seconds to wait for them."""
    asked = set()
    while True:
        try:
            return attempt(0)
        except Waiting as waiting:
            if waiting.approval_id in asked:
                raise
            asked.add(waiting.approval_id)
            if not (os.isatty(0) and os.isatty(2)) or Home.from_environment().is_device:
                tell(f"waiting for a person to answer approval {waiting.approval_id}")
                return attempt(_AS_LONG_AS_ALLOWED)
            from cli.asking import ask_here

            ask_here(waiting.approval_id, key_file)


def find_program(name: str) -> str:
    if "/" in name and os.path.exists(name):
        return name
    for folder in () if "/" in name else os.environ.get("PATH", os.defpath).split(":"):
        path = f"{folder or '.'}/{name}"
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return path
    missing = BrokerError(f"{name}: command not found")
    missing.exit_status = NOT_FOUND
    raise missing


def become(program: str, command: "list[str]", environment: "dict[bytes, bytes]") -> None:
    # Python ignores these two, and an ignored signal would stay ignored in the command.
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
    try:
        os.execve(program, command, environment)
    except OSError as error:
        if error.errno == _NO_INTERPRETER_LINE:
            os.execve("/bin/sh", ["sh", program, *command[1:]], environment)  # as a shell would
        raise Refusal(f"cannot run {command[0]}: {error.strerror}") from None
