"""`fb thread run`: have the broker plan a lock, and run the command behind it. Imports cost at each start."""

import _signal  # type: ignore[import-not-found]
import marshal
import os

from broker.door import wire
from broker.door.client import call
from broker.errors import BrokerError
from broker.home import Home
from broker.notices import tell
from broker.threads.launcher.lock import Front, run_locked
from broker.threads.launcher.relay import Filter
from broker.threads.variables import is_passed_in
from cli.options import parse
from cli.secret_run import with_approvals

_USAGE = "usage: fb thread run [OPTION]... [--] COMMAND...; `fb thread run --help` lists the options"
_VALUED = (
    "--name",
    "--folder",
    "--read",
    "--secret",
    "--publish",
    "--reach",
    "--env",
    "--trust-tools",
    "--net",
)
_FLAGS = ("--trust-all", "--no-interactive", "--reset", "--ephemeral", "--fail-on-refusal")
_EPHEMERAL = ("--from-env", "--policy", "--config", "--audit-file")


def main(arguments: "list[str]", key_file: "str | None") -> None:
    parsed = parse(
        arguments, {"-s": "--secret", **{name: name for name in (*_VALUED, *_EPHEMERAL)}}, _FLAGS, _USAGE
    )
    if parsed is None:
        return
    options, command = parsed
    for option in options.keys() & {"--folder", "--read"}:
        options[option] = [os.path.realpath(folder) for folder in options[option] if folder]
    own = {name: options.pop(name) for name in (*_EPHEMERAL, "--fail-on-refusal") if name in options}

    def run(home: Home, chosen: "dict[str, list[str]]") -> int:
        return _run(home, chosen, command, key_file)

    if options.pop("--ephemeral", None) is not None:
        from cli import ephemeral

        os._exit(ephemeral.run(options, own, run))
    if own:
        raise BrokerError(f"{min(own)} needs --ephemeral")
    os._exit(run(Home.from_environment(), options))


def _run(home: Home, options: "dict[str, list[str]]", command: "list[str]", key_file: "str | None") -> int:
    passed = [os.fsencode(f"{name}={value}") for name, value in os.environ.items() if is_passed_in(name)]
    given = [[word.encode() for word in (name, *values)] for name, values in options.items()]

    def ask_for_plan(seconds: int) -> "list[bytes]":
        head = [
            wire.patience("--no-interactive" not in options, seconds),
            os.getcwd().encode(),
            *map(os.fsencode, command),
        ]
        return call(home, "thread-start", *wire.join_lists(head, passed, *given))

    launch = marshal.loads(bytes.fromhex(with_approvals(ask_for_plan, key_file)[0].decode()))
    # What --env names goes straight in. The broker has no need to see it.
    environment = launch["orders"]["environment"]
    environment |= {
        name: os.environ[name] for name in launch["variables"] if name in os.environ
    } | environment
    for notice in launch["notices"]:
        tell(notice)
    try:
        return run_locked(home, launch, command, Front(tell, Filter(), _suspend))
    finally:
        _report(home, launch["thread"])


def _report(home: Home, thread: str) -> None:
    try:
        lines = [os.fsdecode(line) for line in call(home, "thread-finish", thread.encode())]
    except BrokerError as error:
        lines = [f"what this run left behind is reported at the next start: {error}"]
    for line in lines:
        tell(line)


def _suspend() -> None:
    os.kill(os.getpid(), _signal.SIGSTOP)
