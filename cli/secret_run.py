"""`fb secret run`: get a lease, then become the command. Every import here is paid for on each run."""

import _signal  # type: ignore[import-not-found]
import os

from broker.door import wire
from broker.door.client import call
from broker.errors import NOT_FOUND, BrokerError, Refusal
from broker.home import Home

_USAGE = "usage: fb secret run [-s NAME]... [--] COMMAND..."


def main(arguments: "list[str]") -> None:
    parsed = parse(arguments)
    if parsed is None:
        return
    names, command = parsed
    program = find_program(command[0])
    inherited = [f"{name}={os.environ[name]}" for name in wire.INHERITED_VARIABLES if name in os.environ]
    lists = ([os.fsencode(text) for text in texts] for texts in (names, command, inherited))
    environment = dict(os.environb)
    for change in call(Home.from_environment(), "run", *wire.join_lists(*lists)):
        name, is_set, value = change.partition(b"=")
        if is_set:
            environment[name] = value
        else:
            environment.pop(name, None)
    become(program, command, environment)


def parse(arguments: "list[str]") -> "tuple[list[str], list[str]] | None":
    """The names and the command, or None if help was asked for."""
    names = []
    rest = list(arguments)
    while rest and rest[0].startswith("-"):
        option = rest.pop(0)
        if option == "--":
            break
        if option in ("-h", "--help"):
            return None
        if option in ("-s", "--secret") and rest:
            names.append(rest.pop(0))
        elif option.startswith("--secret="):
            names.append(option.removeprefix("--secret="))
        elif option.startswith("-s") and option != "-s":
            names.append(option.removeprefix("-s"))
        else:
            raise BrokerError(f"{option} is not an option here, or lacks its value; {_USAGE}")
    if not rest:
        raise BrokerError(f"no command was given; {_USAGE}")
    return names, rest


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
        raise Refusal(f"cannot run {command[0]}: {error.strerror}") from None
